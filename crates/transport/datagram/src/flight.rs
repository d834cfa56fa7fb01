//! The packets that are on their way, and the verdict that an acknowledgement passes on them.
//!
//! Time alone never loses a packet: one is lost only when the receiver has seen a later one without
//! it. A peer that was stopped finds its datagrams in its socket, and so has lost none.

use crate::wire::Ack;
use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

/// A packet may be overtaken by fewer than this without being lost.
const REORDERING: u64 = 3;

pub(crate) struct Sent {
    pub number: u64,
    /// Empty for a probe.
    pub bytes: Range<u64>,
    /// Of its largest datagram.
    pub size: usize,
    pub at: Instant,
}

impl Sent {
    #[inline]
    pub fn payload(&self) -> usize {
        (self.bytes.end - self.bytes.start) as usize
    }
}

#[derive(Default)]
pub(crate) struct Flight {
    /// In the order of their numbers.
    sent: VecDeque<Sent>,
    pub payload: usize,
}

impl Flight {
    #[inline]
    pub fn push(&mut self, sent: Sent) {
        /// Probes in a row that are worth remembering.
        const PROBES: usize = 64;
        let mut last = self.sent.iter().rev().take(PROBES + 1);
        if sent.bytes.is_empty() && self.sent.len() > PROBES && last.all(|old| old.payload() == 0) {
            self.sent.remove(self.sent.len() - PROBES);
        }
        self.payload += sent.payload();
        self.sent.push_back(sent);
    }

    /// When the packet with this number was sent, if it is still on its way.
    pub fn time_of(&self, number: u64) -> Option<Instant> {
        let place = self.sent.binary_search_by_key(&number, |sent| sent.number).ok()?;
        Some(self.sent[place].at)
    }

    /// Takes out what `ack` decides, and tells `verdict` whether each arrived. One that was overtaken
    /// by a packet sent `leeway` after it is lost, however few lie between.
    pub fn settle(&mut self, ack: &Ack, leeway: Duration, mut verdict: impl FnMut(&Sent, bool)) {
        let newest_at = self.time_of(ack.newest);
        let mut undecided = Vec::new();
        while self.sent.front().is_some_and(|sent| sent.number <= ack.newest) {
            let sent = self.sent.pop_front().expect("there is a first");
            let arrived = sent.bytes.is_empty() || ack.covers(&sent.bytes);
            let overtaken = || {
                sent.number + REORDERING <= ack.newest
                    || newest_at.is_some_and(|newest| sent.at + leeway <= newest)
            };
            if arrived || (ack.speaks_of(&sent.bytes) && overtaken()) {
                self.payload -= sent.payload();
                verdict(&sent, arrived);
            } else {
                undecided.push(sent);
            }
        }
        undecided.into_iter().rev().for_each(|sent| self.sent.push_front(sent));
    }
}
