//! The neighbourhood collectives, which differ only in how their buffers are divided.

use crate::exchange::Exchange;
use crate::{Blocks, Link};

/// A neighbour, and which block of the buffer is meant for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    pub rank: usize,
    pub block: usize,
}

/// Where several edges join the same two ranks, they pair up in the order of these lists.
#[derive(Clone, Debug, Default)]
pub struct Neighbours {
    pub sources: Vec<Edge>,
    pub destinations: Vec<Edge>,
}

pub async fn neighbour_exchange<L: Link>(
    link: &L,
    neighbours: &Neighbours,
    outgoing: &Blocks,
    incoming: &Blocks,
) -> Result<(), L::Error> {
    let mut exchange = Exchange::new(link);
    for edge in &neighbours.sources {
        exchange.recv(edge.rank, &incoming.block(edge.block));
    }
    for edge in &neighbours.destinations {
        exchange.send(edge.rank, &outgoing.block(edge.block));
    }
    exchange.complete().await;
    exchange.outcome()
}
