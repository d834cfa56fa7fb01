//! `MPI_Reduce`.

use pmrt_datatype::{Buffer, Reduction};

use crate::Link;
use crate::blocks::settle;
use crate::choice::{KIB, Shape, Table};
use crate::exchange::{Exchange, Operands};
use crate::halving::{Team, reduce_to_segments, segment};
use crate::hierarchical::boxed;
use crate::hierarchical::reductions::{self, Partials};
use crate::tree::{Radix, Tree};
use crate::workspace::Workspace;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Algorithm {
    Tree(Radix),
    /// See [`crate::halving`]. The root collects the segments.
    Halving,
}

pub(crate) const TABLE: Table<Algorithm> = Table {
    rows: &[
        (Algorithm::Tree(Radix::WIDE), |shape| shape.crowded && shape.bytes <= 4 * KIB),
        (Algorithm::Halving, |shape| {
            !shape.crowded && shape.ranks > 3 && shape.bytes >= 16 * KIB * shape.ranks
        }),
    ],
    otherwise: Algorithm::Tree(Radix::BINARY),
};

/// The root, and only the root, passes `out`, which may be `mine`.
pub async fn reduce<L: Link>(
    link: &L,
    reduction: &Reduction,
    mine: &Buffer,
    out: Option<&Buffer>,
    root: usize,
) -> Result<(), L::Error> {
    if let Some(hosts) = link.hosts()
        && let Some(partials) = Partials::choose(hosts, mine.len())
    {
        return boxed(move || {
            reductions::reduce(link, hosts, partials, (reduction, mine, out), root)
        })
        .await;
    }
    let mut exchange = Exchange::new(link);
    let algorithm = TABLE.choose(Shape::of(&exchange, mine.len()));
    run(&mut exchange, algorithm, reduction, mine, out, root).await;
    exchange.outcome()
}

/// One phase of a hierarchical algorithm. Through this, the operation itself would be a tenth slower.
pub(crate) async fn among<L: Link>(
    mut exchange: Exchange<'_, L>,
    reduction: &Reduction,
    mine: &Buffer,
    out: Option<&Buffer>,
    root: usize,
) -> Result<(), L::Error> {
    let algorithm = TABLE.choose(Shape::of(&exchange, mine.len()));
    run(&mut exchange, algorithm, reduction, mine, out, root).await;
    exchange.outcome()
}

pub(crate) async fn run<L: Link>(
    exchange: &mut Exchange<'_, L>,
    algorithm: Algorithm,
    reduction: &Reduction,
    mine: &Buffer,
    out: Option<&Buffer>,
    root: usize,
) {
    let is_leaf = matches!(algorithm, Algorithm::Tree(radix)
        if Tree::new(exchange, root, radix).subtree().len() == 1);
    let mut room = Workspace::new();
    let out = match out {
        Some(out) => out.clone(),
        None if is_leaf => mine.clone(),
        None => room.like(mine),
    };
    let operands = Operands { reduction, mine, out: &out };
    match algorithm {
        Algorithm::Tree(radix) => up_tree(exchange, operands, root, radix).await,
        Algorithm::Halving => {
            reduce_to_segments(exchange, operands).await;
            let (rank, holders) = (exchange.rank(), Team::of(0, exchange.size()).size);
            if rank == root {
                for holder in (0..holders).filter(|&holder| holder != root) {
                    exchange.recv(holder, &segment(&out, holder, holders));
                }
            } else if rank < holders {
                exchange.send(root, &segment(&out, rank, holders));
            }
            exchange.complete().await;
        }
    }
}

/// Leaves the result in the root's `out`. Other ranks use theirs only if they have children.
pub(crate) async fn up_tree<L: Link>(
    exchange: &mut Exchange<'_, L>,
    mut operands: Operands<'_>,
    root: usize,
    radix: Radix,
) {
    let tree = Tree::new(exchange, root, radix);
    for level in tree.levels() {
        exchange.fold(level.leaders(), operands).await;
        operands.mine = operands.out;
    }
    match tree.parent() {
        Some(parent) => exchange.send(parent, operands.mine).complete().await,
        None => settle(operands.out, operands.mine),
    }
}
