//! SMS: the examples against their MPI twins between two test hosts, and against threads on one.
//!
//! The examples time themselves from after start-up to their result.

use std::path::PathBuf;

use pmrt_c_tests::{Job, Network, Source, Toolchain, repository};

use super::network::between_hosts;
use super::{Row, Unit};
use crate::contender::{Contender, Miss, Sample, complete, printed_figure};

/// A row's name and title, and the example with its arguments.
#[derive(Clone, Copy)]
struct Work(&'static str, &'static str, &'static str, &'static [&'static str]);

const NBODY: Work = Work("nbody", "n-body, 1,000 bodies, 100 steps", "nbody", &["1000", "100"]);
const SHORT: Work = Work("short", "n-body, 1,000 bodies, 10 steps", "nbody", &["1000", "10"]);
const SMALL: Work = Work("small", "n-body, 100 bodies, 100 steps", "nbody", &["100", "100"]);
const STATIC: Work = Work("static", "Mandelbrot, static", "mandelbrot", &["static"]);
const DYNAMIC: Work = Work("dynamic", "Mandelbrot, dynamic", "mandelbrot", &["dynamic"]);
const SOR: Work = Work("sor", "SOR, 1024 x 1024, 200 sweeps", "sor", &[]);

pub fn rows() -> Vec<Row> {
    let mut rows = Vec::from([NBODY, STATIC, DYNAMIC, SOR].map(over_threads));
    if Network::is_possible() {
        rows.extend([NBODY, STATIC, DYNAMIC].map(|work| against_twin(work).ratio(1.0)));
        rows.extend([against_twin(SOR).ratio(1.2), against_twin(SHORT), against_twin(SMALL)]);
        for work in [NBODY, SHORT, SMALL, STATIC, DYNAMIC, SOR] {
            rows.push(traffic(work, "messages", [5, 7]).unit(Unit::Count));
            rows.push(traffic(work, "bytes", [6, 8]).unit(Unit::Bytes));
        }
        for (step, title) in [("fault", "page fault"), ("hand-over", "lock hand-over")] {
            rows.extend([false, true].map(|computes| in_round_trips(step, title, computes)));
        }
    }
    rows
}

impl Work {
    fn source(self, api: &str) -> Source {
        Source::example(&format!("{api}_{}", self.2)).flags(["-O2"])
    }

    fn program(self, mpi: Contender) -> PathBuf {
        match mpi {
            Contender::Pmrt => self.source("sms").build(Toolchain::Pmrt),
            _ => self.source("mpi").build(Toolchain::OpenMpi),
        }
    }

    fn seconds(self, job: Job) -> Sample {
        let text = complete(job.args(self.3))?.stderr;
        let seconds = text.lines().find_map(|line| line.strip_suffix(" seconds")?.parse().ok());
        seconds.ok_or_else(|| Miss::Failed(format!("no time in {text:?}")))
    }
}

fn over_threads(work: Work) -> Row {
    let sample = move |pmrt: Contender| {
        let stand_in = format!("-I{}", repository("bench/programs/pthreads").display());
        let threads = work.source("sms").flags([&stand_in, "-DTHREADS=2"]).build(Toolchain::Plain);
        Ok(work.seconds(pmrt.launch(2, work.program(pmrt)))?
            / work.seconds(Job::command(threads))?)
    };
    let title = format!("{}: one host, over pthreads", work.1);
    Row::new(&format!("sms-host-{}", work.0), &title, sample)
        .unit(Unit::Factor)
        .at_most(1.05)
        .peers(&[])
}

fn against_twin(work: Work) -> Row {
    let sample = move |mpi| between_hosts(mpi, |job| work.seconds(job.arg(work.program(mpi))));
    Row::new(&format!("sms-net-{}", work.0), work.1, sample).peers(&[Contender::OpenMpi])
}

/// The sum of two columns of the statistics.
fn traffic(work: Work, what: &str, columns: [usize; 2]) -> Row {
    let count = move |job: Job| {
        let job = job.env("PMRT_SMS_STATS", "on").arg(work.program(Contender::Pmrt)).args(work.3);
        let text = complete(job)?.stderr;
        let numbers = |line: &str| line.split_whitespace().map(|word| word.parse().ok()).collect();
        let row = text.lines().find_map::<Vec<f64>, _>(numbers);
        let sum = row.and_then(|row| columns.iter().map(|&column| row.get(column)).sum());
        sum.ok_or_else(|| Miss::Failed(format!("no statistics in {text:?}")))
    };
    let title = format!("{}: {what} to and from process 0", work.1);
    let sample = move |pmrt| between_hosts(pmrt, count);
    Row::new(&format!("sms-{what}-{}", work.0), &title, sample).most_rounds(1).peers(&[])
}

fn in_round_trips(step: &'static str, title: &str, computes: bool) -> Row {
    let (peer, amount) = if computes { ("computes", "1") } else { ("waits", "0") };
    let sample = move |pmrt: Contender| {
        between_hosts(pmrt, |job| printed_figure(job.arg(pmrt.build("sms")).args([step, amount])))
    };
    let title = format!("{title} while the other process {peer}, over a round trip");
    Row::new(&format!("sms-{step}-{peer}"), &title, sample)
        .unit(Unit::Factor)
        .at_most(3.0)
        .peers(&[])
}
