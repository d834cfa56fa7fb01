//! The daemon, with real jobs. Tests wait for states and count events; they time nothing.

mod allocation;
mod commands;
mod faults;
mod gangs;
mod monitoring;
mod teams;

use std::fs;

use pmrt_c_tests::{Job, Outcome, Running, Sandbox, Source, Toolchain, wait_until};
use serde_json::Value;

/// A daemon and the two CPUs that its jobs compete for.
struct Machine {
    sandbox: Sandbox,
    cpus: [usize; 2],
}

impl Machine {
    /// `None`, and a note that the test is skipped, on a host with one CPU.
    fn new() -> Option<Machine> {
        let [first, second, ..] = affinity(0)[..] else {
            pmrt_c_tests::skipped("needs a machine with two CPUs");
            return None;
        };
        Some(Machine { sandbox: Sandbox::new(), cpus: [first, second] })
    }

    fn pmrun(&self, flags: &str) -> Job {
        // The limit ends a job even if this process is killed.
        let pmrun = Job::tool("pmrun").args(["--timeout", "100"]);
        pmrun.within(&self.sandbox).on_cpus(&self.cpus).args(flags.split_whitespace())
    }

    /// Starts a mode of `plain.c`.
    fn plain(&self, flags: &str, mode: &str) -> Running {
        self.start(self.pmrun(flags).arg(plain_program()).arg(mode))
    }

    /// Starts cases of `traffic.c`.
    fn mpi(&self, flags: &str, cases: &str) -> Running {
        let program = Source::new("scheduling/traffic").build(Toolchain::Pmrt);
        self.start(self.pmrun(flags).arg(program).args(cases.split_whitespace()))
    }

    fn start(&self, job: Job) -> Running {
        let job = job.spawn();
        wait_until("the job is listed", || !self.job(&job).is_null());
        job
    }

    fn pmrt(&self, arguments: &str) -> Outcome {
        Job::tool("pmrt").within(&self.sandbox).args(arguments.split_whitespace()).run()
    }

    fn steer(&self, verb: &str, job: &Running) {
        self.pmrt(&format!("{verb} {}", job.pid())).succeeds();
    }

    fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.pmrt(&format!("{arguments} --json")).stdout).unwrap_or_default()
    }

    fn job(&self, job: &Running) -> Value {
        find(&self.json("ps"), job)
    }

    #[track_caller]
    fn await_state(&self, job: &Running, state: &str) {
        wait_until(&format!("the job is {state}"), || self.job(job)["state"] == state);
    }

    /// Waits until every rank of the job is in `state`, and returns their process ids.
    #[track_caller]
    fn await_ranks(&self, job: &Running, state: &str) -> Vec<i32> {
        let mut ranks = Vec::new();
        wait_until(&format!("all ranks are {state}"), || {
            ranks = self.job(job)["ranks"].as_array().cloned().unwrap_or_default();
            !ranks.is_empty() && ranks.iter().all(|rank| rank["state"] == state)
        });
        ranks.iter().map(|rank| rank["pid"].as_i64().unwrap() as i32).collect()
    }

    /// A number from `pmrt daemon status`; 0 without a daemon.
    fn count(&self, name: &str) -> i64 {
        self.json("daemon status")[name].as_i64().unwrap_or(0)
    }

    #[track_caller]
    fn await_switches(&self, more: i64) {
        let goal = self.count("switches") + more;
        wait_until("the jobs have taken turns", || self.count("switches") >= goal);
    }

    fn touch(&self, file: &str) {
        fs::write(self.sandbox.directory().join(file), "").unwrap();
    }

    /// Tells the jobs to stop, and requires that they end well and were scheduled to the end.
    #[track_caller]
    fn finish(&self, jobs: impl IntoIterator<Item = Running>) {
        self.touch("stop");
        for job in jobs {
            job.wait().succeeds().never_says("warning");
        }
    }
}

fn plain_program() -> std::path::PathBuf {
    Source::new("scheduling/plain").build(Toolchain::Plain)
}

/// The job's entry in a listing, or null.
fn find(listing: &Value, job: &Running) -> Value {
    let mut entries = listing.as_array().into_iter().flatten();
    entries.find(|entry| entry["id"] == job.pid()).cloned().unwrap_or_default()
}

/// A line of `/proc/PID/status`.
fn status_of(pid: i32, name: &str) -> String {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let value = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    value.unwrap_or_default().trim().to_owned()
}

fn is_stopped(pid: i32) -> bool {
    status_of(pid, "State").starts_with('T')
}

fn affinity(pid: i32) -> Vec<usize> {
    // SAFETY: a zeroed cpu_set_t is the empty set, and every call stays within its size.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        libc::sched_getaffinity(pid, size_of_val(&set), &mut set);
        (0..libc::CPU_SETSIZE as usize).filter(|&cpu| libc::CPU_ISSET(cpu, &set)).collect()
    }
}

fn is_root() -> bool {
    // SAFETY: the call takes nothing.
    let root = unsafe { libc::geteuid() } == 0;
    if !root {
        pmrt_c_tests::skipped("needs a second user: run as root");
    }
    root
}
