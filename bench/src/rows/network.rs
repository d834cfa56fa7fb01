//! Two ranks on two test hosts, joined by veth at MTU 1500, against Open MPI on TCP.

use pmrt_c_tests::{Job, Network, cache};

use super::{Row, Unit};
use crate::contender::{Contender, Miss, Sample, printed_figure};

const HOSTS: [&str; 2] = ["a", "b"];
const MIB: usize = 1 << 20;

/// A program of `bench/programs`, its measurement and the amount.
type Work = (&'static str, &'static str, usize);
const BULK: Work = ("messages", "stream", MIB);

/// There are none without the right to make namespaces.
pub fn rows() -> Vec<Row> {
    if !Network::is_possible() {
        return Vec::new();
    }
    let slowdown = |mpi| Ok(sample(mpi, BULK, 1)? / sample(mpi, BULK, 0)?);
    vec![
        timed("net-latency-8B", "latency, 8 B", ("messages", "latency", 8)).ratio(0.6),
        timed("net-latency-32K", "latency, 32 KiB", ("messages", "latency", 32 << 10)),
        timed("net-stream-8B", "stream, 8 B", ("messages", "stream", 8)).ratio(0.2),
        timed("net-stream-1M", "stream, 1 MiB", BULK).ratio(1.0),
        timed("net-stencil", "stencil, 5,000 steps", ("jobs", "stencil", 5000)).ratio(0.8),
        Row::new("net-loss", "stream, 1 MiB, at 1% loss over none", slowdown)
            .unit(Unit::Factor)
            .at_most(1.0 / 0.7)
            .peers(&[]),
    ]
}

fn timed(name: &str, title: &str, work: Work) -> Row {
    Row::new(name, title, move |mpi| sample(mpi, work, 0)).peers(&[Contender::OpenMpi])
}

fn sample(mpi: Contender, (program, measurement, amount): Work, loss_percent: u32) -> Sample {
    between_hosts(mpi, loss_percent, |job| {
        printed_figure(job.arg(mpi.build(program)).args([measurement, &amount.to_string()]))
    })
}

/// Gives `measure` a launcher for one rank on each host.
pub fn between_hosts(mpi: Contender, loss_percent: u32, measure: impl Fn(Job) -> Sample) -> Sample {
    on_two_hosts(mpi, 1, loss_percent, measure)
}

pub fn on_two_hosts<T>(
    mpi: Contender,
    ranks_each: usize,
    loss_percent: u32,
    measure: impl Fn(Job) -> Result<T, Miss>,
) -> Result<T, Miss> {
    let net = Network::switched(&HOSTS).ok_or(Miss::Failed("there are no test hosts".into()))?;
    HOSTS.iter().for_each(|host| net.lose(host, loss_percent));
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
            .args([
                "--mca",
                "btl",
                "self,vader,tcp",
                "--mca",
                "pml",
                "ob1",
                "--mca",
                "plm_rsh_agent",
            ])
            .arg(net.agent()),
    };
    let (hosts, ranks) = (format!("a:{ranks_each},b:{ranks_each}"), (2 * ranks_each).to_string());
    let flag = if mpi == Contender::Mpich5 { "-hosts" } else { "-H" };
    measure(launcher.args([flag, &hosts, "-n", &ranks]).limit(15))
}
