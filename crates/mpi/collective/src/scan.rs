//! `MPI_Scan` and `MPI_Exscan`, by recursive doubling.
//!
//! A prefix has the same bits as a reduction over just those ranks.

use pmrt_datatype::{Buffer, Reduction};

use crate::Link;
use crate::blocks::settle;
use crate::exchange::{Exchange, distances};
use crate::workspace::Workspace;

/// `out`, which may be `mine`, gets the reduction of the ranks up to this one.
pub async fn scan<L: Link>(
    link: &L,
    reduction: &Reduction,
    mine: &Buffer,
    out: &Buffer,
) -> Result<(), L::Error> {
    settle(out, mine);
    prepend_lower_ranks(link, reduction, mine, out, true).await
}

/// `out`, which may be `mine`, gets the reduction of the ranks below this one. Rank 0 leaves it be.
pub async fn exscan<L: Link>(
    link: &L,
    reduction: &Reduction,
    mine: &Buffer,
    out: &Buffer,
) -> Result<(), L::Error> {
    prepend_lower_ranks(link, reduction, mine, out, false).await
}

async fn prepend_lower_ranks<L: Link>(
    link: &L,
    reduction: &Reduction,
    mine: &Buffer,
    prefix: &Buffer,
    mut prefix_begun: bool,
) -> Result<(), L::Error> {
    let (rank, size) = (link.rank(), link.size());
    let mut exchange = Exchange::new(link);
    let (mut total_room, mut their_room) = (Workspace::new(), Workspace::new());
    // The reduction of the aligned run of `distance` ranks around this one.
    let (total, theirs) = (total_room.like(mine), their_room.like(mine));
    total.copy_from(mine);
    for distance in distances(size).filter(|distance| rank ^ distance < size) {
        let partner = rank ^ distance;
        let ranks_follow = (rank | (2 * distance - 1)) + 1 < size;
        if rank < partner || ranks_follow {
            exchange.send(partner, &total);
        }
        if partner < rank || ranks_follow {
            exchange.recv(partner, &theirs);
        }
        exchange.complete().await;
        if partner < rank {
            match std::mem::replace(&mut prefix_begun, true) {
                true => reduction.apply(&theirs, prefix, prefix),
                false => prefix.copy_from(&theirs),
            }
        }
        if ranks_follow {
            let (left, right) = if partner < rank { (&theirs, &total) } else { (&total, &theirs) };
            reduction.apply(left, right, &total);
        }
    }
    exchange.outcome()
}
