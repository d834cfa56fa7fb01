//! A rank's trees of calls and of samples, pruned to what matters and freed of its addresses.

use std::cell::OnceCell;

use pmrt_period::{Clocks, Level};
use pmrt_profile::format::{Place, Totals};
use pmrt_stacks::objects::{self, Object};
use pmrt_stacks::own::{CallTree, Step};
use serde::{Deserialize, Serialize};

use super::part::Detail;
use super::waits::Watch;
use crate::record::{Glimpse, Glimpses, Tally, is_layer};
use crate::sampler::Samples;

/// A node with a smaller share of the time in MPI, of the samples or of the glimpses is merged into
/// its parent.
const LEAST_SHARE: f64 = 0.001;

#[derive(Deserialize, Serialize)]
pub enum Label {
    /// The root, a frame that only passes a call on, and frames for which there was no room.
    None,
    Frame(Place),
    /// A function's number.
    Call(usize),
}

/// A node, whose figures leave out those of its children. The first is the root.
#[derive(Deserialize, Serialize)]
pub struct Branch {
    pub parent: usize,
    pub label: Label,
    pub calls: Totals,
    pub computing_seconds: f64,
}

pub struct Pruner {
    /// Each with its file's real path.
    objects: Vec<(Object, OnceCell<String>)>,
    branches: Vec<Branch>,
}

impl Pruner {
    pub fn new() -> Pruner {
        let objects = objects::loaded().into_iter().map(|object| (object, OnceCell::new()));
        let mut pruner = Pruner { objects: objects.collect(), branches: Vec::new() };
        pruner.add(0, Label::None);
        pruner
    }

    fn add(&mut self, parent: usize, label: Label) -> usize {
        self.branches.push(Branch {
            parent,
            label,
            calls: Totals::default(),
            computing_seconds: 0.0,
        });
        self.branches.len() - 1
    }

    fn object(&self, address: usize) -> Option<&(Object, OnceCell<String>)> {
        self.objects.iter().find(|(object, _)| object.has_code_at(address))
    }

    fn is_layer(&self, step: Step) -> bool {
        let Step::Native(address) = step else { return false };
        self.object(address).is_some_and(|(object, _)| is_layer(object))
    }

    pub fn place(&self, tree: &CallTree, step: Step) -> Place {
        let native = |address| {
            let (object, path) = self.object(address)?;
            let object_path = Some(path.get_or_init(|| real_path(object)).clone());
            let address = Some(address.wrapping_sub(object.bias) as u64);
            Some(Place { object: object_path, address, ..Place::default() })
        };
        match step {
            Step::Native(address) => native(address).unwrap_or_default(),
            Step::Python(index) => {
                let frame = tree.line(index).clone();
                let (file, function) = (Some(frame.file), Some(frame.function));
                Place { file, line: Some(frame.line), function, ..Place::default() }
            }
            Step::Elided | Step::Mark(_) => Place::default(),
        }
    }

    /// Adds the nodes that have enough of the weight, which is given for each node without those
    /// below it. Returns each node's branch, or that of its nearest ancestor that has one.
    fn keep(&mut self, tree: &CallTree, mut weights: Vec<f64>) -> Vec<usize> {
        weights.resize(tree.nodes().len(), 0.0);
        for (node, &(parent, _)) in tree.nodes().iter().enumerate().skip(1).rev() {
            weights[parent as usize] += weights[node];
        }
        let mut branches = vec![0];
        for (&(parent, step), weight) in tree.nodes().iter().zip(weights).skip(1) {
            let parent = branches[parent as usize];
            branches.push(match step {
                _ if weight < LEAST_SHARE => parent,
                Step::Mark(function) => self.add(parent, Label::Call(function as usize)),
                _ if step == Step::Elided || self.is_layer(step) => self.add(parent, Label::None),
                _ => self.add(parent, Label::Frame(self.place(tree, step))),
            });
        }
        branches
    }

    pub fn detail(
        mut self,
        (tree, leaves): (&CallTree, &[Tally]),
        samples: Option<Samples>,
        mut nests: Vec<Vec<Level>>,
        glimpses: &Glimpses,
        clocks: Clocks,
        tick: f64,
    ) -> Detail {
        let share = |leaf: &Tally| leaf.ticks as f64 / clocks.in_calls.max(1) as f64;
        let mut weights: Vec<_> = leaves.iter().map(share).collect();
        for glimpse in &glimpses.all {
            if let Glimpse::Computing { next: Some(leaf), .. } = glimpse {
                weights[*leaf as usize] += 1.0 / glimpses.all.len() as f64;
            }
        }
        let bodies = nests
            .iter()
            .flatten()
            .flat_map(|it| it.body.iter().chain(it.peels.iter().flat_map(|peel| &peel.0)));
        bodies.for_each(|&node| weights[node as usize] += LEAST_SHARE);
        let branches = self.keep(tree, weights);
        for (leaf, &branch) in leaves.iter().zip(&branches) {
            self.branches[branch].calls += leaf.totals(tick);
        }
        for Level { body, header, reach, peels, .. } in nests.iter_mut().flatten() {
            let nodes = body
                .iter_mut()
                .chain([header])
                .chain(reach)
                .chain(peels.iter_mut().flat_map(|peel| &mut peel.0));
            nodes.for_each(|node| *node = branches[*node as usize] as u32);
        }
        self.spread(samples, clocks.elapsed.saturating_sub(clocks.in_calls) as f64 * tick);
        let watch = Watch::of(glimpses).renumbered(|node| branches[node as usize] as u32);
        Detail { branches: self.branches, nests, tick, watch }
    }

    /// Divides the measured time outside MPI as the samples are divided.
    fn spread(&mut self, samples: Option<Samples>, computing: f64) {
        let Some(Samples { tree, seconds }) = samples.filter(|samples| !samples.seconds.is_empty())
        else {
            self.branches[0].computing_seconds = computing;
            return;
        };
        let sampled: f64 = seconds.iter().sum();
        let shares: Vec<_> = seconds.iter().map(|time| time / sampled).collect();
        for (share, branch) in shares.iter().zip(self.keep(&tree, shares.clone())) {
            self.branches[branch].computing_seconds += share * computing;
        }
    }
}

fn real_path(object: &Object) -> String {
    let name = object.name.to_string_lossy();
    let path = std::fs::canonicalize(if name.is_empty() { "/proc/self/exe" } else { &name });
    path.map_or(name.into_owned(), |path| path.to_string_lossy().into_owned())
}
