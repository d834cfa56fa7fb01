//! Gatherv, Scatterv, Alltoallv and Alltoallw.
//!
//! Where a [`Turn`] tries it, a sender alone decides whether a block goes in a [`Parcel`], through the
//! leaders. A receiver that does not find it there gets it by a message of its own. So the two need not
//! agree on its length.

use super::merging::{Merging, Series, Turn};
use super::movement::{LONGEST_TABLE, TINY_BLOCK};
use super::parcel::{Parcel, swap};
use super::{FEW_HOSTS, Hosts};
use crate::alltoall::{Partner, pairwise, partners};
use crate::exchange::Exchange;
use crate::gather::others;
use crate::{Blocks, Link, Rooted};

/// With fewer blocks between two hosts, both ways together, the steps through the leaders cost an
/// exchange more than the messages that they save.
const FEWEST_MERGED: usize = 8;

/// What the algorithms here need, if they apply.
pub(crate) fn setting<'a>(
    link: &'a impl Link,
    merging: Option<&'a Merging>,
) -> Option<(&'a Hosts, &'a Merging)> {
    link.hosts().filter(|hosts| hosts.count() <= FEW_HOSTS).zip(merging)
}

/// The ranks among `local`, a host's, whose blocks may pass through its leader on the way to or from `root`.
fn led(hosts: &Hosts, turn: &Turn, root: usize, local: &[usize]) -> Vec<usize> {
    let has_leader = local.len() > 1 && hosts.host_of[local[0]] != hosts.host_of[root];
    local.iter().copied().filter(|&rank| has_leader && turn.tries(rank)).collect()
}

/// The host's first rank gets the parcels of `members`, with its own. Each other member sends its own.
async fn to_leader<L: Link>(
    exchange: &mut Exchange<'_, L>,
    hosts: &Hosts,
    members: &[usize],
    own: Parcel,
) -> Vec<Parcel> {
    let leader = hosts.beside(exchange.rank())[0];
    if exchange.rank() != leader {
        return swap(exchange, hosts, vec![(leader, own)], &[]).await;
    }
    let sources = members.strip_prefix(&[leader]).unwrap_or(members);
    let mut parcels = swap(exchange, hosts, Vec::new(), sources).await;
    parcels.push(own);
    parcels
}

/// The host's first rank deals out to `members` what has `arrived`, each with `note`. Returns a rank's share.
async fn from_leader<L: Link>(
    exchange: &mut Exchange<'_, L>,
    hosts: &Hosts,
    members: &[usize],
    (arrived, note): (&[Parcel], u64),
) -> Parcel {
    let leader = hosts.beside(exchange.rank())[0];
    if exchange.rank() != leader {
        return swap(exchange, hosts, Vec::new(), &[leader]).await.remove(0);
    }
    let mut dealt = Vec::from_iter(members.iter().map(|&rank| (rank, Parcel::new())));
    dealt.iter_mut().for_each(|(_, parcel)| parcel.note = note);
    for piece in arrived.iter().flat_map(Parcel::pieces) {
        dealt[members.partition_point(|&rank| rank < piece.to)].1.forward(piece);
    }
    let own = if members[0] == leader { dealt.swap_remove(0).1 } else { Parcel::new() };
    swap(exchange, hosts, dealt, &[]).await;
    own
}

pub(crate) async fn gatherv<L: Link>(
    link: &L,
    (hosts, merging): (&Hosts, &Merging),
    part: &Rooted,
) -> Result<(), L::Error> {
    let (mut exchange, me) = (Exchange::new(link), link.rank());
    let turn = merging.turn(Series::Gatherv(part.root_and_own(me).0)).await;
    match *part {
        Rooted::Leaf { root, ref own } => {
            let (members, mut mine) = (led(hosts, &turn, root, hosts.beside(me)), Parcel::new());
            let is_packed = members.contains(&me) && own.len() <= TINY_BLOCK;
            if is_packed {
                mine.pack(me, root, own);
            }
            if me == hosts.beside(me)[0] && !members.is_empty() {
                let mut merged = Parcel::new();
                let parcels = to_leader(&mut exchange, hosts, &members, mine).await;
                parcels.iter().flat_map(Parcel::pieces).for_each(|piece| merged.forward(piece));
                let paid = Vec::from_iter(merged.pieces().map(|piece| piece.from));
                swap(&mut exchange, hosts, vec![(root, merged)], &[]).await;
                turn.end(paid.into_iter());
            } else {
                if members.contains(&me) {
                    to_leader(&mut exchange, hosts, &members, mine).await;
                }
                turn.end(is_packed.then_some(me).into_iter());
            }
            if !is_packed {
                exchange.send(root, own);
            }
        }
        Rooted::Root { ref all, ref own } => {
            let is_led = |local: &&Vec<usize>| !led(hosts, &turn, me, local).is_empty();
            let leaders = Vec::from_iter(hosts.members.iter().filter(is_led).map(|it| it[0]));
            let parcels = swap(&mut exchange, hosts, Vec::new(), &leaders).await;
            let pieces = || parcels.iter().flat_map(Parcel::pieces);
            turn.end(pieces().map(|piece| piece.from));
            let mut is_due = vec![true; link.size()];
            for piece in pieces() {
                is_due[piece.from] = false;
                exchange.note(piece.deliver(link, &all.block(piece.from)));
            }
            for rank in others(link).filter(|&rank| is_due[rank]) {
                exchange.recv(rank, &all.block(rank));
            }
            own.iter().for_each(|own| all.block(me).copy_from(own));
        }
    }
    exchange.complete().await;
    exchange.outcome()
}

pub(crate) async fn scatterv<L: Link>(
    link: &L,
    (hosts, merging): (&Hosts, &Merging),
    part: &Rooted,
) -> Result<(), L::Error> {
    let (mut exchange, me) = (Exchange::new(link), link.rank());
    let turn = merging.turn(Series::Scatterv(part.root_and_own(me).0)).await;
    match *part {
        Rooted::Leaf { root, ref own } => {
            let members = led(hosts, &turn, root, hosts.beside(me));
            let (mut arrived, mut mine) = (Vec::new(), Parcel::new());
            if me == hosts.beside(me)[0] && !members.is_empty() {
                arrived = swap(&mut exchange, hosts, Vec::new(), &[root]).await;
            }
            if members.contains(&me) || !arrived.is_empty() {
                mine = from_leader(&mut exchange, hosts, &members, (&arrived, 0)).await;
            }
            turn.end(arrived.first().unwrap_or(&mine).pieces().map(|piece| piece.to));
            let piece = mine.pieces().next();
            match piece {
                Some(piece) => exchange.note(piece.deliver(link, own)),
                None => exchange.complete_with(root, own).await,
            }
        }
        Rooted::Root { ref all, ref own } => {
            let (mut parcels, mut is_due) = (Vec::new(), vec![true; link.size()]);
            for local in &hosts.members {
                let members = led(hosts, &turn, me, local);
                if !members.is_empty() {
                    let mut parcel = Parcel::new();
                    for to in members.into_iter().filter(|&to| all.block_len(to) <= TINY_BLOCK) {
                        parcel.pack(me, to, &all.block(to));
                        is_due[to] = false;
                    }
                    parcels.push((local[0], parcel));
                }
            }
            turn.end((0..link.size()).filter(|&rank| !is_due[rank]));
            swap(&mut exchange, hosts, parcels, &[]).await;
            for rank in others(link).filter(|&rank| is_due[rank]) {
                exchange.send(rank, &all.block(rank));
            }
            own.iter().for_each(|own| own.copy_from(&all.block(me)));
        }
    }
    exchange.complete().await;
    exchange.outcome()
}

pub(crate) async fn alltoallv<L: Link>(
    link: &L,
    (hosts, merging): (&Hosts, &Merging),
    outgoing: Option<&Blocks>,
    incoming: &Blocks,
) -> Result<(), L::Error> {
    let (mut exchange, me) = (Exchange::new(link), link.rank());
    let mut due = Vec::from_iter((0..link.size()).map(Partner::from));
    let (turn, mut arrived) = (merging.turn(Series::Alltoallv).await, Parcel::new());
    let is_tried = |&host: &usize| host != hosts.host_of[me] && turn.tries(host);
    let tried = Vec::from_iter((0..hosts.count()).filter(is_tried));
    if !tried.is_empty() {
        let (source, mut mine) = (outgoing.unwrap_or(incoming), Parcel::new());
        let allowance = LONGEST_TABLE / hosts.beside(me).len();
        for &to in tried.iter().flat_map(|&host| &hosts.members[host]) {
            if (1..=TINY_BLOCK).contains(&source.block_len(to)) && mine.len() < allowance {
                mine.pack(me, to, &source.block(to));
                due[to].gets = false;
            }
        }
        arrived = through_leaders(&mut exchange, hosts, &tried, mine).await;
        arrived.pieces().for_each(|piece| due[piece.from].gives = false);
    }
    turn.end(tried.into_iter().filter(|host| arrived.note >> host & 1 != 0));

    let partners = partners(me, link.size()).filter(|&rank| rank != me).map(|rank| due[rank]);
    let copy_own = || _ = outgoing.inspect(|it| incoming.block(me).copy_from(&it.block(me)));
    pairwise(&mut exchange, partners, outgoing, incoming, copy_own).await;
    // In place, these would have overwritten blocks that had yet to leave.
    for piece in arrived.pieces() {
        exchange.note(piece.deliver(link, &incoming.block(piece.from)));
    }
    exchange.outcome()
}

/// Returns this rank's pieces from the hosts that are `tried`. The note has a bit for each that was worth it.
async fn through_leaders<L: Link>(
    exchange: &mut Exchange<'_, L>,
    hosts: &Hosts,
    tried: &[usize],
    mine: Parcel,
) -> Parcel {
    let (local, mut arrived, mut paid) = (hosts.beside(exchange.rank()), Vec::new(), 0);
    let parcels = to_leader(exchange, hosts, local, mine).await;
    if exchange.rank() == local[0] {
        let leaders = Vec::from_iter(tried.iter().map(|&host| hosts.firsts[host]));
        let mut leaving = Vec::from_iter(leaders.iter().map(|&rank| (rank, Parcel::new())));
        let mut counts = vec![0; leaders.len()];
        for piece in parcels.iter().flat_map(Parcel::pieces) {
            let nth = tried.partition_point(|&host| host < hosts.host_of[piece.to]);
            leaving[nth].1.forward(piece);
            counts[nth] += 1;
        }
        arrived = swap(exchange, hosts, leaving, &leaders).await;
        for ((host, sent), parcel) in tried.iter().zip(counts).zip(&arrived) {
            paid |= u64::from(sent + parcel.pieces().count() >= FEWEST_MERGED) << host;
        }
    }
    from_leader(exchange, hosts, local, (&arrived, paid)).await
}
