//! Messages whose sender waits for the match, and the transfer of those that were only offered.
//!
//! An accepted message is streamed through the channel in chunks, so that both cores copy at once. That
//! needs the sender. If it computes or has no CPU, a receiver that is about to rest pulls the rest
//! straight from the sender's memory. So does one that is sending much itself, at once: then neither
//! core is free to stream, and one copy beats two.

use super::requests::{Request, Work};
use super::send::{SendDescriptor, publish_packed};
use super::sink::Sink;
use super::wire::{Head, Serial};
use super::{Engine, Goal};
use crate::Error;
use crate::envelope::Status;
use crate::failure::health::{failure_of, has_failed};

use pmrt_datatype::Buffer;
use pmrt_runtime::direct::Neighbour;
use pmrt_transport::net::ofi::Exposed;
use pmrt_transport::{Endpoint, HEAD, LINE, Landing, State};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::slice;
use std::sync::atomic::{Ordering, fence};
use std::time::{Duration, Instant};

pub(super) const SHORTEST_CHUNK: usize = 8 << 10;
const LONGEST_CHUNK: usize = 32 << 10;
/// Over a network: what fits into the datagrams that one system call sends.
pub(super) const REMOTE_CHUNK: usize = 60 << 10;
/// From this length on, a message that crosses one of ours is pulled.
const LONG_EXCHANGE: usize = 128 << 10;
/// Chunks sent before the engine reads again, so that an exchange flows both ways.
const CHUNKS_A_TURN: usize = 4;

/// Packing ahead takes memory, and one copy more than streaming. It is given up for a program that
/// has waited for so many sends in a row within this time, until one wait comes later.
const LONGEST_PACKED: usize = 64 << 20;
const PROMPT_WAITS: u32 = 4;
const PROMPT: Duration = Duration::from_micros(100);

/// A message by its sender and that sender's serial.
type Incoming = (Endpoint, Serial);

/// What an offer tells of its message's whereabouts.
#[derive(Clone, Copy)]
pub(super) struct Origin<'a> {
    /// In the sender's memory, or 0.
    pub address: usize,
    /// With which the network reads it, or empty.
    pub key: &'a [u8],
    /// What has come with the offer.
    pub start: &'a [u8],
}

pub(super) struct Outflow {
    pub request: Request,
    pub send: SendDescriptor,
    /// The payload, if it was packed ahead, or the send completed ahead of its match.
    pub copy: Option<Vec<u8>>,
    /// Of a strided send that outlives its call: when it began, and how often the engine had run.
    began: Option<(Instant, u32)>,
    /// Why it is being recalled, if not for the program.
    pub refusal: Option<Error>,
    sent: usize,
    /// How much the receiver has asked for.
    wanted: usize,
    _exposed: Option<Exposed>,
}

struct Inflow {
    request: Request,
    sink: Sink,
    received: usize,
    /// The transport stores the chunks itself, and then gives one that is empty.
    landing: Option<Landing>,
    outcome: (Status, Option<Error>),
}

#[derive(Clone, Copy)]
pub(super) enum Reach {
    Untried,
    Direct(Neighbour),
    Forbidden,
}

#[derive(Default)]
pub(super) struct Transfers {
    serial: u64,
    pub outflows: FxHashMap<Serial, Outflow>,
    inflows: FxHashMap<Incoming, Inflow>,
    /// Inflows that could be pulled, with their addresses.
    pullable: FxHashMap<Incoming, usize>,
}

impl Transfers {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.outflows.is_empty() && self.inflows.is_empty()
    }

    pub fn is_receiving(&self, message: Incoming) -> bool {
        self.inflows.contains_key(&message)
    }

    pub fn next_serial(&mut self) -> Serial {
        self.serial += 1;
        Serial(self.serial)
    }

    pub fn involves(&self, peer: Endpoint) -> bool {
        self.receivers().chain(self.inflows.keys().map(|message| message.0)).any(|it| it == peer)
    }

    /// The peers for which sends are open.
    pub fn receivers(&self) -> impl Iterator<Item = Endpoint> {
        self.outflows.values().map(|outflow| outflow.send.to.peer)
    }
}

impl Engine {
    pub(super) fn begin_outflow(
        &mut self,
        serial: Serial,
        request: Request,
        send: &SendDescriptor,
        sent: usize,
        _exposed: Option<Exposed>,
    ) {
        self.requests.entry(request).work = Work::Sending(serial);
        self.transfers.outflows.insert(
            serial,
            Outflow {
                request,
                send: send.clone(),
                copy: None,
                refusal: None,
                began: is_left_strided(send).then(|| (Instant::now(), self.polls)),
                sent,
                wanted: 0,
                _exposed,
            },
        );
    }

    /// A receiver can pull only what lies in one piece. So that a strided message arrives while its
    /// sender computes, the sender packs it before it returns.
    pub(super) fn pack_ahead(&mut self, send: &SendDescriptor) -> Option<Vec<u8>> {
        let pays = is_left_strided(send)
            && self.prompt_waits < PROMPT_WAITS
            && send.data.len() <= LONGEST_PACKED
            && self.outbox(send.to.peer).is_near;
        let (mut packed, len) = (Vec::new(), send.data.len());
        (pays && packed.try_reserve_exact(len).is_ok()).then(|| {
            // SAFETY: there is room for `len` bytes, which are all written.
            unsafe {
                send.data.pack_raw(0, packed.as_mut_ptr(), len);
                packed.set_len(len);
            }
            packed
        })
    }

    pub(super) fn adopt_packed(&mut self, serial: Serial, packed: Option<Vec<u8>>) {
        if let Some((outflow, packed)) = self.transfers.outflows.get_mut(&serial).zip(packed) {
            let packed = outflow.copy.insert(packed);
            // SAFETY: the copy stays in the outflow, unchanged, as long as the descriptor does.
            outflow.send.data = unsafe { Buffer::bytes(packed.as_mut_ptr(), packed.len()) };
        }
    }

    pub(super) fn end_outflow(&mut self, serial: Serial, cancelled: bool) {
        if let Some(outflow) = self.transfers.outflows.remove(&serial) {
            let error = outflow.refusal.filter(|_| cancelled);
            let status = Status { cancelled: cancelled && error.is_none(), ..Status::EMPTY };
            self.requests.complete(outflow.request, status, error);
        }
    }

    /// The rest of these messages will not come.
    pub(super) fn end_inflows_from(&mut self, failed: Endpoint) {
        self.transfers.pullable.retain(|&(from, _), _| from != failed);
        for (_, inflow) in self.transfers.inflows.extract_if(|&(from, _), _| from == failed) {
            self.requests.complete(inflow.request, Status::EMPTY, Some(failure_of(failed)));
        }
    }

    /// Asks the receiver to drop a message, unless it has matched it.
    pub(super) fn recall(&mut self, serial: Serial) {
        let to = self.transfers.outflows[&serial].send.to;
        self.tell(to.peer, Head::Cancel { serial });
    }

    /// Whether a request is over. One whose peer will do no more for it is ended as cancelled.
    pub fn is_settled(&mut self, request: Request) -> bool {
        let has_gone = |peer| self.process.endpoints().state(peer) != State::Alive;
        let Transfers { outflows, inflows, pullable, .. } = &mut self.transfers;
        let open = outflows.len() + inflows.len();
        outflows.retain(|_, outflow| outflow.request != request || !has_gone(outflow.send.to.peer));
        inflows.retain(|&(from, _), inflow| inflow.request != request || !has_gone(from));
        if outflows.len() + inflows.len() < open {
            pullable.retain(|message, _| inflows.contains_key(message));
            self.requests.complete(request, Status::CANCELLED, None);
        }
        !self.requests.is_active(request)
    }

    pub(super) fn on_accept(&mut self, serial: Serial, len: usize) {
        if let Some(outflow) = self.transfers.outflows.get_mut(&serial) {
            outflow.wanted = len.min(outflow.send.data.len());
            if let Some((began, polls)) = outflow.began {
                // A poll takes less than a microsecond, and time spent in polls is no computing.
                let polling = Duration::from_micros(self.polls.wrapping_sub(polls).into());
                let is_prompt = began.elapsed() < PROMPT + polling;
                self.prompt_waits = if is_prompt { self.prompt_waits.saturating_add(1) } else { 0 };
            }
            let peer = outflow.send.to.peer;
            self.backlog(peer).streams.push_back(serial);
        }
    }

    /// Sends a few chunks to `peer`. Returns whether anything happened.
    pub(super) fn stream(&mut self, peer: Endpoint) -> bool {
        let mut moved = false;
        for _ in 0..CHUNKS_A_TURN {
            let outbox = self.outboxes.get_mut(peer).expect("it is backlogged");
            let Some(&serial) = outbox.streams.front() else { break };
            // An outflow that is gone was pulled.
            if let Some(outflow) = self.transfers.outflows.get_mut(&serial) {
                let chunk = (outflow.wanted / 4)
                    .clamp(SHORTEST_CHUNK, LONGEST_CHUNK)
                    .next_multiple_of(LINE);
                let chunk =
                    if outbox.is_near { chunk.min(outbox.longest_body / 2) } else { REMOTE_CHUNK };
                let len = chunk.min(outflow.wanted - outflow.sent);
                let Some(space) = self.channel.reserve(peer, len) else { break };
                let data = &outflow.send.data;
                // SAFETY: the space is ours until it is published, and the range lies in the buffer.
                unsafe {
                    let (head, bytes) = (Head::Chunk { serial }, outflow.sent..outflow.sent + len);
                    if outbox.is_near {
                        match data.contiguous() {
                            Some(start) => {
                                outbox.writer.write(start.add(bytes.start), space.body, len)
                            }
                            None => data.pack_raw(bytes.start, space.body, len),
                        }
                        self.channel.publish(peer, head.write(space.head), len);
                    } else {
                        let frame = (space, head.write(space.head));
                        publish_packed(&mut self.channel, peer, frame, data, bytes);
                    }
                }
                outflow.sent += len;
                moved = true;
                if outflow.sent < outflow.wanted {
                    continue;
                }
                // A receiver that pulls must see the last chunk before it can see the buffer reused.
                fence(Ordering::Release);
                self.end_outflow(serial, false);
            }
            self.outbox(peer).streams.pop_front();
            moved = true;
        }
        moved
    }

    pub(super) fn begin_inflow(
        &mut self,
        message @ (from, serial): Incoming,
        Origin { address, key, start }: Origin<'_>,
        request: Request,
        sink: Sink,
        outcome @ (Status { bytes: len, .. }, _): (Status, Option<Error>),
    ) {
        if has_failed(from) {
            return self.requests.complete(request, Status::EMPTY, Some(failure_of(from)));
        } else if from == self.process.endpoint()
            && let Some(buffer) = sink.buffer()
        {
            buffer.copy_from(&self.transfers.outflows[&serial].send.data);
            self.end_outflow(serial, false);
        } else if len <= start.len() {
            sink.put(0, &start[..len]);
            self.tell(from, Head::Done { serial });
        } else if self.pull_in_exchange(from, address, &sink, len) {
            self.tell(from, Head::Done { serial });
        } else {
            if address != 0
                && self.outbox(from).is_near
                && sink.plain().is_some()
                && len >= SHORTEST_CHUNK
            {
                self.transfers.pullable.insert(message, address);
            }
            let mut landing = None;
            if key.is_empty() || !self.begin_read(message, key, &sink, len) {
                landing = self.land(message, &sink, start.len()..len);
                self.tell(from, Head::Accept { serial, len });
            }
            sink.put(0, start);
            let inflow = Inflow { request, sink, received: start.len(), landing, outcome };
            self.transfers.inflows.insert(message, inflow);
            return;
        }
        self.requests.complete(request, outcome.0, outcome.1);
    }

    fn land(
        &mut self,
        (from, serial): Incoming,
        sink: &Sink,
        bytes: Range<usize>,
    ) -> Option<Landing> {
        let start = sink.plain()?.wrapping_add(bytes.start);
        let place = std::ptr::slice_from_raw_parts_mut(start, bytes.len());
        let mut slot = [0u128; HEAD.div_ceil(16)];
        let slot = slot.as_mut_ptr().cast();
        // SAFETY: the slot is as good as a frame's. The buffer is ours while its inflow lives.
        unsafe {
            let head = slice::from_raw_parts(slot, Head::Chunk { serial }.write(slot));
            self.channel.land(from, head, place)
        }
    }

    /// Returns whether it has the whole message. The sender keeps its buffer until it is told so.
    fn pull_in_exchange(
        &mut self,
        from: Endpoint,
        address: usize,
        sink: &Sink,
        len: usize,
    ) -> bool {
        let is_long = |outflow: &Outflow| outflow.send.data.len() >= LONG_EXCHANGE;
        let is_exchange = address != 0
            && len >= LONG_EXCHANGE
            && self.transfers.outflows.values().take(8).any(is_long);
        let Some(start) = sink.plain().filter(|_| is_exchange) else { return false };
        // SAFETY: `len` is what fits into the buffer.
        self.neighbour(from)
            .is_some_and(|sender| unsafe { sender.read(address, start, len) }.is_ok())
    }

    /// A chunk of a message that was pulled meanwhile is dropped.
    pub(super) fn on_chunk(&mut self, from: Endpoint, serial: Serial, chunk: &[u8]) {
        if let Some(inflow) = self.transfers.inflows.get_mut(&(from, serial)) {
            inflow.sink.put(inflow.received, chunk);
            inflow.received += chunk.len();
            if inflow.received == inflow.outcome.0.bytes || inflow.landing.is_some() {
                self.end_inflow((from, serial));
            }
        }
    }

    /// Pulls what is missing of the messages that are on their way. Returns whether there were any.
    #[inline]
    pub fn pull(&mut self) -> bool {
        !self.transfers.pullable.is_empty() && self.pull_all()
    }

    #[inline(never)]
    fn pull_all(&mut self) -> bool {
        let mut moved = false;
        for (message @ (from, serial), address) in std::mem::take(&mut self.transfers.pullable) {
            let Some(neighbour) = self.neighbour(from) else { continue };
            let Some(inflow) = self.transfers.inflows.get(&message) else { continue };
            let (done, len) = (inflow.received, inflow.outcome.0.bytes);
            let start = inflow.sink.plain().expect("it was pullable");
            // SAFETY: the rest of the message fits into the rest of the buffer.
            if unsafe { neighbour.read(address + done, start.add(done), len - done) }.is_err() {
                continue;
            }
            // The sender may have woken, streamed everything and reused its buffer while we read it.
            // Then all its chunks are in the channel by now, and overwrite whatever we pulled.
            fence(Ordering::Acquire);
            while self.transfers.inflows.contains_key(&message)
                && let Some(source) = self.channel.source_of(from)
            {
                self.read(source, Goal::Everything);
            }
            if self.transfers.inflows.contains_key(&message) {
                self.tell(from, Head::Done { serial });
                self.end_inflow(message);
            }
            moved = true;
        }
        moved
    }

    pub(super) fn end_inflow(&mut self, message: Incoming) {
        self.transfers.pullable.remove(&message);
        let Inflow { request, outcome: (status, error), .. } =
            self.transfers.inflows.remove(&message).expect("it was on its way");
        self.requests.complete(request, status, error);
    }

    fn neighbour(&mut self, peer: Endpoint) -> Option<Neighbour> {
        let process = self.process;
        let reach = &mut self.outbox(peer).reach;
        if let Reach::Untried = reach {
            *reach = Neighbour::reach(process, peer).map_or(Reach::Forbidden, Reach::Direct);
        }
        if let Reach::Direct(neighbour) = *reach { Some(neighbour) } else { None }
    }
}

fn is_left_strided(send: &SendDescriptor) -> bool {
    send.outlives_call && send.data.contiguous().is_none()
}
