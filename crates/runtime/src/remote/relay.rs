//! The relay: it empties the rings to remote ranks into connections, and fills the rings from them.
//!
//! Nothing here blocks. The first few frames of a burst leave at once; small ones behind them wait for
//! company until the rank next looks for messages, or briefly.

use super::lanes::Lanes;
use super::record::{Reader, Record};
use crate::layout::Port;
use crate::process::Process;
use crate::ring::{Position, Producer, Ring};
use pmrt_job::{JobBlock, Phase, RankCell};
use pmrt_net::Exchange;
use std::fmt::Display;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, RawFd};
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

struct Correspondent {
    lanes: Lanes,
    reader: Reader,
    /// Frames since the burst began, and the look for messages after which it did.
    burst: (u32, u32),
    last_frame: Instant,
    last_flush: Instant,
    /// As many as the peer has been told of.
    terminations: u64,
}

pub(super) struct Relay {
    block: &'static JobBlock,
    cell: &'static RankCell,
    exchange: Exchange<'static>,
    peers: Vec<Option<Box<Correspondent>>>,
    /// Rings from remote ranks that no channel has taken up yet.
    pub newcomers: Vec<(Port, usize, Ring)>,
    /// How often the application has looked for messages.
    pub looks: u32,
    /// Whether somebody waits to hear that frames have arrived.
    awaits_arrival: bool,
    /// Whether frames may be waiting for company.
    holding: bool,
}

impl Relay {
    pub fn new(block: &'static JobBlock, rank: usize, exchange: Exchange<'static>) -> Relay {
        let peers = (0..block.size()).map(|_| None).collect();
        let (newcomers, looks, awaits_arrival, holding) = Default::default();
        let cell = block.rank(rank);
        Relay { block, cell, exchange, peers, newcomers, looks, awaits_arrival, holding }
    }

    pub fn connect(&mut self, port: Port, to: usize) -> Producer {
        correspondent(&mut self.peers, to).lanes.open(port)
    }

    /// Takes the frame that was just published in the ring to `to`.
    pub fn send(&mut self, port: Port, to: usize, now: Instant) {
        self.cell.traffic.set_drained(false);
        let (peer, connection) = (correspondent(&mut self.peers, to), self.exchange.connection(to));
        let outbound = peer.lanes.outbound[port.index()].as_mut().expect("it was connected");
        let frame = outbound.consumer.peek().expect("it was published");
        // SAFETY: the frame is published, and not released.
        let (head, body) = unsafe {
            let slice = std::slice::from_raw_parts::<u8>;
            (slice(frame.head, frame.head_len), slice(frame.body, frame.body_len))
        };
        let terminations = self.block.bulletin().terminations();
        if std::mem::replace(&mut peer.terminations, terminations) != terminations {
            Record::Terminations(terminations).write(|bytes| connection.write(bytes));
        }
        Record::Frame { port, head, body_len: body.len() }.write(|bytes| connection.write(bytes));
        connection.write(body);
        outbound.consumer.advance(&frame);
        outbound.note_sent(connection.written(), connection.arrived());

        let goes_on = peer.burst.1 == self.looks && now - peer.last_frame < PAUSE;
        peer.burst = (if goes_on { peer.burst.0.saturating_add(1) } else { 1 }, self.looks);
        peer.last_frame = now;
        if peer.burst.0 <= PROMPT_FRAMES
            || body.len() >= LONG_BODY
            || connection.unsent() >= FULL_BATCH
            || now - peer.last_flush >= LONGEST_WAIT
        {
            self.exchange.flush(to, now);
            // Sending takes longer than a pause.
            let after = Instant::now();
            (peer.last_frame, peer.last_flush) = (after, after);
            if self.exchange.connection(to).unsent() > 0 {
                // The window is shut, and a rank that only sends would not see it open.
                self.turn(after, true);
            }
        } else {
            self.holding = true;
        }
    }

    /// Tells `sender` how far its ring here is released.
    pub fn give_room(&mut self, port: Port, sender: usize, released: Position, now: Instant) {
        self.post(sender, Record::Room { port, released }, now);
    }

    /// Tells every rank that has been in touch that this one has left.
    pub fn say_goodbye(&mut self, now: Instant) {
        for peer in 0..self.peers.len() {
            if self.peers[peer].is_some() {
                self.post(peer, Record::Goodbye, now);
            }
        }
    }

    /// Has everything acknowledged without delay, in both directions.
    pub fn hurry(&mut self, now: Instant) {
        for peer in self.exchange.busy().to_vec() {
            self.exchange.connection(peer).hurry(now);
        }
    }

    /// Makes the next acknowledgement ring the rank's bell.
    pub fn await_arrival(&mut self) {
        self.awaits_arrival = true;
    }

    /// How many frames of `port` have been sent and are not known to have arrived.
    pub fn on_their_way(&mut self, port: Port) -> usize {
        let mut count = 0;
        for &peer in self.exchange.busy() {
            if !self.is_settled(peer)
                && let Some(correspondent) = &mut self.peers[peer]
                && let Some(outbound) = &mut correspondent.lanes.outbound[port.index()]
                && let Some(connection) = self.exchange.existing(peer)
            {
                count += outbound.on_their_way(connection.arrived());
            }
        }
        count
    }

    /// Sends what is due and, if it is to `listen`, takes in what has come. Returns whether any had.
    pub fn turn(&mut self, now: Instant, listen: bool) -> bool {
        // What has come goes first, or a rank that was stopped would probe for answers that it has.
        let (heard, news) = if listen { self.listen(now) } else { (false, false) };
        self.exchange.flush_all(now);
        self.holding = false;
        let drained = self.exchange.busy().iter().all(|&peer| self.is_settled(peer));
        let changed = drained != self.cell.traffic.is_drained();
        if changed {
            self.cell.traffic.set_drained(drained);
        }
        if ((heard || changed) && std::mem::take(&mut self.awaits_arrival)) && !news {
            self.cell.door.bell.ring();
        }
        let (block, peers) = (self.block, &self.peers);
        while let Some(trouble) = self.exchange.take_trouble(|peer| has_left(block, peers, peer)) {
            complain(&trouble, trouble.fatal);
        }
        heard
    }

    /// When the next turn is due, even if nothing arrives.
    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        if self.holding { Some(now) } else { self.exchange.deadline(now) }
    }

    /// Returns whether anything came, and whether it was more than acknowledgements.
    fn listen(&mut self, now: Instant) -> (bool, bool) {
        let mut news = false;
        let heard = self.exchange.receive(now, |from, bytes| {
            let Correspondent { lanes, reader, .. } = correspondent(&mut self.peers, from);
            let adopt = |port, ring| self.newcomers.push((port, from, ring));
            if lanes.take(reader, bytes, self.block.bulletin(), adopt).is_err() {
                complain(format_args!("rank {from} has sent something that no rank sends"), true);
            }
            news = true;
        });
        if news {
            // This comes before any acknowledgement, after which the sender may count as idle.
            self.cell.door.bell.ring();
        }
        (heard, news)
    }

    fn post(&mut self, to: usize, record: Record<'_>, now: Instant) {
        self.cell.traffic.set_drained(false);
        record.write(|bytes| self.exchange.connection(to).write(bytes));
        if record == Record::Goodbye {
            self.exchange.connection(to).hurry(now);
        }
        self.exchange.flush(to, now);
    }

    pub fn has_left(&self, peer: usize) -> bool {
        has_left(self.block, &self.peers, peer)
    }

    fn is_settled(&self, peer: usize) -> bool {
        self.exchange.is_settled(peer, || self.has_left(peer))
    }
}

impl AsRawFd for Relay {
    fn as_raw_fd(&self) -> RawFd {
        self.exchange.as_raw_fd()
    }
}

fn correspondent(peers: &mut [Option<Box<Correspondent>>], peer: usize) -> &mut Correspondent {
    let ranks = peers.len();
    peers[peer].get_or_insert_with(|| {
        let (lanes, reader, now) = (Lanes::new(ranks), Reader::new(), Instant::now());
        Box::new(Correspondent {
            lanes,
            reader,
            burst: (0, 0),
            last_frame: now,
            last_flush: now,
            terminations: 0,
        })
    })
}

/// The peer has said so itself, or its launcher has.
fn has_left(block: &JobBlock, peers: &[Option<Box<Correspondent>>], peer: usize) -> bool {
    peers[peer].as_ref().is_some_and(|peer| peer.lanes.has_left)
        || block.rank(peer).phase() == Phase::Left
}

#[cold]
fn complain(trouble: impl Display, fatal: bool) {
    let line = format!("pmrt: rank {}: {trouble}\n", Process::rank_for_messages());
    let _ = io::stderr().write_all(line.as_bytes());
    if fatal {
        Process::abort(1);
    }
}
