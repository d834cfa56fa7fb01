//! Whole jobs: starting them, crowding the cores with them, and leaving them to wait.

use pmrt_c_tests::Sandbox;

use super::{Row, Unit};
use crate::contender::{Contender, Sample, complete, printed_figure, wall_time};
use crate::machine::busy_process;

pub fn rows() -> Vec<Row> {
    let idle = |mpi: Contender| printed_figure(mpi.job(2, "jobs", "idle", 10));
    let wide = |mpi: Contender| wall_time(mpi.job(256, "jobs", "reduce", 0));
    let memory = |mpi: Contender| printed_figure(mpi.job(256, "jobs", "memory", 0));
    let beside_busy = |mpi| {
        let _neighbour = busy_process();
        stencil(mpi, 8, 500)
    };
    vec![
        Row::new("launch-2", "launch to exit, 2 ranks", |mpi| launch(mpi, 2)).ratio(0.15),
        Row::new("launch-16", "launch to exit, 16 ranks", |mpi| launch(mpi, 16)).ratio(0.05),
        Row::new("launch-again", "launch to exit, 2 ranks, just after another job", relaunch)
            .peers(&[]),
        Row::new("stencil-2", "stencil, 5,000 steps, 2 ranks", |mpi| stencil(mpi, 2, 5000)),
        Row::new("stencil-8", "stencil, 500 steps, 8 ranks", |mpi| stencil(mpi, 8, 500)).ratio(0.9),
        Row::new("stencil-busy", "the same beside one busy process", beside_busy).ratio(0.25),
        Row::new("idle", "share of a core used in a wait of 10 s", idle)
            .unit(Unit::Share)
            .at_most(0.01)
            .peers(&[])
            .most_rounds(1),
        Row::new("wide-time", "256 ranks start, reduce and exit", wide).at_most(2.0).peers(&[]),
        Row::new("wide-memory", "largest PSS among 256 ranks", memory)
            .unit(Unit::Bytes)
            .at_most(f64::from(2 << 20))
            .peers(&[]),
    ]
}

/// In a new instance, so that pmrt's time includes starting its daemon.
fn launch(mpi: Contender, ranks: usize) -> Sample {
    wall_time(mpi.job(ranks, "jobs", "start", 0))
}

fn relaunch(mpi: Contender) -> Sample {
    let sandbox = Sandbox::new();
    let job = || mpi.job(2, "jobs", "start", 0).within(&sandbox);
    let _first = complete(job())?;
    wall_time(job())
}

fn stencil(mpi: Contender, ranks: usize, steps: usize) -> Sample {
    printed_figure(mpi.job(ranks, "jobs", "stencil", steps).limit(8))
}
