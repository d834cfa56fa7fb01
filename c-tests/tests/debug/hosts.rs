//! Jobs on several hosts.

use pmrt_c_tests::{Job, Network, wait_until};
use serde_json::Value;

use super::{Prompt, finish_laps, line, pmrt, program, start_laps, survivors};

fn jobs_on(network: &Network, host: &str) -> Value {
    serde_json::from_str(&network.on(host, pmrt("ps --json")).run().stdout).unwrap_or_default()
}

fn debug_on(network: &Network, hosts: &str, case: &str) -> Option<Job> {
    let job = pmrt("debug --launch-agent").arg(network.agent()).args(["-H", hosts]);
    Some(network.on("a", job.arg(program("patient")?).arg(case)))
}

#[test]
fn ranks_on_other_hosts_are_stepped_and_asked_and_no_host_is_lost_meanwhile() {
    let Some(network) = Network::switched(&["a", "b", "c"]) else { return };
    let Some(job) = debug_on(&network, "b,c,a", "post") else { return };
    let mut prompt = Prompt::of(job.env("PMRT_HOST_TIMEOUT", "4"));
    prompt.expect(&format!("break {}\ncontinue", line("POSTED")), &["[0-2] Breakpoint 1, post"]);
    let unexpected = "[1] unexpected message from rank 0, tag 8";
    prompt.expect("queues", &["[0] pending send to rank 1, tag 5", unexpected]);
    prompt.expect("print rank\nnext\nprint rounds", &["[0] 0\n[1] 1\n[2] 2\n", "[0-2] 1\n"]);
    prompt.ask("mode batch\nshell sleep 5");
    let entry = &jobs_on(&network, "c")[0];
    assert_eq!([&entry["state"], &entry["schedule"]], ["checking", "batch"]);
    let outcome = prompt.end_with("continue");
    outcome.succeeds().stdout_has("[0-2] exited normally").never_says("pmrun:");
}

#[test]
fn a_job_is_attached_to_from_any_host_and_outlives_that_debugger() {
    let Some(network) = Network::switched(&["a", "b"]) else { return };
    let Some(job) = start_laps(network.pmrun("a").args(["-H", "a,b:2"])) else { return };
    wait_until("the job is listed", || jobs_on(&network, "b")[0]["id"].is_number());
    let id = jobs_on(&network, "b")[0]["id"].to_string();
    let mut prompt = Prompt::of(network.on("b", pmrt("debug").arg(id)));
    prompt.expect("backtrace\nbreak lap\ncontinue", &["[0-2] laps at", "Breakpoint 1, lap"]);
    assert_eq!(jobs_on(&network, "a")[0]["state"], "checking");
    drop(prompt);
    wait_until("the gdbs have gone", || !survivors(network.sandbox()).contains(&"gdb".into()));
    finish_laps(job);
}

#[test]
fn a_crash_and_a_deadlock_on_other_hosts_open_the_prompt() {
    let Some(network) = Network::switched(&["a", "b"]) else { return };
    let Some(patient) = program("patient") else { return };
    let open = |flag: &str, case: &str| {
        Prompt::of(network.pmrun("a").args(["-H", "b:2", flag, "debug"]).arg(&patient).arg(case))
    };
    // The first commands have gone to rank 0 by the time that the prompt opens.
    let mut prompt = open("--on-crash", "segfault");
    prompt.expect("backtrace", &["[1] Received signal SIGSEGV", "[0] MPI_Barrier", "[1] poke"]);
    prompt.end_with("quit").exits_with(139).stderr_has("(on b)");
    let mut prompt = open("--on-deadlock", "deadlock");
    prompt.expect("why\ncontinue", &["cycle: rank 0 -> rank 1 -> rank 0", "deadlock: every rank"]);
    prompt.end_with("quit").exits_with(35);
    wait_until("nothing is left", || {
        !survivors(network.sandbox()).iter().any(|name| name == "gdb" || name == "patient")
    });
}
