//! The start of a send: eagerly if it is short and has credit, and as an offer otherwise.

use super::Engine;
use super::outbox::{Outgoing, cost, is_slight};
use super::requests::{Request, Work};
use super::wire::{self, Head};
use crate::envelope::{Envelope, Status};
use pmrt_datatype::Buffer;

/// Where a message goes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Address {
    pub peer: usize,
    pub envelope: Envelope,
}

/// All that a send needs.
#[derive(Clone)]
pub(crate) struct Letter {
    pub to: Address,
    pub data: Buffer,
    /// It may not complete before it is matched.
    pub synchronous: bool,
}

impl Engine {
    /// Sends a standard message whole, if that can be done now. It then needs no request.
    #[inline(always)]
    pub fn send_at_once(&mut self, to: &Address, data: &Buffer) -> bool {
        self.outboxes[to.peer].queue.is_empty()
            && self.is_eager(to.peer, data)
            && self.try_eager(to, data)
    }

    /// Starts a send for an active request.
    #[inline(never)]
    pub fn start_send(&mut self, request: Request, letter: Letter) {
        let peer = letter.to.peer;
        if letter.data.len() <= self.outboxes[peer].eager_limit
            && !self.is_eager(peer, &letter.data)
        {
            // A rank that only sends has not looked for its credit yet.
            self.progress(None);
        }
        if !(self.outboxes[peer].queue.is_empty() && self.try_send(request, &letter)) {
            self.requests.entry(request).work = Work::Queued(letter);
            self.backlog(peer).queue.push_back(Outgoing::Send(request));
        }
    }

    /// Returns whether the ring had room.
    pub(super) fn send_queued(&mut self, request: Request) -> bool {
        let Work::Queued(letter) =
            std::mem::replace(&mut self.requests.entry(request).work, Work::None)
        else {
            unreachable!("a queued send keeps its letter")
        };
        let sent = self.try_send(request, &letter);
        if !sent {
            self.requests.entry(request).work = Work::Queued(letter);
        }
        sent
    }

    /// Tries to take back an active send or receive. Its status will say whether that worked.
    pub fn cancel(&mut self, request: Request) {
        let withdrawn = match &self.requests.entry(request).work {
            Work::Posted(pattern, _) => self.posted.withdraw(pattern, &request),
            Work::Queued(letter) => {
                let queue = &mut self.outboxes[letter.to.peer].queue;
                let at = queue.iter().position(
                    |queued| matches!(queued, Outgoing::Send(other) if *other == request),
                );
                at.and_then(|at| queue.remove(at)).is_some()
            }
            &Work::Sending(serial) => return self.recall(serial),
            Work::None | Work::Task(..) => false,
        };
        if withdrawn {
            self.requests.complete(request, Status::CANCELLED, None);
        }
    }

    #[inline(always)]
    fn is_eager(&self, peer: usize, data: &Buffer) -> bool {
        data.len() <= self.outboxes[peer].eager_limit
            && cost(data.len()) <= self.outboxes[peer].credit
    }

    #[inline(always)]
    fn try_eager(&mut self, to: &Address, data: &Buffer) -> bool {
        let len = data.len();
        let (inline_len, body_len) = if len <= wire::INLINE { (len, 0) } else { (0, len) };
        let Some(room) = self.channel.reserve(to.peer, body_len) else { return false };
        // SAFETY: the room is ours until it is published, and the payload goes where it fits.
        unsafe {
            data.pack_raw(
                0,
                if body_len == 0 { room.head.add(wire::EAGER_HEAD) } else { room.body },
                len,
            );
            Head::Eager { envelope: to.envelope }.write(room.head);
        }
        self.channel.publish(to.peer, wire::EAGER_HEAD + inline_len, body_len);
        self.outboxes[to.peer].credit -= cost(len);
        true
    }

    fn try_send(&mut self, request: Request, letter: &Letter) -> bool {
        let (Address { peer, envelope }, data) = (letter.to, &letter.data);
        let eager = self.is_eager(peer, data);
        if eager && !letter.synchronous {
            let sent = self.try_eager(&letter.to, data);
            if sent {
                self.requests.complete(request, Status::EMPTY, None);
            }
            return sent;
        }
        let (serial, len) = (self.transfers.next_serial(), data.len());
        let sent = if eager || is_slight(len) {
            self.try_frame(peer, Head::Synchronous { envelope, serial }, len, |room| {
                data.pack(0, room)
            })
        } else {
            // A short message may yet be moved out of its buffer, so it is not for pulling.
            let address = data
                .contiguous()
                .filter(|_| len > self.outboxes[peer].eager_limit)
                .map_or(0, <*mut u8>::expose_provenance);
            self.try_frame(peer, Head::Offer { envelope, serial, len, address }, 0, |_| ())
        };
        if sent {
            self.outboxes[peer].credit -= if eager && !is_slight(len) { cost(len) } else { 0 };
            self.begin_outflow(serial, request, letter);
        }
        sent
    }
}
