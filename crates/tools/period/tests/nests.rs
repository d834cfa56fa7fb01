//! Programs whose loops are known, as the paths of their calls.

use std::collections::HashMap;

use fastrand::Rng;
use pmrt_period::{Clocks, Detector, Hint, Level, Nature, Nest, Sample, lead};

struct Program {
    nest: Nest,
    detector: Detector,
    clocks: Clocks,
    nodes: HashMap<(u32, char), u32>,
}

impl Program {
    fn new() -> Program {
        let (mut nest, detector, clocks, nodes): (Nest, _, _, _) = Default::default();
        nest.add(0, false);
        Program { nest, detector, clocks, nodes }
    }

    /// Each word is the path of a call, with a letter for each call site. A call takes 10 ticks of 40.
    fn run(&mut self, calls: &str, times: usize) -> &mut Program {
        (0..times).flat_map(|_| calls.split(' ')).for_each(|path| self.call(path, 0));
        self
    }

    fn call(&mut self, path: &str, peer: i32) {
        let leaf = path.chars().chain(['!']).fold(0, |parent, site| {
            let next = self.nodes.len() as u32 + 1;
            *self.nodes.entry((parent, site)).or_insert_with(|| {
                self.nest.add(parent, false);
                next
            })
        });
        self.clocks.advance(self.clocks.elapsed + 30, self.clocks.elapsed + 40);
        self.nest.push(leaf, self.clocks);
        let sample = Sample { call: leaf as u16, nature: Nature::Plain, peer, buffer: 0, site: 0 };
        self.detector.push(sample, self.clocks);
    }

    fn nests(&self) -> Vec<Vec<Level>> {
        self.nest.nests(&self.detector.findings(), self.clocks.elapsed)
    }

    /// The iterations of each loop of the first nest, and those of its main loop.
    fn counts(&self, hint: Hint) -> (Vec<u64>, u64) {
        let nest = &self.nests()[0];
        (nest.iter().map(|level| level.iterations).collect(), nest[lead(nest, |_| hint)].iterations)
    }
}

const NO_HINT: Hint = Hint { is_in_library: false, has_own_statement: false };

#[test]
fn a_time_step_is_found_around_a_solver_that_varies() {
    // The solver is in another function or in the same; the step has calls before it, after it or both.
    let forms = [("a", "sx sy", "d"), ("a", "x y", "d"), ("a", "x y", ""), ("", "x y", "d")];
    for (seed, (before, solver, after)) in (0..200).zip(forms.into_iter().cycle()) {
        let (mut rng, mut program) = (Rng::with_seed(seed), Program::new());
        let trips: Vec<_> = (0..rng.usize(12..60)).map(|_| rng.usize(3..90)).collect();
        program.run("p q", 1);
        for &trips in &trips {
            program.run(before, (!before.is_empty()).into()).run(solver, trips);
            program.run(after, (!after.is_empty()).into());
        }
        let (steps, all) = (trips.len() as u64, trips.iter().sum::<usize>() as u64);
        assert_eq!(program.run("z", 1).counts(NO_HINT), (vec![steps, all], steps), "seed {seed}");
        let found = program.nests()[0][1].trips.expect("they are counted");
        let range = [trips.iter().min(), trips.iter().max()].map(|end| end.map(|&end| end as u64));
        assert_eq!([Some(found.fewest), Some(found.most)], range, "seed {seed}");
    }
}

#[test]
fn steps_with_output_at_fixed_intervals_are_counted_whole() {
    for (steps, interval) in [(400, 100), (250, 50), (250, 100), (5000, 50)] {
        let mut program = Program::new();
        for step in 1..=steps {
            program.run(if step % 20 == 0 { "re rb" } else { "rfi rfw rfi rfw" }, 1).run("rr", 1);
            program.run("ro", (step % interval == 0 || step == steps).into());
        }
        assert_eq!(program.counts(NO_HINT).1, steps, "every {interval}");
        let main = &program.nests()[0][1];
        let found = (main.runs, main.trips.map(|trips| trips.most));
        assert_eq!(found, (steps.div_ceil(interval), Some(interval)));
    }
}

#[test]
fn a_loop_over_commands_is_not_steady() {
    let mut program = Program::new();
    program.run("b b xa b xc", 4);
    for _ in 0..4 {
        program.run("b xrs", 1).run("xrf xrr", 100);
    }
    assert_eq!(program.run("b", 1).counts(NO_HINT), (vec![400], 400));
    assert_eq!(program.nests()[0][0].runs, 4);
}

#[test]
fn a_few_solves_lead_only_if_the_solver_is_a_librarys() {
    let mut program = Program::new();
    for _ in 0..5 {
        program.run("sn", 1).run("sx sy", 35);
    }
    assert_eq!(program.counts(Hint { is_in_library: true, ..NO_HINT }), (vec![5, 175], 5));
    assert_eq!(program.counts(NO_HINT).1, 175);
    let nest = &program.nests()[0];
    assert_eq!((nest[0].reach, nest[1].reach), (Some(1), None));
}

#[test]
fn peers_divide_a_loop_over_neighbours_into_steps() {
    let mut program = Program::new();
    (0..4 * 50).for_each(|call| program.call("hs", call % 4));
    assert_eq!(program.counts(NO_HINT), (vec![50, 200], 50));
}

#[test]
fn phases_are_nests_of_their_own_with_their_times() {
    let mut program = Program::new();
    program.run("a b", 300).run("c d e", 1000);
    let figures = |nest: &Vec<Level>| (nest[0].iterations, nest[0].ticks, nest[0].ticks_in_calls);
    let found: Vec<_> = program.nests().iter().map(figures).collect();
    assert_eq!(found, [(1000, 120_000, 30_000), (300, 24_000, 6000)]);
}

#[test]
fn calls_in_random_order_have_no_steady_loop() {
    for seed in 0..100 {
        let (mut rng, mut program) = (Rng::with_seed(seed), Program::new());
        let sites = &["a", "b", "c", "d", "e", "f", "g", "h"][..rng.usize(4..=8)];
        (0..3000).for_each(|_| program.call(sites[rng.usize(..sites.len())], 0));
        assert!(program.nests().is_empty(), "seed {seed}: {:?}", program.nests());
    }
}
