//! Where each channel lies in the job's segment. Every rank derives the same from the job's size.
//!
//! The segment is sparse: a pair of ranks that never talks costs nothing, and rings shrink as jobs
//! grow, so that a rank's memory stays small when all do talk.

use crate::ring::{Control, Position, Ring, Slot};
use pmrt_job::memory::{GRANULE, Mapping};
use pmrt_job::sync::AtomicU64;

/// How many channels a program can open with `pm_open_channel`.
pub const USER_CHANNELS: u8 = 8;
/// The longest message on one of those, whatever the job's size.
pub const USER_MTU: usize = 32 << 10;
/// What each rank has for boards, through which small collectives bypass the rings.
pub const BOARD_BYTES: usize = 256 << 10;

/// One of a job's channels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Port {
    Mpi,
    User(u8),
    Sms,
}

impl Port {
    pub(crate) const COUNT: usize = Port::SMS + 1;
    const SMS: usize = 1 + USER_CHANNELS as usize;

    pub(crate) fn index(self) -> usize {
        match self {
            Port::Mpi => 0,
            Port::User(number) => 1 + usize::from(number),
            Port::Sms => Port::SMS,
        }
    }

    pub(crate) fn from_index(index: usize) -> Option<Port> {
        match index {
            0 => Some(Port::Mpi),
            1..Port::SMS => Some(Port::User(index as u8 - 1)),
            Port::SMS => Some(Port::Sms),
            _ => None,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Layout {
    ranks: usize,
    slots: usize,
    data: usize,
}

impl Layout {
    pub fn of(port: Port, ranks: usize) -> Layout {
        let (slots, data) = match ranks {
            ..=8 => (256, 256 << 10),
            9..=32 => (128, 128 << 10),
            33..=128 => (64, 64 << 10),
            _ => (32, 32 << 10),
        };
        match port {
            Port::Mpi | Port::Sms => Layout { ranks, slots, data },
            Port::User(_) => Layout { ranks, slots: 256, data: data.max(4 * USER_MTU) },
        }
    }

    /// For the rings between ranks that share no memory, which have a round trip to cover.
    pub fn mirrored(port: Port, ranks: usize) -> Layout {
        let shared = Layout::of(port, ranks);
        Layout { ranks, slots: 8 * shared.slots, data: 4 * shared.data }
    }

    /// Whether a mirrored ring's receiver has released enough to report it. What it keeps quiet about
    /// leaves room for the longest frame of a shared ring, wherever that has to go.
    pub fn is_worth_reporting(&self, reported: Position, released: Position) -> bool {
        released.frames.wrapping_sub(reported.frames) as usize >= self.slots / 4
            || released.bytes.wrapping_sub(reported.bytes) as usize >= self.data / 4
    }

    /// A new ring in this process's own memory, for one producer and one consumer. It is never freed.
    pub fn private_ring(&self) -> Ring {
        // So large an allocation is fresh from the kernel, and costs nothing until it is touched.
        let memory = vec![0u8; align_of::<Control>() + self.ring_len()].leak().as_mut_ptr();
        // SAFETY: the parts lie in memory that is zero and stays, each aligned as its type needs.
        unsafe {
            let control = memory.add(memory.align_offset(align_of::<Control>())).cast::<Control>();
            let slots = control.add(1).cast::<Slot>();
            let data = slots.add(self.slots).cast();
            Ring::new(&*control, std::slice::from_raw_parts(slots, self.slots), data, self.data)
        }
    }

    /// The boards come first, then the ports in order.
    pub fn offset(port: Port, ranks: usize) -> u64 {
        let boards = (ranks * BOARD_BYTES) as u64;
        let len = |port| Layout::of(port, ranks).len() as u64;
        match port {
            Port::Mpi => boards,
            Port::User(number) => boards + len(Port::Mpi) + u64::from(number) * len(port),
            Port::Sms => Layout::offset(Port::User(USER_CHANNELS), ranks),
        }
    }

    /// Where the last port ends.
    pub fn end(ranks: usize) -> u64 {
        Layout::offset(Port::Sms, ranks) + Layout::of(Port::Sms, ranks).len() as u64
    }

    pub fn len(&self) -> usize {
        (self.rings_start() + self.ranks * self.ranks * self.ring_len()).next_multiple_of(GRANULE)
    }

    pub fn longest_body(&self) -> usize {
        self.data / 2
    }

    /// Who has ever sent to `receiver`: a count, then a bit a sender. Only their rings are polled.
    pub fn guest_book(&self, mapping: &'static Mapping, receiver: usize) -> &'static [AtomicU64] {
        mapping.slice(receiver * self.guest_book_len(), 1 + self.ranks.div_ceil(64))
    }

    /// # Safety
    /// Only `sender` makes a producer of it and only `receiver` a consumer, once each.
    pub unsafe fn ring(&self, mapping: &'static Mapping, sender: usize, receiver: usize) -> Ring {
        assert!(sender < self.ranks && receiver < self.ranks);
        let control = self.rings_start() + (receiver * self.ranks + sender) * self.ring_len();
        let slots = control + size_of::<Control>();
        let data = mapping.base().wrapping_add(slots + self.slots * size_of::<Slot>());
        // SAFETY: the mapping is `len` long and lives for good; the rest is the caller's promise.
        unsafe {
            Ring::new(mapping.get(control), mapping.slice(slots, self.slots), data, self.data)
        }
    }

    fn guest_book_len(&self) -> usize {
        (8 + self.ranks.div_ceil(64) * 8).next_multiple_of(align_of::<Control>())
    }

    fn rings_start(&self) -> usize {
        self.ranks * self.guest_book_len()
    }

    fn ring_len(&self) -> usize {
        size_of::<Control>() + self.slots * size_of::<Slot>() + self.data
    }
}
