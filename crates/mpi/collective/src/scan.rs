//! `MPI_Scan` and `MPI_Exscan`, by recursive doubling.
//!
//! A prefix has the same bits as a reduction over just those ranks.

use pmrt_datatype::{Buffer, Reduction};

use crate::Link;
use crate::blocks::settle;
use crate::exchange::{Exchange, Operands, distances};
use crate::hierarchical::reductions::Partials;
use crate::hierarchical::{boxed, scans};
use crate::workspace::Workspace;

/// `out`, which may be `mine`, gets the reduction of the ranks up to this one.
pub async fn scan<L: Link>(
    link: &L,
    reduction: &Reduction,
    mine: &Buffer,
    out: &Buffer,
) -> Result<(), L::Error> {
    among_all(link, Operands { reduction, mine, out }, true).await
}

/// `out`, which may be `mine`, gets the reduction of the ranks below this one. Rank 0 leaves it be.
pub async fn exscan<L: Link>(
    link: &L,
    reduction: &Reduction,
    mine: &Buffer,
    out: &Buffer,
) -> Result<(), L::Error> {
    among_all(link, Operands { reduction, mine, out }, false).await
}

async fn among_all<L: Link>(
    link: &L,
    operands: Operands<'_>,
    is_inclusive: bool,
) -> Result<(), L::Error> {
    if let Some(hosts) = link.hosts()
        && let Some(partials) = Partials::choose(hosts, operands.mine.len())
    {
        return boxed(move || scans::scan(link, hosts, partials, operands, is_inclusive)).await;
    }
    among(Exchange::new(link), operands, is_inclusive).await
}

pub(crate) async fn among<L: Link>(
    mut exchange: Exchange<'_, L>,
    Operands { reduction, mine, out }: Operands<'_>,
    is_inclusive: bool,
) -> Result<(), L::Error> {
    let mut room = Workspace::new();
    let total = room.like(mine);
    total.copy_from(mine);
    if is_inclusive {
        settle(out, mine);
    }
    let mut prefix = Prefix { reduction, out, has_begun: is_inclusive };
    double(&mut exchange, reduction, &total, |theirs| prefix.prepend(theirs)).await;
    exchange.outcome()
}

/// A result that grows towards rank 0.
pub(crate) struct Prefix<'a> {
    pub reduction: &'a Reduction,
    pub out: &'a Buffer,
    pub has_begun: bool,
}

impl Prefix<'_> {
    pub fn prepend(&mut self, earlier: &Buffer) {
        match std::mem::replace(&mut self.has_begun, true) {
            true => self.reduction.apply(earlier, self.out, self.out),
            false => self.out.copy_from(earlier),
        }
    }
}

/// Gives `take` the totals of the subtrees on this rank's left, nearest first. `total` starts as this
/// rank's operand, and then holds the reduction of ever wider subtrees around it.
pub(crate) async fn double<L: Link>(
    exchange: &mut Exchange<'_, L>,
    reduction: &Reduction,
    total: &Buffer,
    mut take: impl FnMut(&Buffer),
) {
    let (rank, size, mut room) = (exchange.rank(), exchange.size(), Workspace::new());
    let theirs = room.like(total);
    for distance in distances(size).filter(|distance| rank ^ distance < size) {
        let partner = rank ^ distance;
        let ranks_follow = (rank | (2 * distance - 1)) + 1 < size;
        if rank < partner || ranks_follow {
            exchange.send(partner, total);
        }
        if partner < rank || ranks_follow {
            exchange.recv(partner, &theirs);
        }
        exchange.complete().await;
        if partner < rank {
            take(&theirs);
        }
        if ranks_follow {
            let (left, right) = if partner < rank { (&theirs, total) } else { (total, &theirs) };
            reduction.apply(left, right, total);
        }
    }
}
