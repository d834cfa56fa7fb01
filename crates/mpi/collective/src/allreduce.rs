//! `MPI_Allreduce`.

use pmrt_datatype::{Buffer, Reduction};

use crate::blocks::settle;
use crate::choice::{KIB, Shape, Table};
use crate::exchange::{Exchange, Operands, distances};
use crate::halving::{reduce_to_segments, spread_segments};
use crate::hierarchical::boxed;
use crate::hierarchical::reductions::{self, Partials};
use crate::tree::Radix;
use crate::workspace::Workspace;
use crate::{Link, broadcast, reduce};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Algorithm {
    /// Partners at doubling distances swap whole vectors, and both reduce.
    Doubling,
    /// See [`crate::halving`].
    Halving,
    /// Up a tree and down again.
    Tree(Radix),
}

pub(crate) const TABLE: Table<Algorithm> = Table {
    rows: &[
        (Algorithm::Doubling, |shape| shape.ranks <= 2 && shape.bytes < 64 * KIB),
        (Algorithm::Tree(Radix::WIDE), |shape| shape.crowded && shape.bytes <= 4 * KIB),
        (Algorithm::Halving, |shape| shape.crowded && shape.bytes >= 32 * KIB * shape.ranks),
        (Algorithm::Tree(Radix::BINARY), |shape| shape.crowded),
        (Algorithm::Halving, |shape| shape.bytes >= 16 * KIB),
        (Algorithm::Doubling, |shape| most_served(shape.ranks) <= 16),
    ],
    otherwise: Algorithm::Tree(Radix::NARROW),
};

/// `out` may be `mine`.
pub async fn allreduce<L: Link>(
    link: &L,
    reduction: &Reduction,
    mine: &Buffer,
    out: &Buffer,
) -> Result<(), L::Error> {
    let operands = Operands { reduction, mine, out };
    // Halving stays within runs for as long as it can, and keeps all ranks at work.
    let is_long = || mine.len() >= 32 * KIB * link.size();
    if let Some(hosts) = link.hosts().filter(|_| !is_long())
        && let Some(partials) = Partials::choose(hosts, mine.len())
    {
        return boxed(move || reductions::allreduce(link, hosts, partials, operands)).await;
    }
    let mut exchange = Exchange::new(link);
    let algorithm = TABLE.choose(Shape::of(&exchange, mine.len()));
    run(&mut exchange, algorithm, operands).await;
    exchange.outcome()
}

/// One phase of a hierarchical algorithm. Through this, the operation itself would be a tenth slower.
pub(crate) async fn among<L: Link>(
    mut exchange: Exchange<'_, L>,
    operands: Operands<'_>,
) -> Result<(), L::Error> {
    let algorithm = TABLE.choose(Shape::of(&exchange, operands.mine.len()));
    run(&mut exchange, algorithm, operands).await;
    exchange.outcome()
}

pub(crate) async fn run<L: Link>(
    exchange: &mut Exchange<'_, L>,
    algorithm: Algorithm,
    operands: Operands<'_>,
) {
    match algorithm {
        Algorithm::Doubling => doubling(exchange, operands).await,
        Algorithm::Halving => {
            reduce_to_segments(exchange, operands).await;
            spread_segments(exchange, operands.out).await;
        }
        Algorithm::Tree(radix) => {
            reduce::up_tree(exchange, operands, 0, radix).await;
            broadcast::down_tree(exchange, operands.out, 0, radix).await;
        }
    }
}

/// The most ranks that one rank sends to in a round of [`doubling`].
fn most_served(ranks: usize) -> usize {
    let served = |distance: usize| match (ranks % (2 * distance)).saturating_sub(distance) {
        0 => 1,
        upper => distance.div_ceil(upper),
    };
    distances(ranks).map(served).max().unwrap_or(0)
}

/// In each round two neighbouring runs of ranks join. Where the upper run is cut short, its ranks
/// take turns to serve the lower one.
async fn doubling<L: Link>(exchange: &mut Exchange<'_, L>, operands: Operands<'_>) {
    let Operands { reduction, mine, out } = operands;
    let (rank, size) = (exchange.rank(), exchange.size());
    let upper_run = move |distance: usize| (rank | distance) & !(distance - 1);
    let rounds = distances(size).filter(move |&distance| upper_run(distance) < size);
    let round_count = rounds.clone().count();
    let in_place = mine.base() == out.base();

    // What is being sent cannot be overwritten, so results alternate and end in `out`.
    let mut room = Workspace::new();
    let spare = (round_count > 1 || in_place).then(|| room.like(mine));
    let spare = spare.as_ref().unwrap_or(out);
    let (mut next, mut after) = if round_count % 2 == 1 { (out, spare) } else { (spare, out) };
    let mut partial = mine;
    if in_place && round_count % 2 == 1 {
        spare.copy_from(mine);
        partial = spare;
    }
    for distance in rounds {
        let upper = upper_run(distance);
        let upper_size = distance.min(size - upper);
        let from = if rank >= upper {
            let mut lower = rank - distance;
            while lower < upper {
                exchange.send(lower, partial);
                lower += upper_size;
            }
            rank - distance
        } else if rank + distance < size {
            exchange.send(rank + distance, partial);
            rank + distance
        } else {
            upper + (rank + distance - upper) % upper_size
        };
        exchange.combine(from, Operands { reduction, mine: partial, out: next }).await;
        (partial, next, after) = (next, after, next);
    }
    settle(out, partial);
}
