//! Messages between test hosts, over links that lose, repeat, reorder, narrow and break.

use std::time::Duration;

use pmrt_c_tests::{Job, Network, Running, Source, Toolchain};

use crate::transports::{await_mark, counters, relay, stop};

const HOSTS: [&str; 2] = ["a", "b"];

/// Sends datagrams one by one, one in twenty of them twice, and one in twenty by a slow detour.
const UNRULY: &str = "PATH=$PATH:/usr/sbin
ip link set dev eth0 gso_max_segs 1
ip link add name slow0 up type veth peer name slow1
ip link set dev slow1 up
tc qdisc add dev slow0 root tbf rate 20mbit burst 1600 latency 5ms
nft -f - <<END
table netdev unruly {
    chain out {
        type filter hook egress device eth0 priority 0
        meta mark 1 accept
        meta mark set 1
        numgen random mod 20 0 dup to eth0
        numgen random mod 20 0 fwd to slow0
    }
    chain back {
        type filter hook ingress device slow1 priority 0
        meta mark set 1 fwd to eth0
    }
}
END";

fn pmrun(net: &Network, hosts: &str) -> Job {
    net.pmrun("a").args(["-H", hosts])
}

fn moving(job: Job) -> Running {
    let job = job.arg(relay()).spawn();
    await_mark(&job, 1);
    job
}

fn total(net: &Network, counter: &str) -> u64 {
    counters(net.on("a", Job::tool("pmrt")), counter).iter().sum()
}

#[test]
fn results_are_exact_under_loss_repeats_and_reordering() {
    let Some(net) = Network::switched(&HOSTS) else { return };
    for host in HOSTS {
        net.shell(host, UNRULY);
        net.lose(host, 5);
    }
    let job = moving(pmrun(&net, "a:2,b:1"));
    assert!(total(&net, "lost") > 0 && total(&net, "repeats") > 0);
    stop(job, 2);
    for program in ["p2p/traffic", "collectives/overlap", "pm/channels"] {
        pmrun(&net, "a:1,b:2").arg(Source::new(program).build(Toolchain::Pmrt)).run().succeeds();
    }
}

#[test]
fn an_outage_of_ten_seconds_only_delays() {
    let outage = |transport| {
        let Some(net) = Network::switched(&HOSTS) else { return };
        let job = moving(pmrun(&net, "a:1,b:1").args(["--transport", transport]));
        net.cut("a", "b");
        std::thread::sleep(Duration::from_secs(10));
        net.heal("a", "b");
        await_mark(&job, 2);
        stop(job, 1);
    };
    std::thread::scope(|scope| {
        scope.spawn(|| outage("udp"));
        outage("tcp");
    });
}

#[test]
fn ipv6_serves_alone() {
    let Some(net) = Network::switched(&HOSTS) else { return };
    HOSTS.iter().for_each(|host| net.filter(host, "iifname eth0 meta nfproto ipv4 drop"));
    stop(moving(pmrun(&net, "a:1,b:1").args(["--iface", "::/0"])), 1);
}

#[test]
fn tcp_serves_where_udp_is_filtered() {
    let Some(net) = Network::switched(&HOSTS) else { return };
    HOSTS.iter().for_each(|host| net.filter(host, "iifname eth0 meta l4proto udp drop"));
    stop(moving(pmrun(&net, "a:2,b:1").args(["--transport", "shm+tcp"])), 2);
}

#[test]
fn an_interface_that_works_is_found_and_one_that_fails_is_left() {
    let Some(net) = Network::of_segments(&[&HOSTS, &HOSTS, &HOSTS]) else { return };
    net.filter("b", "iifname eth0 drop");
    let job = moving(pmrun(&net, "a:1,b:1"));
    net.filter("a", "iifname eth1 drop");
    await_mark(&job, 2);
    stop(job, 1);
}

#[test]
fn a_path_that_narrows_is_measured_again() {
    let Some(net) = Network::switched(&HOSTS) else { return };
    let job = moving(pmrun(&net, "a:1,b:1"));
    // The sender's kernel knows of the first narrowing. The second drops large packets unannounced.
    net.shell("a", "/usr/sbin/ip link set dev eth0 mtu 1420 gso_max_segs 1");
    net.shell("b", "/usr/sbin/ip link set dev eth0 gso_max_segs 1");
    await_mark(&job, 2);
    net.filter("b", "iifname eth0 meta length > 1300 drop");
    await_mark(&job, 3);
    stop(job, 1);
}
