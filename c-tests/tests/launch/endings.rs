//! How jobs end: the status, who is named, what output survives, and that no process does.

use pmrt_c_tests::{Job, Running, wait_until};

use super::{await_no_survivor, placements, pmrun, program, ranks, shell};

#[test]
fn the_first_failure_is_named_and_no_output_is_lost() {
    for (how, status, explanation) in [
        ("crash", 139, "rank 1 was killed by signal 11 (SIGSEGV)"),
        ("abort", 42, "rank 1 aborted the job with code 42"),
        ("fail", 5, "rank 1 exited with status 5 before MPI_Finalize"),
        ("exit", 1, "rank 1 exited with status 0 before MPI_Finalize"),
    ] {
        let outcome = Job::pmrun(3, program("endings")).arg(how).run();
        outcome.exits_with(status).stderr_has(explanation).never_says("deadlock");
        for rank in 0..3 {
            outcome.stdout_has(&format!("rank {rank} before MPI_Init\n"));
            outcome.stdout_has(&format!("rank {rank} was here\n"));
        }
        assert_eq!(outcome.stdout.contains("last words"), how == "abort");
        await_no_survivor(&outcome.sandbox);
    }
}

#[test]
fn a_rank_that_never_joins_ends_the_job() {
    let outcome = Job::pmrun(3, program("endings")).arg("absent").run();
    outcome.exits_with(1).stderr_has("rank 1 exited without calling MPI_Init");
}

#[test]
fn a_failure_after_finalize_lets_the_others_finish() {
    let outcome = Job::pmrun(2, program("endings")).arg("fail_late").run();
    outcome.exits_with(6).stderr_has("rank 1 exited with status 6\n").stdout_has("finished");
}

#[test]
fn a_wrapper_hides_no_failure() {
    for (how, status, explanation) in
        [("abort", 42, "rank 1 aborted"), ("crash", 1, "rank 1 ended before")]
    {
        let job = ranks("-n 2", "\"$0\" $1; sleep 1000").arg(program("endings")).arg(how);
        job.run().exits_with(status).stderr_has(explanation);
    }
}

#[test]
fn programs_without_mpi_just_run() {
    ranks("-n 3", "[ $PMI_RANK = 0 ] || { sleep 0.5; echo late; }")
        .run()
        .succeeds()
        .stdout_is("late\nlate\n");
    let failing = ranks("-n 2", "[ $PMI_RANK = 0 ] && exec sleep 1000; exit 7").run();
    failing.exits_with(7).stderr_has("rank 1 exited with status 7");
    ranks("-n 1", "kill -40 $$").run().exits_with(168).stderr_has("signal 40");
}

#[test]
fn a_time_limit_ends_the_job() {
    pmrun("-n 2 --timeout 0.1 sleep 1000").run().exits_with(124).stderr_has("timeout");
    pmrun("-n 2 sleep 1000").env("MPIEXEC_TIMEOUT", "1").run().exits_with(124);
}

/// Ranks that ignore every polite signal, with a child, an orphan, and an orphan in a session of its own.
fn stubborn_job() -> Running {
    let script = "trap '' INT TERM HUP; sleep 1000 & (sleep 1000 &); (setsid sleep 1000 &); echo up $PMI_RANK; wait";
    let job = ranks("-n 2 --grace 0.2", script).spawn();
    job.await_output("up 0");
    job.await_output("up 1");
    job
}

#[test]
fn nothing_survives_a_signal_to_pmrun() {
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGKILL] {
        let job = stubborn_job();
        wait_until("all have started", || job.sandbox().processes().len() >= 10);
        job.signal(signal);
        let outcome = job.wait();
        assert_eq!(outcome.status.code(), (signal != libc::SIGKILL).then_some(128 + signal));
        await_no_survivor(&outcome.sandbox);
        assert_eq!(std::fs::read_dir(outcome.sandbox.directory()).unwrap().count(), 0);
    }
}

#[test]
fn ranks_do_not_survive_their_keeper() {
    let outcome =
        ranks("-n 2", "sleep 1000 & [ $PMI_RANK = 0 ] || { sleep 0.3; kill -9 $PPID; }; wait")
            .run();
    outcome.exits_with(1).stderr_has("pmrt-keeper");
    await_no_survivor(&outcome.sandbox);
}

#[test]
fn no_rank_behind_a_wrapper_survives_the_death_of_pmrun_and_its_keeper() {
    for wrapper in ["", "setsid -w"] {
        let script = format!("echo keeper $PPID; {wrapper} \"$0\" idle; true");
        let job = ranks("-n 2", &script).arg(program("saving")).spawn();
        job.await_output("up 0");
        job.await_output("up 1");
        let keeper = job.stdout().split_whitespace().nth(1).unwrap().to_owned();
        // Time for pmrun to learn of ranks in sessions of their own. Once both are stopped, neither can clean up.
        let both = "sleep 1; kill -STOP $0 $1; kill -KILL $1 $0";
        shell(both).args([job.pid().to_string(), keeper]).run().succeeds();
        await_no_survivor(&job.wait().sandbox);
    }
}

#[test]
fn a_finished_job_waits_for_those_that_hold_its_output_and_frees_the_others() {
    let script = "fallocate -n -l 128K $(find /proc/$$/fd -lname '/memfd:*') || exit; \
                  setsid sleep 1000 >/dev/null 2>&1 & echo $! >detached; \
                  sleep 1000 >/dev/null 2>&1 & echo $! >>detached; (sleep 1; echo late) &";
    for place in placements(1) {
        let outcome = ranks(&place, script).run();
        outcome.succeeds().stdout_is("late\n");
        let alive =
            shell("sleep 0.2; for pid in $(cat detached); do cut -d' ' -f3 /proc/$pid/stat; done");
        alive.within(&outcome.sandbox).run().stdout_is("S\nS\n");
        let memory = "stat -L -c %b $(find /proc/$(head -n 1 detached)/fd -lname '/memfd:*')";
        let blocks = shell(memory).within(&outcome.sandbox).run();
        assert!(
            blocks.succeeds().stdout.trim().parse::<u32>().unwrap() < 256,
            "the job's memory is kept"
        );
    }
}

#[test]
fn the_wait_for_descendants_obeys_the_time_limit_and_a_failure_spares_none() {
    let outcome = ranks("-n 1 --timeout 1", "sleep 1000 &").run();
    await_no_survivor(&outcome.exits_with(124).sandbox);
    let outcome = ranks("-n 1", "setsid sleep 1000 >/dev/null 2>&1 & exit 3").run();
    await_no_survivor(&outcome.exits_with(3).sandbox);
}

#[test]
fn a_rank_that_cannot_start_ends_the_others_as_any_failure_does() {
    let script =
        "printf '#!/missing\\n' >bad; chmod +x bad; pmrun --grace 1000 sleep 1000 : -n 2 ./bad";
    shell(script).run().exits_with(126).stderr_has("its interpreter or loader is missing");
}

#[test]
fn limits_name_themselves() {
    shell("ulimit -n 6; pmrun -n 1 true").run().exits_with(1).stderr_has("ulimit -Hn");
    let [_, far] = placements(8);
    shell(&format!("ulimit -n 20; pmrun {far} true")).run().exits_with(1).stderr_has("(ulimit -");
    shell("ulimit -f 1; pmrun -n 2 true").run().exits_with(1).stderr_has("(ulimit -f)");
    let spin = "ulimit -c 0; ulimit -St 1; while :; do :; done";
    ranks("-n 1", spin).run().exits_with(128 + libc::SIGXCPU).stderr_has("(ulimit -t)");
}

#[test]
fn ranks_get_the_signals_of_pmrun() {
    let script = "trap 'echo saved' USR1; trap 'echo bye; exit' TERM; echo up; while :; do sleep 1 & wait; done";
    let job = ranks("-n 1", script).spawn();
    job.await_output("up");
    job.signal(libc::SIGUSR1);
    job.await_output("saved");
    job.signal(libc::SIGTERM);
    job.wait().exits_with(143).stdout_has("bye");
}
