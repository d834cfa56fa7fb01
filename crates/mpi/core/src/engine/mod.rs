//! The engine: it moves messages between MPI's requests and the channel.
//!
//! Nothing here blocks or calls the user. Whoever waits calls [`Engine::progress`] again and again.
//! Peers are endpoints; what a communicator calls them is only a part of the envelope.

mod agreements;
mod backlog;
mod connecting;
mod failures;
pub(crate) mod inspect;
mod lock;
mod matching;
mod outbox;
mod rdma;
pub(crate) mod receive;
mod rendezvous;
pub(crate) mod requests;
pub(crate) mod send;
pub(crate) mod sink;
pub(crate) mod wire;

pub(crate) use lock::{engine, install, seize};

use crate::active::{Handler, Sender};
use crate::check::{self, signature::Signature};
use crate::window::Direct;
use matching::{Posted, Unexpected};
use outbox::{EagerLimits, Outbox};

use pmrt_job::wait_state::Announcements;
use pmrt_runtime::Process;
use pmrt_runtime::layout::MPI_PORT;
use pmrt_transport::{Channel, Endpoint, Frame, PerEndpoint, Source};
use receive::Arrival;
use rendezvous::Transfers;
use requests::{Request, Requests};
use rustc_hash::FxHashMap;
use std::io;
use std::sync::Arc;
use wire::Head;

/// How many frames of one sender are handled before the others get their turn.
const FRAMES_A_TURN: usize = 128;

/// Where reading stops. The frames behind are better left in the channel until their receives are posted.
#[derive(Clone, Copy)]
pub(crate) enum Goal {
    Everything,
    Request(Request),
    /// The last of the posted receives is matched. This suits a wait, which will read on if it has to.
    Receives,
}

impl Goal {
    #[inline(always)]
    fn request(self) -> Option<Request> {
        if let Goal::Request(request) = self { Some(request) } else { None }
    }
}

pub(crate) struct Engine {
    pub process: &'static Process,
    channel: Channel,
    pub requests: Requests,
    posted: Posted<Request>,
    unexpected: Unexpected<Arrival>,
    outboxes: PerEndpoint<Outbox>,
    limits: EagerLimits,
    /// Peers whose outbox is not empty.
    backlogged: Vec<Endpoint>,
    transfers: Transfers,
    pub handlers: FxHashMap<u64, Arc<dyn Handler>>,
    /// The windows for whose origins this rank performs small operations.
    pub served: Vec<Arc<Direct>>,
    /// How many strided sends in a row the program has waited for at once.
    prompt_waits: u32,
    /// Whether a probe has just looked for a message that may come from another host.
    pub probes_network: bool,
    /// Whether the user has been told that unmatched messages pile up.
    has_warned: bool,
    /// Calls of `progress`, by which the progress thread tells that it is not needed.
    pub polls: u32,
    announcements: &'static Announcements,
    failures_seen: u32,
    /// Of the agreements' messages that have come in part.
    parts: FxHashMap<Endpoint, Vec<u8>>,
}

impl Engine {
    pub fn new(process: &'static Process) -> io::Result<Engine> {
        Ok(Engine {
            process,
            channel: process.open(MPI_PORT)?,
            requests: Requests::default(),
            posted: Posted::default(),
            unexpected: Unexpected::default(),
            outboxes: PerEndpoint::default(),
            limits: EagerLimits::from_settings(),
            backlogged: Vec::new(),
            transfers: Transfers::default(),
            handlers: FxHashMap::default(),
            served: Vec::new(),
            prompt_waits: 0,
            probes_network: false,
            has_warned: false,
            polls: 0,
            announcements: process.block().announcements(),
            failures_seen: 0,
            parts: FxHashMap::default(),
        })
    }

    /// Handles what has arrived and sends what has room. Returns whether anything happened.
    #[inline(always)]
    pub fn progress(&mut self, goal: Goal) -> bool {
        self.polls = self.polls.wrapping_add(1);
        let source = self.poll(goal.request());
        if let Some(source) = source {
            self.read(source, goal);
        }
        source.is_some()
            | self.mind_failures()
            | (!self.served.is_empty() && self.serve_windows())
            | (!self.backlogged.is_empty() && self.pump())
    }

    #[inline(never)]
    fn serve_windows(&self) -> bool {
        self.served.iter().filter(|window| window.serve()).count() > 0
    }

    pub fn has_frame(&mut self) -> bool {
        self.poll(None).is_some()
    }

    /// The sockets are read only for a wait that another host can end.
    #[inline(always)]
    fn poll(&mut self, goal: Option<Request>) -> Option<Source> {
        self.channel.poll(|| {
            std::mem::take(&mut self.probes_network)
                || self.requests.awaits_network(goal)
                || (goal.is_none() && !self.handlers.is_empty())
        })
    }

    /// Gives each sender a turn, starting with those in `source`.
    #[inline(never)]
    fn read(&mut self, mut source: Source, goal: Goal) {
        let goal = match goal {
            Goal::Receives if self.posted.is_empty() => Goal::Everything,
            goal => goal,
        };
        let mut left = self.channel.polls_a_round();
        let drain = |engine: &mut Engine, source| match source {
            Source::Ring(place) => engine.drain(Source::Ring(place), goal),
            _ => engine.drain_queue(source, goal),
        };
        while !drain(self, source)
            && left > 1
            && let Some(next) = self.channel.poll(|| false)
        {
            (source, left) = (next, left - 1);
        }
    }

    #[inline(never)]
    fn drain_queue(&mut self, source: Source, goal: Goal) -> bool {
        self.drain(source, goal)
    }

    /// Returns whether `goal` was reached.
    #[inline(always)]
    fn drain(&mut self, source: Source, goal: Goal) -> bool {
        self.requests.stirred = true;
        let Some(mut frame) = self.channel.peek(source) else { return false };
        let mut left = FRAMES_A_TURN;
        let reached = loop {
            self.handle(frame.from, &frame);
            self.channel.consume(source, frame.body_len);
            left -= 1;
            if match goal {
                Goal::Everything => false,
                Goal::Request(request) => !self.requests.is_active(request),
                Goal::Receives => self.posted.is_empty(),
            } {
                break true;
            }
            let Some(next) = self.channel.peek(source).filter(|_| left > 0) else { break false };
            if frame.body_len >= rendezvous::SHORTEST_CHUNK {
                // The sender fills this room while we read on.
                self.channel.release(source);
            }
            self.channel.read_ahead(source);
            frame = next;
        };
        self.channel.release(source);
        reached
    }

    #[inline(always)]
    fn handle(&mut self, from: Endpoint, frame: &Frame) {
        // SAFETY: the frame is released only after it was handled.
        match unsafe { Head::read_with_payload(frame) } {
            (Head::Eager { envelope }, payload) => {
                self.on_eager(from, envelope, payload, None, Signature::NONE)
            }
            (Head::Signed { envelope, signature }, payload) => {
                self.on_signed(from, envelope, payload, signature)
            }
            _ => self.handle_rare(from, *frame),
        }
    }

    #[inline(never)]
    fn handle_rare(&mut self, from: Endpoint, frame: Frame) {
        // SAFETY: as in `handle`.
        let (head, body) = unsafe { Head::read_with_payload(&frame) };
        match head {
            Head::Eager { .. } | Head::Signed { .. } => unreachable!("handled in line"),
            Head::Synchronous { envelope, signature, serial } => {
                self.on_eager(from, envelope, body, Some(serial), signature)
            }
            Head::Offer { envelope, signature, serial, len, address, is_noted } => {
                if is_noted && check::is_on() {
                    check::messages::keep_note((from, serial), body);
                }
                let source = (address, if is_noted { &[] } else { body });
                self.on_offer(
                    envelope,
                    Arrival::offer((from, serial), signature, len, source),
                    &[],
                );
            }
            Head::Start { envelope, signature, serial, len } => {
                self.on_offer(
                    envelope,
                    Arrival::offer((from, serial), signature, len, (0, &[])),
                    body,
                );
            }
            Head::Call { envelope, signature } => self.compare_calls(from, &envelope, signature),
            Head::Trouble { context, tag } => self.on_trouble(from, context, tag),
            Head::Agreement { envelope, is_last } => {
                self.on_agreement(from, envelope, is_last, body)
            }
            Head::Clock => check::messages::hear_clock(body),
            Head::Accept { serial, len } => self.on_accept(serial, len),
            Head::Chunk { serial } => self.on_chunk(from, serial, body),
            Head::Done { serial } => self.end_outflow(serial, false),
            Head::Cancel { serial } => self.on_cancel(from, serial),
            Head::Cancelled { serial } => self.end_outflow(serial, true),
            Head::Credit { bytes } => self.outbox(from).credit += bytes,
            Head::Active { handler } => {
                if let Some(handler) = self.handlers.get(&handler).cloned() {
                    handler.handle(from, body, &mut Sender::new(self));
                }
            }
        }
    }
}
