//! The ranks of all hosts, as pmrun's detector sees them.
//!
//! An inquiry is an order to all hosts, and the next is not made before all have answered. So the proof
//! that holds on one host holds here, however long any message takes.

use std::time::Duration;

use pmrt_job::addresses::RankAddress;
use pmrt_sched::tree::{HostId, Merge};
use pmrt_sched::verdict::Standing;
use serde::{Deserialize, Serialize};

use super::message::Order;
use crate::watch::ranks::{Announcement, Collection, Ranks, Stillness, add_unread};

/// The stamp of some hosts' stillness, if all of them are still.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lull(pub Option<u64>);

impl Merge for Lull {
    fn merge(&mut self, other: Lull) {
        self.0 = self.0.zip(other.0).map(|(one, other)| one.wrapping_add(other));
    }
}

pub struct Canvass {
    pub lull: Lull,
    /// For the owner to send.
    pub orders: Vec<Order>,
    /// The ranks of each host.
    ranks: Vec<Vec<usize>>,
    inquiry: u64,
    whole: Collection,
    /// The ranks that have yet to answer.
    missing: usize,
}

impl Canvass {
    pub fn new(places: &[RankAddress], hosts: usize) -> Canvass {
        let mut ranks = vec![Vec::new(); hosts];
        places.iter().enumerate().for_each(|(rank, place)| ranks[place.host].push(rank));
        let (lull, orders, whole) = Default::default();
        Canvass { lull, orders, ranks, inquiry: 0, whole, missing: places.len() }
    }

    /// The hosts that have ranks.
    pub fn hosts_with_ranks(&self) -> usize {
        self.ranks.iter().filter(|ranks| !ranks.is_empty()).count()
    }

    /// Returns whether that has completed the collection.
    pub fn hear(&mut self, from: HostId, inquiry: u64, part: Collection) -> bool {
        let is_due = inquiry == self.inquiry && !self.whole.standings.is_empty();
        let Some(ranks) = self.ranks.get(from.0).filter(|_| is_due) else { return false };
        for ((&rank, standing), used) in ranks.iter().zip(part.standings).zip(part.cpu_times) {
            (self.whole.standings[rank], self.whole.cpu_times[rank]) = (standing, used);
            self.missing = self.missing.saturating_sub(1);
        }
        add_unread(&mut self.whole.unread, part.unread);
        self.missing == 0
    }
}

impl Ranks for Canvass {
    fn stillness(&self) -> Option<Stillness> {
        Some(Stillness { stamp: self.lull.0?, is_asleep: true })
    }

    fn inquire(&mut self) {
        self.inquiry += 1;
        self.missing = self.ranks.iter().map(Vec::len).sum();
        self.whole = Collection {
            standings: vec![Standing::Busy; self.missing],
            cpu_times: vec![Duration::ZERO; self.missing],
            unread: Default::default(),
        };
        self.orders.push(Order::Inquire(self.inquiry));
    }

    fn collection(&mut self) -> Option<Collection> {
        let is_complete = self.missing == 0 && !self.whole.standings.is_empty();
        is_complete.then(|| std::mem::take(&mut self.whole))
    }

    fn announce(&mut self, announcement: Announcement) {
        self.orders.push(Order::Announce(announcement));
    }
}
