//! Where receives and messages meet: whichever comes first waits in its queue for the other.

use super::Engine;
use super::requests::{Request, Work};
use super::wire::{Head, INLINE, Serial};
use crate::envelope::{Envelope, Status};
use crate::{Error, error};
use pmrt_datatype::{Buffer, Kernel};

/// Where a receive puts its payload.
#[derive(Clone)]
pub(crate) struct Sink {
    pub buffer: Buffer,
    pub combine: Option<Combine>,
}

/// Makes a sink reduce the payload with an operand, in place of storing it.
#[derive(Clone)]
pub(crate) struct Combine {
    kernel: Kernel,
    operand: *const u8,
    payload_first: bool,
}

// SAFETY: the operand is a `Buffer`'s memory, which any thread may use.
unsafe impl Send for Combine {}
// SAFETY: as for `Send`.
unsafe impl Sync for Combine {}

impl Sink {
    #[inline]
    pub fn storing(buffer: &Buffer) -> Sink {
        Sink { buffer: buffer.clone(), combine: None }
    }

    pub fn reducing(kernel: Kernel, operand: &Buffer, out: &Buffer, payload_first: bool) -> Sink {
        // Chunks end on cache lines, and must not split an element.
        assert!(pmrt_channel::ring::LINE.is_multiple_of(kernel.width()));
        assert!(operand.len() == out.len() && out.contiguous().is_some());
        let operand =
            operand.contiguous().expect("a kernel takes contiguous operands").cast_const();
        Sink { buffer: out.clone(), combine: Some(Combine { kernel, operand, payload_first }) }
    }

    /// Takes the payload's bytes from `offset` on.
    #[inline(always)]
    pub fn put(&self, offset: usize, payload: &[u8]) {
        match &self.combine {
            None => self.buffer.unpack(offset, payload),
            Some(combine) => self.reduce(combine, offset, payload),
        }
    }

    fn reduce(&self, combine: &Combine, offset: usize, payload: &[u8]) {
        assert!(offset + payload.len() <= self.buffer.len());
        let out = self.buffer.contiguous().expect("checked by `reducing`").wrapping_add(offset);
        let (theirs, mine) = (payload.as_ptr(), combine.operand.wrapping_add(offset));
        let (left, right) = if combine.payload_first { (theirs, mine) } else { (mine, theirs) };
        // SAFETY: the range lies in the payload and in both buffers, which are as long as each other.
        unsafe {
            combine.kernel.apply(
                left,
                right,
                out,
                payload.len() - payload.len() % combine.kernel.width(),
            )
        };
    }

    /// How much of a message fits, and the error if that is not all.
    #[inline(always)]
    pub fn fit(&self, envelope: &Envelope, len: usize) -> (Status, Option<Error>) {
        let room = self.buffer.len();
        (envelope.status(len.min(room)), (len > room).then(|| truncated(envelope, len, room)))
    }
}

#[cold]
fn truncated(envelope: &Envelope, len: usize, room: usize) -> Error {
    let (source, tag) = (envelope.source, envelope.tag.0);
    match envelope.context.plane() {
        crate::envelope::Plane::PointToPoint => {
            error!(
                Truncate,
                "the message from rank {source} with tag {tag} has {len} bytes, but the buffer holds {room}"
            )
        }
        _ => {
            error!(Truncate, "rank {source} sent {len} bytes, but the buffer for them holds {room}")
        }
    }
}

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
                pmrt_copy::copy(bytes.as_ptr(), long.as_mut_ptr().cast(), bytes.len());
                long.assume_init()
            })
        };
        Arrival { from, len: bytes.len(), serial, payload }
    }
}

impl Engine {
    /// Starts a receive for an active request.
    #[inline]
    pub fn start_receive(&mut self, request: Request, pattern: Envelope, sink: Sink) {
        match self.unexpected.take(&pattern) {
            Some((envelope, arrival)) => self.deliver(request, sink, envelope, arrival),
            None => {
                self.requests.entry(request).work = Work::Posted(pattern, sink);
                self.posted.push(pattern, request);
            }
        }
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
            if !matches!(arrival.payload, Payload::Offered(_)) {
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
        self.repay(from, len);
    }
}
