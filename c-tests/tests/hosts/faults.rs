//! Loss, outages, deaths and strangers.

use std::time::Duration;

use pmrt_c_tests::{Job, Network, Sandbox, wait_until};

use super::{await_no_leftovers, finish, json, program, start_rounds};

#[test]
fn output_and_results_are_exact_under_loss() {
    let Some(network) = Network::switched(&["a", "b"]) else { return };
    ["a", "b"].into_iter().for_each(|host| network.lose(host, 5));
    let expected: String = (1..=100_000).map(|number| format!("{number}\n")).collect();
    network.pmrun("a").args(["-H", "b", "seq", "100000"]).run().succeeds().stdout_is(&expected);
    network.pmrun("a").args(["-H", "a,b"]).arg(program("rounds")).arg("200").run().succeeds();
}

#[test]
fn an_outage_of_ten_seconds_only_delays_the_job() {
    let Some(network) = Network::switched(&["a", "b"]) else { return };
    let job = start_rounds(network.pmrun("a"), "a,b");
    network.cut("a", "b");
    std::thread::sleep(Duration::from_secs(10));
    network.heal("a", "b");
    assert_eq!(job.stderr(), "");
    finish(job);
}

#[test]
fn a_dead_host_ends_the_job_by_name() {
    let Some(network) = Network::switched(&["a", "b", "c"]) else { return };
    let job = start_rounds(network.pmrun("a").env("PMRT_HOST_TIMEOUT", "3"), "a,b,c");
    network.crash("b");
    job.wait().exits_with(1).stderr_has("host b is lost");
    await_no_leftovers(&network, &["a", "c"]);
}

#[test]
fn both_sides_of_a_lasting_cut_end_their_ranks() {
    let Some(network) = Network::switched(&["a", "b"]) else { return };
    let job = start_rounds(network.pmrun("a").env("PMRT_HOST_TIMEOUT", "3"), "a,b");
    network.cut_one_way("a", "b");
    job.wait().exits_with(1).stderr_has("host b is lost");
    await_no_leftovers(&network, &["a", "b"]);
}

#[test]
fn ranks_on_both_sides_of_a_lasting_cut_get_their_grace() {
    let Some(network) = Network::switched(&["a", "b"]) else { return };
    let script =
        "trap 'sleep 1; touch saved$PMI_RANK; exit' TERM; echo up $PMI_RANK; sleep 1000 & wait";
    let pmrun = network.pmrun("a").env("PMRT_HOST_TIMEOUT", "3");
    let job = pmrun.args(["-H", "a,b", "sh", "-c", script]).spawn();
    job.await_output("up 0");
    job.await_output("up 1");
    network.cut("a", "b");
    let outcome = job.wait();
    outcome.exits_with(1).stderr_has("host b is lost");
    await_no_leftovers(&network, &["a", "b"]);
    assert!(
        ["saved0", "saved1"].iter().all(|file| outcome.sandbox.directory().join(file).exists())
    );
}

#[test]
fn a_filtered_port_is_reported_with_the_addresses_that_were_tried() {
    let Some(network) = Network::switched(&["a", "b"]) else { return };
    network.filter("a", "iifname eth0 meta l4proto udp drop");
    let pmrun = network.pmrun("a").env("PMRT_HOST_TIMEOUT", "3").args(["-H", "b", "sleep", "60"]);
    let tried = format!("tried UDP at {}:", network.addresses("b").0);
    pmrun.run().exits_with(1).stderr_has(&tried).stderr_has("--transport");
}

#[test]
fn killing_pmrun_leaves_nothing_on_any_host() {
    let Some(network) = Network::switched(&["a", "b"]) else { return };
    // Far beyond the test's own limit: it is the launch channel that tells.
    let job = start_rounds(network.pmrun("a").env("PMRT_HOST_TIMEOUT", "1000"), "a,b");
    job.signal(libc::SIGKILL);
    await_no_leftovers(&network, &["a", "b"]);
}

#[test]
fn a_job_outlives_its_launch_channel_but_not_its_deputy() {
    let sandbox = Sandbox::new();
    // The channel ends after the four lines of the launch.
    let agent = r#"sh -c 'sed -u 4q | sh -c "$*"'"#;
    let script = "sleep 2; echo $(cut -d' ' -f4 /proc/$PPID/stat) lives; exec sleep 100";
    let pmrun =
        Job::tool("pmrun").within(&sandbox).args(["--iface", "lo", "--launch-agent", agent]);
    let job = pmrun.args(["-H", "p", "sh", "-c", script]).spawn();
    job.await_output("lives");
    let deputy = job.stdout().split(' ').next().unwrap().to_owned();
    Job::command("sh").args(["-c", "kill -KILL $0", &deputy]).run().succeeds();
    job.wait().exits_with(1).stderr_has("host p is lost");
}

#[test]
fn noise_on_a_jobs_ports_is_dropped_and_counted() {
    let Some(network) = Network::switched(&["a", "b"]) else { return };
    let job = start_rounds(network.pmrun("a").env("PMRT_PORTS", "50000-50002"), "a,b");
    let noise = r#"for n in $(seq 50); do for at in {a,b}/{50000..50002}; do
                       printf "pm\1\0%0${n}d" $RANDOM >/dev/udp/$at; done; done"#;
    network.on("a", Job::command("bash").args(["-ec", noise])).run().succeeds();
    wait_until("all are counted", || {
        let job = json(&network, "b", &["ps"])[0].take();
        job["strangers"] == 200 && (0..2).all(|n| job["ranks"][n]["datagrams"]["strangers"] == 50)
    });
    finish(job);
}
