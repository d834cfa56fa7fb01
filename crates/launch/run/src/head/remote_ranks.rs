//! The ranks of a job that spans hosts, as pmrun's detector sees them.
//!
//! An inquiry is an order to all hosts, and the next is not made before all have answered. So the proof
//! that holds on one host holds here, however long any message takes.

use std::collections::BTreeMap;
use std::time::Duration;

use pmrt_sched::tree::HostId;
use pmrt_sched::verdict::Standing;

use crate::message::{Order, Quiescence};
use pmrt_watch::ranks::{Announcement, Collection, Ranks, Stillness, add_unread};

pub struct RemoteRanks {
    pub quiescence: Quiescence,
    /// For the owner to send.
    pub orders: Vec<Order>,
    size: usize,
    /// The ranks of each host that has some and is not lost.
    ranks: BTreeMap<HostId, Vec<usize>>,
    inquiry: u64,
    whole: Collection,
    /// How many ranks have yet to answer.
    missing: usize,
}

impl RemoteRanks {
    /// `hosts` has the host of each rank.
    pub fn new(hosts: &[HostId]) -> RemoteRanks {
        let mut ranks = BTreeMap::<_, Vec<_>>::new();
        hosts
            .iter()
            .enumerate()
            .for_each(|(rank, &host)| ranks.entry(host).or_default().push(rank));
        let ((quiescence, orders, whole), size) = (Default::default(), hosts.len());
        RemoteRanks { quiescence, orders, size, ranks, inquiry: 0, whole, missing: size }
    }

    /// Returns whether that has completed the collection.
    pub fn hear(&mut self, from: HostId, inquiry: u64, part: Collection) -> bool {
        let is_due = inquiry == self.inquiry && !self.whole.standings.is_empty();
        let Some(ranks) = self.ranks.get(&from).filter(|_| is_due) else { return false };
        for ((&rank, standing), used) in ranks.iter().zip(part.standings).zip(part.cpu_times) {
            (self.whole.standings[rank], self.whole.cpu_times[rank]) = (standing, used);
            self.missing = self.missing.saturating_sub(1);
        }
        add_unread(&mut self.whole.unread, part.unread);
        self.missing == 0
    }

    pub fn write_off(&mut self, is_lost: impl Fn(HostId) -> bool) {
        self.ranks.retain(|&host, _| !is_lost(host));
    }
}

impl Ranks for RemoteRanks {
    fn stillness(&self) -> Option<Stillness> {
        Some(Stillness { stamp: self.quiescence.0?, is_asleep: true })
    }

    fn inquire(&mut self) {
        self.inquiry += 1;
        self.whole = Collection {
            standings: vec![Standing::Ended; self.size],
            cpu_times: vec![Duration::ZERO; self.size],
            ..Collection::default()
        };
        self.missing = 0;
        for &rank in self.ranks.values().flatten() {
            self.whole.standings[rank] = Standing::Busy;
            self.missing += 1;
        }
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
