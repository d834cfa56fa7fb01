//! Deadlock detection: how often it is wrong on seeded random programs, and how soon it speaks.

use pmrt_c_tests::{Job, Outcome, Sandbox, Source, Toolchain};

use super::{Row, Unit};
use crate::contender::{Contender, Miss, Sample, printed_figure};

const PROGRAMS: usize = 1000;
const DEADLOCK_STATUS: i32 = 35;
/// Jobs that run at once, so that each is switched against the others.
const LANES: usize = 4;
/// Seconds after which a deadlock counts as missed.
const LIMIT: u64 = 20;

pub fn rows() -> Vec<Row> {
    let campaign = |name: &str, title: &str, spoilt: bool| {
        let row = Row::new(name, title, move |_| share_misjudged(spoilt));
        row.unit(Unit::Share).peers(&[]).most_rounds(1).at_most(0.0)
    };
    let title = "launch to exit of a job that deadlocks at once";
    vec![
        campaign(
            "deadlock-false",
            "false alarms in 1,000 correct programs, switched every 1 ms",
            false,
        ),
        campaign("deadlock-missed", "misses in 1,000 programs with one deadlock", true),
        Row::new("deadlock-delay", title, |_| delay(2)).peers(&[]).at_most(0.2),
        Row::new("deadlock-wide", "the same on 256 ranks", |_| delay(256)).peers(&[]).at_most(2.0),
        (Row::new("check-stencil", "the stencil with `--check`, over without", cost_of_checking))
            .unit(Unit::Factor)
            .peers(&[])
            .at_most(1.5),
    ]
}

fn cost_of_checking(mpi: Contender) -> Sample {
    let job = || mpi.job(2, "jobs", "stencil", 2000);
    Ok(printed_figure(job().env("PMRT_CHECK", "on"))? / printed_figure(job())?)
}

fn is_reported(outcome: &Outcome) -> bool {
    outcome.status.code() == Some(DEADLOCK_STATUS) && outcome.stderr.contains("pmrun: deadlock")
}

fn share_misjudged(spoilt: bool) -> Sample {
    let (program, sandbox) =
        (Source::new("deadlock/random").build(Toolchain::Pmrt), Sandbox::new());
    let is_misjudged = |seed: usize| {
        let job =
            Job::tool("pmrun").args(["--quantum", "1", "-n", &(2 + seed / LANES % 5).to_string()]);
        let job = job.arg(&program).arg(seed.to_string()).args(spoilt.then_some("deadlock"));
        match job.within(&sandbox).limit(LIMIT).spawn().finish() {
            Ok(outcome) if is_reported(&outcome) => Ok(!spoilt),
            Ok(outcome) if outcome.status.success() => {
                Ok(spoilt || outcome.stderr.contains("deadlock"))
            }
            Ok(outcome) => Err(Miss::Failed(format!("seed {seed}: {}", outcome.stderr))),
            Err(_) if spoilt => Ok(true),
            Err(_) => Err(Miss::Failed(format!("seed {seed} hangs"))),
        }
    };
    let lane = |first: usize| -> Result<usize, Miss> {
        (first..PROGRAMS).step_by(LANES).map(|seed| is_misjudged(seed).map(usize::from)).sum()
    };
    let wrong = std::thread::scope(|scope| {
        let lanes: Vec<_> = (0..LANES).map(|first| scope.spawn(move || lane(first))).collect();
        lanes
            .into_iter()
            .map(|lane| lane.join().expect("a job can be started"))
            .sum::<Result<usize, Miss>>()
    });
    Ok(wrong? as f64 / PROGRAMS as f64)
}

fn delay(ranks: usize) -> Sample {
    let job = Job::pmrun(ranks, Source::new("deadlock/hangs").build(Toolchain::Pmrt))
        .arg("receive_first");
    match job.limit(LIMIT).spawn().finish() {
        Ok(outcome) if is_reported(&outcome) => Ok(outcome.elapsed.as_secs_f64()),
        Ok(outcome) => Err(Miss::Failed(outcome.stderr)),
        Err(_) => Err(Miss::TooSlow(LIMIT)),
    }
}
