//! Where receives and messages meet: whichever comes first waits in its queue for the other.

use super::Engine;
use super::outbox::is_slight;
use super::requests::{Request, Work};
use super::sink::Sink;
use super::wire::{Head, INLINE, Serial};
use crate::envelope::{Envelope, Status};
use pmrt_datatype::Buffer;

/// A message that has arrived and is not yet matched.
pub(crate) struct Arrival {
    from: usize,
    pub len: usize,
    /// Present if the sender waits to hear of the match.
    serial: Option<Serial>,
    payload: Payload,
}

enum Payload {
    Short([u8; INLINE]),
    Long(Box<[u8]>),
    /// Still with the sender, in one piece at this address unless that is 0.
    Offered(usize),
}

impl Arrival {
    pub(super) fn offer(from: usize, serial: Serial, len: usize, address: usize) -> Arrival {
        Arrival { from, len, serial: Some(serial), payload: Payload::Offered(address) }
    }

    fn eager(from: usize, serial: Option<Serial>, bytes: &[u8]) -> Arrival {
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
        Arrival { from, len: bytes.len(), serial, payload }
    }
}

impl Engine {
    /// Starts a receive for an active request.
    #[inline(always)]
    pub fn start_receive(&mut self, request: Request, pattern: Envelope, sink: Sink) {
        if self.unexpected.is_empty() {
            self.post_receive(request, pattern, sink);
        } else {
            self.match_or_post(request, pattern, sink);
        }
    }

    #[inline(never)]
    fn match_or_post(&mut self, request: Request, pattern: Envelope, sink: Sink) {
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
        from: usize,
        pattern: &Envelope,
        into: &Buffer,
    ) -> Option<Status> {
        let idle =
            self.posted.is_empty() && self.unexpected.is_empty() && self.backlogged.is_empty();
        if !(idle && self.transfers.is_empty() && self.process.is_near(from)) {
            return None;
        }
        let inlet = self.channel.inlet(self.channel.place_of(from)?);
        let frame = self.process.watch(|| inlet.peek())?;
        // SAFETY: the frame is not yet released.
        let (Head::Eager { envelope }, payload) = (unsafe { Head::read_with_payload(&frame) })
        else {
            return None;
        };
        if !pattern.accepts(&envelope) || payload.len() > into.len() {
            return None;
        }
        let len = payload.len();
        into.unpack(0, payload);
        inlet.advance(&frame);
        inlet.release();
        self.repay(from, len);
        Some(envelope.status(len))
    }

    /// What a receive with this pattern would get now.
    pub fn probe(&mut self, pattern: &Envelope) -> Option<Status> {
        self.unexpected.peek(pattern).map(|(envelope, arrival)| envelope.status(arrival.len))
    }

    /// Takes that message out of matching, for `deliver`.
    pub fn claim(&mut self, pattern: &Envelope) -> Option<(Envelope, Arrival)> {
        self.unexpected.take(pattern)
    }

    /// Gives a message to the receive that matched it.
    #[inline(never)]
    pub fn deliver(&mut self, request: Request, sink: Sink, envelope: Envelope, arrival: Arrival) {
        let Arrival { from, len, serial, payload } = arrival;
        let bytes = match &payload {
            Payload::Short(bytes) => &bytes[..len],
            Payload::Long(bytes) => bytes,
            &Payload::Offered(address) => {
                let outcome = sink.fit(&envelope, len);
                return self.begin_inflow(
                    (from, serial.expect("an offer has one")),
                    address,
                    request,
                    sink,
                    outcome,
                );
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
        from: usize,
        envelope: Envelope,
        bytes: &[u8],
        serial: Option<Serial>,
    ) {
        let Some(request) = self.posted.take(&envelope) else {
            return self.unexpected.push(envelope, Arrival::eager(from, serial, bytes));
        };
        let Work::Posted(_, sink) = &self.requests.entry(request).work else {
            unreachable!("it was posted")
        };
        let (status, error) = sink.fit(&envelope, bytes.len());
        sink.put(0, &bytes[..status.bytes]);
        self.requests.complete(request, status, error);
        self.settle(from, bytes.len(), serial);
    }

    pub(super) fn on_arrival(&mut self, envelope: Envelope, arrival: Arrival) {
        let Some(request) = self.posted.take(&envelope) else {
            return self.unexpected.push(envelope, arrival);
        };
        let Work::Posted(_, sink) =
            std::mem::replace(&mut self.requests.entry(request).work, Work::None)
        else {
            unreachable!("it was posted")
        };
        self.deliver(request, sink, envelope, arrival);
    }

    /// A message that was matched meanwhile gets no answer: its send completes as usual.
    pub(super) fn on_cancel(&mut self, from: usize, envelope: Envelope, serial: Serial) {
        let is_it = |arrival: &Arrival| arrival.from == from && arrival.serial == Some(serial);
        if let Some(arrival) = self.unexpected.withdraw(&envelope, is_it) {
            if !matches!(arrival.payload, Payload::Offered(_)) && !is_slight(arrival.len) {
                self.repay(from, arrival.len);
            }
            self.tell(from, Head::Cancelled { serial });
        }
    }

    /// What is due to the sender of an eager message once that is received.
    #[inline(always)]
    fn settle(&mut self, from: usize, len: usize, serial: Option<Serial>) {
        if let Some(serial) = serial {
            self.tell(from, Head::Done { serial });
        }
        if serial.is_none() || !is_slight(len) {
            self.repay(from, len);
        }
    }
}
