//! The application and performance interfaces of `nanos_rm.h`, and the queue.

use std::process::Stdio;

use pmrt_c_tests::{Job, Running, Source, Toolchain, wait_until};
use serde_json::{Value, json};

use super::{Machine, affinity, find};

impl Machine {
    /// One whose daemon was started with these flags.
    pub(super) fn with(flags: &str) -> Option<Machine> {
        Machine::new()
            .inspect(|machine| _ = machine.pmrt(&format!("daemon start {flags}")).succeeds())
    }

    pub(super) fn that_binds() -> Option<Machine> {
        if std::thread::available_parallelism().unwrap().get() < affinity(0).len() {
            pmrt_c_tests::skipped("needs whole CPUs: run without a cgroup's quota");
            return None;
        }
        Machine::new()
    }

    /// A mode of `client.c`, started by hand.
    pub(super) fn client(&self, arguments: &str) -> Job {
        Job::command(client_program()).within(&self.sandbox).args(arguments.split_whitespace())
    }

    pub(super) fn detail(&self, job: &Running) -> Value {
        find(&self.json("ps --detail"), job)
    }

    /// Waits until the job's processes have these numbers of CPUs, in any order, and returns them.
    #[track_caller]
    pub(super) fn await_shares(&self, job: &Running, shares: &[u64]) -> Vec<Value> {
        let mut processes = Vec::new();
        wait_until(&format!("the shares are {shares:?}"), || {
            processes = self.detail(job)["processes"].as_array().cloned().unwrap_or_default();
            processes.sort_by_key(|process| process["allocated"].as_u64());
            processes.iter().map(|process| &process["allocated"]).eq(shares)
        });
        processes
    }
}

fn client_program() -> std::path::PathBuf {
    Source::new("resources/client").build(Toolchain::Pmrt)
}

#[track_caller]
pub fn await_last_line(job: &Running, line: &str) {
    wait_until(&format!("the job says {line:?}"), || job.stdout().lines().last() == Some(line));
}

#[test]
fn misuse_is_named_by_hand_and_under_pmrun() {
    let Some(machine) = Machine::new() else { return };
    for job in [machine.client("misuse"), machine.pmrun("-n 1").arg(client_program()).arg("misuse")]
    {
        let outcome = job.run();
        outcome.succeeds().stderr_has("pmrt: CPUSRequest: not connected; call ConnectRM first");
        outcome.stderr_has("cpus = 0 is not a positive").stderr_has("id = -1 is not a thread's");
    }
}

#[test]
fn must_release_makes_no_system_call() {
    let Some(machine) = Machine::with("--cpus 4") else { return };
    machine.client("silent").stdin(Stdio::piped()).spawn().await_output("silent");
}

#[test]
fn the_oldest_job_is_served_first_and_a_dead_one_gives_its_cpus_back() {
    let Some(machine) = Machine::with("--cpus 16") else { return };
    let first = machine.client("deaf 10").spawn();
    first.await_output("granted 10");
    let second = machine.pmrun("-n 1").arg(client_program()).args(["runtime", "12"]).spawn();
    await_last_line(&second, "6 cpus, 6 awake");
    let third = machine.client("runtime 8").spawn();
    await_last_line(&third, "1 cpus, 1 awake");
    await_last_line(&second, "5 cpus, 5 awake");

    first.signal(libc::SIGKILL);
    await_last_line(&second, "12 cpus, 12 awake");
    await_last_line(&third, "4 cpus, 4 awake");
    machine.steer("suspend", &second);
    await_last_line(&third, "8 cpus, 8 awake");
    machine.steer("resume", &second);
    await_last_line(&third, "4 cpus, 4 awake");
    machine.finish([second, third]);
}

#[test]
fn threads_are_bound_until_the_daemon_dies_and_then_all_go_on() {
    let Some(machine) = Machine::that_binds() else { return };
    let job = machine.client("runtime 4").on_cpus(&machine.cpus).spawn();
    await_last_line(&job, "2 cpus, 2 awake");
    let mut threads = Vec::new();
    wait_until("two threads are released", || {
        threads = machine.detail(&job)["processes"][0]["threads"].as_array().unwrap().clone();
        threads.iter().filter(|thread| thread["state"] == "released").count() == 2
    });
    let bound = |thread: &Value| json!(affinity(thread["tid"].as_i64().unwrap() as i32));
    assert_ne!(threads[0]["cpu"], threads[1]["cpu"]);
    wait_until("each is on its CPU", || threads[..2].iter().all(|t| bound(t) == json!([t["cpu"]])));

    // SAFETY: the call takes no pointer.
    unsafe { libc::kill(machine.count("pid") as i32, libc::SIGKILL) };
    await_last_line(&job, "4 cpus, 4 awake");
    assert!(threads.iter().all(|thread| bound(thread) == json!(machine.cpus)));
    machine.finish([job]);
}

#[test]
fn processes_of_one_master_are_balanced_by_their_own_reports() {
    let Some(machine) = Machine::with("--cpus 16") else { return };
    let job = machine.client("family 16").spawn();
    let processes = machine.await_shares(&job, &[2, 4, 10]);
    assert_eq!((&processes[0]["pid"], &processes[0]["master"]), (&json!(job.pid()), &json!(true)));
    let detail = machine.detail(&job);
    assert_eq!((&detail["policy"], &detail["model"]), (&json!("dpb"), &json!("mpi")));
    machine.pmrt("ps --detail").stdout_has("10.0 s").stdout_has("master");
    machine.pmrt("top --once").stdout_has("10.0 s");
    machine.pmrt(&format!("suspend {}", job.pid())).fails().stderr_has("not started by pmrun");
    machine.finish([job]);
}

#[test]
fn a_thread_of_the_runtimes_that_is_seen_before_it_has_its_name_does_not_count() {
    let Some(machine) = Machine::with("--cpus 4") else { return };
    let job = machine.client("late_name").spawn();
    job.await_output("started");
    assert_eq!(machine.detail(&job)["model"], "openmp");
    std::fs::write(machine.sandbox.directory().join("name"), "").unwrap();
    wait_until("the job is sequential", || machine.detail(&job)["model"] == "sequential");
    machine.finish([job]);
}

#[test]
fn a_move_that_does_not_help_is_undone() {
    let Some(machine) = Machine::with("--cpus 15") else { return };
    let job = machine.client("serial_family 15").spawn();
    wait_until("the shares are equal again", || job.stdout().ends_with("9 5 "));
    machine.await_shares(&job, &[5, 5, 5]);
    machine.finish([job]);
}

#[test]
fn jobs_beyond_the_level_start_nothing_until_their_turn() {
    let Some(machine) = Machine::with("--max-jobs 1") else { return };
    let first = machine.client("deaf 1").spawn();
    first.await_output("granted");
    let queued = |job: Job| {
        let job = job.spawn();
        machine.await_state(&job, "queued");
        job
    };
    let second = queued(
        machine
            .pmrun("-n 1 sh -c")
            .arg("pmrun=$0; \"$pmrun\" -n 1 echo second >>log")
            .arg(pmrt_c_tests::staged("bin/pmrun")),
    );
    let doomed = queued(machine.pmrun("-n 1 touch doomed"));
    let third = queued(machine.pmrun("-n 1 sh -c").arg("echo third >>log"));
    let last = queued(machine.client("deaf 1"));
    machine.steer("kill", &doomed);
    assert_eq!(machine.sandbox.directory().read_dir().unwrap().count(), 0);

    first.signal(libc::SIGKILL);
    last.await_output("granted");
    assert_eq!(
        std::fs::read_to_string(machine.sandbox.directory().join("log")).unwrap(),
        "second\nthird\n"
    );
    let freed = queued(machine.pmrun("-n 1 true"));
    machine.pmrt("daemon start --max-jobs 0").succeeds();
    freed.wait().succeeds();
    machine.finish([second, third, last]);
}

#[test]
fn bad_flags_are_named() {
    let Some(machine) = Machine::new() else { return };
    machine
        .pmrt("daemon start --cpus 0")
        .fails()
        .stderr_has("'--cpus <N>': '0' is not a number of CPUs");
    machine.pmrt("daemon start --max-jobs x").fails().stderr_has("'x' is not a number of jobs");
    machine.pmrt("daemon status --cpus 4").fails().stderr_has("'--cpus'");
    machine.pmrun("--balance even true").run().fails().stderr_has("equip, dpb and lend");
}

#[test]
fn the_example_counts_with_the_cpus_that_it_has() {
    let Some(machine) = Machine::with("--cpus 3") else { return };
    let example = Job::command(Source::example("malleable").build(Toolchain::Pmrt));
    let outcome = example.within(&machine.sandbox).run();
    outcome.succeeds().stdout_has("78498 primes below 1000000\n").never_says("pmrt:");
}
