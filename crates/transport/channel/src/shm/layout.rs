//! Where a port lies in its domain's memory. Every member derives the same from their number.
//!
//! A port is the members' inboxes, side by side so that a sender to all of them needs few page
//! tables; then the pools for the bodies of inbox frames; then each member's rings. The memory is
//! sparse, and among many members a ring is mapped only by its two ends.

use super::inbox::{self, Inbox};
use super::ring::{Control, Ring, Slot};
use crate::interface::Port;
use pmrt_job::memory::{GRANULE, Mapping};

/// The most rings that one member writes on a pooled port.
pub const MOST_RINGS: usize = 32;
const SLOTS: usize = 256;

#[derive(Clone, Copy)]
pub(super) struct Layout {
    members: usize,
    /// How many each member can write.
    pub rings: usize,
    /// The bytes of a ring for bodies.
    data: usize,
}

impl Layout {
    pub fn of(port: Port, members: usize) -> Layout {
        let (rings, data) = match (members, port) {
            (..=8, _) => (members, 256 << 10),
            (..=MOST_RINGS, _) | (_, Port::Dedicated(_)) => (members, 128 << 10),
            (_, Port::Pooled(_)) => (MOST_RINGS, 64 << 10),
        };
        Layout { members, rings, data }
    }

    /// Where a port starts, or with `None` where the last one ends.
    pub fn offset(port: Option<Port>, members: usize) -> u64 {
        let before = Port::all().take_while(|&other| Some(other) != port);
        before.map(|other| Layout::of(other, members)).map(|layout| layout.len()).sum()
    }

    /// Whether there is a ring for every pair, so that no frame goes through an inbox.
    #[inline]
    pub fn has_all_rings(&self) -> bool {
        self.rings == self.members
    }

    pub fn longest_body(&self) -> usize {
        self.data / 2
    }

    /// The length of the part that every member maps.
    pub fn common_len(&self) -> usize {
        if self.is_mapped_whole() { self.len() as usize } else { self.rings_start() }
    }

    pub fn is_mapped_whole(&self) -> bool {
        self.members <= MOST_RINGS
    }

    pub fn len(&self) -> u64 {
        self.ring_offset(self.members, 0).next_multiple_of(GRANULE as u64)
    }

    pub fn inbox(&self, common: &'static Mapping, member: usize) -> Inbox {
        assert!(member < self.members);
        let (header, words) = (member * self.inbox_len(), self.members.div_ceil(64));
        let bitmaps = common.slice(header + size_of::<inbox::Header>(), 2 * words);
        let (notices, waiters) = bitmaps.split_at(words);
        let pool = common.base().wrapping_add(self.pools_start() + member * self.pool_len());
        // SAFETY: the mapping lives for good, and has a pool wherever frames go through inboxes.
        unsafe { Inbox::new(common.get(header), notices, waiters, pool) }
    }

    pub fn ring_offset(&self, sender: usize, number: usize) -> u64 {
        self.rings_start() as u64 + (sender * self.rings + number) as u64 * self.ring_len() as u64
    }

    pub fn ring_len(&self) -> usize {
        let len = ring_len(self.data);
        if self.is_mapped_whole() { len } else { len.next_multiple_of(GRANULE) }
    }

    /// # Safety
    /// `mapping` has a ring at `start`, and outlives it. The ring gets one producer and one consumer.
    pub unsafe fn ring(&self, mapping: &Mapping, start: usize) -> Ring {
        // SAFETY: the caller's promise.
        unsafe { ring_at(mapping, start, self.data) }
    }

    fn inbox_len(&self) -> usize {
        let bitmaps = 2 * self.members.div_ceil(64) * size_of::<u64>();
        (size_of::<inbox::Header>() + bitmaps).next_multiple_of(align_of::<inbox::Header>())
    }

    fn pools_start(&self) -> usize {
        (self.members * self.inbox_len()).next_multiple_of(GRANULE)
    }

    fn rings_start(&self) -> usize {
        self.pools_start() + self.members * self.pool_len()
    }

    fn pool_len(&self) -> usize {
        if self.has_all_rings() { 0 } else { inbox::POOL }
    }
}

/// The length of a ring with so many bytes for bodies.
pub(super) const fn ring_len(data_len: usize) -> usize {
    size_of::<Control>() + SLOTS * size_of::<Slot>() + data_len
}

/// # Safety
/// As for [`Layout::ring`].
pub(super) unsafe fn ring_at(mapping: &Mapping, start: usize, data_len: usize) -> Ring {
    let slots = start + size_of::<Control>();
    // SAFETY: the caller's promise.
    unsafe {
        let mapping = &*std::ptr::from_ref(mapping);
        let data = mapping.base().add(slots + SLOTS * size_of::<Slot>());
        Ring::new(mapping.get(start), mapping.slice(slots, SLOTS), data, data_len)
    }
}
