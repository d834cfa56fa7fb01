//! The engine: it moves messages between MPI's requests and the channel.
//!
//! Nothing here blocks or calls the user. Whoever waits calls [`Engine::progress`] again and again.
//! Peers are ranks of the job; what a communicator calls them is only a part of the envelope.

mod backlog;
pub(crate) mod inspect;
mod lock;
mod matching;
mod outbox;
pub(crate) mod receive;
mod rendezvous;
pub(crate) mod requests;
pub(crate) mod send;
pub(crate) mod sink;
mod wire;

pub(crate) use lock::{engine, install, seize};

use crate::active::{Handler, Sender};
use matching::{Posted, Unexpected};
use outbox::Outbox;
use pmrt_base::settings;
use pmrt_runtime::{Channel, Frame, Port, Process};
use receive::Arrival;
use rendezvous::Transfers;
use requests::{Request, Requests};
use rustc_hash::FxHashMap;
use std::io;
use std::sync::Arc;
use wire::Head;

/// How many frames of one sender are handled before the others get their turn.
const FRAMES_A_TURN: usize = 128;

pub(crate) struct Engine {
    pub process: &'static Process,
    channel: Channel,
    pub requests: Requests,
    posted: Posted<Request>,
    unexpected: Unexpected<Arrival>,
    outboxes: Box<[Outbox]>,
    /// Peers whose outbox is not empty.
    backlogged: Vec<usize>,
    transfers: Transfers,
    pub handlers: FxHashMap<u64, Arc<dyn Handler>>,
    /// How much eager payload one peer may leave unmatched here.
    window: usize,
    /// The inlet that is polled first.
    turn: usize,
    /// Calls of `progress`, by which the progress thread tells that it is not needed.
    pub polls: u32,
}

/// Over a network an offer costs a round trip, so by default all that is one chunk goes without.
fn eager_limit(process: &Process, peer: usize) -> usize {
    let setting = &settings::EAGER_LIMIT;
    if process.is_near(peer) || setting.is_set() {
        setting.bytes()
    } else {
        rendezvous::REMOTE_CHUNK
    }
}

impl Engine {
    pub fn new(process: &'static Process) -> io::Result<Engine> {
        let channel = Channel::open(process, Port::Mpi)?;
        // Without credit every send is an offer, which waits for its receive.
        let window = match settings::SYNC_SENDS.is_on() {
            true => 0,
            false => ((32 << 20) / process.size()).clamp(128 << 10, 4 << 20),
        };
        let longest = channel.longest_body();
        let outbox = |peer| Outbox::new(window, eager_limit(process, peer).min(longest));
        Ok(Engine {
            process,
            channel,
            requests: Requests::default(),
            posted: Posted::default(),
            unexpected: Unexpected::default(),
            outboxes: (0..process.size()).map(outbox).collect(),
            backlogged: Vec::new(),
            transfers: Transfers::new(process.size()),
            handlers: FxHashMap::default(),
            window,
            turn: 0,
            polls: 0,
        })
    }

    /// Handles what has arrived and sends what has room. Returns whether anything happened.
    ///
    /// It stops reading once `goal` is complete: the frames behind it are better left in the ring
    /// until their receives are posted.
    #[inline(always)]
    pub fn progress(&mut self, goal: Option<Request>) -> bool {
        self.polls = self.polls.wrapping_add(1);
        let mut moved = false;
        let inlets = self.channel.inlets().len();
        let mut place = self.turn;
        for _ in 0..inlets {
            let next = if place + 1 == inlets { 0 } else { place + 1 };
            if self.channel.inlet(place).has_frame() {
                moved = true;
                if self.drain(place, goal) {
                    self.turn = next;
                    break;
                }
            }
            place = next;
        }
        if !self.backlogged.is_empty() {
            moved |= self.pump();
        }
        moved
    }

    /// Returns whether `goal` was reached.
    #[inline(never)]
    fn drain(&mut self, place: usize, goal: Option<Request>) -> bool {
        self.requests.stirred = true;
        let from = self.channel.inlet(place).sender();
        let Some(mut frame) = self.channel.inlet(place).peek() else { return false };
        let mut left = FRAMES_A_TURN;
        let reached = loop {
            self.handle(from, &frame);
            let inlet = self.channel.inlet(place);
            inlet.advance(&frame);
            left -= 1;
            if goal.is_some_and(|goal| !self.requests.is_active(goal)) {
                break true;
            }
            let Some(next) = inlet.peek().filter(|_| left > 0) else { break false };
            if frame.body_len >= rendezvous::SHORTEST_CHUNK {
                // The sender fills this room while we read on.
                inlet.release();
            }
            inlet.read_ahead();
            frame = next;
        };
        self.channel.inlet(place).release();
        reached
    }

    #[inline(always)]
    fn handle(&mut self, from: usize, frame: &Frame) {
        // SAFETY: the frame is released only after it was handled.
        match unsafe { Head::read_with_payload(frame) } {
            (Head::Eager { envelope }, payload) => self.on_eager(from, envelope, payload, None),
            _ => self.handle_rare(from, *frame),
        }
    }

    #[inline(never)]
    fn handle_rare(&mut self, from: usize, frame: Frame) {
        // SAFETY: as in `handle`.
        let (head, body) = unsafe { Head::read_with_payload(&frame) };
        match head {
            Head::Eager { .. } => unreachable!("handled in line"),
            Head::Synchronous { envelope, serial } => {
                self.on_eager(from, envelope, body, Some(serial))
            }
            Head::Offer { envelope, serial, len, address } => {
                self.on_arrival(envelope, Arrival::offer(from, serial, len, address));
            }
            Head::Accept { serial, len } => self.on_accept(serial, len),
            Head::Chunk { serial } => self.on_chunk(from, serial, body),
            Head::Done { serial } => self.end_outflow(serial, false),
            Head::Cancel { envelope, serial } => self.on_cancel(from, envelope, serial),
            Head::Cancelled { serial } => self.end_outflow(serial, true),
            Head::Credit { bytes } => self.outboxes[from].credit += bytes,
            Head::Active { handler } => {
                if let Some(handler) = self.handlers.get(&handler).cloned() {
                    let from = self.peer(from);
                    handler.handle(from, body, &mut Sender::new(self));
                }
            }
        }
    }

    pub fn has_frame(&mut self) -> bool {
        self.channel.has_frame()
    }

    fn peer(&self, rank: usize) -> pmrt_job::Peer {
        pmrt_job::Peer { rank: rank as u32, ..self.process.peer() }
    }
}
