//! Turns, verdicts and commands that concern all hosts of a job at once.

use std::sync::LazyLock;
use std::time::Duration;

use pmrt_c_tests::{Job, Network, Sandbox, Source, Toolchain, wait_until};
use serde_json::Value;

use super::{await_no_leftovers, finish, json, pmrun_on_loopback, program, start_rounds};
use crate::ofi::{RXM, from_a, has_libfabric};

const DEADLOCK: i32 = 35;

fn switches(network: &Network, host: &str) -> i64 {
    json(network, host, &["daemon", "status"])["switches"].as_i64().unwrap_or(0)
}

/// The agent passes the affinity on, so every host has just one CPU and no two jobs fit on it.
fn on_one_cpu(pmrun: Job) -> Job {
    // SAFETY: the call takes nothing.
    static CPU: LazyLock<usize> = LazyLock::new(|| unsafe { libc::sched_getcpu() } as usize);
    pmrun.on_cpus(&[*CPU])
}

#[test]
fn jobs_that_meet_on_one_host_take_turns_on_all() {
    let Some(network) = Network::switched(&["a", "b", "c"]) else { return };
    let start = |from, hosts| start_rounds(on_one_cpu(network.pmrun(from)), hosts);
    let jobs = [start("a", "a,b"), start("c", "c,b")];
    // Each of these has one job, which only its rival on b can make it hold.
    wait_until("both jobs have had turns", || {
        ["a", "c"].iter().all(|host| switches(&network, host) >= 10)
    });
    jobs.into_iter().for_each(finish);
}

#[test]
fn jobs_take_turns_where_one_machine_stands_for_several_hosts() {
    let sandbox = Sandbox::new();
    let jobs = [(); 2].map(|()| start_rounds(on_one_cpu(pmrun_on_loopback(&sandbox)), "p,q"));
    wait_until("the jobs have had turns", || {
        let status = Job::tool("pmrt").within(&sandbox).args(["daemon", "status", "--json"]).run();
        serde_json::from_str::<Value>(&status.stdout).unwrap()["switches"].as_i64() >= Some(20)
    });
    jobs.into_iter().for_each(finish);
}

#[test]
fn a_job_that_is_cut_off_does_not_hold_others_up() {
    let Some(network) = Network::switched(&["a", "b"]) else { return };
    let cut_off =
        start_rounds(on_one_cpu(network.pmrun("a").env("PMRT_HOST_TIMEOUT", "1000")), "a,b");
    network.cut("a", "b");
    let local = on_one_cpu(network.pmrun("b")).args(["-n", "2"]).arg(program("rounds")).arg("2000");
    local.run().succeeds();
    network.heal("a", "b");
    finish(cut_off);
}

#[test]
fn commands_on_any_host_show_and_steer_the_whole_job() {
    let Some(network) = Network::switched(&["a", "b", "c"]) else { return };
    let job = start_rounds(network.pmrun("a"), "b:2,c");
    for (host, command) in [("a", "ps"), ("c", "ps"), ("b", "top")] {
        wait_until("every rank is listed with its host", || {
            let ranks = json(&network, host, &[command])[0]["ranks"].take();
            (0..3).all(|n| ranks[n]["host"] == ["b", "b", "c"][n] && ranks[n]["pid"].is_u64())
        });
    }
    let id = json(&network, "c", &["ps"])[0]["id"].to_string();
    let steer = |verb: &str| network.on("c", Job::tool("pmrt").args([verb, &id])).run();
    let is_stopped =
        |rank: usize| json(&network, "b", &["ps"])[0]["ranks"][rank]["state"] == "stopped";
    steer("suspend").succeeds();
    wait_until("all ranks are stopped", || (0..3).all(is_stopped));
    steer("resume").succeeds();
    wait_until("no rank is stopped", || !(0..3).any(is_stopped));
    steer("kill").succeeds();
    job.wait().exits_with(128 + libc::SIGTERM);
    await_no_leftovers(&network, &["a", "b", "c"]);
}

#[test]
fn a_deadlock_is_found_and_explained_across_hosts() {
    let Some(network) = Network::switched(&["a", "b", "c"]) else { return };
    let hang = |flags: &[&str]| {
        network.pmrun("a").args(["-H", "b,a,c"]).args(flags).arg(program("endings")).arg("hang")
    };
    let cycle = "cycle: rank 0 -> rank 1 -> rank 2 -> rank 0";
    hang(&[]).run().exits_with(DEADLOCK).stderr_has(cycle).stderr_has("endings.c:");

    let job = hang(&["--on-deadlock", "report"]).spawn();
    job.await_output(cycle);
    wait_until("the other daemons know", || {
        json(&network, "c", &["ps"])[0]["state"] == "deadlocked"
    });
    let id = json(&network, "c", &["ps"])[0]["id"].to_string();
    wait_until("why says so too", || {
        let why = json(&network, "c", &["why", &id]);
        why["verdict"] == "deadlocked" && why["ranks"][0]["waits_for"][0] == 1
    });
}

#[test]
fn a_message_that_awaits_retransmission_is_not_taken_for_silence() {
    let Some(network) = Network::switched(&["a", "b", "c"]) else { return };
    // Both ranks sleep in a receive, and pmrun hears both their hosts. Only the rank's port is blocked.
    network.filter("c", "udp dport 50001 drop");
    let pmrun = network.pmrun("a").args(["--ports", "50000-50002", "-H", "b,c"]);
    let mut job = pmrun.arg(program("rounds")).spawn();
    std::thread::sleep(Duration::from_secs(2));
    assert!(job.child.try_wait().unwrap().is_none(), "{}", job.stderr());
    network.shell("c", "/usr/sbin/nft flush chain inet faults filter");
    job.wait().succeeds().never_says("deadlock");
}

#[test]
fn over_libfabric_jobs_take_turns_and_a_deadlock_is_told_from_a_delay() {
    let Some(network) = Network::switched(&["a", "b"]).filter(|_| has_libfabric()) else { return };
    let pmrun = || from_a(&network, RXM);
    let jobs = [(); 2].map(|()| start_rounds(on_one_cpu(pmrun()), "a,b"));
    wait_until("the jobs have had turns", || switches(&network, "b") >= 10);
    network.filter("b", "meta l4proto tcp drop");
    std::thread::sleep(Duration::from_secs(1));
    network.shell("b", "/usr/sbin/nft flush chain inet faults filter");
    jobs.into_iter().for_each(finish);

    let hang = pmrun().args(["-H", "a,b"]).arg(program("endings")).arg("hang").run();
    hang.exits_with(DEADLOCK).stderr_has("cycle: rank 0 -> rank 1 -> rank 0");
}

#[test]
fn a_message_that_overtakes_a_termination_does_not_hide_it() {
    let pmrun = super::pmrun_on_loopback(&pmrt_c_tests::Sandbox::new());
    pmrun.args(["-H", "p,q:2,r"]).arg(program("terminations")).run().succeeds();
}

#[test]
fn termination_is_judged_over_all_hosts() {
    let Some(network) = Network::switched(&["a", "b"]) else { return };
    network.lose("b", 5);
    let queens = Source::example("work_stealing").build(Toolchain::Pmrt);
    network
        .pmrun("a")
        .args(["-H", "a:2,b:2"])
        .arg(queens)
        .arg("10")
        .run()
        .succeeds()
        .stdout_has("724");
}
