//! `MPI_Barrier`.

use pmrt_datatype::Buffer;

use crate::choice::{Shape, Table};
use crate::exchange::{Exchange, distances};
use crate::hierarchical::boxed;
use crate::hierarchical::movement;
use crate::tree::{Radix, Tree};
use crate::{Link, broadcast};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Algorithm {
    /// Everyone reports to rank 0, which lets them go: most ranks wait once.
    Central,
    /// Each round doubles the number of ranks that one has heard of.
    Dissemination,
}

pub(crate) const TABLE: Table<Algorithm> = Table {
    rows: &[(Algorithm::Central, |shape| shape.crowded && shape.ranks > 2)],
    otherwise: Algorithm::Dissemination,
};

pub async fn barrier<L: Link>(link: &L) -> Result<(), L::Error> {
    if let Some(hosts) = link.hosts() {
        return boxed(move || movement::barrier(link, hosts)).await;
    }
    let mut exchange = Exchange::new(link);
    let algorithm = TABLE.choose(Shape::of(&exchange, 0));
    run(&mut exchange, algorithm).await;
    exchange.outcome()
}

pub(crate) async fn run<L: Link>(exchange: &mut Exchange<'_, L>, algorithm: Algorithm) {
    let (rank, size, nothing) = (exchange.rank(), exchange.size(), Buffer::empty());
    match algorithm {
        Algorithm::Central => {
            arrive(exchange).await;
            broadcast::down_tree(exchange, &nothing, 0, Radix::WIDE).await;
        }
        Algorithm::Dissemination => {
            for distance in distances(size) {
                exchange.send((rank + distance) % size, &nothing);
                exchange.complete_with((rank + size - distance) % size, &nothing).await;
            }
        }
    }
}

/// Returns on rank 0 only when all ranks have called it.
pub(crate) async fn arrive<L: Link>(exchange: &mut Exchange<'_, L>) {
    let (tree, nothing) = (Tree::new(exchange, 0, Radix::WIDE), Buffer::empty());
    for child in tree.children() {
        exchange.recv(child.start, &nothing);
    }
    exchange.complete().await;
    if let Some(parent) = tree.parent() {
        exchange.send(parent, &nothing).complete().await;
    }
}
