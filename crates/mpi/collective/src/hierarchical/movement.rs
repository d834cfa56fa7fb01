//! The collectives that only move data. Costs are for `h` hosts of `m` ranks.

use pmrt_datatype::Buffer;

use super::local::{self, collect, deal, spread};
use super::{FEW_HOSTS, Hosts, Row, block_in, share_row};
use crate::choice::{KIB, Shape};
use crate::exchange::Exchange;
use crate::workspace::Packed;
use crate::{Blocks, Link, Rooted};

/// Up to this length, copying a block into a bundle costs less than a message of its own.
const SHORT_BLOCK: usize = 8 * KIB;
/// The same where a leader copies it three times, and for all ranks of its host.
pub(super) const TINY_BLOCK: usize = KIB;
/// The most that a leader holds of an exchange among all.
pub(super) const LONGEST_TABLE: usize = 4096 * KIB;

/// The leaders' barrier, between a tree up and a tree down on each host.
pub(crate) async fn barrier<L: Link>(link: &L, hosts: &Hosts) -> Result<(), L::Error> {
    let mut outcome = local::arrive(link, hosts).await;
    if hosts.beside(link.rank())[0] == link.rank() {
        let mut leaders = Exchange::among(link, &hosts.firsts);
        let algorithm = crate::barrier::TABLE.choose(Shape::of(&leaders, 0));
        crate::barrier::run(&mut leaders, algorithm).await;
        outcome = outcome.and(leaders.outcome());
    }
    outcome.and(local::release(link, hosts).await)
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
    let (root, own) = part.root_and_own(me);
    let is_far = |rank: usize| hosts.host_of[rank] != hosts.host_of[root];
    let row = Row::towards(&mut exchange, hosts, root, |rank| is_far(rank).then_some(len));
    let block = |rank| match part {
        Rooted::Root { all, .. } => all.block(rank),
        Rooted::Leaf { .. } => block_in(row.as_ref(), rank),
    };
    let outcome = collect(link, hosts, (hosts.leader_of(me, root), Some(len)), own, block).await;
    if let Some(row) = &row {
        row.pass_on(&mut exchange, hosts, root).await;
    }
    if let Rooted::Root { all, .. } = part {
        for rank in (0..link.size()).filter(|&rank| is_far(rank)) {
            all.block(rank).copy_from(&block_in(row.as_ref(), rank));
        }
    }
    outcome.and(exchange.outcome())
}

/// `h - 1` messages cross the network.
pub(crate) async fn scatter<L: Link>(
    link: &L,
    hosts: &Hosts,
    part: &Rooted,
) -> Result<(), L::Error> {
    let (mut exchange, me, len) = (Exchange::new(link), link.rank(), part.block_bytes());
    let here = hosts.host_of[me];
    let outcome = match part {
        Rooted::Leaf { root, own } => {
            let leader = hosts.leader(here, *root);
            let len_of = |rank: usize| (hosts.host_of[rank] == here).then_some(len);
            let row = (leader == me).then(|| Row::new(hosts, len_of));
            if let Some(row) = &row {
                exchange.complete_with(*root, &row.bundle(here)).await;
            }
            deal(link, hosts, leader, Some(own), |rank| block_in(row.as_ref(), rank)).await
        }
        Rooted::Root { all, own } => {
            let row = Row::new(hosts, |rank| (hosts.host_of[rank] != here).then_some(len));
            for host in (0..hosts.count()).filter(|&host| host != here) {
                for &rank in &hosts.members[host] {
                    block_in(Some(&row), rank).copy_from(&all.block(rank));
                }
                exchange.send(hosts.firsts[host], &row.bundle(host));
            }
            let outcome = deal(link, hosts, me, own.as_ref(), |rank| all.block(rank)).await;
            exchange.complete().await;
            outcome
        }
    };
    outcome.and(exchange.outcome())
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
    let even = matches!(all, Blocks::Even { .. }).then(|| own.len());
    let mut outcome =
        collect(link, hosts, (leader, even), Some(own), |rank| block_in(Some(&row), rank)).await;
    if leader == link.rank() {
        outcome = outcome.and(share_row(link, hosts, &row).await);
    }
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
        let (own, nowhere) = (row.packed.whole(), |_| Buffer::empty());
        let sent = collect(link, hosts, (local[0], None), Some(&own), nowhere).await;
        sent.and(deal(link, hosts, local[0], Some(&own), nowhere).await)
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
    let row = |rank: usize| {
        let member = local.partition_point(|&other| other < rank);
        rows.blocks(member * size..(member + 1) * size, len)
    };
    let outcome = collect(link, hosts, (local[0], None), Some(&own.packed.whole()), row).await;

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
    let dealt = deal(link, hosts, local[0], Some(&own.packed.whole()), row).await;
    outcome.and(leaders.outcome()).and(dealt)
}
