//! Jobs that spawn and meet across hosts.

use pmrt_c_tests::{Job, Network, wait_until};

use super::{job, program, start_server};

fn await_no_leftovers(network: &Network, hosts: &[&str]) {
    let name = |pid| std::fs::read_to_string(format!("/proc/{pid}/comm")).ok();
    let all = || hosts.iter().flat_map(|host| network.processes(host)).filter_map(name);
    wait_until("only daemons are left", || all().all(|name| name == "pmrt-daemon\n"));
}

#[test]
fn a_forced_transport_joins_jobs_too() {
    for transport in ["udp", "tcp"] {
        let outcome = job(2, "spawn").env("PMRT_TRANSPORT", transport).run();
        outcome.succeeds().stdout_is("1 share rank 0's memory\n");
    }
}

#[test]
fn children_take_the_next_slots_and_share_memory_with_parents_there() {
    let Some(network) = Network::switched(&["a", "b", "c"]) else { return };
    network.lose("c", 1);
    // The parents are on a and b, and the first three children on b, c and a.
    let pmrun = network.pmrun("a").args(["-H", "a,b:2,c", "-n", "2"]);
    pmrun.arg(program("spawn")).run().succeeds().stdout_is("2 share rank 0's memory\n");
    await_no_leftovers(&network, &["a", "b", "c"]);
}

#[test]
fn children_use_libfabric_among_themselves_as_their_parents_do() {
    use crate::ofi::{RXM, from_a, has_libfabric};
    let Some(network) = Network::switched(&["a", "b", "c"]).filter(|_| has_libfabric()) else {
        return;
    };
    let pmrun = from_a(&network, RXM).args(["-H", "a,b:2,c", "-n", "2"]);
    let outcome = pmrun.env("PMRT_LOG", "transport=debug").arg(program("spawn")).run();
    outcome.succeeds().stdout_is("2 share rank 0's memory\n");
    assert!(
        outcome.stderr.matches("libfabric's tcp;ofi_rxm on eth0").count() >= 5,
        "{}",
        outcome.stderr
    );
}

#[test]
fn fates_cross_hosts() {
    let Some(network) = Network::switched(&["a", "b", "c"]) else { return };
    let fates = |parent: &str, child: &str| {
        let pmrun = network.pmrun("a").args(["-H", "b,c:2", "-n", "1"]);
        let outcome = pmrun.arg(program("fates")).args([parent, child]).run();
        await_no_leftovers(&network, &["a", "b", "c"]);
        outcome
    };
    fates("receive", "abort").exits_with(7).stderr_has("(on c)");
    fates("abort", "receive").exits_with(7);
    fates("none", "late").exits_with(5).stdout_is("last words\nlast words\n");
    let outcome = fates("receive", "barrier");
    outcome.exits_with(35).stderr_has("rank 0: MPI_Recv").stderr_has("rank 1: MPI_Barrier");
    fates("flood", "flood").succeeds();
    fates("barrier", "slow").succeeds();
    fates("rounds", "leave").succeeds();
}

#[test]
fn a_server_takes_clients_from_another_host_and_ends_with_one_that_dies() {
    let Some(network) = Network::switched(&["a", "b"]) else { return };
    let service = || Job::command(program("service"));
    let server = start_server(network.pmrun("a").args(["-n", "2"]).arg(program("service")), 3);
    let client = network.pmrun("b").args(["-H", "b,a"]).arg(program("service"));
    client.arg("call").run().succeeds();
    network.on("b", service()).arg("call").run().succeeds();
    network.on("b", service()).arg("crash").run().fails();
    let outcome = server.wait();
    outcome.exits_with(1).stderr_has("of a connected job has failed");
    outcome.stdout_is("serving\n3 share rank 0's memory\n2 share rank 0's memory\n");
}
