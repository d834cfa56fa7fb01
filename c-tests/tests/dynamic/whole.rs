//! Spawned processes as a part of the whole: status, signals, clean-up, verdicts and scheduling.

use pmrt_c_tests::{Job, Outcome, Sandbox, wait_until};
use serde_json::Value;

use super::{job, start_server};

/// It returns once no process of any of the jobs is left.
fn fates(ranks: usize, parent: &str, child: &str) -> Outcome {
    let sandbox = Sandbox::new();
    let outcome = job(ranks, "fates").within(&sandbox).args([parent, child]).run();
    let name = |pid| std::fs::read_to_string(format!("/proc/{pid}/comm")).ok();
    wait_until("only the daemon is left", || {
        sandbox.processes().into_iter().filter_map(name).all(|name| name == "pmrt-daemon\n")
    });
    outcome
}

#[test]
fn a_childs_failure_is_that_of_the_whole() {
    for ranks in [0, 2] {
        fates(ranks, "receive", "abort").exits_with(7).stderr_has("in spawned job");
        fates(ranks, "receive", "die").exits_with(137).never_says("deadlock");
        fates(ranks, "none", "late").exits_with(5).stdout_is("last words\nlast words\n");
    }
}

#[test]
fn children_are_waited_for_though_they_hold_no_output() {
    let rank = Job::pmrun(1, "sh").args(["-c", "exec \"$0\" none late >/dev/null 2>&1"]);
    rank.arg(super::program("fates")).run().exits_with(5);
}

#[test]
fn children_end_with_their_parent() {
    fates(2, "abort", "receive").exits_with(7).never_says("spawned");
    fates(0, "die", "receive").fails();
}

#[test]
fn one_verdict_covers_parents_and_children() {
    let outcome = fates(1, "receive", "receive");
    outcome.exits_with(35).stderr_has("is counted as ranks 1-2");
    outcome.require(outcome.stderr.matches("every rank is blocked").count() == 1, "one report");
    fates(0, "receive", "barrier").exits_with(35).stderr_has("is counted as rank 2");
    fates(1, "receive", "none").exits_with(35);
}

#[test]
fn one_verdict_covers_jobs_that_have_connected() {
    let sandbox = Sandbox::new();
    let server = start_server(job(1, "service").within(&sandbox), 1);
    job(1, "service").within(&sandbox).arg("hang").run().fails().never_says("deadlock");
    server.wait().exits_with(35).stderr_has("connected job");
}

#[test]
fn each_job_gets_a_profile() {
    let sandbox = Sandbox::new();
    let pmrun = Job::tool("pmrun").within(&sandbox).args(["--profile", "-n", "1"]);
    pmrun.arg(super::program("fates")).args(["barrier", "barrier"]).run().succeeds();
    let files = std::fs::read_dir(sandbox.directory()).unwrap();
    let names = files.map(|file| file.unwrap().file_name().into_string().unwrap());
    let reports = Vec::from_iter(names.filter(|name| name.ends_with(".json")));
    let spawned = reports.iter().filter(|name| name.contains(".spawned-")).count();
    assert_eq!((reports.len(), spawned), (2, 1), "{reports:?}");
}

#[test]
fn a_slow_peer_or_a_lack_of_credit_is_no_deadlock() {
    for (parent, child) in [("barrier", "slow"), ("slow", "barrier"), ("flood", "flood")] {
        fates(1, parent, child).succeeds().never_says("deadlock");
    }
}

#[test]
fn children_are_listed_and_suspended_with_their_parent_and_get_one_signal() {
    let sandbox = Sandbox::new();
    let running = job(1, "fates").within(&sandbox).args(["compute", "compute"]).spawn();
    let pmrt = |arguments: &[&str]| Job::tool("pmrt").within(&sandbox).args(arguments).run();
    let states = || {
        let listing: Value = serde_json::from_str(&pmrt(&["ps", "--json"]).stdout).unwrap();
        let jobs = listing.as_array().or(listing["jobs"].as_array()).unwrap().iter();
        Vec::from_iter(jobs.map(|job| job["state"].as_str().unwrap().to_owned()))
    };
    wait_until("all compute", || {
        running.stdout().lines().count() == 3 && states() == ["running"; 2]
    });
    pmrt(&["suspend", &running.pid().to_string()]).succeeds();
    assert_eq!(states(), ["suspended"; 2]);
    pmrt(&["resume", &running.pid().to_string()]).succeeds();
    running.signal(libc::SIGTERM);
    let outcome = running.wait();
    outcome.exits_with(143).never_says("spawned");
    assert_eq!(outcome.sorted_lines()[3..], ["signals: 1"; 3]);
}
