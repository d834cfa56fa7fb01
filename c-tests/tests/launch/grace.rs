//! The time between a signal and SIGKILL: ranks get all that they use, and nobody waits for nothing.
//!
//! A grace of 1,000 s is far beyond a test's limit, so a job that ends has not waited for it.

use std::fs;

use pmrt_c_tests::{Job, Outcome, Running, wait_until};

use super::{await_no_survivor, placements, pmrun, program, ranks, shell};

fn saving(place: &str, how: &str) -> Job {
    pmrun(place)
        .args(["--grace", "1000", "--on-deadlock", "report"])
        .arg(program("saving"))
        .arg(how)
}

fn up(job: Job, ranks: usize) -> Running {
    let job = job.spawn();
    (0..ranks).for_each(|rank| job.await_output(&format!("up {rank}")));
    job
}

#[track_caller]
fn has_saved(outcome: &Outcome) {
    let saved = fs::read_to_string(outcome.sandbox.directory().join("saved"));
    outcome.require(saved.is_ok_and(|text| text == "x".repeat(10)), "the whole file");
}

#[test]
fn ranks_save_their_work_and_are_killed_once_all_are_blocked() {
    for place in placements(3) {
        for how in ["handler", "loop"] {
            let job = up(saving(&place, how), 3);
            job.signal(libc::SIGTERM);
            has_saved(job.wait().exits_with(143).stderr_has("blocked in MPI for good"));
        }
    }
}

#[test]
fn a_failure_and_a_timeout_give_the_same_grace() {
    for place in placements(3) {
        let outcome = saving(&place, "crash").run();
        has_saved(outcome.exits_with(139).stderr_has("blocked in MPI for good"));
        assert!(outcome.stderr.lines().last().unwrap().contains("rank 2 was killed by signal 11"));
    }
    let outcome = saving("-n 1 --timeout 3", "loop").run();
    has_saved(outcome.exits_with(124).never_says("killed"));
}

#[test]
fn the_signal_reaches_a_rank_in_its_own_session_and_its_wrapper_may_finish() {
    let script = "trap : TERM; setsid -w \"$0\" loop; sleep 0.5; cp saved copy";
    let job = up(ranks("-n 2 --grace 1000", script).arg(program("saving")), 2);
    job.signal(libc::SIGTERM);
    let outcome = job.wait();
    has_saved(outcome.exits_with(143).stderr_has("blocked in MPI for good"));
    assert!(outcome.sandbox.directory().join("copy").exists());
}

#[test]
fn the_end_of_the_grace_and_a_second_interrupt_kill_and_say_so() {
    let deaf = "trap '' INT TERM; echo up $PMI_RANK; sleep 1000";
    for place in placements(2) {
        let job = up(ranks(&format!("{place} --grace 0.3"), deaf), 2);
        job.signal(libc::SIGTERM);
        job.wait().exits_with(143).stderr_has("killed ranks 0").stderr_has("grace of 0.3 s");

        let job = up(ranks(&format!("{place} --grace 1000"), deaf), 2);
        job.signal(libc::SIGINT);
        job.await_output("waiting up to 1000 s");
        job.signal(libc::SIGINT);
        await_no_survivor(&job.wait().exits_with(130).stderr_has("at the second Ctrl-C").sandbox);
    }
}

#[test]
fn shells_that_ignore_an_interrupt_in_the_background_make_nobody_wait() {
    let script = "pmrun --grace 1000 -n 1 sh -c 'sleep 1000 & touch up; wait' & \
                  until [ -e up ]; do sleep 0.05; done; kill -INT $!; wait $!";
    await_no_survivor(&shell(script).run().exits_with(130).never_says("killed").sandbox);
}

#[test]
fn a_reader_that_dies_with_the_signal_costs_no_rank_its_work() {
    let script = "mkfifo out; (head -n 1 out; touch left) & exec pmrun -n 1 \"$0\" loop >out";
    let job = up(shell(script).arg(program("saving")), 1);
    wait_until("the reader has left", || job.sandbox().directory().join("left").exists());
    job.signal(libc::SIGTERM);
    has_saved(job.wait().exits_with(143));
}
