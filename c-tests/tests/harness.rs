//! The harness itself: other tests mean nothing unless it can fail, time out and clean up.

use std::fs;

use pmrt_c_tests::{Job, Network, Source, Toolchain, wait_until};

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

#[test]
fn test_hosts_reach_their_neighbours_unless_cut() {
    let Some(network) = Network::of_segments(&[&["a", "b"], &["b", "c"]]) else { return };
    // Nothing listens, so a host that is reached refuses.
    let reaches = |from, to: &str| {
        let knock =
            Job::command("timeout").args(["1", "bash", "-c", &format!(": </dev/tcp/{to}/9")]);
        network.on(from, knock.env("LC_ALL", "C")).run().stderr.contains("refused")
    };
    assert!(reaches("a", "b") && reaches("c", "b") && !reaches("a", "c"));
    assert!(reaches("a", &network.addresses("b").1.to_string()));
    network.cut_one_way("b", "a");
    assert!(!reaches("a", "b"));
    network.heal("a", "b");
    network.lose("c", 100);
    assert!(reaches("a", "b") && !reaches("b", "c"));
    let agent = Job::command(network.agent()).args(["c", "hostname;", "pwd"]);
    network.on("a", agent).run().succeeds().stdout_is("c\n/\n");
}

/// Runs one test of this binary where an MPI's wrapper is installed and its headers are not.
#[test]
fn a_partial_install_is_skipped_and_counted() {
    if std::env::var_os("TEST_PARTIAL_INSTALL").is_some() {
        assert_eq!(pmrt_c_tests::installed("mpicc.mpich"), None);
        return;
    }
    let script = r#"printf '#!/bin/sh\nexit 1\n' | tee mpicc.mpich >mpiexec.mpich; chmod +x mpi*
        unset TEST_SKIP_NOTHING; PATH=$PWD:$PATH; "$@" && "$1" false"#;
    let outcome = Job::command("sh")
        .args(["-c", script, "sh"])
        .args([pmrt_c_tests::repository("c-tests/count-skipped"), std::env::current_exe().unwrap()])
        .args(["--exact", "harness::a_partial_install_is_skipped_and_counted"])
        .env("TEST_PARTIAL_INSTALL", "1")
        .run();
    outcome.stdout_has("in part: 1\n      1 apt install mpich libmpich-dev\n");
    outcome.exits_with(1).stdout_has("SOME TESTS FAILED");
}
