//! The debugger: what jobs at the checking stage cost the others, and how soon it answers.

use std::io::Write;
use std::process::Stdio;
use std::time::{Duration, Instant};

use pmrt_c_tests::{Job, Running, Sandbox, locate};

use super::{Row, Unit};
use crate::contender::{Contender, Miss, Sample};
use crate::machine::on_two_cpus;

const LIMIT: u64 = 60;
const WIDE: usize = 16;
const STENCIL_STEPS: usize = 10_000;

pub fn rows() -> Vec<Row> {
    if locate("gdb").is_none() {
        return Vec::new();
    }
    let title =
        "4 stencil jobs under the debugger beside 6 that are checking, against without those";
    let checking = Row::new("debug-checking", title, |_| beside_checking()).unit(Unit::Factor);
    let prompt = Row::new("debug-prompt", "the first prompt for 16 ranks", |_| first_prompt());
    let backtrace = Row::new("debug-backtrace", "a merged backtrace of 16 ranks", |_| backtrace());
    let rows = [checking.at_most(1.05), prompt.at_most(5.0), backtrace.at_most(1.0)];
    rows.map(|row| row.peers(&[])).into()
}

/// A stencil job under the debugger.
struct Debugged(Running);

impl Debugged {
    fn start(ranks: usize, sandbox: &Sandbox) -> Debugged {
        let job = Job::tool("pmrt").args(["debug", "-n", &ranks.to_string()]);
        let job =
            job.arg(Contender::Pmrt.build("jobs")).args(["stencil", &STENCIL_STEPS.to_string()]);
        Debugged(on_two_cpus(job).within(sandbox).stdin(Stdio::piped()).limit(LIMIT).spawn())
    }

    fn tell(&mut self, commands: &str) {
        // A debugger that has gone shows in the wait for its answer.
        let _ = self.0.child.stdin.as_mut().map(|input| writeln!(input, "{commands}"));
    }

    fn await_text(&mut self, text: &str) -> Result<(), Miss> {
        let began = Instant::now();
        loop {
            let has_ended = !matches!(self.0.child.try_wait(), Ok(None));
            match self.0.stdout().contains(text) {
                true => return Ok(()),
                false if has_ended => return Err(Miss::Failed(self.0.stdout() + &self.0.stderr())),
                false if began.elapsed().as_secs() >= LIMIT => return Err(Miss::TooSlow(LIMIT)),
                false => std::thread::sleep(Duration::from_millis(2)),
            }
        }
    }

    /// Returns when the debugger wants its next command.
    fn obey(&mut self, commands: &str, mark: &str) -> Result<(), Miss> {
        self.tell(&format!("{commands}\nshell echo {mark}"));
        self.await_text(&format!("{mark}\n"))
    }
}

/// Jobs of two ranks, stopped in the middle of their work.
fn stopped_jobs(count: usize, sandbox: &Sandbox) -> Result<Vec<Debugged>, Miss> {
    let mut jobs: Vec<_> = (0..count).map(|_| Debugged::start(2, sandbox)).collect();
    jobs.iter_mut().try_for_each(|job| job.obey("tbreak MPI_Allreduce\ncontinue", "stopped"))?;
    Ok(jobs)
}

fn beside_checking() -> Sample {
    let four = |sandbox: &Sandbox| {
        let mut jobs = stopped_jobs(4, sandbox)?;
        let began = Instant::now();
        jobs.iter_mut().for_each(|job| job.tell("continue"));
        jobs.iter_mut().try_for_each(|job| job.await_text("[0-1] exited normally"))?;
        Ok::<_, Miss>(began.elapsed().as_secs_f64())
    };
    let sandbox = Sandbox::new();
    let before = four(&sandbox)?;
    let checking = stopped_jobs(6, &sandbox)?;
    let beside = four(&sandbox)? + four(&sandbox)?;
    drop(checking);
    Ok(beside / (before + four(&sandbox)?))
}

fn first_prompt() -> Sample {
    Contender::Pmrt.build("jobs");
    let began = Instant::now();
    Debugged::start(WIDE, &Sandbox::new()).obey("", "ready")?;
    Ok(began.elapsed().as_secs_f64())
}

/// One rank is at a breakpoint, and the others are deep in the runtime.
fn backtrace() -> Sample {
    let mut job = Debugged::start(WIDE, &Sandbox::new());
    job.obey("focus 0\nbreak MPI_Allreduce\nfocus all\ncontinue", "stopped")?;
    let began = Instant::now();
    job.obey("maintenance flush register-cache\nbacktrace", "traced")?;
    let seconds = began.elapsed().as_secs_f64();
    job.await_text("[0-15] main at").map(|()| seconds)
}
