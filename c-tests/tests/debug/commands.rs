//! The commands, on jobs that the debugger starts.

use std::fs;

use pmrt_c_tests::{Job, Sandbox, Source, Toolchain, staged, wait_until};

use super::{Prompt, debug, line, pmrt, program, survivors};

#[test]
fn four_ranks_are_stepped_and_their_answers_folded() {
    let Some(mut prompt) = debug(4, "tour") else { return };
    prompt.expect("print rank", &["[0-3] Held before main\n[0-3] -1\n"]);
    let main = format!("[0-3] Breakpoint 1, main at {}\n", line("MAIN"));
    prompt.expect("break main\ncontinue", &[&main]);
    prompt.expect(&format!("break {}\ncontinue", line("TOUR")), &["[0-3] Breakpoint 2, tour"]);
    assert_eq!(prompt.ask("print answer"), "[0-2] 42\n[3] 17\n");
    // Over the barrier, since the runtime is not to be stepped into.
    prompt.expect("step", &[&format!("[0-3] tour at {}\n", line("CALL")), "sum = square(answer);"]);
    prompt.expect("step", &[&format!("[0-3] square at {}\n", line("SQUARE"))]);
    let [run, call, square] = ["RUN", "CALL", "SQUARE"].map(line);
    let tree =
        format!("[0-3] main at {run}\n  [0-3] tour at {call}\n    [0-3] square at {square}\n");
    assert_eq!(prompt.ask("backtrace"), tree);
    prompt.expect("finish", &["[0-2] Value returned is 1764\n", "[3] Value returned is 289\n"]);
    prompt.expect("focus 0,2-3\ninfo locals", &["[0,2] answer = 42\n", "[3] answer = 17\n"]);
    prompt.expect("print nonsense", &["[0,2-3] No symbol \"nonsense\""]);
    prompt.expect("focus 1\nnext\nfocus all\nprint sum", &["[0,2-3] 0\n[1] 1764\n"]);
    // Breakpoints keep one number in all ranks, whatever the focus has been.
    prompt.expect("focus 1\nbreak lap\nfocus all\nbreak poke", &["[0-3] Breakpoint 4 at"]);
    let outcome = prompt.end_with("focus 4\nmode fast\ncontinue\nprint never");
    outcome.succeeds().stdout_has("the sum is 5581\n").stdout_has("[0-3] exited normally\n");
    outcome.stderr_has("there is no rank 4 in a job of 4").stderr_has("'fast' is not a mode");
}

#[test]
fn the_gang_stops_with_one_rank_and_those_in_the_runtime_step_out_of_it() {
    let Some(mut prompt) = debug(3, "follow") else { return };
    prompt.expect("break lead\ncontinue", &["[0] Breakpoint 1, lead"]);
    prompt.expect("focus 1-2\nmode sequential\ncontinue\nfocus all", &["Blocked"]);
    let waiting = format!("    [1-2] receive at {}\n      [1-2] MPI_Recv\n", line("RECEIVE"));
    let tree = prompt.ask("mode normal\nbacktrace");
    assert!(tree.ends_with(&waiting) && tree.matches("main").count() == 1, "{tree}");
    prompt.expect("focus 1-2\nprint tag\nfocus all", &["[1-2] 7\n"]);
    let wait = "ranks 1-2: MPI_Recv from rank 0, tag 7, on MPI_COMM_WORLD";
    prompt.expect("why", &["ranks 1-2 wait for rank 0", "rank 0: held by the debugger", wait]);
    prompt.expect("next", &["Blocked in the runtime: ranks 1-2"]);
    prompt.expect("next", &[&format!("[1-2] receive at {}\n", line("RECEIVED"))]);
    // The others are let go when the focus cannot go on without them.
    prompt.end_with("focus 1\ncontinue").succeeds().stdout_has("[0-2] exited normally");
}

#[test]
fn queues_are_shown_at_a_breakpoint_and_left_as_they_were() {
    let Some(mut prompt) = debug(3, "post") else { return };
    prompt.expect("queues", &["[0-2] MPI is not initialized"]);
    prompt.ask(&format!("break {}\ncontinue", line("POSTED")));
    let queues = "\
[0] pending send to rank 1, tag 5, on MPI_COMM_WORLD (1048576 bytes)
[1] pending receive from rank 0, tag 9, on MPI_COMM_WORLD
[1] unexpected message from rank 0, tag 8, on MPI_COMM_WORLD (4 bytes)
[1] unexpected message from rank 0, tag 5, on MPI_COMM_WORLD (1048576 bytes)
[2] all queues are empty
";
    assert_eq!(prompt.ask("queues\nqueues"), queues.repeat(2));
    prompt.end_with("continue").succeeds().stdout_has("[0-2] exited normally");
}

#[test]
fn modes_move_the_job_and_ranks_can_run_one_at_a_time() {
    let Some(mut prompt) = debug(3, "turns") else { return };
    for (mode, list) in [("batch", "batch"), ("normal", "gang"), ("sequential", "local")] {
        prompt.ask(&format!("mode {mode}"));
        let job = prompt.listing();
        assert_eq!([&job["schedule"], &job["state"]], [list, "checking"]);
    }
    let turn = |nth: usize| format!("rank {}, turn {}\n", nth / 3, nth % 3);
    let in_turn: String = (0..9).map(turn).collect();
    prompt.end_with("mode sequential one-at-a-time\ncontinue").succeeds().stdout_has(&in_turn);
}

#[test]
fn gdbs_own_commands_can_move_the_job_and_take_blocks() {
    let Some(mut prompt) = debug(2, "laps") else { return };
    prompt
        .expect("break *1\ncontinue\ndelete", &["Cannot insert breakpoint 1", "Held before main"]);
    prompt.expect(
        "break lap\ncommands\nprint 6 * 7\nend\ncontinue",
        &["] 42\n", "Breakpoint 2, lap"],
    );
    prompt.expect("delete\nwatch rounds\ncontinue", &["[0-1] Watchpoint 3: rounds = 1 (was 0)"]);
    prompt.expect("delete\ndisplay rounds\nuntil", &["[0-1] laps at", "[0-1] 1: rounds = 1"]);
    // A call that never returns is broken off, and a job that runs on is interrupted.
    let directory = prompt.job.sandbox().directory();
    prompt.tell("shell touch calling\ncall (int) pause()");
    wait_until("the call is broken off", || {
        if directory.join("calling").exists() {
            prompt.job.signal(libc::SIGINT);
            std::thread::sleep(std::time::Duration::from_millis(300));
        }
        prompt.job.stdout().contains("was signaled while in a function")
    });
    let sandbox = prompt.job.sandbox().clone();
    prompt.end_with("quit").succeeds().never_says("finished");
    wait_until("nothing is left", || survivors(&sandbox).is_empty());
}

#[test]
fn a_script_debugs_a_program_behind_wrappers_or_without_mpi() {
    let (Some(patient), Some(plain)) = (program("patient"), program("plain")) else { return };
    let sandbox = Sandbox::new();
    fs::write(sandbox.directory().join("inner"), "next\r\n").unwrap();
    fs::write(sandbox.directory().join("script"), "# Two steps.\nnext\nsource inner\ncontinue")
        .unwrap();
    let wrapped = ["env", "A=1", "sh", "-c", "\"$0\"; sleep 0.3; echo tidied"];
    let job = pmrt("debug -n 1 --commands script").args(wrapped).arg(&patient);
    let outcome = job.args([":", "-n", "1"]).arg(patient).within(&sandbox).run();
    outcome.succeeds().stdout_has(&format!("[0-1] main at {}\n", line("MAIN")));
    outcome.stdout_has("the sum is 3528\n").stdout_has("tidied\n");
    let outcome = pmrt("debug -x script -n 2").arg(plain).within(&sandbox).run();
    outcome.succeeds().stdout_has("[0-1] main at plain.c:6\n").stdout_has("the answer is 42\n");
    pmrt("debug --commands absent -n 1 true").run().fails().stderr_has("cannot read 'absent'");
}

#[test]
fn what_is_missing_is_named_with_its_remedy() {
    let Some(patient) = program("patient") else { return };
    let outcome = pmrt("debug -n 2").arg(&patient).env("PATH", "/nonexistent").run();
    outcome.exits_with(1).stderr_has("gdb was not found; install it").never_says("the sum");
    pmrt("debug 4194304").run().exits_with(1).stderr_has("there is no job 4194304");
    pmrt("debug -n 2 ./absent").run().exits_with(127).stderr_has("not found");

    let bare = Source::new("debug/patient").flags(["-g0"]).build(Toolchain::Pmrt);
    let outcome =
        Prompt::of(pmrt("debug -n 2").arg(bare)).end_with("break main\ncontinue\ncontinue");
    outcome.succeeds().stderr_has("has no debug information; compile it with -g");
    outcome.stdout_has("[0-1] Breakpoint 1, main\n").stdout_has("the sum is");

    let forbidding = Job::command(program("forbid").unwrap()).arg(staged("bin/pmrt"));
    let outcome = forbidding.args(["debug", "-n", "2"]).arg(&patient).run();
    outcome.exits_with(1).stderr_has("ptrace: Operation not permitted; allow ptrace");
}

#[test]
fn a_job_ends_when_its_debugger_is_killed() {
    for kills_the_prompt in [false, true] {
        let Some(mut prompt) = debug(2, "laps") else { return };
        let parent = prompt.ask("break lap\ncontinue\nshell echo $PPID");
        let sandbox = prompt.job.sandbox().clone();
        assert!(survivors(&sandbox).contains(&"gdb".into()));
        let own: i32 = parent.lines().last().unwrap().parse().unwrap();
        // SAFETY: the call takes no pointer.
        unsafe { libc::kill(if kills_the_prompt { own } else { prompt.job.pid() }, libc::SIGKILL) };
        wait_until("nothing is left", || survivors(&sandbox).is_empty());
        prompt.job.wait().fails().never_says("finished");
    }
}
