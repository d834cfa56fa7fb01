//! What waits for room on the way to a peer, and the credit that bounds eager payload.
//!
//! Frames leave in the order in which they were queued, and nothing overtakes the queue, so messages
//! keep their order. Credit bounds payload, not envelopes: a send without credit becomes an offer.

use super::Engine;
use super::rdma::Read;
use super::rendezvous::Reach;
use super::requests::Request;
use super::wire::{Head, Serial};
use pmrt_base::copy::StreamWriter;
use pmrt_base::settings;
use pmrt_transport::net::ofi::Rdma;
use pmrt_transport::{Body, Endpoint, State};
use std::collections::VecDeque;

/// What an eager message costs beyond its payload, so that a flood of empty ones is held back too.
const OVERHEAD: usize = 96;

/// Over a network an offer costs a round trip, so by default all that fits one frame goes without.
const REMOTE_EAGER_LIMIT: usize = 64 << 10;

const LEAST_WINDOW: usize = 128 << 10;
const WINDOW_BETWEEN_JOBS: usize = 1 << 20;

/// What the settings say about eager sends.
pub(super) struct EagerLimits {
    has_sync_sends: bool,
    near: usize,
    remote: usize,
}

impl EagerLimits {
    pub fn from_settings() -> EagerLimits {
        let near = settings::EAGER_LIMIT.bytes();
        let remote = if settings::EAGER_LIMIT.is_set() { near } else { REMOTE_EAGER_LIMIT };
        let has_sync_sends = settings::SYNC_SENDS.is_on() || crate::check::is_on();
        EagerLimits { has_sync_sends, near, remote }
    }
}

pub(super) enum Outgoing {
    /// A request whose descriptor is in its entry.
    Send(Request),
    Frame(Head, Box<[u8]>),
    Cancelled,
}

pub(super) struct Outbox {
    pub queue: VecDeque<Outgoing>,
    /// How many have left the queue, which gives each a number that stays.
    pub dequeued: usize,
    /// Accepted messages whose chunks are still to be sent.
    pub streams: VecDeque<Serial>,
    /// The peer's messages that the network is reading for us.
    pub reads: Vec<Read>,
    /// What we may still send eagerly.
    pub credit: usize,
    /// The longest message that we may send so.
    pub eager_limit: usize,
    /// Credit beyond the window, granted to end a standstill.
    pub gifts: usize,
    /// What the peer has spent here and not got back.
    owed: usize,
    listed: bool,
    /// How much eager payload may lie unmatched, in either direction.
    pub window: usize,
    pub longest_body: usize,
    pub is_near: bool,
    pub reach: Reach,
    pub rdma: Option<Rdma>,
    pub writer: StreamWriter,
}

impl Outbox {
    #[inline(always)]
    pub fn takes_eagerly(&self, len: usize) -> bool {
        len <= self.eager_limit && cost(len) <= self.credit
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
    /// It is made at the first contact.
    #[inline(always)]
    pub(super) fn outbox(&mut self, peer: Endpoint) -> &mut Outbox {
        if self.outboxes.get(peer).is_none() {
            self.open_outbox(peer);
        }
        self.outboxes.get_mut(peer).expect("it is there by now")
    }

    #[cold]
    fn open_outbox(&mut self, peer: Endpoint) {
        let endpoints = self.process.endpoints();
        let (is_near, longest_body) = (endpoints.is_near(peer), self.channel.longest_body(peer));
        let window = match endpoints.own_rank(peer) {
            // Without credit every send is an offer, which waits for its receive.
            _ if self.limits.has_sync_sends => 0,
            Some(_) => ((32 << 20) / self.process.size()).clamp(LEAST_WINDOW, 4 << 20),
            None => WINDOW_BETWEEN_JOBS,
        };
        let eager_limit = if is_near { self.limits.near } else { self.limits.remote };
        let outbox = Outbox {
            queue: VecDeque::new(),
            dequeued: 0,
            streams: VecDeque::new(),
            reads: Vec::new(),
            credit: window,
            eager_limit: eager_limit.min(longest_body),
            gifts: 0,
            owed: 0,
            listed: false,
            window,
            longest_body,
            is_near,
            reach: Reach::Untried,
            rdma: endpoints.own_rank(peer).filter(|_| !is_near).and_then(|_| self.process.rdma()),
            writer: StreamWriter::default(),
        };
        self.outboxes.insert(peer, outbox);
    }

    /// The outbox of `peer`, for adding to it.
    pub(super) fn backlog(&mut self, peer: Endpoint) -> &mut Outbox {
        if !std::mem::replace(&mut self.outbox(peer).listed, true) {
            self.backlogged.push(peer);
        }
        self.outbox(peer)
    }

    /// Sends a frame without a body, now or when there is room.
    pub(crate) fn tell(&mut self, peer: Endpoint, head: Head) {
        self.post(peer, head, 0, &mut |_| ());
    }

    /// Sends a frame whose body is both parts, now or when there is room.
    pub fn post_active(&mut self, peer: Endpoint, head: Head, parts: [&[u8]; 2], can_wait: bool) {
        let [start, rest] = parts;
        if crate::failure::health::has_failed(peer) {
            return;
        }
        let is_next = self.outbox(peer).queue.is_empty();
        match is_next.then(|| self.channel.reserve(peer, start.len() + rest.len())).flatten() {
            // SAFETY: the space is ours until it is published, and takes both parts.
            Some(space) => unsafe {
                space.body.copy_from_nonoverlapping(start.as_ptr(), start.len());
                let body = Body { written: start.len(), rest, can_wait };
                self.channel.publish_body(peer, space, head.write(space.head), body);
            },
            None => {
                self.backlog(peer).queue.push_back(Outgoing::Frame(head, parts.concat().into()))
            }
        }
    }

    /// Whether this rank can go without leaving a peer to wait for it.
    pub fn is_flushed(&self) -> bool {
        let has_left = |peer: Endpoint| self.process.endpoints().state(peer) != State::Alive;
        self.backlogged.iter().copied().chain(self.transfers.receivers()).all(has_left)
    }

    /// Whether no frame waits for room on the way to a process that lives.
    pub fn has_sent_all_frames(&self) -> bool {
        self.backlogged.iter().all(|&peer| self.process.endpoints().state(peer) != State::Alive)
    }

    /// An eager message from `peer` has left our buffers.
    #[inline(always)]
    pub(super) fn repay(&mut self, peer: Endpoint, payload: usize) {
        let outbox = self.outbox(peer);
        outbox.owed += cost(payload);
        if outbox.owed >= outbox.window / 4 {
            let bytes = std::mem::take(&mut outbox.owed);
            self.tell(peer, Head::Credit { bytes });
        }
    }

    /// Sends what has room. Returns whether there was any.
    #[inline(never)]
    pub(super) fn pump(&mut self) -> bool {
        let (mut moved, mut at) = (false, 0);
        while let Some(&peer) = self.backlogged.get(at) {
            moved |= !self.outbox(peer).reads.is_empty() && self.end_reads(peer);
            while let Some(outgoing) = self.outbox(peer).queue.pop_front() {
                let sent = match &outgoing {
                    Outgoing::Send(request) => self.send_queued(*request),
                    Outgoing::Cancelled => true,
                    Outgoing::Frame(head, body) => {
                        self.try_frame(peer, *head, body.len(), |room| room.copy_from_slice(body))
                    }
                };
                if !sent {
                    self.outbox(peer).queue.push_front(outgoing);
                    break;
                }
                self.outbox(peer).dequeued += 1;
                moved = true;
            }
            moved |= self.outbox(peer).queue.is_empty() && self.stream(peer);
            let outbox = self.outbox(peer);
            outbox.listed =
                !(outbox.queue.is_empty() && outbox.streams.is_empty() && outbox.reads.is_empty());
            if outbox.listed {
                at += 1;
            } else {
                self.backlogged.swap_remove(at);
            }
        }
        self.requests.stirred |= moved;
        moved
    }

    /// Returns whether there was room.
    #[inline]
    pub(super) fn try_frame(
        &mut self,
        peer: Endpoint,
        head: Head,
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> bool {
        let Some(room) = self.channel.reserve(peer, len) else { return false };
        // SAFETY: the room is ours until it is published, and is never uninitialized.
        let head_len = unsafe {
            fill(std::slice::from_raw_parts_mut(room.body, len));
            head.write(room.head)
        };
        self.channel.publish(peer, head_len, len);
        true
    }

    pub(super) fn post(
        &mut self,
        peer: Endpoint,
        head: Head,
        len: usize,
        fill: &mut dyn FnMut(&mut [u8]),
    ) {
        if !(crate::failure::health::has_failed(peer)
            || self.outbox(peer).queue.is_empty() && self.try_frame(peer, head, len, &mut *fill))
        {
            let mut body = vec![0; len].into_boxed_slice();
            fill(&mut body);
            self.backlog(peer).queue.push_back(Outgoing::Frame(head, body));
        }
    }
}
