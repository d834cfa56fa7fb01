//! Jobs that span hosts.

mod allocations;
mod core;
mod environment;
mod faults;
mod launching;
mod monitor;
mod placement;
mod pmi;
mod rerouting;
mod slurm;
mod streams;
mod whole_job;

use std::fs;
use std::path::PathBuf;

use pmrt_c_tests::{Job, Network, Running, Sandbox, Source, Toolchain, wait_until};
use serde_json::Value;

fn program(name: &str) -> PathBuf {
    Source::new(&format!("hosts/{name}")).build(Toolchain::Pmrt)
}

/// pmrun for hosts that are this machine under other names, which needs no root. The agent clears the
/// environment and changes the directory, as ssh would. It leaves the host's name in `HOST`, and
/// the process that ran it in `STARTER`.
fn pmrun_on_loopback(sandbox: &Sandbox) -> Job {
    let agent = r#"sh -c 'cd /; exec env -i TEST_SANDBOX="$TEST_SANDBOX" HOST="$0" STARTER=$PPID /bin/sh -c "$*"'"#;
    Job::tool("pmrun").within(sandbox).env("PMRT_IFACE", "lo").args(["--launch-agent", agent])
}

/// Starts `rounds` on all `hosts` and waits until it runs. It ends when [`finish`] is called.
fn start_rounds(pmrun: Job, hosts: &str) -> Running {
    let job = pmrun.args(["-H", hosts]).arg(program("rounds")).arg("stop").spawn();
    job.await_output("rank 0 of");
    job
}

fn finish(job: Running) {
    fs::write(job.sandbox().directory().join("stop"), "").unwrap();
    job.wait().succeeds();
}

fn json(network: &Network, host: &str, arguments: &[&str]) -> Value {
    let outcome = network.on(host, Job::tool("pmrt").args(arguments).arg("--json")).run();
    serde_json::from_str(&outcome.stdout).unwrap_or_default()
}

/// The processes on `host` other than its daemon, which stays for a while.
fn leftovers(network: &Network, host: &str) -> Vec<String> {
    let name = |pid| fs::read_to_string(format!("/proc/{pid}/comm")).ok();
    let names = network.processes(host).into_iter().filter_map(name);
    names.filter(|name| name != "pmrt-daemon\n").collect()
}

fn await_no_leftovers(network: &Network, hosts: &[&str]) {
    wait_until("no process is left", || {
        hosts.iter().all(|host| leftovers(network, host).is_empty())
    });
}
