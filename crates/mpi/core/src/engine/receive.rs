//! Where receives and messages meet: whichever comes first waits in its queue for the other.

use super::Engine;
use super::matching::Named;
use super::outbox::is_slight;
use super::rendezvous::Origin;
use super::requests::{Request, Work};
use super::sink::Sink;
use super::wire::{Head, INLINE, Serial};
use crate::check::{self, signature::Signature};
use crate::envelope::{Envelope, Plane, Status};
use crate::failure::has_struck;
use pmrt_datatype::Buffer;
use pmrt_transport::Endpoint;
use std::io::{self, Write};

/// The memory of unmatched envelopes at which the user is told of them.
const WORRYING_MEMORY: usize = 128 << 20;

/// A message that has arrived and is not yet matched.
pub(crate) struct Arrival {
    pub from: Endpoint,
    pub len: usize,
    pub signature: Signature,
    /// Present if the sender waits to hear of the match.
    pub serial: Option<Serial>,
    payload: Payload,
}

enum Payload {
    Short([u8; INLINE]),
    Long(Box<[u8]>),
    /// Still with the sender, in one piece at this address unless that is 0, and under this key.
    Offered(usize, Box<[u8]>),
    /// The first chunk. The rest is still with the sender.
    Started(Box<[u8]>),
}

impl Payload {
    fn start(&self) -> &[u8] {
        if let Payload::Started(start) = self { start } else { &[] }
    }
}

impl Arrival {
    pub(super) fn offer(
        (from, serial): (Endpoint, Serial),
        signature: Signature,
        len: usize,
        (address, key): (usize, &[u8]),
    ) -> Arrival {
        Arrival {
            from,
            len,
            signature,
            serial: Some(serial),
            payload: Payload::Offered(address, key.into()),
        }
    }

    fn eager(
        from: Endpoint,
        serial: Option<Serial>,
        signature: Signature,
        bytes: &[u8],
    ) -> Arrival {
        let payload = if bytes.len() <= INLINE {
            let mut short = [0; INLINE];
            short[..bytes.len()].copy_from_slice(bytes);
            Payload::Short(short)
        } else {
            let mut long = Box::<[u8]>::new_uninit_slice(bytes.len());
            // SAFETY: the copy fills the new allocation exactly.
            Payload::Long(unsafe {
                pmrt_base::copy::copy(bytes.as_ptr(), long.as_mut_ptr().cast(), bytes.len());
                long.assume_init()
            })
        };
        Arrival { from, len: bytes.len(), signature, serial, payload }
    }
}

impl Named for Arrival {
    type Name = (Endpoint, Serial);

    fn name(&self) -> Option<(Endpoint, Serial)> {
        Some((self.from, self.serial?))
    }
}

/// Which messages a receive accepts.
#[derive(Clone, Copy)]
pub(crate) struct Selector {
    pub pattern: Envelope,
    /// Whether they may come from another host.
    pub is_remote: bool,
}

impl Engine {
    /// Starts a receive for an active request.
    #[inline(always)]
    pub fn start_receive(&mut self, request: Request, selector: Selector, sink: Sink) {
        let Selector { pattern, is_remote } = selector;
        if is_remote {
            self.requests.mark_remote(request);
        }

        if self.unexpected.is_empty() && !has_struck() {
            self.post_receive(request, pattern, sink);
        } else {
            self.match_or_post(request, pattern, sink);
        }
    }

    #[inline(never)]
    fn match_or_post(&mut self, request: Request, pattern: Envelope, sink: Sink) {
        if let Some(error) = has_struck().then(|| self.refusal_of_receive(&pattern)).flatten() {
            return self.requests.complete(request, Status::EMPTY, Some(error));
        }
        match self.unexpected.take(&pattern) {
            Some((envelope, arrival)) => self.deliver(request, sink, envelope, arrival),
            None => self.post_receive(request, pattern, sink),
        }
    }

    #[inline(always)]
    fn post_receive(&mut self, request: Request, pattern: Envelope, sink: Sink) {
        self.posted.push(pattern, request);
        // There is no work yet, and a call to drop it would keep the new work from being built in place.
        let work = &mut self.requests.entry(request).work;
        std::mem::forget(std::mem::replace(work, Work::Posted(pattern, sink)));
    }

    /// A blocking receive in an engine with nothing else to do needs no request and no queue: it
    /// watches its sender's ring for a moment, and takes an eager message that fits straight out.
    #[inline(always)]
    pub fn receive_at_once(
        &mut self,
        from: Endpoint,
        (pattern, signature): (&Envelope, Signature),
        into: &Buffer,
    ) -> Option<Status> {
        let idle =
            self.posted.is_empty() && self.unexpected.is_empty() && self.backlogged.is_empty();
        if !(idle && self.transfers.is_empty()) || has_struck() {
            return None;
        }
        let source = self.channel.ring_from(from)?;
        let frame = self.process.watch(
            #[inline(always)]
            || self.channel.peek(source),
        )?;
        // SAFETY: the frame is not yet released.
        let (envelope, payload) = match unsafe { Head::read_with_payload(&frame) } {
            (Head::Eager { envelope }, payload) if signature == Signature::NONE => {
                (envelope, payload)
            }
            // Anything that the checker would look at takes the long way.
            (Head::Signed { envelope, signature: theirs }, payload)
                if signature != Signature::NONE
                    && theirs == signature
                    && payload.len() == into.len() =>
            {
                (envelope, payload)
            }
            _ => return None,
        };
        if !pattern.accepts(&envelope) || payload.len() > into.len() {
            return None;
        }
        let len = payload.len();
        into.unpack(0, payload);
        self.channel.consume(source, frame.body_len);
        self.channel.release(source);
        self.repay(from, len);
        Some(envelope.status(len))
    }

    /// What a receive with this pattern would get now.
    pub fn probe(&mut self, selector: &Selector) -> Option<Status> {
        let pattern = &selector.pattern;
        self.probes_network = selector.is_remote;
        self.unexpected.peek(pattern).map(|(envelope, arrival)| envelope.status(arrival.len))
    }

    /// Takes that message out of matching, for `deliver`.
    pub fn claim(&mut self, selector: &Selector) -> Option<(Envelope, Arrival)> {
        self.probes_network = selector.is_remote;
        self.unexpected.take(&selector.pattern)
    }

    /// Gives a message to the receive that matched it.
    #[inline]
    pub fn deliver(&mut self, request: Request, sink: Sink, envelope: Envelope, arrival: Arrival) {
        self.deliver_from((request, sink), envelope, arrival, &[]);
    }

    /// `start` is an offered message's first chunk, if that is still in its frame.
    #[inline(never)]
    fn deliver_from(
        &mut self,
        (request, sink): (Request, Sink),
        envelope: Envelope,
        arrival: Arrival,
        start: &[u8],
    ) {
        let Arrival { from, len, signature, serial, payload } = arrival;
        self.compare_calls(from, &envelope, signature);
        note_if_short(from, &envelope, signature, [len, sink.room()]);
        let bytes = match &payload {
            Payload::Short(bytes) => &bytes[..len],
            Payload::Long(bytes) => bytes,
            Payload::Offered(..) | Payload::Started(_) => {
                let origin = match &payload {
                    Payload::Offered(address, key) => Origin { address: *address, key, start },
                    _ => Origin { address: 0, key: &[], start: payload.start() },
                };
                let (outcome, serial) = (sink.fit(&envelope, len), serial.expect("it is offered"));
                if check::is_on()
                    && let Some(clock) =
                        check::messages::on_match(request, &envelope, (from, serial))
                {
                    self.post(from, Head::Clock, clock.len(), &mut |it| it.copy_from_slice(&clock));
                }
                if !self.outbox(from).is_near {
                    self.requests.mark_remote(request);
                }
                self.begin_inflow((from, serial), origin, request, sink, outcome);
                return self.repay_start(from, origin.start);
            }
        };
        let (status, error) = sink.fit(&envelope, len);
        sink.put(0, &bytes[..status.bytes]);
        self.requests.complete(request, status, error);
        self.settle(from, len, serial);
    }

    #[inline(always)]
    pub(super) fn on_eager(
        &mut self,
        from: Endpoint,
        envelope: Envelope,
        bytes: &[u8],
        serial: Option<Serial>,
        signature: Signature,
    ) {
        self.compare_calls(from, &envelope, signature);
        let Some(request) = self.posted.take(&envelope) else {
            return self.keep(envelope, Arrival::eager(from, serial, signature, bytes));
        };
        let work = &mut self.requests.entry(request).work;
        let Work::Posted(_, sink) = work else { unreachable!("it was posted") };
        note_if_short(from, &envelope, signature, [bytes.len(), sink.room()]);
        let (status, error) = sink.fit(&envelope, bytes.len());
        sink.put(0, &bytes[..status.bytes]);
        if sink.plain().is_some() {
            // It owns nothing, and dropping it would be a call.
            std::mem::forget(std::mem::replace(work, Work::None));
        }
        self.requests.complete(request, status, error);
        self.settle(from, bytes.len(), serial);
    }

    #[inline(never)]
    pub(super) fn on_signed(
        &mut self,
        from: Endpoint,
        envelope: Envelope,
        bytes: &[u8],
        signature: Signature,
    ) {
        self.on_eager(from, envelope, bytes, None, signature);
    }

    /// Compares a collective call that has just been recorded with a message that has come before it.
    #[inline]
    pub fn compare_early(&mut self, pattern: &Envelope) {
        if !self.unexpected.is_empty()
            && let Some(&(envelope, Arrival { from, signature, .. })) =
                self.unexpected.peek(pattern)
        {
            self.compare_calls(from, &envelope, signature);
        }
    }

    /// `start` is the first chunk, or empty.
    pub(super) fn on_offer(&mut self, envelope: Envelope, mut arrival: Arrival, start: &[u8]) {
        let Some(request) = self.posted.take(&envelope) else {
            if !start.is_empty() {
                arrival.payload = Payload::Started(start.into());
            }
            self.compare_calls(arrival.from, &envelope, arrival.signature);
            return self.keep(envelope, arrival);
        };
        let Work::Posted(_, sink) =
            std::mem::replace(&mut self.requests.entry(request).work, Work::None)
        else {
            unreachable!("it was posted")
        };
        self.deliver_from((request, sink), envelope, arrival, start);
    }

    fn repay_start(&mut self, from: Endpoint, start: &[u8]) {
        if !start.is_empty() {
            self.repay(from, start.len());
        }
    }

    /// A message that was matched meanwhile gets no answer: its send completes as usual.
    pub(super) fn on_cancel(&mut self, from: Endpoint, serial: Serial) {
        if let Some(arrival) = self.unexpected.withdraw((from, serial)) {
            if check::is_on() {
                check::messages::drop_note((from, serial));
            }
            match arrival.payload {
                Payload::Short(_) | Payload::Long(_) if !is_slight(arrival.len) => {
                    self.repay(from, arrival.len)
                }
                payload => self.repay_start(from, payload.start()),
            }
            self.tell(from, Head::Cancelled { serial });
        }
    }

    #[inline(always)]
    fn keep(&mut self, envelope: Envelope, arrival: Arrival) {
        if self.unexpected.len() == WORRYING_MEMORY / size_of::<(Envelope, Arrival)>() {
            self.warn_of_pile(&envelope, arrival.from);
        }
        self.unexpected.push(envelope, arrival);
    }

    /// Flow control bounds payload and not envelopes, so nothing else stops the pile from growing.
    #[cold]
    fn warn_of_pile(&mut self, latest: &Envelope, from: Endpoint) {
        if !std::mem::replace(&mut self.has_warned, true) {
            let (count, mebibytes) = (self.unexpected.len(), WORRYING_MEMORY >> 20);
            let (rank, sender) = (self.process.rank(), self.process.endpoints().peer(from).rank);
            let what = match latest.context.plane() {
                Plane::PointToPoint => format!("with tag {}", latest.tag.0),
                _ => "in a collective or partitioned operation".into(),
            };
            let line = format!(
                "pmrt: rank {rank}: {count} messages have come that no receive matches, and take over \
                 {mebibytes} MiB; the latest is from rank {sender}, {what}\n"
            );
            let _ = io::stderr().write_all(line.as_bytes());
        }
    }

    /// What is due to the sender of an eager message once that is received.
    #[inline(always)]
    fn settle(&mut self, from: Endpoint, len: usize, serial: Option<Serial>) {
        if let Some(serial) = serial {
            self.tell(from, Head::Done { serial });
        }
        if serial.is_none() || !is_slight(len) {
            self.repay(from, len);
        }
    }
}

/// `lens` are those of a message and of the receive that it has met.
#[inline(always)]
fn note_if_short(from: Endpoint, envelope: &Envelope, signature: Signature, lens: [usize; 2]) {
    if signature != Signature::NONE && lens[0] < lens[1] {
        check::collectives::fell_short(from, envelope, signature, lens);
    }
}
