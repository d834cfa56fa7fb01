//! libfabric, on loopback and between test hosts. `make test-ofi` runs whole suites over it.

use std::path::PathBuf;

use pmrt_c_tests::{Job, Network, Source, Toolchain, cache, installed, repository};

use crate::transports::{await_mark, relay};

pub const RXM: &str = "tcp;ofi_rxm";
const SOCKETS: &str = "sockets";

/// Debian's, with the headers for the wrapper.
pub fn has_libfabric() -> bool {
    installed("/usr/include/rdma/fabric.h").is_some()
}

fn strict() -> PathBuf {
    Source::new("ofi/strict").flags(["-shared", "-fPIC", "-ldl"]).build(Toolchain::Plain)
}

fn over(provider: &str, ranks: usize) -> Job {
    let job = Job::tool("pmrun").args(["--transport", "ofi", "-n", &ranks.to_string()]);
    job.env("FI_PROVIDER", provider)
}

fn strictly(provider: &str, demands: &str, ranks: usize) -> Job {
    over(provider, ranks).env("PMRT_OFI_LIBRARY", strict()).env("STRICT_OFI", demands)
}

/// pmrun on the test host `a`.
pub fn from_a(network: &Network, provider: &str) -> Job {
    let job = network.pmrun("a").args(["--transport", "shm+ofi"]);
    job.env("FI_PROVIDER", provider).env("FI_TCP_IFACE", "eth0")
}

fn between(network: &Network, provider: &str, hosts: &str) -> Job {
    from_a(network, provider).args(["-H", hosts])
}

fn program(name: &str) -> PathBuf {
    Source::new(name).build(Toolchain::Pmrt)
}

#[test]
fn messages_meet_the_demands_of_hardware() {
    if !has_libfabric() {
        return;
    }
    for demands in ["", "endpoint raw notify prefix polled short", "messages", "scarce"] {
        strictly(RXM, demands, 3).arg(program("p2p/traffic")).run().succeeds();
    }
}

#[test]
fn windows_meet_the_demands_of_hardware() {
    if !has_libfabric() {
        return;
    }
    for (provider, demands) in [(SOCKETS, "endpoint raw notify short"), (RXM, "")] {
        strictly(provider, demands, 2).arg(program("one_sided/access")).run().succeeds();
    }
}

#[test]
fn rma_is_used_and_registrations_are_kept_only_while_they_are_right() {
    if !has_libfabric() {
        return;
    }
    let counted = Source::new("ofi/counted").flags(["-ldl"]).build(Toolchain::Pmrt);
    for (provider, demands) in [(RXM, ""), (SOCKETS, "raw")] {
        strictly(provider, demands, 2).env("PMRT_OFI_CACHE", "8M").arg(&counted).run().succeeds();
    }
}

#[test]
fn channels_reach_a_stopped_busy_or_departed_peer() {
    if has_libfabric() {
        over(RXM, 2).arg(program("network/apart")).run().succeeds();
    }
}

#[test]
fn a_providers_own_threads_do_not_hide_a_deadlock() {
    if has_libfabric() {
        let hang = over(SOCKETS, 2).arg(program("one_sided/deadlocks")).arg("lone_fence").run();
        hang.fails().stderr_has("pmrun: deadlock").stderr_has("MPI_Win_fence");
    }
}

#[test]
fn both_versions_carry_mpi_and_sms_between_hosts() {
    let Some(network) = Network::switched(&["a", "b"]).filter(|_| has_libfabric()) else { return };
    let Some(_) = installed(cache("mpich5/bin/mpiexec")) else { return };
    let conda = cache("mpich5/lib/libfabric.so.1");
    for (library, provider, name) in [
        (&conda, SOCKETS, "one_sided/epochs"),
        (&conda, RXM, "collectives/overlap"),
        (&"libfabric.so.1".into(), RXM, "sms/sharing"),
    ] {
        let job = between(&network, provider, "a:2,b").env("PMRT_OFI_LIBRARY", library);
        let outcome = job.env("PMRT_LOG", "transport=debug").arg(program(name)).run();
        outcome.succeeds().stderr_has(&format!("libfabric's {provider} on eth0"));
    }
}

#[test]
#[ignore = "it takes minutes; `make test-ofi` runs it for each library and provider"]
fn mpi4py_passes_between_hosts() {
    let Some(network) = Network::switched(&["a", "b"]) else { return };
    let Some(python) = installed(cache("mpi4py/bin/python")) else { return };
    let excluded = std::fs::read_to_string(repository("suites/mpi4py.excluded")).unwrap();
    let excluded = excluded.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let provider = std::env::var("FI_PROVIDER").unwrap_or(RXM.into());
    let job = between(&network, &provider, "a,b").arg(python);
    let job = job.arg(cache("mpi4py/source/test/main.py")).args(excluded.flat_map(|it| ["-x", it]));
    let outcome =
        job.env("PMRT_LOG", "transport=debug").env("MPI4PY_TEST_SPAWN", "0").limit(1500).run();
    outcome.succeeds().stderr_has(&format!("libfabric's {provider} on eth0"));
    println!("{}", Vec::from_iter(outcome.stderr.lines().rev().take(8)).join("\n"));
}

#[test]
fn a_killed_rank_is_named_and_the_network_is_not_blamed() {
    let Some(network) = Network::switched(&["a", "b"]).filter(|_| has_libfabric()) else { return };
    let job = between(&network, RXM, "a,b").arg(relay()).spawn();
    await_mark(&job, 1);
    let is_rank = |pid: &i32| std::fs::read_link(format!("/proc/{pid}/exe")).ok() == Some(relay());
    let rank = network.processes("b").into_iter().find(is_rank).expect("rank 1 runs");
    network.shell("b", &format!("kill -KILL {rank}"));
    job.wait().fails().stderr_has("rank 1").stderr_has("SIGKILL").never_says("libfabric");
}

#[test]
#[ignore = "it waits for seconds; `make test-ofi` runs it"]
fn a_connection_that_is_reset_ends_the_job() {
    let Some(network) = Network::switched(&["a", "b"]).filter(|_| has_libfabric()) else { return };
    let job = between(&network, RXM, "a,b").arg(relay()).spawn();
    await_mark(&job, 1);
    network.filter("b", "tcp flags != rst reject with tcp reset");
    std::thread::sleep(std::time::Duration::from_secs(1));
    network.shell("b", "/usr/sbin/nft flush chain inet faults filter");
    job.wait().fails().stderr_has("over libfabric's tcp;ofi_rxm on eth0");
}

#[test]
fn what_is_missing_or_does_not_match_is_named() {
    let hello = Source::example("hello").build(Toolchain::Pmrt);
    let missing = over(RXM, 2).env("PMRT_OFI_LIBRARY", "/nowhere/libfabric.so.1").arg(&hello).run();
    missing.fails().stderr_has("cannot load libfabric: /nowhere/libfabric.so.1");
    let other = over(RXM, 2).env("PMRT_OFI_LIBRARY", "libm.so.6").arg(&hello).run();
    other.fails().stderr_has("libm.so.6 is not libfabric");
    if !has_libfabric() {
        return;
    }
    over("pigeon", 2).arg(&hello).run().fails().stderr_has("under FI_PROVIDER=pigeon");
    let traffic = program("p2p/traffic");
    let mixed = over(RXM, 1).arg(&traffic).args([":", "-n", "1", "-env", "FI_PROVIDER=sockets"]);
    mixed.arg(&traffic).run().fails().stderr_has("set FI_PROVIDER for all");
}

#[test]
fn info_lists_the_providers() {
    let info = || Job::tool("pmrt").arg("info");
    info()
        .env("PMRT_OFI_LIBRARY", "nonesuch.so")
        .run()
        .succeeds()
        .stdout_has("cannot load libfabric");
    if has_libfabric() {
        let listed = info().env("FI_PROVIDER", SOCKETS).run();
        listed.succeeds().stdout_has("sockets (messages, RMA, atomics) on ").never_says("ofi_rxm");
        let listed = info().arg("--json").env("FI_PROVIDER", RXM).run();
        let json: serde_json::Value = serde_json::from_str(&listed.succeeds().stdout).unwrap();
        let providers = json["libfabric"]["providers"].as_array().unwrap();
        assert!(providers.iter().any(|it| it["name"] == RXM && it["domain"] == "lo"), "{json}");
    }
}

#[test]
fn hardware_that_a_job_leaves_unused_is_mentioned_once() {
    let Some(network) = Network::switched(&["a", "b"]).filter(|_| has_libfabric()) else { return };
    let mentions = |flags: &[&str]| {
        let job = network.pmrun("a").args(flags).arg("true").env("PMRT_OFI_LIBRARY", strict());
        let outcome = job.env("STRICT_OFI", "verbs").env("FI_PROVIDER", RXM).run();
        outcome.succeeds().stderr.matches("verbs;ofi_rxm").count()
    };
    assert_eq!(mentions(&["-H", "a,b"]), 0);
    for host in ["a", "b"] {
        network
            .shell(host, "mount -t tmpfs none /sys/class; mkdir -p /sys/class/infiniband/mlx5_0");
    }
    assert_eq!(mentions(&["-H", "a:2,b:2"]), 1);
    assert_eq!(mentions(&["-H", "a:2"]), 0);
    assert_eq!(mentions(&["-H", "a,b", "--transport", "shm"]), 0);
}
