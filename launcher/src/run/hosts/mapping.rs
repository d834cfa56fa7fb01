//! Deals ranks out to hosts.
//!
//! Slots are filled in the order in which they were listed. When all are full the dealing starts
//! over, and only `max_slots` limits how often.

use anyhow::{Result, bail};

/// The slots of one mention of a host.
#[derive(Clone, Copy)]
pub struct Share {
    pub host: usize,
    pub slots: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    BySlot,
    /// One rank to each host in turn.
    ByNode,
}

/// The host of each slot, in the order of dealing.
pub fn round(shares: &[Share], order: Order) -> Vec<usize> {
    let slots = shares.iter().flat_map(|share| std::iter::repeat_n(share.host, share.slots));
    let mut slots: Vec<usize> = slots.collect();
    if order == Order::ByNode {
        let mut seen = vec![0; slots.iter().max().map_or(0, |last| last + 1)];
        let nth_of_host = |&host: &usize| {
            seen[host] += 1;
            (seen[host], host)
        };
        let mut numbered: Vec<(usize, usize)> = slots.iter().map(nth_of_host).collect();
        numbered.sort_unstable();
        slots = numbered.into_iter().map(|(_, host)| host).collect();
    }
    slots
}

/// Deals `ranks` ranks along `round`, going on from slot `next`. `room` is how many more each host takes.
pub fn deal(
    round: &[usize],
    next: &mut usize,
    ranks: usize,
    room: &mut [usize],
) -> Result<Vec<usize>> {
    let mut dealt = Vec::new();
    while dealt.len() < ranks {
        let open = (*next..*next + round.len()).find(|slot| room[round[slot % round.len()]] > 0);
        let Some(slot) = open else {
            bail!("{ranks} ranks are more than the {} that max_slots leaves room for", dealt.len());
        };
        let host = round[slot % round.len()];
        room[host] -= 1;
        dealt.push(host);
        *next = slot + 1;
    }
    Ok(dealt)
}
