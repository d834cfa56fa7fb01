//! Seeded streams whose loops are known, through the detector.

use fastrand::Rng;
use pmrt_period::{Clocks, Detector, LONGEST_PERIOD, Nature, Sample};

/// Every call takes 10 ticks, after 30 of computing.
#[derive(Default)]
struct Program {
    detector: Detector,
    clocks: Clocks,
}

impl Program {
    fn call(&mut self, sample: Sample) {
        self.clocks.elapsed += 40;
        self.clocks.in_calls += 10;
        self.detector.push(sample, self.clocks);
    }

    fn repeat(&mut self, body: &[Sample], times: usize) -> &mut Program {
        body.iter().cycle().take(times * body.len()).for_each(|&sample| self.call(sample));
        self
    }

    /// The period and the iterations of each loop.
    fn loops(&self) -> Vec<(usize, u64)> {
        let loops = self.detector.findings().loops;
        loops.iter().map(|found| (found.period, found.iterations)).collect()
    }
}

fn plain(call: u16) -> Sample {
    Sample { call, nature: Nature::Plain, peer: 1, buffer: 0x1000, site: 0 }
}

fn of_nature(nature: Nature) -> Sample {
    Sample { nature, ..plain(100) }
}

fn step() -> [Sample; 4] {
    [plain(1), plain(2), plain(3), of_nature(Nature::Collective)]
}

/// The calls of a random loop body, with loops nested up to `depth` deep.
fn nest(rng: &mut Rng, depth: usize) -> Vec<Sample> {
    let mut body = Vec::new();
    for _ in 0..rng.usize(1..=4) {
        if depth > 0 && rng.bool() {
            body.extend(nest(rng, depth - 1).repeat(rng.usize(2..=12)));
        } else {
            body.push(Sample { peer: rng.i32(0..3), ..plain(rng.u16(0..6)) });
        }
    }
    body
}

/// The shortest period of a body that repeats, by trying each.
fn shortest_period(body: &[Sample]) -> usize {
    let key = |at: usize| (body[at].call, body[at].peer);
    let divisors = (1..=body.len()).filter(|&period| body.len().is_multiple_of(period));
    let mut periods = divisors.filter(|&p| (p..body.len()).all(|at| key(at) == key(at - p)));
    periods.next().expect("the whole body is a period")
}

#[test]
fn random_nests_are_exact_after_three_iterations_and_stay_so() {
    for seed in 0..500 {
        let mut rng = Rng::with_seed(seed);
        let body = nest(&mut rng, 3);
        if body.len() > LONGEST_PERIOD {
            continue;
        }
        let period = shortest_period(&body);
        let per_body = (body.len() / period) as u64;
        let mut program = Program::default();
        assert_eq!(program.repeat(&body, 3).loops(), [(period, 3 * per_body)], "seed {seed}");
        let more = rng.usize(1..30);
        let total = (3 + more as u64) * per_body;
        assert_eq!(program.repeat(&body, more).loops(), [(period, total)], "seed {seed}");
    }
}

#[test]
fn periods_from_one_to_the_longest_survive_a_prologue_and_many_windows() {
    for period in [1, 2, 3, 7, 100, 4095, 4096, LONGEST_PERIOD] {
        let mut body = vec![plain(1); period];
        body[period - 1] = plain(2);
        let iterations = 200_000 / period;
        let mut program = Program::default();
        program.repeat(&[plain(7), plain(8)], 1).repeat(&body, iterations).call(plain(9));
        assert_eq!(program.loops(), [(period, iterations as u64)]);
    }
}

#[test]
fn iterations_are_timed_over_the_run_and_of_late() {
    let mut program = Program::default();
    program.clocks.elapsed = 1 << 40;
    program.repeat(&step(), 99_981);
    for _ in 0..20 {
        program.clocks.elapsed += 240;
        program.repeat(&step(), 1);
    }
    let findings = program.detector.findings();
    let found = findings.main().expect("there is a loop");
    assert_eq!((found.whole().iterations, found.whole().ticks), (100_000, 16_000_000 + 20 * 240));
    assert_eq!(
        (found.recent().ticks_per_iteration(), found.recent().share_in_calls()),
        (400.0, 0.1)
    );
    assert!((64..=128).contains(&found.timeline().len()));
}

#[test]
fn phases_are_told_apart_and_a_returning_one_is_recognized() {
    let longer = [&step()[..], &[plain(5)]].concat();
    for scale in [10, 10_000] {
        let mut program = Program::default();
        program.repeat(&step(), 3 * scale).repeat(&[plain(8), plain(9)], 2 * scale);
        program.repeat(&step(), 2 * scale).repeat(&[plain(7)], 1).repeat(&longer, 7 * scale);
        let scale = scale as u64;
        assert_eq!(program.loops(), [(5, 7 * scale), (4, 5 * scale), (2, 2 * scale)]);
    }
}

#[test]
fn buffers_that_alternate_or_are_new_do_not_lengthen_the_period() {
    for buffers in [2, 3, usize::MAX] {
        let mut program = Program::default();
        for iteration in 0..120 {
            let buffer = 0x1000 + iteration % buffers * 64;
            program.repeat(&step().map(|sample| Sample { buffer, ..sample }), 1);
        }
        assert_eq!(program.loops(), [(4, 120)], "{buffers} buffers");
    }
}

#[test]
fn calls_that_differ_only_in_site_or_buffer_form_one_iteration() {
    let sites = [1, 2].map(|site| Sample { site, ..plain(1) });
    assert_eq!(Program::default().repeat(&sites, 50).loops(), [(2, 50)]);
    let rows: Vec<_> = (1..=4096).map(|row| Sample { buffer: row * 8, ..plain(1) }).collect();
    assert_eq!(Program::default().repeat(&rows, 50).loops(), [(4096, 50)]);
}

#[test]
fn polling_adds_time_but_no_calls() {
    let (mut rng, mut program) = (Rng::with_seed(1), Program::default());
    for _ in 0..100 {
        program.repeat(&step(), 1).repeat(&[of_nature(Nature::Poll)], rng.usize(0..500));
    }
    assert_eq!(program.loops(), [(4, 100)]);
}

#[test]
fn extra_calls_at_random_leave_the_loop_alone() {
    for seed in 0..200 {
        let (mut rng, mut program) = (Rng::with_seed(seed), Program::default());
        for &sample in step().iter().cycle().take(4 * 500) {
            program.call(sample);
            if rng.usize(0..100) == 0 {
                program.call(plain(9));
            }
        }
        let (period, iterations) = program.loops()[0];
        assert!(period == 4 && (485..=500).contains(&iterations), "{seed}: {:?}", program.loops());
    }
}

#[test]
fn a_regular_checkpoint_is_not_an_outer_loop() {
    for checkpoint in [vec![plain(9)], vec![of_nature(Nature::File); 3]] {
        for rounds in [4, 1000] {
            let body = [step().repeat(25), checkpoint.clone()].concat();
            assert_eq!(Program::default().repeat(&body, rounds).loops(), [(4, 25 * rounds as u64)]);
        }
    }
    let sweeps = [step()[..3].repeat(25), vec![of_nature(Nature::Collective)]].concat();
    assert_eq!(Program::default().repeat(&sweeps, 9).loops(), [(76, 9)]);
}

#[test]
fn random_streams_have_no_period() {
    assert_eq!(Program::default().loops(), []);
    for seed in 0..60 {
        let (mut rng, mut program) = (Rng::with_seed(seed), Program::default());
        let kinds = rng.u16(2..10);
        for _ in 0..[100, 3000, 100_000][seed as usize % 3] {
            program.call(plain(rng.u16(0..kinds)));
        }
        assert_eq!(program.loops(), [], "seed {seed}");
    }
}
