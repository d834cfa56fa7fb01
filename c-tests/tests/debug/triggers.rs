//! Deadlocks, crashes and aborts, which open the prompt or come back to it.

use pmrt_c_tests::Job;

use super::{Prompt, debug, line, program};

fn pmrun(flags: &str, case: &str) -> Option<Job> {
    Some(Job::tool("pmrun").args(flags.split(' ')).arg(program("patient")?).arg(case))
}

#[test]
fn a_deadlock_opens_the_prompt_and_comes_back_to_it() {
    let Some(job) = pmrun("-n 3 --on-deadlock debug", "deadlock") else { return };
    let mut prompt = Prompt::of(job);
    prompt.expect("print from", &["[0] 1\n[1] 2\n[2] 0\n"]);
    prompt.expect("why", &["cycle: rank 0 -> rank 1 -> rank 2 -> rank 0"]);
    prompt.expect("queues", &["[2] pending receive from rank 0, tag 3"]);
    prompt.expect("continue", &["deadlock: every rank is blocked", "[0-2] Stopped in MPI_Recv"]);
    assert_eq!(prompt.listing()["state"], "checking");
    prompt.end_with("quit").exits_with(35).stderr_has("pmrun: deadlock");

    let Some(prompt) = debug(2, "deadlock") else { return };
    prompt.end_with("continue\ndetach").exits_with(35).stdout_has("deadlock: every rank");
}

#[test]
fn a_fatal_signal_opens_the_prompt_in_the_frame_that_got_it() {
    let poke =
        format!("[1] Received signal SIGSEGV, Segmentation fault, in poke at {}", line("POKE"));
    let cases = [
        ("segfault", poke.as_str(), "quit", 139),
        ("handled", &poke, "continue", 139),
        ("threaded", &poke, "detach", 139),
        ("overflow", "[1] descend at", "quit", 139),
        (
            "abort",
            "[1] Received signal SIGABRT, Aborted, in abort, called from aborts",
            "quit",
            134,
        ),
    ];
    for (case, seen, leave, status) in cases {
        let Some(job) = pmrun("-n 2 --on-crash debug", case) else { return };
        let mut prompt = Prompt::of(job);
        prompt.expect("backtrace", &[seen, "[0] MPI_Barrier\n"]);
        prompt.end_with(leave).exits_with(status).stderr_has("rank 1 was killed by signal");
    }
}

#[test]
fn without_commands_the_stacks_are_printed_and_without_trouble_nothing_is() {
    let Some(job) = pmrun("-n 2 --on-crash debug", "segfault") else { return };
    job.run().exits_with(139).stdout_has(&format!("    [1] poke at {}\n", line("POKE")));
    let job = pmrun("-n 2 --on-crash debug --on-deadlock debug", "tour").unwrap();
    job.run().succeeds().stdout_is("the sum is 3528\n");
    let job = pmrun("-n 2 --on-crash debug", "segfault").unwrap().env("PATH", "/nonexistent");
    job.run().exits_with(139).stderr_has("gdb was not found");
    pmrun("--on-crash wait", "tour").unwrap().run().exits_with(2).stderr_has("'wait' is not");
}

#[test]
fn a_fault_and_a_fatal_error_stop_a_job_under_the_debugger() {
    let Some(mut prompt) = debug(2, "segfault") else { return };
    prompt.expect(
        "continue\nprint wild",
        &["[1] Received signal SIGSEGV", "[1] (int * volatile) 0x0"],
    );
    prompt.end_with("continue").exits_with(139);

    let Some(mut prompt) = debug(2, "misuse") else { return };
    let place = format!("in MPI_Send, called from misuse at {}", line("MISUSE"));
    prompt.expect("continue", &["[1] About to abort the job", &place]);
    prompt.end_with("continue").fails().stderr_has("rank 1 aborted the job");
}
