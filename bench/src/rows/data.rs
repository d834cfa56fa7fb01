//! Derived datatypes, one-sided access, collective output, and a real solver.

use pmrt_c_tests::{Sandbox, scalapack_tests};

use super::Row;
use crate::contender::{Contender, Miss, Sample, complete, printed_figure};

pub fn rows() -> Vec<Row> {
    let mut rows = vec![
        timed("pack-vector", "pack every second of 131,072 doubles", 1, "vector", 65_536)
            .ratio(0.9),
        timed("pack-subarray", "pack a 32³ subarray of 64³ doubles", 1, "subarray", 32).ratio(0.9),
        timed("put", "put of 8 B and flush", 2, "put", 8).ratio(0.8),
        timed("write", "collective write, 8 MiB a rank in 4 KiB blocks", 2, "interleaved", 8 << 20)
            .ratio(1.0),
    ];
    if scalapack_tests("mpich").exists() {
        rows.push(
            Row::new("xdlu", "ScaLAPACK's `xdlu`, 4 ranks", xdlu)
                .ratio(0.8)
                .peers(&[Contender::Mpich4, Contender::OpenMpi]),
        );
    }
    rows
}

fn timed(name: &str, title: &str, ranks: usize, measurement: &'static str, amount: usize) -> Row {
    Row::new(name, title, move |mpi| printed_figure(mpi.job(ranks, "data", measurement, amount)))
}

/// Debian's binary, from launch to exit. pmrt runs the one built for MPICH.
fn xdlu(mpi: Contender) -> Sample {
    let tests = scalapack_tests(if mpi == Contender::OpenMpi { "openmpi" } else { "mpich" });
    let sandbox = Sandbox::new();
    std::fs::copy(tests.join("LU.dat"), sandbox.directory().join("LU.dat"))
        .map_err(|error| Miss::Failed(format!("LU.dat: {error}")))?;
    let outcome = complete(mpi.launch(4, tests.join("xdlu")).within(&sandbox).limit(8))?;
    if !outcome.stdout.contains(" 0 tests completed and failed") {
        return Err(Miss::Failed("a residual check failed".into()));
    }
    Ok(outcome.elapsed.as_secs_f64())
}
