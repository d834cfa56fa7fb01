//! pmrt programs under other launchers, and MPICH programs under pmrun.

use std::fs;

use pmrt_c_tests::{Job, Network, Sandbox, Source, Toolchain, cache, installed};

use super::{pmrun_on_loopback, program};

#[test]
fn hydra_starts_a_pmrt_program_on_one_host() {
    let Some(hydra) = installed("mpiexec.hydra") else { return };
    let ofi = crate::ofi::has_libfabric().then_some("ofi");
    for transport in ["auto", "udp"].into_iter().chain(ofi) {
        let job = Job::command(&hydra).args(["-n", "3"]).env("PMRT_TRANSPORT", transport);
        let job = job.env("FI_PROVIDER", crate::ofi::RXM);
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

/// What `neighbours` prints, with so many ranks on each rank's host.
fn sharing(counts: &[usize]) -> Vec<String> {
    (0..).zip(counts).map(|(rank, near)| format!("{rank}: program 0, shared {near}")).collect()
}

#[test]
fn ranks_of_a_host_share_memory_under_every_hydra() {
    let Some(network) = Network::switched(&["a", "b"]) else { return };
    for hydra in
        [installed("mpiexec.hydra"), installed(cache("mpich5/bin/mpiexec"))].iter().flatten()
    {
        for (flags, counts) in [
            ("-hosts a:2,b:1 -n 3", &[2, 2, 1][..]),
            ("-hosts a,b -n 5", &[3, 2, 3, 2, 3]),
            ("-pmi-port -hosts a:2,b:1 -n 3", &[2, 2, 1]),
        ] {
            let job = Job::command(hydra).args(["-launcher", "rsh", "-launcher-exec"]);
            let job = job.arg(network.agent()).args(flags.split(' ')).arg(program("neighbours"));
            assert_eq!(network.on("a", job).run().succeeds().sorted_lines(), sharing(counts));
        }
    }
}

#[test]
fn open_mpi_starts_a_pmrt_program_through_pmix() {
    let Some(network) = Network::switched(&["a", "b"]) else { return };
    let neighbours = program("neighbours");
    let launchers = [installed("mpiexec.openmpi"), installed(cache("openmpi5/bin/mpirun"))];
    for launcher in launchers.iter().flatten() {
        let mpirun = |flags: &str| {
            let job = Job::command(launcher).env("TMPDIR", network.sandbox().directory());
            let job = job.env("OMPI_MCA_plm_rsh_agent", network.agent());
            let job = job.env("PRTE_MCA_plm_ssh_agent", network.agent());
            network.on(
                "a",
                job.args(["--allow-run-as-root", "--bind-to", "none"]).args(flags.split(' ')),
            )
        };
        let outcome = mpirun("-H a:2,b:1 -n 3").arg(&neighbours).run();
        assert_eq!(outcome.succeeds().sorted_lines(), sharing(&[2, 2, 1]));
        let two = mpirun("--oversubscribe -n 1").arg(&neighbours).args([":", "-n", "1"]);
        let outcome = two.arg(&neighbours).run();
        let expected = ["0: program 0, shared 2", "1: program 1, shared 2"];
        assert_eq!(outcome.succeeds().sorted_lines(), expected);
        mpirun("--oversubscribe -n 2").arg(program("endings")).arg("abort").run().exits_with(7);
    }
}

#[test]
fn a_launcher_that_cannot_be_joined_is_named() {
    let outcome = Job::command(program("rounds")).env("OMPI_COMM_WORLD_SIZE", "2").run();
    outcome.fails().stderr_has("another launcher started it").never_says("rank 0 of");
}

#[test]
fn a_missing_libpmix_is_named() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.directory().join("libpmix.so.2"), "").unwrap();
    let job = Job::command(program("rounds"))
        .within(&sandbox)
        .env("LD_LIBRARY_PATH", sandbox.directory());
    job.env("PMIX_NAMESPACE", "job").run().fails().stderr_has("libpmix.so.2 is needed");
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
