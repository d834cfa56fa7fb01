//! Dynamic processes: starting children, doing so for long, and talking to one.

use super::{Row, Unit};
use crate::contender::{Contender, printed_figure};

pub fn rows() -> Vec<Row> {
    let round = |mpi: Contender| printed_figure(mpi.job(1, "spawning", "rounds", 5));
    let latency = |mpi: Contender| {
        let between = printed_figure(mpi.job(1, "spawning", "between", 0))?;
        Ok(between / printed_figure(mpi.job(2, "spawning", "within", 0))?)
    };
    let title = "latency between parent and child, over that within a job";
    let mut rows = vec![
        Row::new("spawn-round", "spawn 4, first message, disconnect", round).ratio(0.1),
        Row::new("spawn-latency", title, latency).unit(Unit::Factor).at_most(1.1).peers(&[]),
    ];
    rows.extend(["time", "memory", "descriptors"].map(growth));
    rows
}

fn growth(what: &'static str) -> Row {
    let factor =
        move |mpi: Contender| printed_figure(mpi.job(1, "spawning", what, 1000).limit(120));
    let title = format!("{what} in the last 100 of 1,000 such rounds, over the first 100");
    let row = Row::new(&format!("spawn-growth-{what}"), &title, factor);
    row.unit(Unit::Factor).at_most(1.1).peers(&[]).most_rounds(1)
}
