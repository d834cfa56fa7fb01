//! Global state detection: deadlocks are explained, nothing else is taken for one, and PM programs
//! get termination and idleness as services.

use std::io::Write;
use std::process::Stdio;

use pmrt_c_tests::{Job, Running, Sandbox, Source, Toolchain, repository, wait_until};
use serde_json::Value;

const DEADLOCK: i32 = 35;

fn job(flags: &str, program: &str, arguments: &str) -> Job {
    let program = Source::new(&format!("deadlock/{program}")).build(Toolchain::Pmrt);
    Job::tool("pmrun").args(flags.split(' ')).arg(program).args(arguments.split(' '))
}

#[track_caller]
fn report(flags: &str, case: &str, phrases: &[&str]) {
    let outcome = job(flags, "hangs", case).run();
    outcome.exits_with(DEADLOCK).stderr_has("pmrun: deadlock");
    outcome.require(outcome.stderr.lines().count() < 20, "a short report");
    for phrase in phrases {
        outcome.stderr_has(phrase);
    }
}

/// `hangs.c:LINE` of the line that ends with this comment.
fn place_of(mark: &str) -> String {
    let source = std::fs::read_to_string(repository("c-tests/programs/deadlock/hangs.c")).unwrap();
    format!(
        "hangs.c:{} in ",
        1 + source.lines().position(|line| line.ends_with(&format!("/* {mark} */"))).unwrap()
    )
}

fn pmrt(running: &Running, arguments: &[&str]) -> String {
    let outcome = Job::tool("pmrt")
        .args(arguments)
        .arg(running.pid().to_string())
        .within(running.sandbox())
        .run();
    outcome.stdout
}

#[track_caller]
fn await_state(running: &Running, state: &str) {
    let listing =
        || serde_json::from_str::<Value>(&pmrt(running, &["ps", "--json"])).unwrap_or_default();
    wait_until(&format!("the job is {state}"), || listing()[0]["state"] == state);
}

#[test]
fn calls_peers_lines_and_the_cycle_are_named_on_both_faces() {
    for face in Toolchain::FACES {
        let outcome =
            Job::pmrun(2, Source::new("deadlock/hangs").build(face)).arg("receive_first").run();
        outcome
            .exits_with(DEADLOCK)
            .stderr_has("rank 0: MPI_Recv from rank 1, tag 7, on MPI_COMM_WORLD\n");
        outcome.stderr_has(&place_of("RECEIVE")).stderr_has("cycle: rank 0 -> rank 1 -> rank 0\n");
    }
    let send = "rank 2: MPI_Send to rank 0, tag 3, on MPI_COMM_WORLD (1048576 bytes)";
    report("-n 3", "send_first", &[send, &place_of("SEND"), "sends before it receives"]);
    report("-n 1", "receive_first", &["cycle: rank 0 -> rank 0\n"]);
}

#[test]
fn every_kind_of_wait_is_described() {
    report(
        "-n 2",
        "wait_all",
        &["MPI_Waitall", "a receive from rank 1, tag 1", "a send to rank 1, tag 2"],
    );
    report("-n 2", "probe", &["rank 1: MPI_Probe from rank 0, tag 5"]);
    report("-n 2", "fence", &["rank 0: MPI_Win_fence\n", "rank 1: MPI_Recv"]);
    report("-n 2", "locks", &["rank 0: MPI_Win_lock for the window lock of rank 1"]);
    report(
        "-n 2",
        "unanswered_post",
        &["rank 0: MPI_Win_wait for the matching epoch of rank 1", "cycle:"],
    );
    report("-n 2 --schedule batch", "receive_first", &["MPI_Recv"]);
    job("-n 2", "hangs", "unflushed").run().exits_with(DEADLOCK).stdout_has("so far");
}

#[test]
fn hints_point_at_the_cause() {
    report(
        "-n 2",
        "wrong_tag",
        &["from rank 0, tag 8", "the tag differs", "rank 0 is already in MPI_Finalize"],
    );
    let reversed =
        "from rank 0 (1 in the communicator), tag 7, on communicator \"back\\u{1b}wards\"";
    report("-n 2", "wrong_communicator", &[reversed, "the communicator differs"]);
    let differing = "different collectives on MPI_COMM_WORLD: rank 0 in MPI_Ibarrier, ranks 1-2 in MPI_Allreduce";
    report("-n 3", "different_collectives", &[differing]);
}

#[test]
fn like_ranks_are_folded() {
    let absent = "rank 0 is not in MPI_Bcast";
    report(
        "-n 40",
        "no_root",
        &["ranks 1-39: MPI_Bcast on MPI_COMM_WORLD", "MPI_ANY_SOURCE, MPI_ANY_TAG", absent],
    );
    report("-n 40", "receive_first", &["ranks 0-39: MPI_Recv from rank r-1, tag 7", "(36 more)"]);
}

#[test]
fn a_binary_without_debug_information_is_reported_without_lines() {
    let program = Source::new("deadlock/hangs").flags(["-s"]).build(Toolchain::Pmrt);
    Job::pmrun(2, program)
        .arg("receive_first")
        .run()
        .exits_with(DEADLOCK)
        .stderr_has("MPI_Recv")
        .never_says("hangs.c");
}

#[test]
fn sync_sends_expose_a_reliance_on_buffering() {
    job("-n 2", "hangs", "needs_buffering").run().succeeds();
    report("-n 2 --sync-sends", "needs_buffering", &["rank 0: MPI_Send to rank 1"]);
    job("-n 3 --sync-sends", "random", "1").run().succeeds();
}

#[test]
fn a_job_can_be_left_alive_and_asked_why() {
    let mut running = job("-n 2 --on-deadlock report", "hangs", "receive_first").spawn();
    running.await_output("cycle:");
    await_state(&running, "deadlocked");
    let why = pmrt(&running, &["why"]);
    assert!(why.contains("is deadlocked") && why.contains("rank 1: MPI_Recv from rank 0"), "{why}");
    assert!(running.child.try_wait().unwrap().is_none());
    assert_eq!(running.stderr().matches("pmrun: ").count(), 1);
}

#[test]
fn other_threads_make_it_a_suspicion_only_if_they_may_call() {
    report("-n 2", "idle_thread", &[]);
    report("-n 2 --transport udp", "idle_thread_and_window", &[]);
    report("-n 2", "receive_first multiple", &[]);
    let mut running = job("-n 2", "hangs", "idle_thread multiple").spawn();
    running.await_output("suspected deadlock");
    running.await_output("rank 0: MPI_Recv from rank 1");
    assert!(pmrt(&running, &["why"]).contains("may be hung"));
    assert!(running.child.try_wait().unwrap().is_none());
    assert_eq!(running.stderr().matches("pmrun: ").count(), 1);
}

#[test]
fn a_slow_rank_is_no_deadlock() {
    for how in ["sleep", "compute", "poll", "thread", "late"] {
        job("-n 3", "slow", how).run().succeeds().never_says("deadlock");
    }
}

#[test]
fn a_stopped_rank_is_no_deadlock() {
    let running = job("-n 3", "slow", "stop").spawn();
    running.await_output("\n");
    wait_until("rank 0 is stopped", || pmrt(&running, &["why"]).contains("rank 0 is stopped"));
    Job::command("sh")
        .args(["-c", "kill -CONT $0", running.stdout()["pid ".len()..].trim()])
        .run()
        .succeeds();
    running.wait().succeeds().never_says("deadlock");
}

#[test]
fn flow_control_causes_no_deadlock() {
    job("-n 2", "slow", "flood").run().succeeds();
    Job::command(Source::new("deadlock/slow").build(Toolchain::Pmrt)).arg("flood").run().succeeds();
}

#[test]
fn a_job_that_waits_for_input_is_idle() {
    for (program, case, sign) in [("slow", "read", "pid"), ("channels", "echo", "reading")] {
        let mut running = job("-n 3", program, case).stdin(Stdio::piped()).spawn();
        running.await_output(sign);
        await_state(&running, "idle");
        wait_until("why agrees", || pmrt(&running, &["why"]).contains("is idle"));
        running.child.stdin.take().unwrap().write_all(b"typed\n").unwrap();
        let outcome = running.wait();
        assert_eq!(outcome.succeeds().stdout.contains("typed\n"), case == "echo");
    }
}

#[test]
fn why_says_who_computes_and_who_waits_for_it() {
    let running = job("-n 3", "slow", "compute_until_told").spawn();
    running.await_output("pid");
    wait_until("the others wait", || {
        pmrt(&running, &["why"]).contains("rank 0 is computing, and ranks 1-2 wait")
    });
    let why: Value = serde_json::from_str(&pmrt(&running, &["why", "--json"])).unwrap();
    assert_eq!(
        (&why["verdict"], &why["ranks"][0]["state"]),
        (&"running".into(), &"computing".into())
    );
    std::fs::write(running.sandbox().directory().join("go"), "").unwrap();
    running.wait().succeeds();
    Job::tool("pmrt").args(["why", "1"]).run().fails().stderr_has("no job 1");
}

#[test]
fn termination_comes_to_all_ranks_round_after_round() {
    for case in ["rounds", "saved"] {
        job("-n 4", "channels", case).run().succeeds();
        Job::command(Source::new("deadlock/channels").build(Toolchain::Pmrt))
            .arg(case)
            .run()
            .succeeds();
    }
    let stray = job("-n 2", "channels", "stray").run();
    stray
        .exits_with(DEADLOCK)
        .stderr_has("ranks 0-1: pm_wait on channel 0")
        .stderr_has("channel 2 holds 1 unread");
}

#[test]
fn the_work_stealing_example() {
    let program = Source::example("work_stealing").build(Toolchain::Pmrt);
    for ranks in [1, 2, 7] {
        Job::pmrun(ranks, &program).run().succeeds().stdout_is("12 queens: 14200 solutions\n");
    }
}

/// The short form of the campaign in `bench/`: jobs of one daemon, switched every millisecond.
#[test]
fn random_programs_get_no_false_alarm_and_no_miss() {
    let sandbox = Sandbox::new();
    for seed in 0..12 {
        let flags = format!("-n {} --quantum 1", 2 + seed % 4);
        let start = |arguments: String| job(&flags, "random", &arguments).within(&sandbox).spawn();
        let (correct, spoilt) = (start(seed.to_string()), start(format!("{seed} deadlock")));
        correct.wait().succeeds().never_says("deadlock");
        spoilt.wait().exits_with(DEADLOCK);
    }
}
