//! Properties of whole simulated networks.

use pmrt_simulator::figures::{self, Resolution};
use pmrt_simulator::{Change, Losses, Model, Outcome, Pattern, Trial, parallel};
use pmrt_switch::{Config, Detector, Mode, SwitchId, Topology, file};

fn remove_each(topology: &Topology, model: Model) -> Outcome {
    let run = |switch| Trial { topology, model, changes: vec![Change::Remove(switch)] }.run();
    topology.switches().map(run).collect::<Vec<_>>().iter().sum()
}

fn with(switch: Config, load: f64) -> Model {
    Model { switch, load, ..Model::default() }
}

#[test]
fn every_packet_is_accounted_for_and_all_switches_learn_the_truth() {
    for seed in 0..250 {
        let mut random = fastrand::Rng::with_seed(seed);
        let topology = &Topology::random(random.usize(2..16), random.usize(2..5), seed);
        let switch = Config {
            adaptive_channels: random.u8(..4),
            buffer: random.u8(1..4),
            mode: if random.u8(..4) == 0 { Mode::Static } else { Mode::Dynamic },
            detector: random.choice(Detector::ALL).unwrap(),
            threshold: random.u64(100..20_000),
            misroute: random.bool(),
            steady: seed % 4 == 0,
            resend: None,
        };
        let model = Model {
            switch,
            load: 0.6 * random.f64(),
            pattern: random.choice(Pattern::ALL).unwrap(),
            control_delay: random.u64(..4000),
            stagger: random.u64(..12_000),
            seed,
        };
        // Changes that are close to each other often remove the root of the one before.
        let mut at = SwitchId(random.u16(..topology.size() as u16));
        let mut changes = Vec::new();
        for _ in 0..random.usize(1..5) {
            let next = *random.choice(topology.neighbours(at)).unwrap();
            changes.push(match random.u8(..4) {
                0 => Change::Cut(at, next),
                1 if !changes.contains(&Change::Remove(at)) => Change::Add(at),
                _ => Change::Remove(at),
            });
            at = next;
        }
        let Outcome { whole_run: all, misinformed, .. } = Trial { topology, model, changes }.run();
        assert_eq!(misinformed, 0, "seed {seed}");
        let ended = all.delivered + all.lost + all.deadlocked + all.unsent;
        assert_eq!(all.injected, ended, "seed {seed}");
        let Losses { absent_destination, dead_route, contradiction, flushed } = all.lost_by_kind;
        assert_eq!(all.lost, absent_destination + dead_route + contradiction + flushed);
    }
}

#[test]
fn an_undisturbed_network_loses_nothing_even_when_saturated() {
    for seed in 0..6 {
        let topology = &Topology::random(12, 3, seed);
        let switch =
            Config { adaptive_channels: seed as u8 % 3, threshold: 1 << 40, ..Config::default() };
        let all = Trial { topology, model: with(switch, 0.9), changes: vec![] }.run().whole_run;
        assert!(all.injected > 10_000 && all.delivered == all.injected, "seed {seed}: {all:?}");
    }
}

/// Two hosts make an M/D/1 queue each way, whose mean wait at half load is half a packet's time.
#[test]
fn throughput_and_latency_match_queueing_theory() {
    let topology = &file::parse("a b").unwrap();
    let run = |seed| {
        Trial { topology, model: Model { load: 0.5, seed, ..Model::default() }, changes: vec![] }
            .run()
    };
    let outcome: Outcome = (0..40).map(run).collect::<Vec<_>>().iter().sum();
    let (accepted, latency) = (outcome.accepted().unwrap(), outcome.mean_latency().unwrap());
    assert!((accepted - 0.5).abs() < 0.01, "{accepted}");
    assert!((latency - (256.0 + 40.0 + 512.0)).abs() < 20.0, "{latency}");
}

#[test]
fn only_dynamic_reconfiguration_makes_true_cycles() {
    let topology = Topology::random(12, 3, 1);
    let cramped = Config { adaptive_channels: 0, buffer: 1, ..Config::default() };
    let run = |mode| remove_each(&topology, with(Config { mode, ..cramped }, 0.4)).whole_run;
    assert!(run(Mode::Dynamic).alarms.true_cycles > 0);
    // No detector runs here, so the packets of a cycle would never be accounted for.
    let stopped = run(Mode::Static);
    assert_eq!(stopped.injected, stopped.delivered + stopped.lost + stopped.unsent);
}

#[test]
fn misrouting_saves_packets_and_stopping_delays_them() {
    let topology = Topology::random(16, 4, 1);
    let usual = Config::default();
    let [plain, misrouting, stopped] =
        [usual, Config { misroute: true, ..usual }, Config { mode: Mode::Static, ..usual }]
            .map(|switch| remove_each(&topology, with(switch, 0.05)));
    let dead_routes = |outcome: Outcome| outcome.measured.lost_by_kind.dead_route;
    assert!(dead_routes(misrouting) < dead_routes(plain) / 2);
    assert!(misrouting.measured.rescued > 0 && plain.measured.rescued == 0);
    assert!(stopped.mean_latency().unwrap() > 10.0 * plain.mean_latency().unwrap());
}

#[test]
fn the_seed_alone_decides_the_outcome() {
    let topology = &Topology::random(12, 4, 1);
    let changes = vec![Change::Remove(SwitchId(3))];
    let trial = |seed| Trial {
        topology,
        model: Model { seed, ..Model::default() },
        changes: changes.clone(),
    };
    let trials = [1, 2, 1, 3].map(trial);
    let outcomes = parallel::map(&trials, Trial::run, |_, _| {});
    assert_eq!(outcomes, trials.each_ref().map(Trial::run));
    assert!(outcomes[0] == outcomes[2] && outcomes[0] != outcomes[1]);
}

#[test]
fn every_panel_of_the_figures_has_marks() {
    let figures = figures::draw(Resolution { loads: 1, removals: 1, bisections: 1 }, 1, |_, _| {});
    assert_eq!(figures.drawings.len(), 6);
    for (name, svg) in &figures.drawings {
        assert!(!svg.contains("NaN") && !svg.contains("inf"), "{name}");
        let mut panels = svg.split("translate").skip(1).peekable();
        assert!(panels.peek().is_some(), "{name}");
        assert!(panels.all(|panel| panel.contains("<circle") || panel.contains("<rect")), "{name}");
    }
}
