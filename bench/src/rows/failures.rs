//! Fault tolerance: how soon survivors can go on, and what it costs while nothing fails.

use pmrt_c_tests::{Job, Source, Toolchain, cache, locate, repository};

use super::{Row, Unit};
use crate::contender::{Contender, Sample, printed_figure};

const RANKS: [&str; 4] = ["--with-ft", "ulfm", "-n", "16"];

pub fn rows() -> Vec<Row> {
    let title = "from a rank's death to a shrunken communicator, 16 ranks";
    let mut rows = vec![Row::new("ft-recovery", title, |_| recovery()).at_most(0.05)];
    if locate(Toolchain::OpenMpi5.compiler()).is_some() {
        let over_peer = |_| Ok(recovery()? / recovery_on_open_mpi()?);
        let row = Row::new("ft-recovery-openmpi5", "the same, over Open MPI 5's", over_peer);
        rows.push(row.unit(Unit::Factor).at_most(0.25));
    }
    for (program, measurement, amount) in
        [("messages", "latency", 8), ("messages", "allreduce", 8), ("jobs", "stencil", 2000)]
    {
        let cost = move |mpi: Contender| {
            let job = || mpi.job(2, program, measurement, amount);
            Ok(printed_figure(job().env("PMRT_FAULT_TOLERANCE", "on"))? / printed_figure(job())?)
        };
        let title = format!("{measurement} with `--with-ft ulfm`, over without");
        rows.push(
            Row::new(&format!("ft-{measurement}"), &title, cost).unit(Unit::Factor).at_most(1.03),
        );
    }
    rows.into_iter().map(|row| row.peers(&[])).collect()
}

fn recovery() -> Sample {
    printed_figure(Job::tool("pmrun").args(RANKS).arg(Contender::Pmrt.build("recovery")))
}

fn recovery_on_open_mpi() -> Sample {
    let source = Source::at(repository("bench/programs/recovery")).flags(["-O2"]);
    let launcher = Job::command(cache("openmpi5/bin/mpiexec"));
    let launcher = launcher.args(["--allow-run-as-root", "--oversubscribe"]).args(RANKS);
    printed_figure(launcher.arg(source.build(Toolchain::OpenMpi5)).env("UCX_NET_DEVICES", "lo"))
}
