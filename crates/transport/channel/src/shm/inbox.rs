//! A member's inbox: frames from senders that have no ring to it, and notices about rings.
//!
//! A sender claims a slot and a run of blocks with one compare-and-swap, fills them, and pushes the
//! slot on a stack with another. The owner takes the whole stack at once and reverses it. A sender
//! that is stopped in between keeps what it has claimed, and is in nobody else's way.

use super::layout::MOST_RINGS;
use crate::interface::{HEAD, Space};
use pmrt_job::memory::Shared;
use pmrt_job::sync::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use pmrt_job::sync::{AtomicU32, AtomicU64, fence};
use std::cell::UnsafeCell;

pub const SLOTS: usize = 32;
const BLOCKS: usize = 32;
const BLOCK: usize = 4 << 10;
pub(super) const POOL: usize = BLOCKS * BLOCK;
/// So that a body fits wherever one stopped sender has left its own.
pub(super) const LONGEST_BODY: usize = POOL / 4;

/// In the word of attention: the stack's top slot plus one, and whether there are notices.
const TOP: u32 = 0xff;
const NOTICES: u32 = 0x100;

#[repr(C, align(64))]
struct Slot {
    head: UnsafeCell<[u8; HEAD]>,
    /// A [`Label`], and in the top byte the slot beneath, as in the word of attention.
    label: AtomicU64,
}

impl Default for Slot {
    fn default() -> Slot {
        Slot { head: UnsafeCell::new([0; HEAD]), label: AtomicU64::default() }
    }
}

/// What the owner polls has a cache line to itself.
#[repr(C, align(128))]
#[derive(Default)]
struct Attention(AtomicU32);

#[repr(C, align(128))]
#[derive(Default)]
pub struct Header {
    attention: Attention,
    /// A bit for each slot, and then for each block, that is claimed.
    claimed: AtomicU64,
    has_waiters: AtomicU32,
    /// Whom each of the owner's own rings leads to. See [`super::outlets`].
    directory: [AtomicU32; MOST_RINGS],
    slots: [Slot; SLOTS],
}

// SAFETY: atomics, and bytes in cells.
unsafe impl Shared for Header {}
// SAFETY: claims and the stack order all access to the cells.
unsafe impl Sync for Header {}

/// A slot, and the blocks that hold its body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    slot: usize,
    first_block: usize,
    pub body_len: usize,
}

impl Claim {
    pub fn bits(self) -> u64 {
        1 << self.slot | run(self.body_len) << self.first_block << SLOTS
    }
}

/// As many low bits as a body has blocks.
fn run(body_len: usize) -> u64 {
    (1 << body_len.div_ceil(BLOCK)) - 1
}

/// A frame in the inbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label {
    pub claim: Claim,
    pub sender: usize,
    pub head_len: usize,
}

impl Label {
    fn to_bits(self) -> u64 {
        let Claim { first_block, body_len, .. } = self.claim;
        (body_len | self.sender << 24 | self.head_len << 40 | first_block << 48) as u64
    }

    /// A peer with a wild pointer must not make us read outside the pool.
    fn from_bits(slot: usize, bits: u64) -> Label {
        let field = |shift: u32, width: u32| (bits >> shift) as usize & ((1 << width) - 1);
        let first_block = field(48, 8) % BLOCKS;
        let body_len = field(0, 24).min(LONGEST_BODY).min(POOL - first_block * BLOCK);
        let claim = Claim { slot, first_block, body_len };
        Label { claim, sender: field(24, 16), head_len: field(40, 8).min(HEAD) }
    }
}

#[derive(Clone, Copy)]
pub struct Inbox {
    header: &'static Header,
    /// A bit for each member whose ring to the owner needs a look.
    notices: &'static [AtomicU64],
    /// A bit for each member that has found no room.
    waiters: &'static [AtomicU64],
    pool: *mut u8,
}

// SAFETY: the memory is there for good, and the protocol orders all access to it.
unsafe impl Send for Inbox {}

impl Inbox {
    /// # Safety
    /// `pool` is 128 KiB that stay mapped, unless no body is sent. All was zero when it was new.
    pub unsafe fn new(
        header: &'static Header,
        notices: &'static [AtomicU64],
        waiters: &'static [AtomicU64],
        pool: *mut u8,
    ) -> Inbox {
        Inbox { header, notices, waiters, pool }
    }

    pub fn claim(&self, body_len: usize) -> Option<Claim> {
        assert!(body_len <= LONGEST_BODY);
        let mut claimed = self.header.claimed.load(Relaxed);
        loop {
            let slot = Some(claimed.trailing_ones() as usize).filter(|&slot| slot < SLOTS)?;
            let fits = |&first: &usize| claimed >> SLOTS >> first & run(body_len) == 0;
            let first_block = (0..=BLOCKS - body_len.div_ceil(BLOCK)).find(fits)?;
            let claim = Claim { slot, first_block, body_len };
            let wanted = claimed | claim.bits();
            match self.header.claimed.compare_exchange(claimed, wanted, Acquire, Relaxed) {
                Ok(_) => return Some(claim),
                Err(now) => claimed = now,
            }
        }
    }

    /// [`Inbox::claim`] for a `sender` that wants to be woken when there may be room.
    pub fn claim_or_wait(&self, sender: usize, body_len: usize) -> Option<Claim> {
        let (word, bit) = (&self.waiters[sender / 64], 1 << (sender % 64));
        if word.load(Relaxed) & bit == 0 {
            word.fetch_or(bit, AcqRel);
            self.header.has_waiters.swap(1, AcqRel);
        }
        fence(SeqCst);
        self.claim(body_len)
    }

    pub fn space(&self, claim: Claim) -> Space {
        let head = self.header.slots[claim.slot].head.get().cast();
        Space { head, body: self.pool.wrapping_add(claim.first_block * BLOCK) }
    }

    pub fn push(&self, label: Label) {
        let (attention, slot) = (&self.header.attention.0, label.claim.slot);
        let _ = attention.fetch_update(AcqRel, Relaxed, |word| {
            let beneath = u64::from(word & TOP) << 56;
            self.header.slots[slot].label.store(label.to_bits() | beneath, Relaxed);
            Some(word & !TOP | (slot as u32 + 1))
        });
    }

    /// Frees the claims with these bits, and tells `wake` who has waited for room.
    pub fn free(&self, bits: u64, wake: impl FnMut(usize)) {
        self.header.claimed.fetch_and(!bits, Release);
        fence(SeqCst);
        if self.header.has_waiters.load(Relaxed) != 0 {
            self.header.has_waiters.swap(0, AcqRel);
            take_members(self.waiters, wake);
        }
    }

    /// Asks the owner to look at `sender`'s ring to it.
    pub fn notify(&self, sender: usize) {
        self.notices[sender / 64].fetch_or(1 << (sender % 64), AcqRel);
        self.header.attention.0.fetch_or(NOTICES, AcqRel);
    }

    pub fn directory(&self) -> &'static [AtomicU32] {
        &self.header.directory
    }

    /// For the owner: whether there are frames or notices.
    #[inline(always)]
    pub fn needs_attention(&self) -> bool {
        self.header.attention.0.load(Relaxed) != 0
    }

    /// For the owner.
    pub fn take_notices(&self, sender: impl FnMut(usize)) {
        if self.header.attention.0.load(Relaxed) & NOTICES != 0 {
            self.header.attention.0.fetch_and(!NOTICES, AcqRel);
            take_members(self.notices, sender);
        }
    }

    /// For the owner: the frames that have come, the newest first.
    pub fn take_frames(&self) -> impl Iterator<Item = Label> + use<> {
        let attention = &self.header.attention.0;
        let is_empty = attention.load(Relaxed) & TOP == 0;
        self.stack(if is_empty { 0 } else { attention.fetch_and(!TOP, AcqRel) })
    }

    /// What [`Inbox::take_frames`] would give.
    pub fn frames(&self) -> impl Iterator<Item = Label> + use<> {
        self.stack(self.header.attention.0.load(Acquire))
    }

    /// The senders that [`Inbox::take_notices`] would give.
    pub fn notices(&self) -> impl Iterator<Item = usize> + use<> {
        let words = self.notices.iter().enumerate();
        words.flat_map(|(nth, word)| members(nth, word.load(Acquire)))
    }

    fn stack(&self, attention: u32) -> impl Iterator<Item = Label> + use<> {
        let (slots, mut top) = (&self.header.slots, (attention & TOP) as usize);
        let next = move || {
            let slot = top.checked_sub(1)?;
            let bits = slots.get(slot)?.label.load(Relaxed);
            top = (bits >> 56) as usize;
            Some(Label::from_bits(slot, bits))
        };
        std::iter::from_fn(next).take(SLOTS)
    }
}

fn take_members(bitmap: &[AtomicU64], mut each: impl FnMut(usize)) {
    for (nth, word) in bitmap.iter().enumerate().filter(|(_, word)| word.load(Relaxed) != 0) {
        members(nth, word.swap(0, AcqRel)).for_each(&mut each);
    }
}

/// The members that word number `nth` of a bitmap names.
fn members(nth: usize, mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros() as usize)?;
        bits &= bits - 1;
        Some(nth * 64 + lowest)
    })
}
