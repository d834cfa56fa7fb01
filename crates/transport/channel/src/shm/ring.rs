//! A queue of frames from one producer to one consumer, in shared memory.
//!
//! A frame is a slot, one cache line that holds a short head, and perhaps a body in the ring's data
//! area. The consumer polls the next slot's stamp, so a short message costs a single cache miss.
//! Slots never hold bodies, so no payload can pass for a stamp. Each side writes only what it owns,
//! and either may be stopped between any two instructions without harm to anybody else.

use crate::endpoint::Endpoint;
use crate::interface::{Frame, HEAD, LINE, Space};
use pmrt_job::memory::Shared;
use pmrt_job::sync::{AtomicU32, AtomicU64, Ordering, fence};
use std::cell::UnsafeCell;

/// How many slots ahead the producer prefetches.
const AHEAD: u32 = 8;

#[repr(C, align(64))]
pub struct Slot {
    head: UnsafeCell<[u8; HEAD]>,
    /// The body's length, and the head's in the top byte.
    lengths: AtomicU32,
    /// How many frames the ring had carried when this one was published.
    stamp: AtomicU32,
}

impl Default for Slot {
    fn default() -> Slot {
        Slot {
            head: UnsafeCell::new([0; HEAD]),
            lengths: AtomicU32::new(0),
            stamp: AtomicU32::new(0),
        }
    }
}

#[repr(C, align(128))]
#[derive(Default)]
pub struct Control {
    /// The consumer's [`Position`].
    released: AtomicU64,
    /// Nonzero while the producer waits for room.
    starved: AtomicU32,
    unwatched: Unwatched,
}

/// Nonzero while the consumer may have stopped polling. The producer reads it after every frame, so
/// it lies apart from what the consumer writes often.
#[repr(C, align(128))]
#[derive(Default)]
struct Unwatched(AtomicU32);

// SAFETY: bytes in a cell, and atomics.
unsafe impl Shared for Slot {}
// SAFETY: it holds only atomics.
unsafe impl Shared for Control {}

/// Frames and data bytes since the ring was new. Both wrap around.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    pub frames: u32,
    pub bytes: u32,
}

impl Position {
    #[inline]
    fn to_bits(self) -> u64 {
        u64::from(self.frames) | u64::from(self.bytes) << 32
    }

    #[inline]
    fn from_bits(bits: u64) -> Position {
        Position { frames: bits as u32, bytes: (bits >> 32) as u32 }
    }
}

/// Where a ring lies.
#[derive(Clone, Copy)]
pub struct Ring {
    control: &'static Control,
    slots: *const Slot,
    slot_count: u32,
    data: *mut u8,
    data_len: u32,
}

// SAFETY: the memory is there for good, and the protocol orders all access to it.
unsafe impl Send for Ring {}

impl Ring {
    /// # Safety
    /// `data` is `data_len` bytes that stay mapped. The parts were zero when the ring was new, and it
    /// has one [`Producer`] and one [`Consumer`] at a time in all processes together. It gets new ones
    /// only when it is empty.
    pub unsafe fn new(
        control: &'static Control,
        slots: &'static [Slot],
        data: *mut u8,
        data_len: usize,
    ) -> Ring {
        assert!(slots.len().is_power_of_two() && data_len.is_power_of_two() && data_len <= 1 << 24);
        Ring {
            control,
            slots: slots.as_ptr(),
            slot_count: slots.len() as u32,
            data,
            data_len: data_len as u32,
        }
    }

    #[inline]
    fn slot(&self, frame: u32) -> &'static Slot {
        // SAFETY: the index is masked into the slice that `new` was given.
        unsafe { &*self.slots.add((frame & (self.slot_count - 1)) as usize) }
    }

    /// Where a body of `len` bytes goes after `bytes`, and the count after it. A body is never split:
    /// one that would pass the end starts over at the beginning.
    #[inline(always)]
    fn place(&self, bytes: u32, len: usize) -> (*mut u8, u32) {
        if len == 0 {
            return (self.data, bytes);
        }
        let padded = len.next_multiple_of(LINE) as u32;
        let offset = bytes & (self.data_len - 1);
        let left = self.data_len - offset;
        let (offset, skipped) = if padded <= left { (offset, 0) } else { (0, left) };
        (self.data.wrapping_add(offset as usize), bytes.wrapping_add(skipped + padded))
    }

    fn released(&self) -> Position {
        Position::from_bits(self.control.released.load(Ordering::Acquire))
    }

    /// The longest body: one that fits into an empty ring wherever that stands.
    #[inline]
    pub fn longest_body(&self) -> usize {
        self.data_len as usize / 2
    }
}

pub struct Producer {
    ring: Ring,
    next: Position,
    /// The consumer's position when it was last read; it is read only when this leaves no room.
    released: Position,
    starved: bool,
}

impl Producer {
    pub fn new(ring: Ring) -> Producer {
        Producer { ring, next: ring.released(), released: ring.released(), starved: false }
    }

    pub fn position(&self) -> Position {
        self.next
    }

    pub fn longest_body(&self) -> usize {
        self.ring.longest_body()
    }

    /// Whether every frame has been released.
    pub fn is_drained(&self) -> bool {
        self.ring.released() == self.next
    }

    /// After a frame: whether the consumer has to be told of it.
    #[inline(always)]
    pub fn is_unwatched(&self) -> bool {
        std::sync::atomic::compiler_fence(Ordering::SeqCst);
        self.ring.control.unwatched.0.load(Ordering::Relaxed) != 0
    }

    /// Takes the consumer's mark away. The caller then tells it to poll again.
    pub fn ask_to_watch(&self) {
        self.ring.control.unwatched.0.store(0, Ordering::Relaxed);
    }

    /// Space for a frame, or `None` until the consumer releases some. Asking twice is harmless.
    #[inline(always)]
    pub fn reserve(&mut self, body_len: usize) -> Option<Space> {
        assert!(body_len <= self.ring.longest_body());
        let (body, end) = self.ring.place(self.next.bytes, body_len);
        (self.fits(end) || self.fits_by_now(end))
            .then(|| Space { head: self.ring.slot(self.next.frames).head.get().cast(), body })
    }

    /// Publishes the frame for which room was reserved. Its body may be shorter than was asked for
    /// only if it was reserved again at that length.
    #[inline(always)]
    pub fn publish(&mut self, head_len: usize, body_len: usize) {
        let slot = self.ring.slot(self.next.frames);
        self.next = Position {
            frames: self.next.frames.wrapping_add(1),
            bytes: self.ring.place(self.next.bytes, body_len).1,
        };
        slot.lengths.store((head_len << 24 | body_len) as u32, Ordering::Relaxed);
        slot.stamp.store(self.next.frames, Ordering::Release);
        // The consumer has read that line, so a store to it would wait for the other core.
        pmrt_base::copy::prepare_write(
            std::ptr::from_ref(self.ring.slot(self.next.frames.wrapping_add(AHEAD))).cast(),
        );
    }

    #[inline]
    fn fits(&self, end: u32) -> bool {
        self.next.frames.wrapping_sub(self.released.frames) < self.ring.slot_count
            && end.wrapping_sub(self.released.bytes) <= self.ring.data_len
    }

    fn fits_by_now(&mut self, end: u32) -> bool {
        self.released = self.ring.released();
        let fits = self.fits(end);
        if self.starved == fits {
            self.starved = !fits;
            self.ring.control.starved.store(self.starved.into(), Ordering::Relaxed);
        }
        fits
    }
}

#[derive(Clone)]
pub struct Consumer {
    ring: Ring,
    next: Position,
    from: Endpoint,
}

impl Consumer {
    pub fn new(ring: Ring, from: Endpoint) -> Consumer {
        Consumer { ring, next: ring.released(), from }
    }

    pub fn sender(&self) -> Endpoint {
        self.from
    }

    pub fn mark_unwatched(&self) {
        self.ring.control.unwatched.0.store(1, Ordering::Relaxed);
        fence(Ordering::SeqCst);
    }

    pub fn is_unwatched(&self) -> bool {
        self.ring.control.unwatched.0.load(Ordering::Relaxed) != 0
    }

    #[inline(always)]
    pub fn has_frame(&self) -> bool {
        self.ring.slot(self.next.frames).stamp.load(Ordering::Acquire)
            == self.next.frames.wrapping_add(1)
    }

    #[inline(always)]
    pub fn peek(&self) -> Option<Frame> {
        self.has_frame().then(|| {
            let slot = self.ring.slot(self.next.frames);
            let lengths = slot.lengths.load(Ordering::Relaxed) as usize;
            // A peer with a wild pointer must not make us read outside the ring.
            let (head_len, body_len) =
                ((lengths >> 24).min(HEAD), (lengths & 0xff_ffff).min(self.ring.longest_body()));
            let body = self.ring.place(self.next.bytes, body_len).0;
            Frame { from: self.from, head: slot.head.get().cast(), head_len, body, body_len }
        })
    }

    /// For a consumer that has fallen behind: starts fetching a frame that is probably there.
    #[inline(always)]
    pub fn read_ahead(&self) {
        pmrt_base::copy::prepare_read(
            std::ptr::from_ref(self.ring.slot(self.next.frames.wrapping_add(AHEAD / 2))).cast(),
        );
    }

    /// Steps past the frame that `peek` gave last, whose body has this length.
    #[inline(always)]
    pub fn advance(&mut self, body_len: usize) {
        let bytes = self.ring.place(self.next.bytes, body_len).1;
        self.next = Position { frames: self.next.frames.wrapping_add(1), bytes };
    }

    /// Gives back the room of all frames that were stepped past. Returns whether the producer waits
    /// for room and should be woken.
    #[inline(always)]
    pub fn release(&self) -> bool {
        self.ring.control.released.store(self.next.to_bits(), Ordering::Release);
        std::sync::atomic::compiler_fence(Ordering::SeqCst);
        self.is_producer_starved()
    }

    pub fn position(&self) -> Position {
        self.next
    }

    #[inline]
    pub fn is_producer_starved(&self) -> bool {
        self.ring.control.starved.load(Ordering::Relaxed) != 0
    }

    /// The frames that have arrived and are unread.
    pub fn unread(&self) -> impl Iterator<Item = Frame> + use<> {
        let mut ahead = self.clone();
        let step = move || ahead.peek().inspect(|frame| ahead.advance(frame.body_len));
        std::iter::from_fn(step).take(self.ring.slot_count as usize)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use std::collections::VecDeque;

    /// A ring whose counters are about to wrap around.
    fn old_ring(slot_count: u32, data_len: usize) -> (Producer, Consumer) {
        let start = Position { frames: u32::MAX - 100, bytes: 0u32.wrapping_sub(50 * LINE as u32) };
        let slots = Vec::from_iter((0..slot_count).map(|_| Slot::default())).leak();
        // SAFETY: the parts are leaked, and get one producer and one consumer.
        let ring = unsafe {
            Ring::new(
                Box::leak(Box::default()),
                slots,
                vec![0; data_len].leak().as_mut_ptr(),
                data_len,
            )
        };
        for past in 1..=slot_count {
            let frame = start.frames - past;
            ring.slot(frame).stamp.store(frame + 1, Ordering::Relaxed);
        }
        let consumer = Consumer { ring, next: start, from: Endpoint::from_index(0) };
        consumer.release();
        (Producer { ring, next: start, released: start, starved: false }, consumer)
    }

    #[test]
    fn random_traffic_agrees_with_a_queue() {
        for seed in 0..50 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut producer, mut consumer) = old_ring(8, 1024);
            let mut model = VecDeque::<Vec<u8>>::new();
            for _ in 0..2000 {
                if random.bool() {
                    let body: Vec<u8> = (0..random.usize(..=512) * random.usize(..2))
                        .map(|_| random.u8(..))
                        .collect();
                    let Some(room) = producer.reserve(body.len()) else {
                        assert!(!model.is_empty(), "an empty ring has room, seed {seed}");
                        assert!(consumer.is_producer_starved());
                        continue;
                    };
                    // SAFETY: that much was reserved.
                    unsafe { room.body.copy_from(body.as_ptr(), body.len()) };
                    producer.publish(7, body.len());
                    model.push_back(body);
                } else if let Some(frame) = consumer.peek() {
                    // SAFETY: the frame is not yet released.
                    let body = unsafe { std::slice::from_raw_parts(frame.body, frame.body_len) };
                    assert_eq!(
                        (frame.head_len, body),
                        (7, &model.pop_front().unwrap()[..]),
                        "seed {seed}"
                    );
                    consumer.advance(frame.body_len);
                    consumer.release();
                }
                assert_eq!(consumer.unread().count(), model.len(), "seed {seed}");
            }
        }
    }
}
