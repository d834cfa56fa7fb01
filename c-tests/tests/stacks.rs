//! Every failure names the program's lines, and verdicts see through idle threads and no others.

use std::fs;
use std::path::PathBuf;

use pmrt_c_tests::{
    Job, Network, Outcome, Sandbox, Source, Toolchain, installed, repository, wait_until,
};

const DEADLOCK: i32 = 35;

fn program() -> PathBuf {
    Source::new("stacks/failures").build(Toolchain::Pmrt)
}

fn job(flags: &str, case: &str) -> Job {
    Job::tool("pmrun").args(flags.split(' ')).arg(program()).arg(case)
}

/// `FILE:LINE in ` for the line that has this comment.
fn place_in(file: &str, comment: &str) -> String {
    let source = fs::read_to_string(repository("c-tests/programs/stacks").join(file)).unwrap();
    format!("{file}:{} in ", 1 + source.lines().position(|line| line.contains(comment)).unwrap())
}

fn place(mark: &str) -> String {
    place_in("failures.c", &format!("/* {mark} */"))
}

#[test]
fn ranks_that_crash_alike_share_a_stack() {
    let outcome = job("-n 4", "segv").run();
    outcome.exits_with(128 + libc::SIGSEGV).stderr_has("SIGSEGV at address 0x18\n");
    outcome.stderr_has(&(place("UPDATE") + "update\n")).stderr_has(&place("CALL_UPDATE"));
    assert_eq!(outcome.stderr.matches(&place("UPDATE")).count(), 1, "{}", outcome.stderr);
    outcome.stderr_has("rank 0: MPI_Recv from rank 1").stderr_has(&place("CALL_RECEIVE"));
    outcome.never_says("libpmrt").never_says("__libc_start");
}

#[test]
fn stacks_and_cycles_are_merged_across_hosts() {
    let Some(network) = Network::switched(&["a", "b"]) else { return };
    let run = |flags: &str, case| {
        network.pmrun("a").args(flags.split(' ')).arg(program()).arg(case).run()
    };
    run("-H a:2,b:2 --timeout 4", "spin").exits_with(124).stderr_has("ranks 1-3: computing\n");
    run("-H a,b", "segv").fails().stderr_has("rank 1: SIGSEGV").stderr_has(&place("UPDATE"));
    let cycle = run("-H a,b:2 --abort-suspected 0.5", "cycle");
    cycle.exits_with(DEADLOCK).stderr_has("cycle: rank 0 -> rank 1 -> rank 0");
}

#[test]
fn each_way_of_dying_names_its_line() {
    for (case, headline, line) in [
        ("wild-call", "rank 1: SIGSEGV at address 0x0\n", place("WILD")),
        ("overflow", "rank 1: SIGSEGV", "in descend, recursively".into()),
        ("libc", "libc.so.6", place("COPY")),
        ("assert", "rank 1: SIGABRT\n", place("ASSERT")),
        ("abort", "rank 1: aborted in MPI_Abort\n", place("ABORT")),
        ("error", "rank 1: aborted in MPI_Send\n", place("ERROR")),
    ] {
        job("-n 2", case).run().fails().stderr_has(headline).stderr_has(&line);
    }
}

#[test]
fn a_programs_own_handler_still_mends_faults() {
    for case in ["mends-before", "mends-after"] {
        job("-n 2", case).run().succeeds().never_says("SIGSEGV");
    }
}

#[test]
fn a_timeout_shows_ranks_that_compute_or_sleep() {
    let running = [("spin", "computing", "CONVERGE"), ("sleep", "blocked", "SLEEP")]
        .map(|(case, doing, mark)| (job("-n 2 --timeout 3", case).spawn(), doing, mark));
    for (running, doing, mark) in running {
        let outcome = running.wait();
        outcome.exits_with(124).stderr_has(&format!("rank 1: {doing}\n")).stderr_has(&place(mark));
    }
}

#[test]
fn why_shows_where_a_rank_computes() {
    let running = job("-n 2", "spin").spawn();
    running.await_output("spinning");
    wait_until("both places are named", || {
        let why = Job::tool("pmrt").arg("why").arg(running.pid().to_string());
        let text = why.within(running.sandbox()).run().stdout;
        text.contains(&(place("CONVERGE") + "converge")) && text.contains(&place("RECEIVE"))
    });
}

#[test]
fn a_separate_debug_file_is_used_only_if_it_fits() {
    let Some(objcopy) = installed("objcopy") else { return };
    let sandbox = Sandbox::new();
    let exported = Source::new("stacks/failures").flags(["-rdynamic"]).build(Toolchain::Pmrt);
    let copy = |flags: &[&str], from: &PathBuf, to: &str| {
        Job::command(&objcopy).args(flags).arg(from).arg(to).within(&sandbox).run().succeeds();
    };
    let report = || Job::pmrun(2, "./app").arg("deadlock").within(&sandbox).run();
    copy(&["--only-keep-debug"], &exported, "app.debug");
    copy(&["--strip-all", "--add-gnu-debuglink=app.debug"], &exported, "app");
    report().exits_with(DEADLOCK).stderr_has(&(place("RECEIVE") + "receive_from"));
    copy(&["--only-keep-debug"], &program(), "app.debug");
    report().stderr_has("in app+0x").never_says("innocent").never_says("failures.c");
}

#[test]
fn requests_are_named_with_their_arguments() {
    let outcome = job("-n 2", "requests").run();
    for phrase in [
        "MPI_Ireduce with root rank 0, on MPI_COMM_WORLD (8 bytes)",
        "MPI_Bcast_init with root rank 0, on MPI_COMM_WORLD (4 bytes)",
        "send to rank 1, tag 7, on MPI_COMM_WORLD (12 bytes): partition 1 is not ready",
        "receive from rank 0, tag 7, on MPI_COMM_WORLD (12 bytes): partition 1 has not arrived",
        "rank 0 in MPI_Ireduce, rank 1 in MPI_Bcast_init",
    ] {
        outcome.exits_with(DEADLOCK).stderr_has(phrase).never_says("tag 21");
    }
}

#[test]
fn threads_that_nothing_can_wake_do_not_veto_a_verdict() {
    for case in ["worker", "joins", "finalizes"] {
        job("-n 2", case).run().exits_with(DEADLOCK).stderr_has("pmrun: deadlock");
    }
}

#[test]
fn threads_that_something_will_wake_do() {
    let running =
        ["worker-woken-by-thread", "worker-woken-by-timer"].map(|it| job("-n 2", it).spawn());
    running.into_iter().for_each(|running| _ = running.wait().succeeds().never_says("deadlock"));
}

#[test]
fn a_suspicion_ends_the_job_only_on_request() {
    let suspected =
        |ranks: usize, case| job(&format!("-n {ranks} --abort-suspected 0.5"), case).run();
    let ends = |outcome: Outcome, text: &str| {
        outcome.exits_with(DEADLOCK).stderr_has("suspected deadlock").stderr_has(text);
    };
    ends(suspected(2, "sleeper"), "another thread may yet act");
    ends(suspected(3, "cycle"), "cycle: rank 0 -> rank 1 -> rank 0");
    ends(suspected(2, "polls"), &place("POLL"));
    for (ranks, correct) in [(3, "chain"), (2, "polls-and-computes")] {
        suspected(ranks, correct).succeeds().never_says("deadlock");
    }
    let mut running = job("-n 3", "cycle").spawn();
    running.await_output("ranks 0-1 have waited only for each other");
    running.await_output("--abort-suspected");
    assert!(running.child.try_wait().unwrap().is_none());
}

fn python(interpreter: PathBuf, command: Job) -> Job {
    let library =
        Source::new("stacks/extension").flags(["-shared", "-fPIC"]).build(Toolchain::Pmrt);
    let script = repository("c-tests/programs/stacks/script.py");
    command.args(["-n", "2"]).arg(interpreter).arg(script).env("LIBRARY", library)
}

/// `TEST_PYTHONS` may list further interpreters, as `PATH` lists directories.
#[test]
fn python_frames_have_file_line_and_function() {
    let others = std::env::var_os("TEST_PYTHONS");
    let place = |mark: &str| place_in("script.py", &format!("# {mark}"));
    for interpreter in
        installed("python3").into_iter().chain(others.iter().flat_map(std::env::split_paths))
    {
        let outcome = python(interpreter.clone(), Job::tool("pmrun")).run();
        outcome.exits_with(DEADLOCK).stderr_has("extension.c:");
        outcome
            .stderr_has(&(place("RECEIVE") + "größe\n"))
            .stderr_has(&(place("CALL") + "test_exchange\n"));
        let timed =
            python(interpreter, Job::tool("pmrun").args(["--timeout", "4"])).env("SPIN", "1");
        timed.run().exits_with(124).stderr_has(&(place("SPIN") + "test_exchange\n"));
    }
}

#[test]
fn the_debuggers_backtrace_has_python_frames() {
    let Some((interpreter, _)) = installed("python3").zip(installed("gdb")) else { return };
    let outcome =
        python(interpreter, Job::tool("pmrun").args(["--on-deadlock", "debug"])).limit(120).run();
    outcome
        .exits_with(DEADLOCK)
        .stdout_has("[0-1] test_exchange at script.py:")
        .stdout_has("[0-1] MPI_Recv");
}
