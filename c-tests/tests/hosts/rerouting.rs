//! Jobs whose links fail, and jobs on hosts that are cabled to each other with no switch.

use std::fs;

use pmrt_c_tests::{Job, Network, Outcome, Running, Sandbox, wait_until};
use serde_json::{Value, json};

use super::{await_no_leftovers, json, pmrun_on_loopback, program};

const RING: [&[&str]; 5] = [&["a", "b"], &["b", "c"], &["c", "d"], &["d", "e"], &["e", "a"]];

fn start_gossip(pmrun: Job) -> Running {
    let job = pmrun.arg(program("gossip")).args(["stop", "1"]).spawn();
    job.await_output("running");
    job
}

/// Waits until messages have gone round, and output has come from the last rank.
fn await_progress(job: &Running) {
    let lines = job.stdout().matches("count").count();
    job.await_output(&format!("count {}\n", lines + 1));
}

/// No line of output may be missing, repeated or out of order.
fn finish(job: Running) {
    fs::write(job.sandbox().directory().join("stop"), "").unwrap();
    let outcome = job.wait();
    let counts = outcome.succeeds().stdout.lines().filter_map(|line| line.strip_prefix("count "));
    let is_whole = counts.enumerate().all(|(nth, count)| count == nth.to_string());
    outcome.require(is_whole, "counts in order").require(outcome.stderr.is_empty(), "no complaint");
}

fn fabric(network: &Network, host: &str, words: &str) -> Outcome {
    network.on(host, Job::tool("pmrt").arg("fabric").args(words.split(' '))).run()
}

fn show(network: &Network, host: &str) -> Value {
    json(network, host, &["fabric", "show"])
}

fn entry(list: &Value, is_it: impl Fn(&Value) -> bool) -> Value {
    list.as_array().and_then(|all| all.iter().find(|one| is_it(one))).cloned().unwrap_or_default()
}

fn link(network: &Network, a: &str, b: &str) -> Value {
    entry(&show(network, "a")["links"], |link| link["a"] == a && link["b"] == b)
}

/// Waits until what `from` sends to `to` goes through `via`, or directly.
fn await_route(network: &Network, from: &str, to: &str, via: Option<&str>) {
    wait_until(&format!("{from} reaches {to} via {via:?}"), || {
        let routes = &show(network, from)["routes"];
        let route = entry(routes, |route| route["from"] == from && route["to"] == to);
        route["via"] == json!(via) && route["direct"] == via.is_none()
    });
}

#[test]
fn a_cut_is_bypassed_and_the_direct_path_is_used_again_once_healed() {
    let Some(network) = Network::switched(&["a", "b", "c"]) else { return };
    let job = start_gossip(network.pmrun("a").args(["-H", "a,b,c"]));
    for deaf in [None, Some("c")] {
        match deaf {
            None => network.cut("a", "c"),
            Some(deaf) => network.cut_one_way("a", deaf),
        }
        await_progress(&job);
        await_route(&network, "a", "c", Some("b"));
        wait_until("the link is shown as down", || {
            let link = link(&network, "a", "c");
            link["state"] == "down" && link["deaf"] == json!(deaf)
        });
        network.heal("a", "c");
        await_route(&network, "a", "c", None);
        await_route(&network, "c", "a", None);
    }
    let forwarded = || show(&network, "b")["counters"]["forwarded"].as_u64();
    assert!(forwarded() > Some(0));
    wait_until("nothing is forwarded", || {
        let before = forwarded();
        await_progress(&job);
        forwarded() == before
    });
    finish(job);
}

#[test]
fn input_output_and_exit_status_go_round_a_cut() {
    let Some(network) = Network::switched(&["a", "b", "c"]) else { return };
    network.cut("a", "b");
    let numbers: String = (1..=100_000).map(|number| format!("{number}\n")).collect();
    let file = network.sandbox().directory().join("numbers");
    fs::write(&file, &numbers).unwrap();
    let pmrun = network.pmrun("a").args(["-H", "b", "sh", "-c", "cat; exit 7", ":"]);
    let pmrun = pmrun.args(["-H", "c", "sleep", "100"]).stdin(fs::File::open(file).unwrap());
    pmrun.run().exits_with(7).stdout_is(&numbers);
    await_no_leftovers(&network, &["a", "b", "c"]);
}

#[test]
fn a_chain_is_launched_hop_by_hop() {
    let chain = &RING[..3];
    let Some(network) = Network::of_segments(chain) else { return };
    network.keep_the_agent_to_neighbours();
    network.lose("c", 2);
    let hosts = network.pmrun_along("a", chain).arg("hostname").run();
    assert_eq!(hosts.succeeds().sorted_lines(), ["a", "b", "c", "d"]);
    let job = start_gossip(network.pmrun_along("a", chain).args(["-H", "a:2,d:2"]));
    await_progress(&job);
    fabric(&network, "a", "show").succeeds().stdout_has("via b, 3 hops").stdout_has("c (forwards)");
    fabric(&network, "c", "link b c down").fails().stderr_has("no other way between b and c");
    fabric(&network, "a", "link a c down").fails().stderr_has("no link between a and c");
    assert_eq!(json(&network, "b", &["ps"])[0]["ranks"][3]["host"], "d");
    finish(job);
    await_no_leftovers(&network, &["a", "b", "c", "d"]);
}

#[test]
fn a_ring_outlives_the_host_that_forwarded_and_started_another() {
    let Some(network) = Network::of_segments(&RING) else { return };
    network.keep_the_agent_to_neighbours();
    let job = start_gossip(
        network.pmrun_along("a", &RING).args(["-H", "a,c"]).env("PMRT_HOST_TIMEOUT", "6"),
    );
    await_route(&network, "a", "c", Some("b"));
    network.crash("b");
    await_route(&network, "a", "c", Some("e"));
    // By then it has been given up.
    std::thread::sleep(std::time::Duration::from_secs(2));
    await_progress(&job);
    assert_eq!(show(&network, "c")["partition"]["unreachable"], json!(["b"]));
    finish(job);
    await_no_leftovers(&network, &["a", "c", "d", "e"]);
}

#[test]
fn killing_pmrun_or_a_far_deputy_leaves_nothing_on_a_chain() {
    let chain = &RING[..2];
    let Some(network) = Network::of_segments(chain) else { return };
    // Far beyond the test's own limit: it is the launch channels that tell.
    let start = || start_gossip(network.pmrun_along("a", chain).env("PMRT_HOST_TIMEOUT", "1000"));
    start().signal(libc::SIGKILL);
    await_no_leftovers(&network, &["a", "b", "c"]);
    let job = start();
    network.crash("c");
    job.wait().exits_with(1).stderr_has("host c is lost");
}

#[test]
fn a_partition_is_reported_with_its_two_sides() {
    let Some(network) = Network::switched(&["a", "b", "c", "d"]) else { return };
    let job =
        start_gossip(network.pmrun("a").env("PMRT_HOST_TIMEOUT", "4").args(["-H", "a,b,c,d"]));
    for (near, far) in [("a", "b"), ("a", "d"), ("c", "b"), ("c", "d")] {
        network.cut(near, far);
    }
    let sides = json!({"reachable": ["b", "d"], "unreachable": ["a", "c"]});
    wait_until("the far side knows", || show(&network, "d")["partition"] == sides);
    let sides = "the network is partitioned: {a, c} cannot reach {b, d}";
    let outcome = job.wait();
    outcome
        .exits_with(1)
        .stderr_has(&format!("{sides}; waiting"))
        .stderr_has(&format!(" s; {sides}"));
}

#[test]
fn a_drained_link_carries_no_data_until_it_is_put_back() {
    let Some(network) = Network::switched(&["a", "b", "c"]) else { return };
    // The counter below sees only IPv4.
    let job = start_gossip(network.pmrun("a").args(["--iface", "10.0.0.0/8", "-H", "a,b,c"]));
    fabric(&network, "c", "link B a down").succeeds().stdout_has("is drained");
    await_route(&network, "a", "b", Some("c"));
    // Greetings are shorter, and every round has longer messages.
    let from_a = network.addresses("a").0;
    network.filter("b", &format!("ip saddr {from_a} meta length gt 300 counter"));
    await_progress(&job);
    let is_unused = || network.shell("b", "/usr/sbin/nft list ruleset").contains("packets 0 ");
    assert!(is_unused());
    fabric(&network, "a", "show --svg").succeeds().stdout_has("<svg").stdout_has(">c</text>");
    fabric(&network, "a", "show --dot").succeeds().stdout_has("label=\"drained\"");
    fabric(&network, "a", "link a cc down").fails().stderr_has("did you mean 'c'?");
    fabric(&network, "a", "link a b up").succeeds();
    await_route(&network, "a", "b", None);
    wait_until("it carries data", || !is_unused());
    finish(job);
}

#[test]
fn hosts_that_are_not_linked_are_watched_while_their_ranks_talk() {
    let hosts = ["a", "b", "c", "d", "e", "f", "g", "h"];
    let Some(network) = Network::switched(&hosts) else { return };
    let job = start_gossip(network.pmrun("a").args(["-H", &hosts.join(",")]));
    wait_until("it is watched", || link(&network, "a", "d")["state"] == "up");
    assert_eq!(link(&network, "a", "d")["forwards"], false);
    network.cut("a", "d");
    await_progress(&job);
    finish(job);
}

fn survive_cuts(cuts: usize) {
    let hosts = ["a", "b", "c", "d", "e"];
    let Some(network) = Network::of_segments(&RING) else { return };
    let job = start_gossip(network.pmrun_along("a", &RING).limit(30 + 3 * cuts as u64));
    for nth in 0..cuts {
        let (one, other) = (hosts[nth * 3 % 5], hosts[(nth * 3 + 1) % 5]);
        match nth % 3 {
            0 => network.cut(one, other),
            1 => network.cut_one_way(one, other),
            _ => network.cut_one_way(other, one),
        }
        await_progress(&job);
        network.heal(one, other);
    }
    finish(job);
}

#[test]
fn a_ring_survives_a_cut_of_each_link() {
    survive_cuts(6);
}

#[test]
#[ignore = "takes minutes: make test-fabric"]
fn a_hundred_cuts_and_repairs_lose_nothing() {
    survive_cuts(100);
}

#[test]
fn a_launch_goes_round_a_link_or_a_forwarder_that_is_down() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.directory().join("ring"), "p q\nq r\nr s\ns p").unwrap();
    let run = |hosts, refused: &str| {
        let agent = format!(
            r#"sh -c 'case $HOSTNAME-$0 in {refused}) echo no way >&2; exit 255;; esac; HOSTNAME=$0 exec sh -c "$*"'"#
        );
        let pmrun = pmrun_on_loopback(&sandbox).args(["--launch-agent", &agent]);
        pmrun.args(["--topology", "ring", "-H", hosts]).arg(program("rounds")).run()
    };
    run("p,q", "p-q")
        .succeeds()
        .stderr_has("on host q from p: no way (status 255); going round it");
    run("p,r", "*-q").succeeds().stdout_has("rank 1 of 2");
    run("p,r", "*-q|*-s").exits_with(1).stderr_has("cannot start the job on host s from p");
}

#[test]
fn ctrl_z_may_stop_the_host_in_the_middle_for_longer_than_the_timeout() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.directory().join("chain"), "p localhost\nlocalhost q\nq r").unwrap();
    let pmrun = pmrun_on_loopback(&sandbox).env("PMRT_HOST_TIMEOUT", "3");
    let job = start_gossip(pmrun.args(["--topology", "chain", "-H", "p,r"]));
    job.signal(libc::SIGTSTP);
    std::thread::sleep(std::time::Duration::from_millis(3500));
    job.signal(libc::SIGCONT);
    await_progress(&job);
    finish(job);
}

#[test]
fn a_topology_runs_without_root_and_from_outside() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.directory().join("lab.dot"), "graph { p -- q -- r }").unwrap();
    let pmrun = || pmrun_on_loopback(&sandbox).args(["--topology", "lab.dot"]);
    pmrun().args(["-H", "p,r"]).arg(program("rounds")).run().succeeds().stdout_has("rank 1 of 2");
    pmrun().args(["-H", "p,rr", "true"]).run().fails().stderr_has("no link to host 'rr'");
    pmrun().args(["--transport", "tcp", "true"]).run().fails().stderr_has("--topology needs UDP");
    for (text, complaint) in [
        ("p q\nr s\n", "lab.dot: the topology is disconnected"),
        ("p q\nq\n", "lab.dot: line 2"),
        ("p -oProxyCommand\n", "'-oProxyCommand' is not a host name"),
    ] {
        fs::write(sandbox.directory().join("lab.dot"), text).unwrap();
        pmrun().arg("true").run().fails().stderr_has(complaint);
    }
    let pmrt = |words: &str| Job::tool("pmrt").arg("fabric").args(words.split(' ')).run();
    pmrt("show").succeeds().stdout_has("no job");
    pmrt("link p q down").fails().stderr_has("no job");
    pmrt("link p q sideways").fails().stderr_has("down, up");
}
