//! Programs that were built for Open MPI, run unchanged.

use std::fs;

use pmrt_c_tests::{Sandbox, locate};

use super::{Row, Unit};
use crate::contender::{Contender, Miss, Sample, complete, printed_figure};

const MELT: &str = "/usr/share/lammps/examples/melt/in.melt";

pub fn rows() -> Vec<Row> {
    let mut rows = Vec::new();
    if Contender::OpenMpi.is_installed() {
        rows.extend(["latency", "stream"].map(over_mpichs_abi));
    }
    if locate("lmp").and(locate(MELT)).is_some() {
        rows.extend([(2, 1.0), (8, 0.9)].map(|(ranks, bound)| {
            let title = format!("LAMMPS's melt example, {ranks} ranks");
            let row = Row::new(&format!("lammps-{ranks}"), &title, move |mpi| melt(mpi, ranks));
            row.ratio(bound).peers(&[Contender::OpenMpi])
        }));
    }
    rows
}

/// One source on pmrt, built for each of the two ABIs.
fn over_mpichs_abi(measurement: &'static str) -> Row {
    let time = move |builder: Contender| {
        let job = Contender::Pmrt.launch(2, builder.build("messages"));
        printed_figure(job.args([measurement, "8"]).limit(5))
    };
    let title = format!("{measurement}, 8 B, in Open MPI's ABI over MPICH's");
    let factor = move |_| Ok(time(Contender::OpenMpi)? / time(Contender::Pmrt)?);
    let row = Row::new(&format!("openmpi-{measurement}"), &title, factor);
    row.unit(Unit::Factor).at_most(1.05).peers(&[])
}

/// Debian's binary, from launch to exit.
fn melt(mpi: Contender, ranks: usize) -> Sample {
    let sandbox = Sandbox::new();
    let job = mpi.launch(ranks, "lmp").args(["-in", MELT, "-screen", "none"]);
    let outcome = complete(job.env("OMP_NUM_THREADS", "1").within(&sandbox))?;
    let log = fs::read_to_string(sandbox.directory().join("log.lammps")).unwrap_or_default();
    if !log.contains(&format!("on {ranks} procs for 250 steps")) {
        return Err(Miss::Failed(format!("it did not run on {ranks} ranks")));
    }
    Ok(outcome.elapsed.as_secs_f64())
}
