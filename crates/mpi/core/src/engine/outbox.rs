//! What waits for room in the ring to a peer, and the credit that bounds eager payload.
//!
//! Frames leave in the order in which they were queued, and nothing overtakes the queue, so messages
//! keep their order. Credit bounds payload, not envelopes: a send without credit becomes an offer.

use super::Engine;
use super::requests::Request;
use super::wire::{Head, Serial};
use std::collections::VecDeque;

/// What an eager message costs beyond its payload, so that a flood of empty ones is held back too.
const OVERHEAD: usize = 96;

pub(super) enum Outgoing {
    /// A request whose letter is in its entry.
    Send(Request),
    Frame(Head, Box<[u8]>),
}

pub(super) struct Outbox {
    pub queue: VecDeque<Outgoing>,
    /// Accepted messages whose chunks are still to be sent.
    pub streams: VecDeque<Serial>,
    /// What we may still send eagerly.
    pub credit: usize,
    /// The longest message that we may send so.
    pub eager_limit: usize,
    /// Credit beyond the window, granted to end a standstill.
    pub gifts: usize,
    /// What the peer has spent here and not got back.
    owed: usize,
    listed: bool,
}

impl Outbox {
    pub fn new(credit: usize, eager_limit: usize) -> Outbox {
        Outbox {
            queue: VecDeque::new(),
            streams: VecDeque::new(),
            credit,
            eager_limit,
            gifts: 0,
            owed: 0,
            listed: false,
        }
    }
}

#[inline]
pub(super) fn cost(payload: usize) -> usize {
    payload + OVERHEAD
}

/// Whether a message takes no more room than its envelope. If its sender waits for the match anyway,
/// it then needs no credit.
#[inline]
pub(super) fn is_slight(payload: usize) -> bool {
    payload <= super::wire::INLINE
}

impl Engine {
    /// The outbox of `peer`, for adding to it.
    pub(super) fn backlog(&mut self, peer: usize) -> &mut Outbox {
        let outbox = &mut self.outboxes[peer];
        if !outbox.listed {
            outbox.listed = true;
            self.backlogged.push(peer);
        }
        outbox
    }

    /// Sends a frame without a body, now or when there is room.
    pub(super) fn tell(&mut self, peer: usize, head: Head) {
        self.post(peer, head, 0, &mut |_| ());
    }

    pub fn post_active(
        &mut self,
        peer: usize,
        handler: u64,
        len: usize,
        fill: &mut dyn FnMut(&mut [u8]),
    ) {
        self.post(peer, Head::Active { handler }, len, fill);
    }

    pub fn longest_body(&self) -> usize {
        self.channel.longest_body()
    }

    /// How many frames wait for room in the ring to `peer`.
    pub fn queued_for(&self, peer: usize) -> usize {
        self.outboxes[peer].queue.len()
    }

    /// Whether this rank can go without leaving a peer to wait for it.
    pub fn is_flushed(&self) -> bool {
        let has_left = |peer: usize| self.process.has_left(peer);
        self.backlogged.iter().copied().chain(self.transfers.receivers()).all(has_left)
    }

    /// An eager message from `peer` has left our buffers.
    #[inline(always)]
    pub(super) fn repay(&mut self, peer: usize, payload: usize) {
        let outbox = &mut self.outboxes[peer];
        outbox.owed += cost(payload);
        if outbox.owed >= self.window / 4 {
            let bytes = std::mem::take(&mut outbox.owed);
            self.tell(peer, Head::Credit { bytes });
        }
    }

    /// Sends what has room. Returns whether there was any.
    #[inline(never)]
    pub(super) fn pump(&mut self) -> bool {
        let (mut moved, mut at) = (false, 0);
        while let Some(&peer) = self.backlogged.get(at) {
            while let Some(outgoing) = self.outboxes[peer].queue.pop_front() {
                let sent = match &outgoing {
                    Outgoing::Send(request) => self.send_queued(*request),
                    Outgoing::Frame(head, body) => {
                        self.try_frame(peer, *head, body.len(), |room| room.copy_from_slice(body))
                    }
                };
                if !sent {
                    self.outboxes[peer].queue.push_front(outgoing);
                    break;
                }
                moved = true;
            }
            moved |= self.outboxes[peer].queue.is_empty() && self.stream(peer);
            let outbox = &mut self.outboxes[peer];
            outbox.listed = !(outbox.queue.is_empty() && outbox.streams.is_empty());
            if outbox.listed {
                at += 1;
            } else {
                self.backlogged.swap_remove(at);
            }
        }
        self.requests.stirred |= moved;
        moved
    }

    /// Returns whether the ring had room.
    #[inline]
    pub(super) fn try_frame(
        &mut self,
        peer: usize,
        head: Head,
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> bool {
        let Some(room) = self.channel.reserve(peer, len) else { return false };
        // SAFETY: the room is ours until it is published, and shared memory is never uninitialized.
        let head_len = unsafe {
            fill(std::slice::from_raw_parts_mut(room.body, len));
            head.write(room.head)
        };
        self.channel.publish(peer, head_len, len);
        true
    }

    fn post(&mut self, peer: usize, head: Head, len: usize, fill: &mut dyn FnMut(&mut [u8])) {
        if !(self.outboxes[peer].queue.is_empty() && self.try_frame(peer, head, len, &mut *fill)) {
            let mut body = vec![0; len].into_boxed_slice();
            fill(&mut body);
            self.backlog(peer).queue.push_back(Outgoing::Frame(head, body));
        }
    }
}
