//! The harness itself: other tests mean nothing unless it can fail, time out and clean up.

use std::fs;

use pmrt_c_tests::{Job, Source, Toolchain, wait_until};

#[test]
fn a_failed_check_names_its_place_and_values() {
    let program = Source::new("harness/fails").build(Toolchain::Plain);
    Job::command(program).run().exits_with(1).stderr_has("fails.c:").stderr_has("got 2, want 3");
}

#[test]
#[should_panic(expected = "still running after 1s")]
fn a_hang_meets_the_time_limit() {
    let _ = Job::command("sleep").arg("600").limit(1).run();
}

#[test]
fn a_detached_descendant_ends_with_the_sandbox() {
    let outcome = Job::command("sh").args(["-c", "setsid sleep 600 & echo $!"]).run();
    let pid: i32 = outcome.stdout.trim().parse().unwrap();
    let command = || fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    wait_until("it sleeps", || command().starts_with(b"sleep"));
    wait_until("it is found", || outcome.sandbox.processes() == [pid]);
    drop(outcome);
    assert!(command().is_empty());
}
