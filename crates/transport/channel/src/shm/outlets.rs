//! The sending side of a port: which receivers have rings, and the way through an inbox for the rest.
//!
//! Where a member has fewer rings than there are members, its *directory* says whom each leads to.
//! A receiver gets a ring when it proves busy, or when its inbox is full. If none is free, one that
//! is empty and has long been idle is marked as closing; its reader then clears the entry.

use super::PortMemory;
use super::inbox::{Claim, Label};
use super::pair::{PairMemory, PairRing};
use super::ring::{Position, Producer};
use crate::endpoint::{Endpoint, PerEndpoint};
use crate::interface::Space;
use pmrt_job::Doorbell;
use pmrt_job::memory::Mapping;
use pmrt_job::sync::Ordering;

/// In a directory, beside the receiver's place plus one.
pub(super) const CLOSING: u32 = 1 << 31;
/// So many frames, a KiB of body counting as one more, show that a receiver is busy.
const BUSY: u32 = 16;

struct Outlet {
    producer: Producer,
    bell: &'static Doorbell,
    receiver: usize,
    /// Where the producer stood when rings were last surveyed, and since which survey it has.
    idle_since: (Position, u32),
    _mapping: Option<Mapping>,
    /// If it leads to another job. Such a ring is always watched.
    pair: Option<PairMemory>,
}

/// What a receiver without a ring has been sent.
#[derive(Clone, Copy, Default)]
struct Demand {
    frames: u32,
    /// The survey at which it last asked for a ring in vain, or 0.
    refused_at: u32,
}

pub(crate) struct Outlets {
    memory: PortMemory,
    rings: PerEndpoint<Outlet>,
    /// For each member. It is empty where every pair has a ring.
    demand: Vec<Demand>,
    surveys: u32,
    /// What is reserved in a member's inbox, and not published.
    claim: Option<(usize, Claim)>,
}

impl Outlets {
    pub(super) fn new(memory: PortMemory) -> Outlets {
        let members = if memory.layout.has_all_rings() { 0 } else { memory.domain.members.len() };
        let demand = vec![Demand::default(); members];
        Outlets { memory, rings: PerEndpoint::default(), demand, surveys: 0, claim: None }
    }

    pub fn add_pair(&mut self, to: Endpoint, PairRing { ring, bell, memory }: PairRing) {
        let (producer, idle_since, pair) = (Producer::new(ring), Default::default(), Some(memory));
        let outlet = Outlet { producer, bell, receiver: 0, idle_since, _mapping: None, pair };
        self.rings.insert(to, outlet);
    }

    pub fn remove_pair(&mut self, to: Endpoint) {
        self.rings.remove(to);
    }

    /// `None` unless a ring leads to `to` in another job.
    pub fn longest_body_of_pair(&self, to: Endpoint) -> Option<usize> {
        let outlet = self.rings.get(to).filter(|outlet| outlet.pair.is_some())?;
        Some(outlet.producer.longest_body())
    }

    /// `to` may be any endpoint.
    #[inline(always)]
    pub fn reserve_in_ring(&mut self, to: Endpoint, body_len: usize) -> Option<Space> {
        self.rings.get_mut(to)?.producer.reserve(body_len)
    }

    /// Returns whether `to` has a ring.
    #[inline(always)]
    pub fn publish_in_ring(&mut self, to: Endpoint, head_len: usize, body_len: usize) -> bool {
        let Some(outlet) = self.rings.get_mut(to) else { return false };
        outlet.producer.publish(head_len, body_len);
        if outlet.producer.is_unwatched() | outlet.bell.needs_tap() {
            outlet.announce(&self.memory);
        }
        true
    }

    pub fn reserve(&mut self, to: Endpoint, body_len: usize) -> Option<Space> {
        if self.rings.get(to).is_some() {
            return self.reserve_in_ring(to, body_len);
        }
        if let Some((receiver, unused)) = self.claim.take() {
            self.memory.free(self.memory.inbox(receiver), unused.bits());
        }
        let receiver = self.memory.domain.place_of(to);
        if self.memory.layout.has_all_rings() {
            self.open(receiver, receiver).unwrap_or_else(|cause| self.memory.cannot_map(cause));
            return self.reserve_in_ring(to, body_len);
        }
        let (inbox, is_busy) = (self.memory.inbox(receiver), self.demand[receiver].frames >= BUSY);
        let claim = if is_busy { None } else { inbox.claim(body_len) };
        if claim.is_none() && self.open_free_ring(receiver) {
            return self.reserve_in_ring(to, body_len);
        }
        if is_busy {
            self.retire_idle_ring(receiver);
        }
        let claim = claim.or_else(|| inbox.claim(body_len));
        let claim = claim.or_else(|| inbox.claim_or_wait(self.memory.domain.me, body_len))?;
        self.claim = Some((receiver, claim));
        Some(inbox.space(claim))
    }

    pub fn publish_in_inbox(&mut self, head_len: usize) {
        let (receiver, claim) = self.claim.take().expect("space was reserved");
        self.memory.inbox(receiver).push(Label { claim, sender: self.memory.domain.me, head_len });
        self.demand[receiver].frames += 1 + (claim.body_len >> 10) as u32;
        self.memory.domain.members[receiver].1.tap();
    }

    /// Returns whether the receiver has a ring now. It gets none while its last one is closing.
    fn open_free_ring(&mut self, receiver: usize) -> bool {
        let directory = self.memory.inbox(self.memory.domain.me).directory();
        let entries = || directory.iter().map(|entry| entry.load(Ordering::Acquire));
        let entry = receiver as u32 + 1;
        let Some(number) = entries().position(|entry| entry == 0) else { return false };
        if entries().any(|other| other & !CLOSING == entry) {
            return false;
        }
        self.demand[receiver] = Demand::default();
        self.open(receiver, number).is_ok()
    }

    fn open(&mut self, receiver: usize, number: usize) -> std::io::Result<()> {
        let (me, (to, bell)) = (self.memory.domain.me, self.memory.domain.members[receiver]);
        // SAFETY: the ring is ours and free, and its mapping stays with it.
        let (_mapping, ring) = unsafe { self.memory.map_ring(me, number) }?;
        log::trace!(target: "transport", "ring {number} now leads to {to:?}");
        let producer = Producer::new(ring);
        let idle_since = (producer.position(), self.surveys + 1);
        self.rings
            .insert(to, Outlet { producer, bell, receiver, idle_since, _mapping, pair: None });
        if !self.memory.layout.has_all_rings() {
            self.memory.inbox(me).directory()[number].store(receiver as u32 + 1, Ordering::Release);
        }
        self.memory.inbox(receiver).notify(me);
        Ok(())
    }

    /// Closes a ring that has carried nothing since `wanted_by` last asked for one, if there is any.
    /// Among receivers that are all equally busy, none is ever closed.
    fn retire_idle_ring(&mut self, wanted_by: usize) {
        self.surveys = self.surveys.wrapping_add(1);
        let refused = Demand { frames: 0, refused_at: self.surveys };
        let mut asked_at = std::mem::replace(&mut self.demand[wanted_by], refused).refused_at;
        let domain = self.memory.domain;
        for entry in self.memory.inbox(domain.me).directory() {
            let receiver = (entry.load(Ordering::Relaxed) as usize).wrapping_sub(1);
            let Some(&(to, bell)) = domain.members.get(receiver) else { continue };
            let Some(outlet) = self.rings.get_mut(to) else { continue };
            if outlet.idle_since.0 != outlet.producer.position() {
                outlet.idle_since = (outlet.producer.position(), self.surveys);
            } else if outlet.idle_since.1 <= asked_at && outlet.producer.is_drained() {
                asked_at = 0;
                self.rings.remove(to);
                entry.fetch_or(CLOSING, Ordering::AcqRel);
                self.memory.inbox(receiver).notify(domain.me);
                bell.tap();
            }
        }
    }
}

impl Outlet {
    #[cold]
    fn announce(&self, memory: &PortMemory) {
        if self.producer.is_unwatched() && self.pair.is_none() {
            self.producer.ask_to_watch();
            memory.inbox(self.receiver).notify(memory.domain.me);
        }
        self.bell.tap();
    }
}
