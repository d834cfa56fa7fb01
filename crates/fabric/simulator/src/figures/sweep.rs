//! Runs the experiments behind the figures: each removes switch after switch, at loads that rise to the
//! saturation of the undisturbed network.

use std::collections::{BTreeMap, BTreeSet};

use pmrt_switch::{Config, Topology};

use crate::{Change, Model, Outcome, Trial, parallel};

/// Of the eight ports of a typical switch, those that lead to other switches.
pub const LINKS: usize = 4;
/// A network is saturated once it delivers less than this share of what is injected.
const KEEPING_UP: f64 = 0.97;

#[derive(Clone, Copy, Debug)]
pub struct Resolution {
    pub loads: usize,
    /// The most switches to remove, one at a time, from each network.
    pub removals: usize,
    /// Steps of the search for the load that saturates.
    pub bisections: usize,
}

impl Resolution {
    pub const FULL: Resolution = Resolution { loads: 10, removals: usize::MAX, bisections: 7 };
    pub const COARSE: Resolution = Resolution { loads: 4, removals: 6, bisections: 5 };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Experiment {
    pub switches: usize,
    pub config: Config,
}

pub struct Point {
    pub load: f64,
    /// One for each switch removed.
    pub outcomes: Vec<Outcome>,
}

impl Point {
    pub fn pooled(&self) -> Outcome {
        self.outcomes.iter().sum()
    }
}

/// One curve for each experiment.
pub fn run(
    experiments: &[Experiment],
    resolution: Resolution,
    seed: u64,
    progress: impl FnMut(usize, usize),
) -> Vec<Vec<Point>> {
    let network =
        |experiment: &Experiment| (experiment.switches, experiment.config.adaptive_channels);
    let networks = Vec::from_iter(experiments.iter().map(network).collect::<BTreeSet<_>>());
    let saturate = |&(switches, adaptive_channels): &(usize, u8)| {
        let topology = Topology::random(switches, LINKS, seed);
        let most = saturation(&topology, adaptive_channels, resolution.bisections, seed);
        ((switches, adaptive_channels), (topology, most))
    };
    let saturated = BTreeMap::from_iter(parallel::map(&networks, saturate, |_, _| {}));
    let prepare = |experiment: &Experiment| {
        let (topology, most) = &saturated[&network(experiment)];
        let share = |step| most * step as f64 / resolution.loads as f64;
        let model = Model { switch: experiment.config, seed, ..Model::default() };
        let models = (1..=resolution.loads).map(|step| Model { load: share(step), ..model });
        (topology, models.collect::<Vec<_>>())
    };
    let prepared = experiments.iter().map(prepare).collect::<Vec<_>>();

    // Switches are numbered at random, so the first few are a random sample.
    let removed = |topology: &Topology| topology.switches().take(resolution.removals);
    let mut trials = Vec::new();
    for (topology, models) in &prepared {
        for &model in models {
            let trial = |switch| Trial { topology, model, changes: vec![Change::Remove(switch)] };
            trials.extend(removed(topology).map(trial));
        }
    }
    let mut outcomes = parallel::map(&trials, Trial::run, progress).into_iter();
    let curve = |(topology, models): &(&Topology, Vec<Model>)| {
        let point = |model: &Model| Point {
            load: model.load,
            outcomes: outcomes.by_ref().take(removed(topology).count()).collect(),
        };
        models.iter().map(point).collect()
    };
    prepared.iter().map(curve).collect()
}

/// The lowest load found at which the network falls behind, with no change and no detector.
fn saturation(topology: &Topology, adaptive_channels: u8, bisections: usize, seed: u64) -> f64 {
    const NEVER: u64 = 1 << 60;
    let switch = Config { adaptive_channels, threshold: NEVER, ..Config::default() };
    let (mut carried, mut saturating) = (0.0, 1.0);
    for _ in 0..bisections {
        let load = f64::midpoint(carried, saturating);
        let model = Model { switch, load, seed, ..Model::default() };
        let counts = Trial { topology, model, changes: Vec::new() }.run().measured;
        match counts.delivered as f64 >= KEEPING_UP * counts.injected as f64 {
            true => carried = load,
            false => saturating = load,
        }
    }
    saturating
}
