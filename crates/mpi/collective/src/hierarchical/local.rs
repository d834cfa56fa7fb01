//! The steps within a host: on its board if the link has one, and by messages otherwise.

use pmrt_datatype::Buffer;

use super::Hosts;
use crate::Link;
use crate::exchange::Exchange;
use crate::shared::{self, Board};
use crate::tree::Radix;

/// The board, if it has all ranks of this host.
pub(super) fn board<'a, L: Link>(link: &'a L, hosts: &Hosts) -> Option<&'a L::Board> {
    link.board().filter(|board| board.hierarchy().size() == hosts.beside(link.rank()).len())
}

/// Returns on the host's first rank only when all have called it.
pub(super) async fn arrive<L: Link>(link: &L, hosts: &Hosts) -> Result<(), L::Error> {
    if let Some(board) = board(link, hosts) {
        return shared::arrive(board).await;
    }
    let mut local = Exchange::among(link, hosts.beside(link.rank()));
    crate::barrier::arrive(&mut local).await;
    local.outcome()
}

/// Returns only when the host's first rank has called it.
pub(super) async fn release<L: Link>(link: &L, hosts: &Hosts) -> Result<(), L::Error> {
    if let Some(board) = board(link, hosts) {
        return shared::broadcast(board, &Buffer::empty(), 0).await.map(drop);
    }
    let mut local = Exchange::among(link, hosts.beside(link.rank()));
    crate::broadcast::down_tree(&mut local, &Buffer::empty(), 0, Radix::WIDE).await;
    local.outcome()
}

/// A broadcast from `leader` to its host.
pub(super) async fn spread<L: Link>(
    link: &L,
    hosts: &Hosts,
    data: &Buffer,
    leader: usize,
) -> Result<(), L::Error> {
    let local = hosts.beside(leader);
    let root = local.partition_point(|&rank| rank < leader);
    match board(link, hosts) {
        Some(board) if shared::broadcast(board, data, root).await? => Ok(()),
        _ => crate::broadcast::among(Exchange::among(link, local), data, root).await,
    }
}

/// A gather to `leader`, whose `block` has a place for each rank. `even` is as in [`shared::gather`].
pub(super) async fn collect<L: Link>(
    link: &L,
    hosts: &Hosts,
    (leader, even): (usize, Option<usize>),
    own: Option<&Buffer>,
    block: impl Fn(usize) -> Buffer,
) -> Result<(), L::Error> {
    let (me, local) = (link.rank(), hosts.beside(leader));
    if let Some(board) = board(link, hosts) {
        let root = (board.hierarchy().member_of(leader), even);
        return shared::gather((link, board), root, own, |member| block(local[member])).await;
    }
    if let Some(own) = own.filter(|_| me != leader) {
        return link.send(leader, own).await;
    }
    let mut exchange = Exchange::new(link);
    for &rank in local.iter().filter(|&&rank| rank != me) {
        exchange.recv(rank, &block(rank));
    }
    own.inspect(|own| block(me).copy_from(own));
    exchange.complete().await;
    exchange.outcome()
}

/// The reverse of [`collect`].
pub(super) async fn deal<L: Link>(
    link: &L,
    hosts: &Hosts,
    leader: usize,
    own: Option<&Buffer>,
    block: impl Fn(usize) -> Buffer,
) -> Result<(), L::Error> {
    let (me, local) = (link.rank(), hosts.beside(leader));
    if let Some(board) = board(link, hosts) {
        let root = board.hierarchy().member_of(leader);
        return shared::scatter((link, board), root, own, |member| block(local[member])).await;
    }
    if let Some(own) = own.filter(|_| me != leader) {
        return link.recv(leader, own).await;
    }
    let mut exchange = Exchange::new(link);
    for &rank in local.iter().filter(|&&rank| rank != me) {
        exchange.send(rank, &block(rank));
    }
    own.inspect(|own| own.copy_from(&block(me)));
    exchange.complete().await;
    exchange.outcome()
}
