//! What a job keeps under another launcher: verdicts, `pmrt ps` and `why`, and detours.

use std::fs;
use std::path::Path;

use pmrt_c_tests::{Job, Network, cache, installed, wait_until};

use super::{await_no_leftovers, json, program};

const HOSTS: [&str; 3] = ["a", "b", "c"];
const CYCLE: &str = "cycle: rank 0 -> rank 1 -> rank 2 -> rank 0";

fn under_hydra(network: &Network, hydra: &Path, hosts: &str) -> Job {
    let job = Job::command(hydra).args(["-launcher", "rsh", "-launcher-exec"]).arg(network.agent());
    network.on("a", job.args(["-hosts", hosts]))
}

#[test]
fn a_deadlock_is_reported_and_ended() {
    let Some(hydra) = installed("mpiexec.hydra") else { return };
    let Some(network) = Network::switched(&HOSTS) else { return };
    let mut jobs =
        vec![under_hydra(&network, &hydra, "a:3"), under_hydra(&network, &hydra, "b,a,c")];
    let open_mpis = [installed("mpiexec.openmpi"), installed(cache("openmpi5/bin/mpirun"))];
    jobs.extend(open_mpis.into_iter().flatten().map(|mpirun| {
        let job = Job::command(mpirun).env("TMPDIR", network.sandbox().directory());
        network.on("a", job.args(["--allow-run-as-root", "--oversubscribe", "-n", "3"]))
    }));
    for job in jobs {
        let outcome = job.arg(program("endings")).arg("hang").run();
        outcome.fails().stderr_has(CYCLE).stderr_has("endings.c:");
    }
    await_no_leftovers(&network, &HOSTS);
}

#[test]
fn a_job_is_listed_takes_detours_and_outlives_its_monitors() {
    let Some(hydra) = installed("mpiexec.hydra") else { return };
    let Some(network) = Network::switched(&HOSTS) else { return };
    let job = under_hydra(&network, &hydra, "a,b,c").env("PMRT_HOST_TIMEOUT", "10");
    let job = job.arg(program("gossip")).args(["stop", "1"]).spawn();
    let await_progress = || {
        let lines = job.stdout().matches("count").count();
        job.await_output(&format!("count {}\n", lines + 1));
    };
    job.await_output("running");
    wait_until("every rank is listed with its host", || {
        let ranks = json(&network, "b", &["ps"])[0]["ranks"].take();
        (0..3).all(|n| ranks[n]["host"] == HOSTS[n] && ranks[n]["pid"].is_u64())
    });
    let id = |host| json(&network, host, &["ps"])[0]["id"].to_string();
    wait_until("why sees all ranks", || {
        let why = json(&network, "b", &["why", &id("b")]);
        why["ranks"].as_array().is_some_and(|ranks| ranks.len() == 3)
            && why["verdict"] != "deadlocked"
    });

    // Hydra's own connections lead to a.
    network.cut("b", "c");
    await_progress();
    wait_until("the detour is shown", || {
        let shown = json(&network, "a", &["fabric", "show"]);
        shown["routes"].as_array().is_some_and(|all| all.iter().any(|route| route["via"] == "a"))
    });
    network.heal("b", "c");
    wait_until("no detour is left", || {
        let shown = json(&network, "a", &["fabric", "show"]);
        shown["routes"]
            .as_array()
            .is_some_and(|all| all.iter().all(|route| route["direct"] == true))
    });

    network.shell("a", &format!("kill -KILL {}", id("a")));
    wait_until("the other monitors have left", || {
        ["b", "c"].iter().all(|host| json(&network, host, &["ps"])[0].is_null())
    });
    await_progress();
    fs::write(network.sandbox().directory().join("stop"), "").unwrap();
    assert_eq!(job.wait().succeeds().stderr, "");
}
