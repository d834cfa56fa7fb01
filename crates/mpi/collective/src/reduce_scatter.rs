//! `MPI_Reduce_scatter` and `MPI_Reduce_scatter_block`.

use pmrt_datatype::{Buffer, Reduction};

use crate::choice::{KIB, Shape, Table};
use crate::exchange::{Exchange, Operands};
use crate::hierarchical::boxed;
use crate::hierarchical::reductions::ReduceScatter;
use crate::workspace::Workspace;
use crate::{Blocks, Link, Rooted, reduce, scatterv};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Algorithm {
    /// Each rank receives every rank's operand for its block, and reduces them.
    Direct,
    /// Rank 0 gets the whole result and deals it out.
    Central,
}

/// By the size of the whole vector, if no rank's block is far above the average.
pub(crate) const TABLE: Table<Algorithm> = Table {
    rows: &[(Algorithm::Direct, |shape| shape.ranks <= 4 || shape.bytes >= 2 * KIB * shape.ranks)],
    otherwise: Algorithm::Central,
};

/// Rank `r` gets `counts[r]` elements of the reduced vector in `out`, which may begin at `mine`.
pub async fn reduce_scatter<L: Link>(
    link: &L,
    reduction: &Reduction,
    mine: &Buffer,
    out: &Buffer,
    counts: &[usize],
) -> Result<(), L::Error> {
    let lopsided = counts.iter().any(|count| count * link.size() > 4 * mine.count());
    if let Some(hosts) = link.hosts()
        && let Some(algorithm) = ReduceScatter::choose(hosts, mine.len(), lopsided)
    {
        return boxed(move || {
            algorithm.run(link, hosts, Operands { reduction, mine, out }, counts)
        })
        .await;
    }
    let algorithm = if lopsided {
        Algorithm::Central
    } else {
        TABLE.choose(Shape::of(&Exchange::new(link), mine.len()))
    };
    run(link, algorithm, Operands { reduction, mine, out }, counts).await
}

pub(crate) async fn run<L: Link>(
    link: &L,
    algorithm: Algorithm,
    operands: Operands<'_>,
    counts: &[usize],
) -> Result<(), L::Error> {
    let Operands { reduction, mine, out } = operands;
    let (rank, size) = (link.rank(), link.size());
    let mut room = Workspace::new();
    match algorithm {
        Algorithm::Direct => {
            let blocks = Blocks::consecutive(mine, counts.iter().copied());
            let mut exchange = Exchange::new(link);
            for to in (rank + 1..size).chain(0..rank) {
                exchange.send(to, &blocks.block(to));
            }
            // In place, `out` overlaps blocks that are still on their way.
            let staged = (out.base() == mine.base()).then(|| room.like(out));
            let own = blocks.block(rank);
            let operands = Operands { reduction, mine: &own, out: staged.as_ref().unwrap_or(out) };
            exchange.fold(0..size, operands).await;
            if let Some(staged) = &staged {
                out.copy_from(staged);
            }
            exchange.outcome()
        }
        Algorithm::Central => {
            let whole = (rank == 0).then(|| room.like(mine));
            let reduced = reduce(link, reduction, mine, whole.as_ref(), 0).await;
            reduced.and(deal_out(link, whole.as_ref(), out, counts).await)
        }
    }
}

/// Scatters `whole`, which rank 0 holds, in consecutive blocks.
pub(crate) async fn deal_out<L: Link>(
    link: &L,
    whole: Option<&Buffer>,
    out: &Buffer,
    counts: &[usize],
) -> Result<(), L::Error> {
    let part = match whole {
        Some(whole) => Rooted::Root {
            all: Blocks::consecutive(whole, counts.iter().copied()),
            own: Some(out.clone()),
        },
        None => Rooted::Leaf { root: 0, own: out.clone() },
    };
    scatterv(link, None, &part).await
}
