//! Reduction of a long vector with the work spread over all ranks (Rabenseifner's binary blocks).
//!
//! The ranks form teams whose sizes are the binary digits of their number, largest first: 13 ranks
//! are 8, 4 and 1. Within a team, partners at doubling distances each keep half of what they have.
//! Each team then hands its segments to the next larger one. Teams and partners are nodes of the
//! fixed reduction tree.

use std::ops::Range;

use pmrt_datatype::Buffer;

use crate::Link;
use crate::blocks::{part, settle};
use crate::exchange::{Exchange, Operands, distances};

#[derive(Clone, Copy)]
pub(crate) struct Team {
    pub first: usize,
    pub size: usize,
}

impl Team {
    pub fn of(rank: usize, ranks: usize) -> Team {
        let size = 1 << (rank ^ ranks).ilog2();
        Team { first: rank & !(size - 1), size }
    }

    fn larger(self, ranks: usize) -> Option<Team> {
        self.first.checked_sub(1).map(|rank| Team::of(rank, ranks))
    }

    fn smaller(self, ranks: usize) -> Option<Team> {
        (self.first + self.size < ranks).then(|| Team::of(self.first + self.size, ranks))
    }

    /// The member whose segment contains that of `rank`, a member of a larger team.
    fn covering(self, rank: usize) -> usize {
        self.first + rank % self.size
    }

    /// The members whose segments make up that of `rank`, a member of `smaller`.
    fn covered_by(self, rank: usize, smaller: Team) -> impl Iterator<Item = usize> {
        (self.first + rank - smaller.first..self.first + self.size).step_by(smaller.size)
    }
}

/// The part of `vector` that `rank` keeps once it is shared out among `ways` ranks.
pub(crate) fn segment(vector: &Buffer, rank: usize, ways: usize) -> Buffer {
    let halve = |Range { start, end }, distance| {
        let middle = start + (end - start) / 2;
        if rank & distance == 0 { start..middle } else { middle..end }
    };
    part(vector, distances(ways).fold(0..vector.count(), halve))
}

/// Leaves each member of the first team with its segment of the result in `out`.
pub(crate) async fn reduce_to_segments<L: Link>(
    exchange: &mut Exchange<'_, L>,
    operands: Operands<'_>,
) {
    let Operands { reduction, mine, out } = operands;
    let (rank, ranks) = (exchange.rank(), exchange.size());
    let team = Team::of(rank, ranks);
    let mut partial = mine;
    for distance in distances(team.size) {
        let (partner, ways) = (rank ^ distance, 2 * distance);
        exchange.send(partner, &segment(partial, partner, ways));
        let (mine, kept) = (segment(partial, rank, ways), segment(out, rank, ways));
        exchange.combine(partner, Operands { reduction, mine: &mine, out: &kept }).await;
        partial = out;
    }
    if let Some(smaller) = team.smaller(ranks) {
        let kept = segment(out, rank, team.size);
        let operands = Operands { reduction, mine: &kept, out: &kept };
        exchange.combine(smaller.covering(rank), operands).await;
    }
    if let Some(larger) = team.larger(ranks) {
        for member in larger.covered_by(rank, team) {
            exchange.send(member, &segment(partial, member, larger.size));
        }
        exchange.complete().await;
    } else {
        settle(out, partial);
    }
}

/// Retraces [`reduce_to_segments`], so that every rank has all of `vector`.
pub(crate) async fn spread_segments<L: Link>(exchange: &mut Exchange<'_, L>, vector: &Buffer) {
    let (rank, ranks) = (exchange.rank(), exchange.size());
    let team = Team::of(rank, ranks);
    if let Some(larger) = team.larger(ranks) {
        for member in larger.covered_by(rank, team) {
            exchange.recv(member, &segment(vector, member, larger.size));
        }
        exchange.complete().await;
    }
    if let Some(smaller) = team.smaller(ranks) {
        exchange.send(smaller.covering(rank), &segment(vector, rank, team.size));
    }
    for distance in distances(team.size).rev() {
        let (partner, ways) = (rank ^ distance, 2 * distance);
        exchange.send(partner, &segment(vector, rank, ways));
        exchange.complete_with(partner, &segment(vector, partner, ways)).await;
    }
}
