//! The PM calls, which no peer has. Their yardstick is pmrt's MPI on the same work.

use super::{Row, Unit};
use crate::contender::printed_figure;

pub fn rows() -> Vec<Row> {
    let mut rows = Vec::new();
    for (name, title, work, bytes) in [
        ("pm-latency-8B", "latency, 8 B", "latency", 8),
        ("pm-stream-8B", "stream, 8 B", "stream", 8),
        ("pm-stream-32K", "stream, 32 KiB", "stream", 32 << 10),
    ] {
        rows.push(alone(name, title, work, bytes));
        let over_mpi = move |pmrt: crate::contender::Contender| {
            let time = |program| printed_figure(pmrt.job(2, program, work, bytes));
            Ok(time("channels")? / time("messages")?)
        };
        let row = Row::new(&format!("{name}-over-mpi"), "the same, over MPI's", over_mpi);
        rows.push(row.unit(Unit::Factor).at_most(1.0).peers(&[]));
    }
    rows.extend([
        alone("pm-save-empty", "save, empty", "save", 0),
        alone("pm-restore-empty", "restore, empty", "restore", 0),
        alone("pm-save-full", "save, full (256 messages of 1 KiB)", "save", 1 << 10),
        alone("pm-restore-full", "restore, full", "restore", 1 << 10),
    ]);
    rows
}

fn alone(name: &str, title: &str, work: &'static str, bytes: usize) -> Row {
    Row::new(name, title, move |pmrt| printed_figure(pmrt.job(2, "channels", work, bytes)))
        .peers(&[])
}
