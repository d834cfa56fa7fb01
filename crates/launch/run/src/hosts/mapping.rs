//! Deals ranks out to hosts.
//!
//! Slots are filled in the order in which they were listed. When all are full the dealing starts
//! over, and only `max_slots` limits how often.

use std::collections::HashMap;

use anyhow::{Result, bail};

/// The slots of one mention of a host.
#[derive(Clone, Copy)]
pub struct Share {
    pub host: usize,
    pub slots: usize,
}

/// The host of each slot, in the order of the list.
pub fn slots(shares: &[Share]) -> Vec<usize> {
    shares.iter().flat_map(|share| std::iter::repeat_n(share.host, share.slots)).collect()
}

/// The same hosts, taking turns in the order of their first mention. A turn has `length(host)` places.
pub fn in_turns(hosts: &[usize], length: impl Fn(usize) -> usize) -> Vec<usize> {
    let mut seen = HashMap::new();
    let turn = |(position, &host): (usize, &usize)| {
        let (first, earlier) = seen.entry(host).or_insert((position, 0));
        *earlier += 1;
        ((*earlier - 1) / length(host), *first, host)
    };
    let mut turns: Vec<_> = hosts.iter().enumerate().map(turn).collect();
    turns.sort_unstable();
    turns.into_iter().map(|(.., host)| host).collect()
}

/// Each host once, in the order of first mention, with all its slots.
pub fn merged(shares: &[Share]) -> Vec<Share> {
    let (mut merged, mut positions) = (Vec::new(), HashMap::new());
    for share in shares.iter().filter(|share| share.slots > 0) {
        let position = *positions.entry(share.host).or_insert(merged.len());
        if position == merged.len() {
            merged.push(Share { slots: 0, ..*share });
        }
        merged[position].slots += share.slots;
    }
    merged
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
