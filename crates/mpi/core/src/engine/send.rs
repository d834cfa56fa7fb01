//! The start of a send: eagerly if it is short and has credit, and as an offer otherwise.

use super::outbox::{Outbox, Outgoing, cost, is_slight};
use super::rendezvous::REMOTE_CHUNK;
use super::requests::{Request, Work};
use super::wire::{self, Head};
use super::{Engine, Goal};
use crate::check::{self, signature::Signature};
use crate::envelope::{Context, Envelope, Status};
use crate::failure::has_struck;
use pmrt_datatype::Buffer;
use pmrt_transport::{Channel, Endpoint, HEAD, Space};
use std::ops::Range;

/// From this length on it pays to let a network transport take the payload from where it lies.
const WORTH_A_COPY: usize = 512;

/// Where a message goes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Address {
    pub peer: Endpoint,
    pub envelope: Envelope,
    /// That of the collective call which sends it, if any does.
    pub signature: Signature,
    /// The communicator, as the sender knows it.
    pub home: Context,
}

/// All that a send needs.
#[derive(Clone)]
pub(crate) struct SendDescriptor {
    pub to: Address,
    pub data: Buffer,
    /// It may not complete before it is matched.
    pub synchronous: bool,
    /// The program may compute before it asks for the outcome.
    pub outlives_call: bool,
    /// What the checker sends with it.
    pub note: Option<Box<[u8]>>,
}

impl Engine {
    /// Sends a standard message whole, if that can be done now. It then needs no request.
    #[inline(always)]
    pub fn send_at_once(&mut self, to: &Address, data: &Buffer) -> bool {
        if has_struck() && self.refusal_of_send(&{ *to }).is_some() {
            return false;
        }
        self.outboxes.get_mut(to.peer).is_some_and(
            #[inline(always)]
            |outbox| {
                outbox.queue.is_empty()
                    && outbox.takes_eagerly(data.len())
                    && try_eager(&mut self.channel, outbox, to, data)
            },
        )
    }

    /// Starts a send for an active request.
    #[inline(never)]
    pub fn start_send(&mut self, request: Request, mut send: SendDescriptor) {
        if check::is_on() && send.note.is_none() {
            let (envelope, data) = (&send.to.envelope, &send.data);
            send.note =
                Some(check::messages::write_note(request, envelope, data, send.synchronous));
        }
        let (peer, len) = (send.to.peer, send.data.len());
        let outbox = self.outbox(peer);
        let lacks_credit = len <= outbox.eager_limit && !outbox.takes_eagerly(len);
        if !outbox.is_near {
            self.requests.mark_remote(request);
        }
        if lacks_credit {
            // A rank that only sends has not looked for its credit yet.
            self.progress(Goal::Everything);
        }
        if let Some(error) = has_struck().then(|| self.refusal_of_send(&send.to)).flatten() {
            return self.requests.complete(request, Status::EMPTY, Some(error));
        }
        if !(self.outbox(peer).queue.is_empty() && self.try_send(request, &send)) {
            let outbox = self.backlog(peer);
            let number = outbox.dequeued + outbox.queue.len();
            outbox.queue.push_back(Outgoing::Send(request));
            self.requests.entry(request).work = Work::Queued(send, number);
        }
    }

    /// Returns whether there was room.
    pub(super) fn send_queued(&mut self, request: Request) -> bool {
        let Work::Queued(send, number) =
            std::mem::replace(&mut self.requests.entry(request).work, Work::None)
        else {
            unreachable!("a queued send keeps its descriptor")
        };
        let sent = self.try_send(request, &send);
        if !sent {
            self.requests.entry(request).work = Work::Queued(send, number);
        }
        sent
    }

    /// Tries to take back an active send or receive. Its status will say whether that worked.
    pub fn cancel(&mut self, request: Request) {
        let withdrawn = match &self.requests.entry(request).work {
            Work::Posted(pattern, _) => self.posted.withdraw(pattern, &request),
            &Work::Queued(SendDescriptor { to, .. }, number) => {
                let outbox = self.outbox(to.peer);
                outbox.queue[number - outbox.dequeued] = Outgoing::Cancelled;
                true
            }
            &Work::Sending(serial) => return self.recall(serial),
            Work::None | Work::Task(..) => false,
        };
        if withdrawn {
            self.requests.complete(request, Status::CANCELLED, None);
        }
    }

    fn try_send(&mut self, request: Request, send: &SendDescriptor) -> bool {
        let (Address { peer, envelope, signature, .. }, data) = (send.to, &send.data);
        let outbox = self.outboxes.get_mut(peer).expect("the send was started");
        let (eager, eager_limit) = (outbox.takes_eagerly(data.len()), outbox.eager_limit);
        if eager && !send.synchronous {
            let sent = try_eager(&mut self.channel, outbox, &send.to, data);
            if sent {
                self.requests.complete(request, Status::EMPTY, None);
            }
            return sent;
        }
        let (serial, len) = (self.transfers.next_serial(), data.len());
        let starts = !outbox.is_near && outbox.rdma.is_none() && send.note.is_none();
        if starts && len > eager_limit.max(REMOTE_CHUNK) && cost(REMOTE_CHUNK) <= outbox.credit {
            let Some(space) = self.channel.reserve(peer, REMOTE_CHUNK) else { return false };
            outbox.credit -= cost(REMOTE_CHUNK);
            // SAFETY: the space is ours until it is published, and the message is longer than a chunk.
            unsafe {
                let head_len = Head::Start { envelope, signature, serial, len }.write(space.head);
                publish_packed(&mut self.channel, peer, (space, head_len), data, 0..REMOTE_CHUNK);
            }
            self.begin_outflow(serial, request, send, REMOTE_CHUNK, None);
            return true;
        }
        let (mut exposed, mut packed) = (None, None);
        let sent = if eager || is_slight(len) && send.note.is_none() {
            self.try_frame(peer, Head::Synchronous { envelope, signature, serial }, len, |room| {
                data.pack(0, room)
            })
        } else {
            // A short message may yet be moved out of its buffer, so it is not for pulling.
            packed = (len > eager_limit).then(|| self.pack_ahead(send)).flatten();
            let address = (packed.as_mut().map(Vec::as_mut_ptr).or(data.contiguous()))
                .filter(|_| len > eager_limit)
                .map_or(0, <*mut u8>::expose_provenance);
            let is_noted = send.note.is_some();
            exposed = if is_noted { None } else { self.expose(send, address) };
            let key = exposed.as_ref().map_or(&[][..], |exposed| &exposed.key);
            let body = send.note.as_deref().unwrap_or(key);
            let offer = Head::Offer { envelope, signature, serial, len, address, is_noted };
            self.try_frame(peer, offer, body.len(), |room| room.copy_from_slice(body))
        };
        if sent {
            self.outbox(peer).credit -= if eager && !is_slight(len) { cost(len) } else { 0 };
            self.begin_outflow(serial, request, send, 0, exposed);
            self.adopt_packed(serial, packed);
        }
        sent
    }
}

/// Publishes a frame whose body is these bytes of `data`, for a transport that takes them where they lie.
///
/// # Safety
/// The space was last reserved, for so many bytes, and has its head. The range lies in `data`.
pub(super) unsafe fn publish_packed(
    channel: &mut Channel,
    to: Endpoint,
    (space, head_len): (Space, usize),
    data: &Buffer,
    bytes: Range<usize>,
) {
    // SAFETY: the caller's promise.
    unsafe {
        if let Some(start) = data.contiguous() {
            let body = std::slice::from_raw_parts(start.add(bytes.start), bytes.len());
            return channel.publish_body(to, space, head_len, body);
        }
        data.pack_raw(bytes.start, space.body, bytes.len());
    }
    channel.publish(to, head_len, bytes.len());
}

#[inline(always)]
fn try_eager(channel: &mut Channel, outbox: &mut Outbox, to: &Address, data: &Buffer) -> bool {
    let len = data.len();
    let &Address { envelope, signature, .. } = to;
    let is_signed = signature != Signature::NONE;
    let head_len = if is_signed { wire::SIGNED_HEAD } else { wire::EAGER_HEAD };
    let (inline_len, body_len) = if len <= HEAD - head_len { (len, 0) } else { (0, len) };
    // SAFETY: it is given the head of a space.
    let write_head = |slot| unsafe {
        match is_signed {
            true => Head::Signed { envelope, signature }.write(slot),
            false => Head::Eager { envelope }.write(slot),
        }
    };
    let Some(space) = channel.reserve(to.peer, body_len) else { return false };
    outbox.credit -= cost(len);
    // SAFETY: the space is ours until it is published, and the payload goes where it fits.
    unsafe {
        if len >= WORTH_A_COPY
            && !outbox.is_near
            && let Some(start) = data.contiguous()
        {
            write_head(space.head);
            channel.publish_body(to.peer, space, head_len, std::slice::from_raw_parts(start, len));
            return true;
        }
        data.pack_raw(0, if body_len == 0 { space.head.add(head_len) } else { space.body }, len);
        write_head(space.head);
    }
    channel.publish(to.peer, head_len + inline_len, body_len);
    true
}
