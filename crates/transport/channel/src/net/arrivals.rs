//! Frames that have come over the network, from their first byte until their port takes them.

use super::landing::Gap;
use super::port::cost;
use crate::endpoint::Endpoint;
use crate::interface::{Frame, HEAD, LINE, Port};
use std::collections::VecDeque;
use std::sync::atomic::{AtomicU32, Ordering};

pub(super) const LONGEST_BODY: usize = 64 << 10;
/// The lengths of buffers, which are used again. The allocator is slow to align short ones, and would give
/// long ones back to the kernel.
const CLASSES: [usize; 5] = [256, 1 << 10, 4 << 10, 16 << 10, LONGEST_BODY];
/// Of each class.
const MOST_SPARES: usize = 32;

#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct Line(#[expect(dead_code, reason = "read through pointers")] [u8; LINE]);

pub(super) type Buffer = Vec<Line>;

/// A frame in this process's own memory.
#[repr(C, align(16))]
pub(super) struct Arrival {
    head: [u8; HEAD],
    head_len: usize,
    pub from: Endpoint,
    pub body_len: usize,
    /// What it takes of its sender's window.
    pub cost: u64,
    /// The part of the body that has not come.
    pub gap: Gap,
    body: Buffer,
}

impl Arrival {
    pub fn frame(&self) -> Frame {
        Frame {
            from: self.from,
            head: self.head.as_ptr().cast_mut(),
            head_len: self.head_len,
            body: self.body.as_ptr().cast_mut().cast(),
            body_len: self.body_len,
        }
    }

    /// Its buffer, if it has one.
    pub fn into_spare(self) -> Option<Buffer> {
        (self.body_len > 0).then_some(self.body)
    }
}

fn class_of(len: usize) -> usize {
    CLASSES.iter().filter(|&&room| room < len).count()
}

pub(super) struct Arrivals {
    pub queues: [VecDeque<Arrival>; Port::COUNT],
    /// A bit for each port whose queue is not empty, for those who do not hold the network's lock.
    waiting: &'static AtomicU32,
    pub listeners: [Option<fn()>; Port::COUNT],
    spares: [Vec<Buffer>; CLASSES.len()],
}

impl Arrivals {
    pub fn new(waiting: &'static AtomicU32) -> Arrivals {
        let (queues, listeners, spares) = Default::default();
        Arrivals { queues, waiting, listeners, spares }
    }

    /// A frame whose body, of at most [`LONGEST_BODY`], is still to come.
    pub fn begin(&mut self, from: Endpoint, head: &[u8], body_len: usize) -> Arrival {
        let class = class_of(body_len);
        let mut body = match body_len {
            0 => Buffer::new(),
            _ => self.spares[class]
                .pop()
                .unwrap_or_else(|| Buffer::with_capacity(CLASSES[class] / LINE)),
        };
        // SAFETY: the buffer is that long, and nobody reads it before the frame is whole.
        let gap = unsafe { Gap::new(body.as_mut_ptr().cast(), body_len) };
        let (head_len, cost) = (head.len(), cost(body_len));
        let mut arrival = Arrival { head: [0; HEAD], head_len, from, body_len, cost, gap, body };
        arrival.head[..head_len].copy_from_slice(head);
        arrival
    }

    pub fn push(&mut self, port: Port, arrival: Arrival) {
        let queue = &mut self.queues[port.index()];
        if queue.is_empty() {
            self.waiting.fetch_or(1 << port.index(), Ordering::SeqCst);
        }
        queue.push_back(arrival);
        self.listeners[port.index()].inspect(|listener| listener());
    }

    /// Appends a port's frames to `taken`, and gets back the buffers that it has read.
    pub fn take(&mut self, port: Port, taken: &mut VecDeque<Arrival>, spares: &mut Vec<Buffer>) {
        while let Some(buffer) = spares.pop() {
            let kept = &mut self.spares[class_of(buffer.capacity() * LINE)];
            kept.extend((kept.len() < MOST_SPARES).then_some(buffer));
        }
        let queue = &mut self.queues[port.index()];
        if !queue.is_empty() {
            if taken.is_empty() {
                std::mem::swap(taken, queue)
            } else {
                taken.append(queue)
            }
            self.waiting.fetch_and(!(1 << port.index()), Ordering::Relaxed);
        }
    }
}
