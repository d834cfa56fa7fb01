//! The collectives that only move data. Costs are for `h` hosts of `m` ranks.

use pmrt_datatype::Buffer;

use super::{FEW_HOSTS, Hosts, Row, gather_row, share_row};
use crate::choice::{KIB, Shape};
use crate::exchange::Exchange;
use crate::tree::Radix;
use crate::workspace::Packed;
use crate::{Blocks, Link, Rooted};

/// Up to this length, copying a block into a bundle costs less than a message of its own.
const SHORT_BLOCK: usize = 8 * KIB;
/// The same where a leader copies it three times, and for all ranks of its host.
const TINY_BLOCK: usize = KIB;
/// The most that a leader holds of an exchange among all.
const LONGEST_TABLE: usize = 4096 * KIB;

/// The leaders' barrier, between a tree up and a tree down on each host.
pub(crate) async fn barrier<L: Link>(link: &L, hosts: &Hosts) -> Result<(), L::Error> {
    let mut local = Exchange::among(link, hosts.beside(link.rank()));
    crate::barrier::arrive(&mut local).await;
    let mut between = Ok(());
    if local.rank() == 0 {
        let mut leaders = Exchange::among(link, &hosts.firsts);
        let algorithm = crate::barrier::TABLE.choose(Shape::of(&leaders, 0));
        crate::barrier::run(&mut leaders, algorithm).await;
        between = leaders.outcome();
    }
    crate::broadcast::down_tree(&mut local, &Buffer::empty(), 0, Radix::WIDE).await;
    between.and(local.outcome())
}

/// The data reaches each host once.
pub(crate) async fn broadcast<L: Link>(
    link: &L,
    hosts: &Hosts,
    data: &Buffer,
    root: usize,
) -> Result<(), L::Error> {
    let (leader, mut between) = (hosts.leader_of(link.rank(), root), Ok(()));
    if leader == link.rank() {
        let leaders = Vec::from_iter((0..hosts.count()).map(|host| hosts.leader(host, root)));
        between =
            crate::broadcast::among(Exchange::among(link, &leaders), data, hosts.host_of[root])
                .await;
    }
    between.and(spread(link, hosts, data, leader).await)
}

/// A broadcast from `leader` to its host.
pub(super) async fn spread<L: Link>(
    link: &L,
    hosts: &Hosts,
    data: &Buffer,
    leader: usize,
) -> Result<(), L::Error> {
    let local = hosts.beside(leader);
    crate::broadcast::among(
        Exchange::among(link, local),
        data,
        local.partition_point(|&rank| rank < leader),
    )
    .await
}

/// Whether a gather or a scatter of blocks of this length is to go in bundles.
pub(crate) fn bundles_rooted(hosts: &Hosts, block_bytes: usize) -> bool {
    block_bytes <= SHORT_BLOCK && hosts.count() <= FEW_HOSTS
}

/// `h - 1` messages cross the network.
pub(crate) async fn gather<L: Link>(
    link: &L,
    hosts: &Hosts,
    part: &Rooted,
) -> Result<(), L::Error> {
    let (mut exchange, me, len) = (Exchange::new(link), link.rank(), part.block_bytes());
    match part {
        Rooted::Leaf { root, own } => {
            _ = gather_row(&mut exchange, hosts, *root, own, |_| Some(len)).await
        }
        Rooted::Root { all, own } => {
            let theirs = |rank| (rank != me).then_some(len);
            let row = gather_row(&mut exchange, hosts, me, &Buffer::empty(), theirs).await;
            let row = row.expect("the root gets the row");
            for rank in 0..link.size() {
                row.block(rank).or(own.clone()).inspect(|block| all.block(rank).copy_from(block));
            }
        }
    }
    exchange.outcome()
}

/// `h - 1` messages cross the network.
pub(crate) async fn scatter<L: Link>(
    link: &L,
    hosts: &Hosts,
    part: &Rooted,
) -> Result<(), L::Error> {
    let (me, len) = (link.rank(), part.block_bytes());
    let (here, is_root) = (hosts.host_of[me], matches!(part, Rooted::Root { .. }));
    if let Rooted::Leaf { root, own } = part
        && hosts.leader(here, *root) != me
    {
        return link.recv(hosts.leader(here, *root), own).await;
    }
    let row = Row::new(hosts, |rank| (is_root || hosts.host_of[rank] == here).then_some(len));
    let block = |rank| row.block(rank).expect("the row has it");
    let mut exchange = Exchange::new(link);
    match part {
        Rooted::Leaf { root, own } => {
            exchange.complete_with(*root, &row.bundle(here)).await;
            own.copy_from(&block(me));
        }
        Rooted::Root { all, own } => {
            (0..link.size()).for_each(|rank| block(rank).copy_from(&all.block(rank)));
            for host in (0..hosts.count()).filter(|&host| host != here) {
                exchange.send(hosts.firsts[host], &row.bundle(host));
            }
            own.iter().for_each(|own| own.copy_from(&block(me)));
        }
    }
    for &rank in hosts.beside(me).iter().filter(|&&rank| rank != me) {
        exchange.send(rank, &block(rank));
    }
    exchange.complete().await;
    exchange.outcome()
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Allgather {
    /// The leaders swap their hosts' bundles, and spread them all.
    Bundled,
    /// A block goes straight into place at one rank of each other host, which passes it on.
    Forwarded,
}

impl Allgather {
    /// By the size of all blocks together. Among many hosts, a ring sends no more of long blocks.
    pub fn choose(hosts: &Hosts, bytes: usize) -> Option<Allgather> {
        match bytes <= SHORT_BLOCK * hosts.host_of.len() {
            true => Some(Allgather::Bundled),
            false => (hosts.count() <= FEW_HOSTS).then_some(Allgather::Forwarded),
        }
    }

    /// Each block reaches each host once.
    pub async fn run<L: Link>(
        self,
        link: &L,
        hosts: &Hosts,
        own: Option<&Buffer>,
        all: &Blocks,
    ) -> Result<(), L::Error> {
        let place = all.block(link.rank());
        own.inspect(|own| place.copy_from(own));
        match self {
            Allgather::Bundled => allgather_bundled(link, hosts, &place, all).await,
            Allgather::Forwarded => allgather_forwarded(link, hosts, &place, all).await,
        }
    }
}

async fn allgather_bundled<L: Link>(
    link: &L,
    hosts: &Hosts,
    own: &Buffer,
    all: &Blocks,
) -> Result<(), L::Error> {
    let (row, leader) =
        (Row::new(hosts, |rank| Some(all.block(rank).len())), hosts.beside(link.rank())[0]);
    let outcome = if leader == link.rank() {
        let mut exchange = Exchange::new(link);
        row.collect(&mut exchange, hosts, own).await;
        exchange.outcome().and(share_row(link, hosts, &row).await)
    } else {
        link.send(leader, own).await
    };
    let outcome = outcome.and(spread(link, hosts, &row.packed.whole(), leader).await);
    for rank in 0..link.size() {
        row.block(rank).inspect(|block| all.block(rank).copy_from(block));
    }
    outcome
}

async fn allgather_forwarded<L: Link>(
    link: &L,
    hosts: &Hosts,
    own: &Buffer,
    all: &Blocks,
) -> Result<(), L::Error> {
    let (me, here) = (link.rank(), hosts.host_of[link.rank()]);
    let local = || hosts.beside(me).iter().copied().filter(|&rank| rank != me);
    let remote = || (0..link.size()).filter(|&rank| hosts.host_of[rank] != here);
    let forwarder = |owner: usize, host: usize| {
        let place =
            hosts.beside(owner).partition_point(|&rank| rank < owner) + hosts.host_of[owner];
        hosts.members[host][place % hosts.members[host].len()]
    };
    let (mut direct, mut rest) = (Exchange::new(link), Exchange::new(link));
    let others = (0..hosts.count()).filter(|&host| host != here).map(|host| forwarder(me, host));
    others.chain(local()).for_each(|to| _ = rest.send(to, own));
    local().for_each(|from| _ = rest.recv(from, &all.block(from)));
    for owner in remote() {
        match forwarder(owner, here) {
            from if from == me => direct.recv(owner, &all.block(owner)),
            from => rest.recv(from, &all.block(owner)),
        };
    }
    direct.complete().await;
    for owner in remote().filter(|&owner| forwarder(owner, here) == me) {
        local().for_each(|to| _ = rest.send(to, &all.block(owner)));
    }
    rest.complete().await;
    direct.outcome().and(rest.outcome())
}

/// Whether an exchange among all of blocks of this length is to go in bundles.
pub(crate) fn bundles_alltoall(hosts: &Hosts, block_bytes: usize) -> bool {
    let most = hosts.members.iter().map(Vec::len).max().unwrap_or(0);
    block_bytes <= TINY_BLOCK && most * hosts.host_of.len() * block_bytes <= LONGEST_TABLE
}

/// One message crosses the network for each pair of hosts, in place of `m * m`. Blocks have one size.
pub(crate) async fn alltoall<L: Link>(
    link: &L,
    hosts: &Hosts,
    outgoing: &Blocks,
    incoming: &Blocks,
) -> Result<(), L::Error> {
    let (len, local) = (incoming.bytes(1), hosts.beside(link.rank()));
    let row = Row::new(hosts, |_| Some(len));
    let block = |rank| row.block(rank).expect("the row has it");
    (0..link.size()).for_each(|rank| block(rank).copy_from(&outgoing.block(rank)));
    let outcome = if local[0] == link.rank() {
        transpose(link, hosts, &row, len).await
    } else {
        let sent = link.send(local[0], &row.packed.whole()).await;
        sent.and(link.recv(local[0], &row.packed.whole()).await)
    };
    (0..link.size()).for_each(|rank| incoming.block(rank).copy_from(&block(rank)));
    outcome
}

/// A leader's part: it replaces what each rank of its host sends by what that is to get.
async fn transpose<L: Link>(
    link: &L,
    hosts: &Hosts,
    own: &Row,
    len: usize,
) -> Result<(), L::Error> {
    let (local, size) = (hosts.beside(link.rank()), link.size());
    let [rows, leaving, arriving] = [(); 3].map(|()| Packed::new(local.len() * size * len));
    let row = |member: usize| rows.blocks(member * size..(member + 1) * size, len);
    let mut exchange = Exchange::new(link);
    (1..local.len()).for_each(|member| _ = exchange.recv(local[member], &row(member)));
    row(0).copy_from(&own.packed.whole());
    exchange.complete().await;

    // Between two hosts, a bundle holds for each sender the blocks for all receivers.
    let bundle =
        |host: usize| local.len() * own.bundles[host].start..local.len() * own.bundles[host].end;
    for (host, part) in own.bundles.iter().enumerate() {
        for member in 0..local.len() {
            let (from, to) =
                (member * size * len + part.start, bundle(host).start + member * part.len());
            leaving.bytes(to..to + part.len()).copy_from(&rows.bytes(from..from + part.len()));
        }
    }
    let [outgoing, incoming] = [&leaving, &arriving].map(|table| {
        Blocks::Listed((0..hosts.count()).map(|host| table.bytes(bundle(host))).collect())
    });
    let mut leaders = Exchange::among(link, &hosts.firsts);
    crate::alltoall::run(
        &mut leaders,
        crate::alltoall::Algorithm::Pairwise,
        Some(&outgoing),
        &incoming,
    )
    .await;

    for member in 0..local.len() {
        for sender in 0..size {
            let (from, to) = (sender * local.len() + member, member * size + sender);
            rows.blocks(to..to + 1, len).copy_from(&arriving.blocks(from..from + 1, len));
        }
    }
    (1..local.len()).for_each(|member| _ = exchange.send(local[member], &row(member)));
    own.packed.whole().copy_from(&row(0));
    exchange.complete().await;
    exchange.outcome().and(leaders.outcome())
}
