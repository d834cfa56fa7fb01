//! The debugger, with real gdb on real programs.

mod attaching;
mod commands;
mod hosts;
mod pages;
mod terminal;
mod triggers;

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::Stdio;

use pmrt_c_tests::{Job, Outcome, Running, Sandbox, Source, Toolchain};
use pmrt_c_tests::{installed, repository, wait_until};
use serde_json::Value;

/// `None`, and the test is skipped, without gdb.
fn program(name: &str) -> Option<PathBuf> {
    installed("gdb")?;
    Some(Source::new(&format!("debug/{name}")).flags(["-O0"]).build(Toolchain::Pmrt))
}

/// `patient.c:N` for the line with this comment.
fn line(mark: &str) -> String {
    line_in("patient.c", mark)
}

fn line_in(file: &str, mark: &str) -> String {
    let source = fs::read_to_string(repository("c-tests/programs/debug").join(file)).unwrap();
    let nth = source.lines().position(|line| line.contains(&format!("/* {mark} */")));
    format!("{file}:{}", nth.expect("the mark is there") + 1)
}

fn pmrt(arguments: &str) -> Job {
    Job::tool("pmrt").args(arguments.split_whitespace())
}

/// `pmrt debug -n RANKS patient CASE`.
fn debug(ranks: usize, case: &str) -> Option<Prompt> {
    Some(Prompt::of(pmrt(&format!("debug -n {ranks}")).arg(program("patient")?).arg(case)))
}

/// A job of `patient laps` that is under way, with `pmrun` as it is given.
fn start_laps(pmrun: Job) -> Option<Running> {
    let job = pmrun.arg(program("patient")?).arg("laps").spawn();
    job.await_output("lapping");
    Some(job)
}

fn finish_laps(job: Running) {
    fs::write(job.sandbox().directory().join("stop"), "").unwrap();
    job.wait().succeeds().stdout_has("finished");
}

/// The entry of a job in `pmrt ps`.
fn listing(sandbox: &Sandbox, job: i32) -> Value {
    let outcome = pmrt(&format!("ps --json {job}")).within(sandbox).run();
    serde_json::from_str::<Value>(&outcome.stdout).unwrap_or_default()[0].clone()
}

/// The names of the sandbox's processes, apart from its daemons.
fn survivors(sandbox: &Sandbox) -> Vec<String> {
    let name = |pid| fs::read_to_string(format!("/proc/{pid}/comm")).ok();
    let names = sandbox.processes().into_iter().filter_map(name);
    names.map(|name| name.trim().to_owned()).filter(|name| name != "pmrt-daemon").collect()
}

/// A debugger that reads its commands from a pipe.
struct Prompt {
    job: Running,
    /// How much of its output has been looked at.
    seen: usize,
}

impl Prompt {
    const MARK: &str = "<done>\n";

    fn of(job: Job) -> Prompt {
        Prompt { job: job.stdin(Stdio::piped()).spawn(), seen: 0 }
    }

    fn tell(&mut self, commands: &str) {
        let input = self.job.child.stdin.as_mut().unwrap();
        input.write_all(format!("{commands}\n").as_bytes()).unwrap();
    }

    /// All that has been printed since the last answer, up to the end of these commands.
    #[track_caller]
    fn ask(&mut self, commands: &str) -> String {
        self.tell(&format!("{commands}\nshell echo '{}'", Prompt::MARK.trim()));
        let mut answer = None;
        wait_until(&format!("{commands:?} is answered"), || {
            let has_ended = self.job.child.try_wait().unwrap().is_some();
            let output = self.job.stdout();
            answer =
                output[self.seen..].split_once(Prompt::MARK).map(|(answer, _)| answer.to_owned());
            assert!(answer.is_some() || !has_ended, "{output}{}", self.job.stderr());
            answer.is_some()
        });
        self.seen += answer.as_ref().map_or(0, String::len) + Prompt::MARK.len();
        answer.unwrap_or_default()
    }

    #[track_caller]
    fn expect(&mut self, commands: &str, parts: &[&str]) -> &mut Prompt {
        let answer = self.ask(commands);
        for part in parts {
            assert!(
                answer.contains(part),
                "no {part:?} for {commands:?}:\n{answer}{}",
                self.job.stderr()
            );
        }
        self
    }

    /// With the end of input behind them.
    #[track_caller]
    fn end_with(mut self, commands: &str) -> Outcome {
        self.tell(commands);
        self.job.child.stdin = None;
        self.job.wait()
    }

    fn listing(&self) -> Value {
        listing(self.job.sandbox(), self.job.pid())
    }
}
