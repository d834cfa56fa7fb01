//! Live jobs, and what the scheduler and pmrun make of one that a debugger holds.

use std::process::Stdio;
use std::time::Duration;

use pmrt_c_tests::{Job, Running, Sandbox, wait_until};
use serde_json::Value;

use super::{Prompt, debug, finish_laps, listing, pmrt, program, start_laps, survivors};

fn attach(job: &Running) -> Prompt {
    Prompt::of(pmrt(&format!("debug {}", job.pid())).within(job.sandbox()))
}

fn await_state(job: &Running, is_wanted: impl Fn(&Value) -> bool) {
    wait_until("the job has that state", || is_wanted(&listing(job.sandbox(), job.pid())["state"]));
}

#[test]
fn a_job_runs_on_after_a_detach_and_after_its_debugger_is_killed() {
    let Some(job) = start_laps(Job::tool("pmrun").args(["-n", "3"])) else { return };
    let mut prompt = attach(&job);
    prompt.expect("print rounds > 0\nbacktrace", &["[0-2] 1\n", "[0-2] main at", "[0-2] laps at"]);
    prompt.expect("mode batch\nbreak lap\ncontinue", &["Breakpoint 1, lap"]);
    assert_eq!(listing(job.sandbox(), job.pid())["state"], "checking");
    attach(&job).job.wait().fails().stderr_has("it has a debugger already");
    prompt.end_with("detach").succeeds().stdout_has("Detached");
    let entry = listing(job.sandbox(), job.pid());
    assert!(entry["state"] != "checking" && entry["schedule"] == "gang", "{entry}");

    // With a breakpoint in place, at which the ranks would die if it were left there.
    let mut prompt = attach(&job);
    prompt.ask("break lap if rounds < 0");
    prompt.tell("continue");
    await_state(&job, |state| state != "checking");
    drop(prompt);
    wait_until("the gdbs have gone", || !survivors(job.sandbox()).contains(&"gdb".into()));
    finish_laps(job);
}

#[test]
fn a_job_that_is_checking_gets_no_slots_and_the_schedulers_signals_never_show() {
    let Some(patient) = program("patient") else { return };
    let sandbox = Sandbox::new();
    // SAFETY: the call takes nothing.
    let cpu = [unsafe { libc::sched_getcpu() } as usize];
    let rival =
        Job::tool("pmrun").args(["--quantum", "5", "-n", "1", "sh", "-c", "while :; do :; done"]);
    let _rival = rival.on_cpus(&cpu).within(&sandbox).spawn();
    let job = pmrt("debug --quantum 5 -n 2").arg(patient).arg("laps").on_cpus(&cpu);
    let mut prompt = Prompt::of(job.within(&sandbox));
    prompt.expect("break lap if rounds == 20\ncontinue", &["[0-1] Breakpoint 1, lap"]);
    let id = prompt.job.pid();
    let last_slots = || {
        let top: Value =
            serde_json::from_str(&pmrt("top --json").within(&sandbox).run().stdout).unwrap();
        let entry = top.as_array().unwrap().iter().find(|job| job["id"] == id).unwrap().clone();
        Vec::from_iter(entry["slots"].as_array().unwrap().iter().rev().take(8).cloned())
    };
    wait_until("it has had no slot for a while", || last_slots().iter().all(|slot| slot == "held"));
    assert_eq!(prompt.listing()["state"], "checking");
    // One rank ends its step long before the other, which must not be held for that.
    prompt.expect("next 6\nprint rounds", &["[0-1] 21\n"]);

    prompt.tell("continue");
    await_state(&prompt.job, |state| state != "checking");
    for entry in prompt.listing()["ranks"].as_array().unwrap() {
        for signal in [libc::SIGSTOP, libc::SIGCONT] {
            // SAFETY: the call takes no pointer.
            unsafe { libc::kill(entry["pid"].as_i64().unwrap() as i32, signal) };
            std::thread::sleep(Duration::from_millis(20));
        }
    }
    std::fs::write(sandbox.directory().join("stop"), "").unwrap();
    prompt.job.wait().succeeds().stdout_has("finished").never_says("SIG");
}

#[test]
fn nothing_times_out_while_the_user_thinks() {
    let Some(patient) = program("patient") else { return };
    let mut prompt = Prompt::of(pmrt("debug --timeout 4 -n 3").arg(patient).arg("follow"));
    prompt.expect("break lead\ncontinue\nshell sleep 5", &["[0] Breakpoint 1"]);
    prompt.end_with("continue").succeeds().never_says("deadlock").never_says("timeout");
}

#[test]
fn a_rank_that_a_plain_gdb_holds_counts_the_same() {
    let Some(job) = start_laps(Job::tool("pmrun").args(["--timeout", "6", "-n", "2"])) else {
        return;
    };
    let mut rank = Value::Null;
    wait_until("the job is listed", || {
        rank = listing(job.sandbox(), job.pid())["ranks"][1]["pid"].clone();
        rank.is_number()
    });
    let gdb = Job::command("gdb").args(["-nx", "-q", "--readnever", "-p", &rank.to_string()]);
    let mut gdb = gdb.stdin(Stdio::piped()).within(job.sandbox()).spawn();
    gdb.await_output("(gdb)");
    if gdb.stderr().contains("ptrace") {
        return pmrt_c_tests::skipped(
            "needs to attach to a process: sysctl kernel.yama.ptrace_scope=0",
        );
    }
    await_state(&job, |state| state == "checking");
    let outcome = attach(&job).end_with("print rank");
    outcome.succeeds().stdout_has("[0] 0\n").stderr_has("detach that debugger first");
    std::thread::sleep(Duration::from_secs(6));
    gdb.child.stdin = None;
    gdb.wait().succeeds();
    finish_laps(job);
}

#[test]
fn a_job_can_be_killed_under_its_debugger() {
    let Some(mut prompt) = debug(2, "laps") else { return };
    prompt.ask("break lap\ncontinue");
    pmrt(&format!("kill {}", prompt.job.pid())).within(prompt.job.sandbox()).run().succeeds();
    prompt.job.wait().exits_with(143).stdout_has("The job has ended.");

    let Some(job) = start_laps(Job::tool("pmrun").args(["-n", "2"])) else { return };
    attach(&job).end_with("kill").succeeds();
    job.wait().exits_with(143);
}
