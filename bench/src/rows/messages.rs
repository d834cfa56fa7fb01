//! Point-to-point and collective calls between two ranks, and collectives among more.

use super::{Row, Unit};
use crate::contender::{Contender, Sample, printed_figure};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

pub fn rows() -> Vec<Row> {
    vec![
        timed("latency-8B", "latency, 8 B", "latency", 8).ratio(0.6),
        timed("latency-1K", "latency, 1 KiB", "latency", KIB).ratio(0.9),
        timed("latency-64K", "latency, 64 KiB", "latency", 64 * KIB).ratio(0.9),
        timed("latency-4M", "latency, 4 MiB", "latency", 4 * MIB).ratio(0.8),
        timed("stream-8B", "stream, 8 B", "stream", 8).ratio(0.6),
        timed("barrier", "barrier", "barrier", 0).ratio(0.5),
        timed("broadcast-8B", "broadcast, 8 B, from each rank in turn", "broadcast", 8),
        timed("allreduce-8B", "allreduce, 8 B", "allreduce", 8).ratio(0.5),
        timed("allreduce-1M", "allreduce, 1 MiB", "allreduce", MIB).ratio(0.9),
        timed("alltoall-4K", "alltoall, 4 KiB", "alltoall", 4 * KIB).ratio(0.9),
        reverse_matching("posted"),
        matching_growth("posted"),
        reverse_matching("unexpected"),
        matching_growth("unexpected"),
    ]
}

/// MPICH spins, and takes milliseconds a call when ranks outnumber cores.
pub fn crowded_rows() -> Vec<Row> {
    let works = [
        ("barrier", "barrier", 0),
        ("allreduce, 8 B", "allreduce", 8),
        ("allreduce, 1 MiB", "allreduce", MIB),
        ("alltoall, 4 KiB", "alltoall", 4 * KIB),
    ];
    let row = |ranks: usize, (title, measurement, amount): (&str, &'static str, usize)| {
        let job = move |mpi: Contender| mpi.job(ranks, "messages", measurement, amount).limit(10);
        let name = format!("crowd-{ranks}-{measurement}-{amount}");
        let row = Row::new(&name, &format!("{title}, {ranks} ranks"), move |mpi| {
            printed_figure(job(mpi))
        });
        row.peers(&[Contender::OpenMpi])
    };
    [4, 16].into_iter().flat_map(|ranks| works.map(|work| row(ranks, work))).collect()
}

fn sample(mpi: Contender, measurement: &str, amount: usize) -> Sample {
    printed_figure(mpi.job(2, "messages", measurement, amount).limit(5))
}

fn timed(name: &str, title: &str, measurement: &'static str, amount: usize) -> Row {
    Row::new(name, title, move |mpi| sample(mpi, measurement, amount))
}

fn reverse_matching(queue: &'static str) -> Row {
    let title = format!("100,000 {queue} messages, matched in reverse");
    timed(&format!("match-{queue}"), &title, queue, 100_000)
}

/// Linear matching keeps the time a message; searching a list would multiply it by four.
fn matching_growth(queue: &'static str) -> Row {
    let each = move |mpi, count| Ok(sample(mpi, queue, count)? / count as f64);
    let growth = move |mpi| Ok(each(mpi, 100_000)? / each(mpi, 25_000)?);
    let title = "the time for each of them, over that among 25,000";
    Row::new(&format!("match-{queue}-growth"), title, growth).unit(Unit::Factor).peers(&[])
}
