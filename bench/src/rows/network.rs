//! Ranks on two test hosts, joined by veth at MTU 1500, against Open MPI on TCP.

use pmrt_c_tests::{Job, Network, cache};

use super::{Row, Unit};
use crate::contender::{Contender, Miss, Sample, printed_figure};

const HOSTS: [&str; 2] = ["a", "b"];
const MIB: usize = 1 << 20;

/// A program of `bench/programs`, its measurement and the amount.
type Work = (&'static str, &'static str, usize);
const BULK: Work = ("messages", "stream", MIB);

#[derive(Clone, Copy)]
pub enum Link {
    Free,
    /// It drops one packet in a hundred.
    Lossy,
    Limited {
        megabits: u32,
        queue_kib: u32,
    },
}

/// There are none without the right to make namespaces.
pub fn rows() -> Vec<Row> {
    if !Network::is_possible() {
        return Vec::new();
    }
    let slowdown = |mpi| Ok(sample(mpi, BULK, 1, Link::Lossy)? / sample(mpi, BULK, 1, Link::Free)?);
    let gigabit = Link::Limited { megabits: 1000, queue_kib: 1024 };
    let mut rows = vec![
        timed("net-latency-8B", "latency, 8 B", ("messages", "latency", 8)).ratio(0.6),
        timed("net-latency-32K", "latency, 32 KiB", ("messages", "latency", 32 << 10)),
        timed("net-stream-8B", "stream, 8 B", ("messages", "stream", 8)).ratio(0.2),
        timed("net-stream-1M", "stream, 1 MiB", BULK).ratio(1.0),
        timed_on("net-gigabit", "stream, 1 MiB, at 1 Gbit/s", BULK, 1, gigabit)
            .ratio(1.03)
            .most_rounds(1),
        timed("net-stencil", "stencil, 5,000 steps", ("jobs", "stencil", 5000)).ratio(0.8),
        Row::new("net-loss", "stream, 1 MiB, at 1% loss over none", slowdown)
            .unit(Unit::Factor)
            .at_most(1.0 / 0.7)
            .peers(&[]),
    ];
    for (name, title, work, twin) in [
        ("8B", "latency, 8 B", ("latency", 8), ("messages", "latency")),
        ("32K", "latency, 32 KiB", ("latency", 32 << 10), ("messages", "latency")),
        ("256K", "latency, 256 KiB", ("latency", 256 << 10), ("messages", "latency")),
        ("exchange", "exchange, 256 KiB", ("exchange", 256 << 10), ("bare", "sendrecv")),
    ] {
        let limit = move |pmrt| {
            Ok(sample(pmrt, ("bare", work.0, work.1), 1, Link::Free)?
                / sample(Contender::OpenMpi, (twin.0, twin.1, work.1), 1, Link::Free)?)
        };
        let (name, title) =
            (format!("net-bare-{name}"), format!("{title}: bare UDP over Open MPI"));
        let row = Row::new(&name, &title, limit).unit(Unit::Factor).peers(&[]);
        rows.extend(Contender::OpenMpi.is_installed().then_some(row));
    }
    for (name, title, times) in [
        ("fft", "3-D FFT of 64³ points, 40 times", 40),
        ("cg", "sparse CG of 32,768 rows, 15 times", 15),
        ("sort", "bucket sort of 2 Mi keys, 15 times", 15),
    ] {
        rows.extend([1, 4].map(|each| {
            let (row, title) =
                (format!("net-app-{name}-{each}"), format!("{title}, {each} a host"));
            timed_on(&row, &title, ("applications", name, times), each, Link::Free).ratio(1.0)
        }));
    }
    for (megabits, queue_kib) in [10, 100, 500].into_iter().flat_map(|at| [(at, 16), (at, 1024)]) {
        rows.extend(["cubic", "bbr"].map(|rival| beside_tcp(rival, megabits, queue_kib)));
    }
    let title = "the kernel's CUBIC in pmrt's place beside TCP (bbr), 500 Mbit/s, 16 KiB queue";
    let shallow = Link::Limited { megabits: 500, queue_kib: 16 };
    rows.push(share_of_link(("net-fair-kernel", title), "kernel_share", "bbr", shallow));
    rows
}

fn timed(name: &str, title: &str, work: Work) -> Row {
    timed_on(name, title, work, 1, Link::Free)
}

fn timed_on(name: &str, title: &str, work: Work, ranks_each: usize, link: Link) -> Row {
    Row::new(name, title, move |mpi| sample(mpi, work, ranks_each, link))
        .peers(&[Contender::OpenMpi])
}

/// pmrt's share of a link that TCP uses too, under the congestion controller `rival`.
fn beside_tcp(rival: &'static str, megabits: u32, queue_kib: u32) -> Row {
    let name = format!("net-fair-{megabits}M-{queue_kib}K-{rival}");
    let title = format!("share beside TCP ({rival}), {megabits} Mbit/s, {queue_kib} KiB queue");
    share_of_link((&name, &title), "share", rival, Link::Limited { megabits, queue_kib })
        .at_most(0.65)
}

fn share_of_link(
    (name, title): (&str, &str),
    case: &'static str,
    rival: &'static str,
    link: Link,
) -> Row {
    let share = move |mpi: Contender| {
        on_two_hosts(mpi, 1, link, |job| {
            let job = job.env("TCP_CONGESTION", rival).arg(mpi.build("fairness"));
            printed_figure(job.args([case, "2000"]))
        })
    };
    Row::new(name, title, share).unit(Unit::Share).peers(&[]).most_rounds(3)
}

fn sample(mpi: Contender, work: Work, ranks_each: usize, link: Link) -> Sample {
    let (program, measurement, amount) = work;
    on_two_hosts(mpi, ranks_each, link, |job| {
        printed_figure(job.arg(mpi.build(program)).args([measurement, &amount.to_string()]))
    })
}

/// Gives `measure` a launcher for one rank on each host.
pub fn between_hosts(mpi: Contender, measure: impl Fn(Job) -> Sample) -> Sample {
    on_two_hosts(mpi, 1, Link::Free, measure)
}

pub fn on_two_hosts<T>(
    mpi: Contender,
    ranks_each: usize,
    link: Link,
    measure: impl Fn(Job) -> Result<T, Miss>,
) -> Result<T, Miss> {
    let net = Network::switched(&HOSTS).ok_or(Miss::Failed("there are no test hosts".into()))?;
    for host in HOSTS {
        match link {
            Link::Free => {}
            Link::Lossy => net.lose(host, 1),
            Link::Limited { megabits, queue_kib } => net.limit(host, megabits, queue_kib),
        }
    }
    let launcher = match mpi {
        Contender::Pmrt => net.pmrun("a"),
        Contender::Mpich5 => net
            .on("a", Job::command(cache("mpich5/bin/mpiexec")))
            .args(["-iface", "eth0", "-launcher", "rsh", "-launcher-exec"])
            .arg(net.agent()),
        _ => net
            .on("a", Job::command("mpiexec.openmpi"))
            .args(["--allow-run-as-root", "--bind-to", "none", "--mca", "rtc", "^hwloc"])
            .args(["--mca", "mpi_yield_when_idle", if ranks_each > 1 { "1" } else { "0" }])
            .args(["--mca", "btl", "self,vader,tcp", "--mca", "pml", "ob1"])
            // Debian turns off the only windows that work over TCP.
            .args(["--mca", "osc", "sm,pt2pt", "--mca", "plm_rsh_agent"])
            .arg(net.agent()),
    };
    let (hosts, ranks) = (format!("a:{ranks_each},b:{ranks_each}"), (2 * ranks_each).to_string());
    let flag = if mpi == Contender::Mpich5 { "-hosts" } else { "-H" };
    measure(launcher.args([flag, &hosts, "-n", &ranks]).limit(15))
}
