//! The relay: it writes the frames of all ports to connections, and sorts what comes from those.
//!
//! Nothing here blocks. The first few frames of a burst leave at once; small ones behind them wait for
//! company until the rank next looks for messages, or briefly. The network serves the process's own
//! job, whose endpoints are numbered as its ranks are.

use super::Flags;
use super::arrivals::Arrivals;
use super::connections::{Connections, Offsets};
use super::inflow::Inflow;
use super::port;
use super::record::Record;
use crate::Fatal;
use crate::endpoint::{Endpoint, PerEndpoint};
use crate::interface::Port;
use pmrt_job::{Doorbell, JobBlock, Phase, RankCell};
use pmrt_net::Reader;
use std::collections::VecDeque;
use std::io::{self, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// Frames of a burst that leave one by one.
const PROMPT_FRAMES: u32 = 4;
/// A pause between two frames that ends a burst.
const PAUSE: Duration = Duration::from_micros(10);
/// How long the first frame of a batch waits while more keep coming.
const LONGEST_WAIT: Duration = Duration::from_micros(100);
/// A body from this length on pays for a system call of its own.
const LONG_BODY: usize = 8 << 10;
const FULL_BATCH: usize = 56 << 10;

/// A frame that is to be sent.
pub(super) struct Departure<'a> {
    pub port: Port,
    pub head: &'a [u8],
    /// Only the second part can be long.
    pub body: [&'a [u8]; 2],
    pub can_wait: bool,
    /// The cost of the receiver's frames that this port has released.
    pub released: u64,
}

/// The streams to and from one peer.
struct Streams {
    inflow: Inflow,
    /// The port of each frame that is not known to have arrived, and where it ends in the stream.
    unconfirmed: VecDeque<(Port, u64)>,
    /// Frames since the burst began, and the look for messages after which it did.
    burst: (u32, u32),
    last_frame: Instant,
    last_flush: Instant,
    /// As many as the peer has been told of.
    terminations: u64,
}

impl Streams {
    fn new(peer: Endpoint) -> Streams {
        Streams {
            inflow: Inflow::new(peer),
            unconfirmed: VecDeque::new(),
            burst: (0, 0),
            last_frame: Instant::now(),
            last_flush: Instant::now(),
            terminations: 0,
        }
    }

    /// Counts a frame, and returns whether it is to leave without company.
    fn is_prompt(&mut self, turns: u32, now: Instant) -> bool {
        let goes_on = self.burst.1 == turns && now - self.last_frame < PAUSE;
        self.burst = (if goes_on { self.burst.0.saturating_add(1) } else { 1 }, turns);
        self.last_frame = now;
        self.burst.0 <= PROMPT_FRAMES || now - self.last_flush >= LONGEST_WAIT
    }

    /// The stream to the peer has arrived up to `arrived`.
    fn confirm(&mut self, arrived: u64) {
        while self.unconfirmed.front().is_some_and(|&(_, end)| end <= arrived) {
            self.unconfirmed.pop_front();
        }
    }
}

/// Sorts what one call has received.
struct Sorter<'a> {
    block: &'static JobBlock,
    fatal: Fatal,
    peers: &'a mut PerEndpoint<Streams>,
    arrivals: &'a mut Arrivals,
    /// Whether the rank has to be woken.
    has_news: bool,
    /// Senders to which credit is due for frames that have landed.
    owed: Vec<(Port, Endpoint)>,
}

impl Reader for Sorter<'_> {
    fn take(&mut self, rank: usize, bytes: &[u8]) {
        let from = Endpoint::from_index(rank);
        let inflow = &mut self.peers.get_or_insert_with(from, || Streams::new(from)).inflow;
        let Ok(has_news) = inflow.take(bytes, self.block, self.arrivals) else {
            (self.fatal)(&format_args!("rank {rank} has sent something that no rank sends"))
        };
        self.has_news |= has_news;
        if let Some(port) = inflow.landed.take()
            && inflow.released[port.index()].unreported() >= port::window(self.block) / 3
            && !self.owed.contains(&(port, from))
        {
            // The credit may end its sender's wait, so this rank must not seem to have been idle.
            self.has_news = true;
            self.owed.push((port, from));
        }
    }

    #[inline]
    fn room(&mut self, rank: usize, len: usize) -> Option<&mut [MaybeUninit<u8>]> {
        self.peers.get_mut(Endpoint::from_index(rank))?.inflow.room(len)
    }

    #[inline]
    fn filled(&mut self, rank: usize, len: usize) {
        let streams = self.peers.get_mut(Endpoint::from_index(rank)).expect("it gave the room");
        self.has_news |= streams.inflow.filled(len, self.arrivals);
    }
}

pub(super) struct Relay<C> {
    block: &'static JobBlock,
    rank: usize,
    cell: &'static RankCell,
    bell: &'static Doorbell,
    pub exchange: C,
    peers: PerEndpoint<Streams>,
    pub arrivals: Arrivals,
    flags: &'static Flags,
    fatal: Fatal,
    /// How often the application has had all that was due sent, which ends a burst.
    pub turns: u32,
    /// Whether somebody waits to hear that frames have arrived.
    awaits_arrival: bool,
}

impl<C: Connections> Relay<C> {
    pub fn new(
        block: &'static JobBlock,
        rank: usize,
        bell: &'static Doorbell,
        exchange: C,
        flags: &'static Flags,
        fatal: Fatal,
    ) -> Self {
        let (cell, arrivals) = (block.rank(rank), Arrivals::new(&flags.waiting));
        let (peers, turns, awaits_arrival) = Default::default();
        Relay {
            block,
            rank,
            cell,
            bell,
            exchange,
            peers,
            arrivals,
            flags,
            fatal,
            turns,
            awaits_arrival,
        }
    }

    pub fn send(&mut self, to: Endpoint, frame: Departure<'_>, now: Instant) {
        let Departure { port, head, body: [start, body], can_wait, released } = frame;
        self.cell.traffic.set_drained(false);
        let peer = self.peers.get_or_insert_with(to, || Streams::new(to));
        let mut write = |bytes: &[u8]| self.exchange.write(to.index(), bytes);
        let terminations = self.block.announcements().terminations();
        if std::mem::replace(&mut peer.terminations, terminations) != terminations {
            Record::Terminations(terminations).write(&mut write);
        }
        // Credit that rides along spares a datagram of its own.
        let owed = &mut peer.inflow.released[port.index()];
        owed.by_port = released;
        if owed.unreported() >= port::window(self.block) / port::CREDIT_RIDES {
            Record::Credit { port, released: owed.report() }.write(&mut write);
        }
        Record::Frame { port, head, body_len: start.len() + body.len() }.write(&mut write);
        if !start.is_empty() {
            write(start);
        }
        let is_long = body.len() >= if can_wait { FULL_BATCH / 2 } else { LONG_BODY };
        match is_long {
            false => write(body),
            true => self.exchange.write_through(to.index(), body, now),
        }
        let Offsets { written, arrived } = self.exchange.offsets(to.index());
        peer.confirm(arrived);
        peer.unconfirmed.push_back((port, written));

        if (!can_wait && peer.is_prompt(self.turns, now))
            || is_long
            || self.exchange.unsent(to.index()) >= FULL_BATCH
        {
            self.exchange.flush(to.index(), now);
            // Sending takes longer than a pause.
            let after = Instant::now();
            (peer.last_frame, peer.last_flush) = (after, after);
            if self.exchange.unsent(to.index()) > 0 {
                // The window is shut, and a rank that only sends would not see it open.
                self.turn(after, true);
            }
        } else {
            self.flags.holding.store(true, Relaxed);
            // One that can wait is about to be followed by one that cannot.
            if !can_wait {
                self.flags.has_held.store(true, Relaxed);
            }
        }
    }

    /// The cost of the frames that `receiver` has reported as released.
    pub fn credit(&self, port: Port, receiver: Endpoint) -> u64 {
        self.peers.get(receiver).map_or(0, |peer| peer.inflow.credit[port.index()])
    }

    pub fn give_credit(&mut self, port: Port, sender: Endpoint, released: u64, now: Instant) {
        self.inflow(sender).released[port.index()].by_port = released;
        self.report(port, sender, now);
    }

    pub fn inflow(&mut self, from: Endpoint) -> &mut Inflow {
        &mut self.peers.get_or_insert_with(from, || Streams::new(from)).inflow
    }

    /// Tells every rank that has been in touch that this one has left.
    pub fn say_goodbye(&mut self, now: Instant) {
        for peer in Vec::from_iter(self.peers.endpoints()) {
            self.post(peer.index(), Record::Goodbye, now);
        }
    }

    /// Has everything acknowledged without delay, in both directions.
    pub fn hurry(&mut self, now: Instant) {
        for peer in self.exchange.busy().to_vec() {
            self.exchange.hurry(peer, now);
        }
    }

    /// Makes the next acknowledgement ring the rank's bell.
    pub fn await_arrival(&mut self) {
        self.awaits_arrival = true;
    }

    /// How many frames of `port` have been sent and are not known to have arrived.
    pub fn in_flight(&mut self, port: Port) -> usize {
        let mut count = 0;
        for &peer in self.exchange.busy() {
            if !self.is_settled(peer)
                && let Some(streams) = self.peers.get_mut(Endpoint::from_index(peer))
            {
                streams.confirm(self.exchange.offsets(peer).arrived);
                count += streams.unconfirmed.iter().filter(|frame| frame.0 == port).count();
            }
        }
        count
    }

    /// Sends what is due and, if it is to `listen`, takes in what has come. Returns whether any had.
    pub fn turn(&mut self, now: Instant, listen: bool) -> bool {
        // What has come goes first, or a rank that was stopped would probe for answers that it has.
        let (heard, news) = if listen { self.listen(now) } else { (false, false) };
        self.exchange.flush_all(now);

        self.flags.holding.store(false, Relaxed);
        let is_backlogged =
            |&peer: &usize| self.exchange.unsent(peer) > 0 && !self.is_settled(peer);
        self.flags.backlogged.store(self.exchange.busy().iter().any(is_backlogged), Relaxed);
        let drained = self.exchange.busy().iter().all(|&peer| self.is_settled(peer));
        let changed = drained != self.cell.traffic.is_drained();
        if changed {
            self.cell.traffic.set_drained(drained);
        }
        if ((heard || changed) && std::mem::take(&mut self.awaits_arrival)) && !news {
            self.bell.ring();
        }
        let (block, peers) = (self.block, &self.peers);
        while let Some(trouble) = self.exchange.take_trouble(|peer| has_left(block, peers, peer)) {
            if trouble.fatal {
                (self.fatal)(&trouble);
            }
            let line = format!("pmrt: rank {}: {trouble}\n", self.rank);
            let _ = io::stderr().write_all(line.as_bytes());
        }
        heard
    }

    /// When the next turn is due, even if nothing arrives.
    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        if self.flags.holding.load(Relaxed) { Some(now) } else { self.exchange.deadline(now) }
    }

    pub fn connections(&mut self) -> &mut C {
        &mut self.exchange
    }

    /// See [`Connections::before_sleep`]. It follows a turn, which has left no frame waiting.
    pub fn before_sleep(&mut self, now: Instant) -> Option<Instant> {
        self.exchange.before_sleep(now)
    }

    pub fn has_left(&self, peer: usize) -> bool {
        has_left(self.block, &self.peers, peer)
    }

    /// Returns whether anything came, and whether the rank was woken for it.
    fn listen(&mut self, now: Instant) -> (bool, bool) {
        let Relay { block, fatal, ref mut peers, ref mut arrivals, .. } = *self;
        let mut sorter =
            Sorter { block, fatal, peers, arrivals, has_news: false, owed: Vec::new() };
        let heard = self.exchange.receive_into(now, &mut sorter);
        let Sorter { has_news: news, owed, .. } = sorter;
        if news {
            // This comes before any acknowledgement, after which the sender may count as idle.
            self.bell.ring();
        }
        owed.into_iter().for_each(|(port, sender)| self.report(port, sender, now));
        (heard, news)
    }

    fn report(&mut self, port: Port, sender: Endpoint, now: Instant) {
        let released = self.inflow(sender).released[port.index()].report();
        self.post(sender.index(), Record::Credit { port, released }, now);
    }

    pub fn post(&mut self, to: usize, record: Record<'_>, now: Instant) {
        self.cell.traffic.set_drained(false);
        record.write(|bytes| self.exchange.write(to, bytes));
        if record == Record::Goodbye {
            self.exchange.hurry(to, now);
        }
        self.exchange.flush(to, now);
    }

    fn is_settled(&self, peer: usize) -> bool {
        self.exchange.is_settled(peer, || self.has_left(peer))
    }
}

impl<C: Connections> AsRawFd for Relay<C> {
    fn as_raw_fd(&self) -> RawFd {
        self.exchange.as_raw_fd()
    }
}

/// The peer has said so itself, or its launcher has.
fn has_left(block: &JobBlock, peers: &PerEndpoint<Streams>, peer: usize) -> bool {
    peers.get(Endpoint::from_index(peer)).is_some_and(|peer| peer.inflow.has_left)
        || block.rank(peer).phase() == Phase::Left
}
