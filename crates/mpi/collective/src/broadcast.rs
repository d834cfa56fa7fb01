//! `MPI_Bcast`. Ranks may describe the data with different datatypes, so it is cut by bytes.

use pmrt_datatype::Buffer;

use crate::Link;
use crate::blocks::part;
use crate::choice::{KIB, Shape, Table};
use crate::exchange::Exchange;
use crate::hierarchical::boxed;
use crate::hierarchical::movement;
use crate::tree::{Radix, Tree};
use crate::workspace::Packed;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Algorithm {
    Tree(Radix),
    /// The root deals out one piece to each rank, and they pass the pieces round a ring. Nobody
    /// sends the data more than once.
    DealAndRing,
}

pub(crate) const TABLE: Table<Algorithm> = Table {
    rows: &[
        (Algorithm::Tree(Radix::WIDE), |shape| shape.crowded && shape.bytes <= 16 * KIB),
        (Algorithm::Tree(Radix::NARROW), |shape| shape.crowded || shape.bytes <= 4 * KIB),
        (Algorithm::DealAndRing, |shape| shape.ranks > 2 && shape.bytes >= 32 * KIB * shape.ranks),
    ],
    otherwise: Algorithm::Tree(Radix::BINARY),
};

pub async fn broadcast<L: Link>(link: &L, data: &Buffer, root: usize) -> Result<(), L::Error> {
    match link.hosts() {
        Some(hosts) => boxed(move || movement::broadcast(link, hosts, data, root)).await,
        None => {
            let mut exchange = Exchange::new(link);
            let algorithm = TABLE.choose(Shape::of(&exchange, data.len()));
            run(&mut exchange, algorithm, data, root).await;
            exchange.outcome()
        }
    }
}

/// One phase of a hierarchical algorithm. Through this, the operation itself would be a tenth slower.
pub(crate) async fn among<L: Link>(
    mut exchange: Exchange<'_, L>,
    data: &Buffer,
    root: usize,
) -> Result<(), L::Error> {
    let algorithm = TABLE.choose(Shape::of(&exchange, data.len()));
    run(&mut exchange, algorithm, data, root).await;
    exchange.outcome()
}

pub(crate) async fn run<L: Link>(
    exchange: &mut Exchange<'_, L>,
    algorithm: Algorithm,
    data: &Buffer,
    root: usize,
) {
    match (algorithm, data.contiguous()) {
        (Algorithm::Tree(radix), _) => down_tree(exchange, data, root, radix).await,
        (Algorithm::DealAndRing, Some(start)) => {
            // SAFETY: these are exactly the bytes of `data`.
            let bytes = unsafe { Buffer::bytes(start, data.len()) };
            deal_and_ring(exchange, &bytes, root).await;
        }
        (Algorithm::DealAndRing, None) if exchange.rank() == root => {
            let packed = Packed::copy_of(data);
            deal_and_ring(exchange, &packed.whole(), root).await;
        }
        (Algorithm::DealAndRing, None) => {
            let packed = Packed::new(data.len());
            deal_and_ring(exchange, &packed.whole(), root).await;
            data.copy_from(&packed.whole());
        }
    }
}

pub(crate) async fn down_tree<L: Link>(
    exchange: &mut Exchange<'_, L>,
    data: &Buffer,
    root: usize,
    radix: Radix,
) {
    let tree = Tree::new(exchange, root, radix);
    if let Some(parent) = tree.parent() {
        exchange.complete_with(parent, data).await;
    }
    for child in tree.children() {
        exchange.send(child.start, data);
    }
    exchange.complete().await;
}

async fn deal_and_ring<L: Link>(exchange: &mut Exchange<'_, L>, bytes: &Buffer, root: usize) {
    let (rank, size) = (exchange.rank(), exchange.size());
    let slots = size - 1;
    let place = |slot: usize| (root + 1 + slot % slots) % size;
    let piece = |slot: usize| {
        let slot = slot % slots;
        part(bytes, bytes.len() * slot / slots..bytes.len() * (slot + 1) / slots)
    };
    if rank == root {
        for slot in 0..slots {
            exchange.send(place(slot), &piece(slot));
        }
        return exchange.complete().await;
    }
    let slot = (rank + size - root - 1) % size;
    exchange.complete_with(root, &piece(slot)).await;
    for held in (slot + 2..=slot + slots).rev() {
        exchange.send(place(slot + 1), &piece(held));
        exchange.complete_with(place(slot + slots - 1), &piece(held - 1)).await;
    }
}
