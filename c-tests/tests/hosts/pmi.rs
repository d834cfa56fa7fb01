//! pmrt programs under other launchers, and MPICH programs under pmrun.

use std::fs;

use pmrt_c_tests::{Job, Network, Sandbox, Source, Toolchain, installed};

use super::{pmrun_on_loopback, program};

#[test]
fn hydra_starts_a_pmrt_program_on_one_host() {
    let Some(hydra) = installed("mpiexec.hydra") else { return };
    for transport in ["auto", "udp"] {
        let job = Job::command(&hydra).args(["-n", "3"]).env("PMRT_TRANSPORT", transport);
        let outcome = job.arg(program("rounds")).run();
        outcome.succeeds().stdout_has("rank 0 of 3").stdout_has("rank 2 of 3");
    }
    Job::command(&hydra).args(["-n", "2"]).arg(program("endings")).arg("abort").run().exits_with(7);
}

#[test]
fn hydra_starts_a_pmrt_program_on_two_hosts() {
    let Some(hydra) = installed("mpiexec.hydra") else { return };
    let Some(network) = Network::switched(&["a", "b"]) else { return };
    let job = Job::command(hydra).args(["-launcher", "rsh", "-launcher-exec"]).arg(network.agent());
    let outcome =
        network.on("a", job.args(["-hosts", "a,b", "-n", "4"]).arg(program("rounds"))).run();
    let expected = [0, 1, 2, 3].map(|rank| format!("rank {rank} of 4 on {}", ["a", "b"][rank % 2]));
    assert_eq!(outcome.succeeds().sorted_lines(), expected);
}

#[test]
fn a_launcher_that_cannot_be_joined_is_named() {
    let Some(open_mpi) = installed("mpiexec.openmpi") else { return };
    let Some(network) = Network::switched(&["a"]) else { return };
    let job = Job::command(open_mpi).args(["--allow-run-as-root", "--oversubscribe", "-n", "2"]);
    let outcome = network.on("a", job.arg(program("rounds"))).run();
    outcome.fails().stderr_has("another launcher started it").never_says("rank 0 of");
}

#[test]
fn a_closed_socket_is_named() {
    let job = Job::command(program("rounds")).env("PMI_FD", "77").env("PMI_RANK", "1");
    job.env("PMI_SIZE", "2").run().fails().stderr_has("PMI_FD=77 is no socket");
}

#[test]
fn keep_mpi_runs_a_program_on_its_own_mpich() {
    let sandbox = Sandbox::new();
    let mpich = [Toolchain::Mpich, Toolchain::Mpich5];
    for toolchain in mpich.into_iter().filter(|toolchain| installed(toolchain.compiler()).is_some())
    {
        let build = |name| Source::new(name).build(toolchain);
        let pmrun = |hosts| {
            let pmrun = pmrun_on_loopback(&sandbox).args(["--keep-mpi", "-H", hosts]);
            pmrun.env("UCX_NET_DEVICES", "lo").env("FI_TCP_IFACE", "lo")
        };
        for hosts in ["localhost:2", "p,localhost"] {
            let job = pmrun(hosts).env("LD_DEBUG", "files").env("LD_DEBUG_OUTPUT", "loaded");
            job.arg(build("hosts/rounds")).arg("2").run().succeeds().stdout_has("rank 1 of 2");
        }
        let outcome = pmrun("localhost:2").arg(build("hosts/endings")).arg("abort").run();
        outcome.exits_with(7).stderr_has("rank 1 aborted the job with code 7");
    }
    let logs = fs::read_dir(sandbox.directory()).unwrap().flatten();
    assert!(
        logs.map(|log| fs::read_to_string(log.path()).unwrap()).all(|log| !log.contains("libpmrt"))
    );
}
