//! `MPI_Allgather` and `MPI_Allgatherv`.

use pmrt_datatype::Buffer;

use crate::choice::{KIB, Shape, Table};
use crate::exchange::{Exchange, distances};
use crate::hierarchical::boxed;
use crate::hierarchical::movement::Allgather;
use crate::tree::{Radix, Tree};
use crate::workspace::Packed;
use crate::{Blocks, Link, broadcast};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Algorithm {
    /// Everyone sends to everyone, in one round.
    Direct,
    /// Packed blocks go up a wide tree, and all of them come down again.
    Central,
    /// Each round doubles the run of packed blocks that a rank holds.
    Doubling,
    /// Blocks go round a ring, straight into their places.
    Ring,
}

/// By the size of all blocks together.
pub(crate) const TABLE: Table<Algorithm> = Table {
    rows: &[
        (Algorithm::Direct, |shape| shape.ranks <= 4),
        (Algorithm::Central, |shape| shape.crowded && shape.bytes <= 4 * KIB * shape.ranks),
        (Algorithm::Direct, |shape| shape.crowded),
        (Algorithm::Doubling, |shape| shape.bytes <= 4 * KIB * shape.ranks),
    ],
    otherwise: Algorithm::Ring,
};

pub async fn allgather<L: Link>(
    link: &L,
    own: Option<&Buffer>,
    all: &Blocks,
) -> Result<(), L::Error> {
    if let Some(hosts) = link.hosts()
        && let Some(algorithm) = Allgather::choose(hosts, all.bytes(link.size()))
    {
        return boxed(move || algorithm.run(link, hosts, own, all)).await;
    }
    let mut exchange = Exchange::new(link);
    let algorithm = TABLE.choose(Shape::of(&exchange, all.bytes(link.size())));
    run(&mut exchange, algorithm, own, all).await;
    exchange.outcome()
}

/// One phase of a hierarchical algorithm. Through this, the operation itself would be a tenth slower.
pub(crate) async fn among<L: Link>(
    mut exchange: Exchange<'_, L>,
    own: Option<&Buffer>,
    all: &Blocks,
) -> Result<(), L::Error> {
    let algorithm = TABLE.choose(Shape::of(&exchange, all.bytes(exchange.size())));
    run(&mut exchange, algorithm, own, all).await;
    exchange.outcome()
}

pub(crate) async fn run<L: Link>(
    exchange: &mut Exchange<'_, L>,
    algorithm: Algorithm,
    own: Option<&Buffer>,
    all: &Blocks,
) {
    let (rank, size) = (exchange.rank(), exchange.size());
    let place = all.block(rank);
    if let Algorithm::Direct = algorithm {
        for distance in 1..size {
            let from = (rank + size - distance) % size;
            exchange.send((rank + distance) % size, own.unwrap_or(&place));
            exchange.recv(from, &all.block(from));
        }
    }
    if let Some(own) = own {
        place.copy_from(own);
    }
    match algorithm {
        Algorithm::Direct => exchange.complete().await,
        Algorithm::Central => central(exchange, all).await,
        Algorithm::Doubling => doubling(exchange, all).await,
        Algorithm::Ring => {
            for held in (rank + 2..=rank + size).rev() {
                exchange.send((rank + 1) % size, &all.block(held % size));
                exchange.recv((rank + size - 1) % size, &all.block((held - 1) % size));
                exchange.complete().await;
            }
        }
    }
}

/// All blocks packed in the order of ranks, beginning with rank `first` and wrapping round.
struct Row {
    packed: Packed,
    offsets: Vec<usize>,
    first: usize,
}

impl Row {
    fn new(all: &Blocks, size: usize, first: usize) -> Row {
        let mut offsets = vec![0; size + 1];
        for place in 0..size {
            offsets[place + 1] = offsets[place] + all.block((first + place) % size).len();
        }
        Row { packed: Packed::new(offsets[size]), offsets, first }
    }

    fn places(&self, places: std::ops::Range<usize>) -> Buffer {
        self.packed.bytes(self.offsets[places.start]..self.offsets[places.end])
    }

    fn unpack(&self, all: &Blocks) {
        let size = self.offsets.len() - 1;
        for place in 0..size {
            all.block((self.first + place) % size).copy_from(&self.places(place..place + 1));
        }
    }
}

async fn central<L: Link>(exchange: &mut Exchange<'_, L>, all: &Blocks) {
    let (rank, row) = (exchange.rank(), Row::new(all, exchange.size(), 0));
    let tree = Tree::new(exchange, 0, Radix::WIDE);
    row.places(rank..rank + 1).copy_from(&all.block(rank));
    for child in tree.children() {
        exchange.recv(child.start, &row.places(child));
    }
    exchange.complete().await;
    if let Some(parent) = tree.parent() {
        exchange.send(parent, &row.places(tree.subtree())).complete().await;
    }
    broadcast::down_tree(exchange, &row.packed.whole(), 0, Radix::WIDE).await;
    row.unpack(all);
}

async fn doubling<L: Link>(exchange: &mut Exchange<'_, L>, all: &Blocks) {
    let (rank, size) = (exchange.rank(), exchange.size());
    let row = Row::new(all, size, rank);
    row.places(0..1).copy_from(&all.block(rank));
    for held in distances(size) {
        let wanted = held.min(size - held);
        exchange.send((rank + size - held) % size, &row.places(0..wanted));
        exchange.complete_with((rank + held) % size, &row.places(held..held + wanted)).await;
    }
    row.unpack(all);
}
