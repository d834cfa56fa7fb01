//! `MPI_Alltoall` and its `v` and `w` forms.

use pmrt_datatype::Buffer;
use smallvec::SmallVec;

use crate::choice::{KIB, Shape, Table};
use crate::exchange::{Exchange, distances};
use crate::hierarchical::{Merging, boxed, movement, varying};
use crate::workspace::Packed;
use crate::{Blocks, Link};

/// The most partners that a rank has transfers under way with.
const WINDOW: usize = 64;
/// An exchange in place sets outgoing blocks aside until they exceed this size.
const SET_ASIDE_BYTES: usize = 1024 * KIB;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Algorithm {
    /// Bruck's: a block is relayed once for each bit of its distance, so a rank sends only a
    /// logarithmic number of messages. All blocks must have one size.
    Relayed,
    /// A message for each block that is not empty.
    Pairwise,
}

/// By the size of one block, for [`Blocks::Even`].
pub(crate) const TABLE: Table<Algorithm> = Table {
    rows: &[(Algorithm::Relayed, |shape| shape.ranks > 16 && shape.bytes <= 256)],
    otherwise: Algorithm::Pairwise,
};

/// `incoming` is [`Blocks::Even`] on all ranks or on none.
pub async fn alltoall<L: Link>(
    link: &L,
    outgoing: Option<&Blocks>,
    incoming: &Blocks,
) -> Result<(), L::Error> {
    if let (Some(hosts), Blocks::Even { .. }) = (link.hosts(), incoming)
        && movement::bundles_alltoall(hosts, incoming.bytes(1))
    {
        return boxed(move || {
            movement::alltoall(link, hosts, outgoing.unwrap_or(incoming), incoming)
        })
        .await;
    }
    let mut exchange = Exchange::new(link);
    let algorithm = match incoming {
        Blocks::Even { .. } => TABLE.choose(Shape::of(&exchange, incoming.bytes(1))),
        _ => Algorithm::Pairwise,
    };

    run(&mut exchange, algorithm, outgoing, incoming).await;
    exchange.outcome()
}

/// Blocks may differ in size. Without `merging`, each is a message of its own.
pub async fn alltoallv<L: Link>(
    link: &L,
    merging: Option<&Merging>,
    outgoing: Option<&Blocks>,
    incoming: &Blocks,
) -> Result<(), L::Error> {
    match varying::setting(link, merging) {
        Some(setting) => boxed(move || varying::alltoallv(link, setting, outgoing, incoming)).await,
        None => alltoall(link, outgoing, incoming).await,
    }
}

pub(crate) async fn run<L: Link>(
    exchange: &mut Exchange<'_, L>,
    algorithm: Algorithm,
    outgoing: Option<&Blocks>,
    incoming: &Blocks,
) {
    let rank = exchange.rank();
    match algorithm {
        Algorithm::Relayed => relayed(exchange, outgoing.unwrap_or(incoming), incoming).await,
        Algorithm::Pairwise => {
            let partners = partners(rank, exchange.size()).filter(|&partner| partner != rank);
            let copy_own = || {
                if let Some(outgoing) = outgoing {
                    incoming.block(rank).copy_from(&outgoing.block(rank));
                }
            };
            pairwise(exchange, partners, outgoing, incoming, copy_own).await;
        }
    }
}

/// A round-robin tournament: two ranks meet each other in the same step, so the exchange cannot
/// deadlock however many steps each of them starts at once.
#[inline]
pub(crate) fn partners(rank: usize, ranks: usize) -> impl Iterator<Item = usize> {
    (ranks - rank..ranks).chain(0..ranks - rank)
}

/// A rank, and whether it has yet to get this rank's block and to give its own.
#[derive(Clone, Copy)]
pub(crate) struct Partner {
    rank: usize,
    pub gets: bool,
    pub gives: bool,
}

impl From<usize> for Partner {
    #[inline(always)]
    fn from(rank: usize) -> Partner {
        Partner { rank, gets: true, gives: true }
    }
}

/// Swaps blocks with each partner, and does `meanwhile` while the last ones are under way.
pub(crate) async fn pairwise<L: Link>(
    exchange: &mut Exchange<'_, L>,
    partners: impl Iterator<Item: Into<Partner>>,
    outgoing: Option<&Blocks>,
    incoming: &Blocks,
    meanwhile: impl FnOnce(),
) {
    let mut set_aside = SmallVec::<[Packed; 1]>::new();
    let (mut started, mut set_aside_bytes) = (0, 0);
    for partner in partners {
        let Partner { rank: partner, gets, gives } = partner.into();
        if started == WINDOW || set_aside_bytes >= SET_ASIDE_BYTES {
            exchange.complete().await;
            set_aside.clear();
            (started, set_aside_bytes) = (0, 0);
        }
        let into = incoming.block(partner);
        let data = match outgoing {
            _ if !gets => Buffer::empty(),
            Some(outgoing) => outgoing.block(partner),
            None => {
                set_aside_bytes += into.len();
                set_aside.push(Packed::copy_of(&into));
                set_aside[set_aside.len() - 1].whole()
            }
        };
        if !data.is_empty() {
            exchange.send(partner, &data);
        }
        let gives = gives && !into.is_empty();
        if gives {
            exchange.recv(partner, &into);
        }
        started += usize::from(!data.is_empty() || gives);
    }
    meanwhile();
    exchange.complete().await;
}

async fn relayed<L: Link>(exchange: &mut Exchange<'_, L>, outgoing: &Blocks, incoming: &Blocks) {
    let (rank, size, bytes) = (exchange.rank(), exchange.size(), incoming.bytes(1));
    // Place `p` holds a block that travels `p` ranks up in all.
    let held = Packed::new(size * bytes);
    let (leaving, arriving) = (Packed::new(size / 2 * bytes), Packed::new(size / 2 * bytes));
    let slot = |room: &Packed, place: usize| room.blocks(place..place + 1, bytes);
    for place in 0..size {
        slot(&held, place).copy_from(&outgoing.block((rank + place) % size));
    }
    for distance in distances(size) {
        let moving = (0..size).filter(move |place| place & distance != 0).enumerate();
        let count = moving.clone().count();
        for (index, place) in moving.clone() {
            slot(&leaving, index).copy_from(&slot(&held, place));
        }
        exchange.send((rank + distance) % size, &leaving.blocks(0..count, bytes));
        exchange.recv((rank + size - distance) % size, &arriving.blocks(0..count, bytes));
        exchange.complete().await;
        for (index, place) in moving {
            slot(&held, place).copy_from(&slot(&arriving, index));
        }
    }
    for place in 0..size {
        incoming.block((rank + size - place) % size).copy_from(&slot(&held, place));
    }
}
