//! What a cut costs a job, and what the switches cost one that has none.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use pmrt_c_tests::{Job, Network, Source, Toolchain};

use super::{Row, Unit};
use crate::contender::{Contender, Miss, Sample, printed_figure};

const HOSTS: [&str; 5] = ["a", "b", "c", "d", "e"];
const RING: [&[&str]; 5] = [&["a", "b"], &["b", "c"], &["c", "d"], &["d", "e"], &["e", "a"]];
/// Well beyond the stall that is allowed.
const OUTAGE: Duration = Duration::from_millis(600);

/// A measurement of `bench/programs/messages.c` and the amount.
type Work = (&'static str, usize);
const LATENCY: Work = ("latency", 8);
const BULK: Work = ("stream", 1 << 20);

/// There are none without the right to make namespaces.
pub fn rows() -> Vec<Row> {
    if !Network::is_possible() {
        return Vec::new();
    }
    let over = |name, title, work, [one, other]: [fn(Work) -> Sample; 2]| {
        Row::new(name, title, move |_| Ok(one(work)? / other(work)?)).unit(Unit::Factor)
    };
    let rows = [
        Row::new("fabric-stall-cut", "longest stall in 4 cuts among 3 hosts", |_| stall_on_cuts())
            .at_most(0.25),
        Row::new("fabric-stall-host", "stall when a ring loses a forwarding host", |_| {
            stall_on_crash()
        })
        .at_most(0.25),
        Row::new("fabric-stall-dozing", "stall on a cut that came while no rank sent", |_| {
            stall_on_waking()
        })
        .at_most(0.25),
        over(
            "fabric-direct-8B",
            "latency, 8 B, with switches over without",
            LATENCY,
            [direct, bare],
        )
        .at_most(1.05),
        over("fabric-direct-1M", "stream, 1 MiB, with switches over without", BULK, [direct, bare])
            .at_most(1.05),
        over(
            "fabric-detour-8B",
            "latency, 8 B, through a third host over direct",
            LATENCY,
            [detour, direct],
        ),
        over(
            "fabric-detour-1M",
            "stream, 1 MiB, through a third host over direct",
            BULK,
            [detour, direct],
        ),
        Row::new("fabric-idle", "CPU of the deputy and daemon of one of 5 idle hosts", |_| {
            idle_share()
        })
        .unit(Unit::Share)
        .at_most(0.005),
    ];
    rows.map(|row| row.peers(&[])).into()
}

fn hosts(segments: &[&[&str]]) -> Result<Network, Miss> {
    Network::of_segments(segments).ok_or(Miss::Failed("there are no test hosts".into()))
}

fn stall_on_cuts() -> Sample {
    let net = hosts(&[&HOSTS[..3]])?;
    longest_round(net.pmrun("a").args(["-H", "a,b,c"]), 0, || {
        for (nth, (one, other)) in
            [("a", "b"), ("b", "c"), ("c", "a"), ("b", "a")].into_iter().enumerate()
        {
            if nth % 2 == 0 {
                net.cut(one, other)
            } else {
                net.cut_one_way(one, other)
            }
            sleep(OUTAGE);
            net.heal(one, other);
            sleep(OUTAGE / 2);
        }
    })
}

fn stall_on_crash() -> Sample {
    let net = hosts(&RING)?;
    longest_round(net.pmrun_along("a", &RING).args(["-H", "a,c"]), 0, || {
        net.crash("b");
        sleep(OUTAGE);
    })
}

/// On a link that no control traffic crosses, which would wake the switches first.
fn stall_on_waking() -> Sample {
    let net = hosts(&[&HOSTS[..3]])?;
    longest_round(net.pmrun("a").args(["-H", "b,c"]), 1800, || {
        sleep(2 * OUTAGE);
        net.cut("b", "c");
    })
}

/// Of a job whose ranks all exchange checked messages, `pause` milliseconds apart, while `faults` happen.
fn longest_round(pmrun: Job, pause: u32, faults: impl FnOnce()) -> Sample {
    let job = pmrun
        .arg(Source::new("hosts/gossip").build(Toolchain::Pmrt))
        .args(["stop", &pause.to_string()])
        .spawn();
    job.await_output("running");
    sleep(OUTAGE / 2);
    faults();
    fs::write(job.sandbox().directory().join("stop"), "").expect("the sandbox is writable");
    let outcome = job.finish().map_err(|overdue| Miss::TooSlow(overdue.limit.as_secs()))?;
    let seconds =
        outcome.stdout.lines().find_map(|line| line.strip_prefix("longest ")?.parse().ok());
    seconds.filter(|_| outcome.status.success()).ok_or(Miss::Failed(outcome.stderr))
}

fn direct(work: Work) -> Sample {
    let net = hosts(&[&HOSTS[..2]])?;
    between(net.pmrun("a"), "a,b", work)
}

/// With a port for the rank and one for control traffic, none is left for a switch.
fn bare(work: Work) -> Sample {
    let net = hosts(&[&HOSTS[..2]])?;
    between(net.pmrun("a").args(["--ports", "50000-50001"]), "a,b", work)
}

fn detour(work: Work) -> Sample {
    let net = hosts(&RING[..2])?;
    between(net.pmrun_along("a", &RING[..2]), "a,c", work)
}

fn between(pmrun: Job, hosts: &str, (measurement, amount): Work) -> Sample {
    let job = pmrun.args(["-H", hosts]).arg(Contender::Pmrt.build("messages"));
    printed_figure(job.args([measurement, &amount.to_string()]).limit(15))
}

fn idle_share() -> Sample {
    let net = hosts(&[&HOSTS])?;
    let job = net
        .pmrun("a")
        .args(["-H", &HOSTS.join(","), "sh", "-c", "echo ready; exec sleep 9"])
        .spawn();
    job.await_output("ready");
    sleep(2 * OUTAGE);
    let processes = net.processes("c");
    let used = || processes.iter().map(|&pid| cpu_seconds(pid)).sum::<f64>();
    let (began, before) = (Instant::now(), used());
    sleep(Duration::from_secs(2));
    Ok((used() - before) / began.elapsed().as_secs_f64())
}

fn cpu_seconds(pid: i32) -> f64 {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let records =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("schedstat")).ok());
    records.filter_map(|record| record.split(' ').next()?.parse::<f64>().ok()).sum::<f64>() / 1e9
}
