//! One end of a connection: a stream in each direction.
//!
//! There is no handshake, since both ends know the key. Acknowledgements ride on data where they can.
//! While anything is unacknowledged and nothing is heard, probes ask for an acknowledgement, ever more
//! rarely and without end: how long a peer may stay silent is for the owner to say.

mod receiving;
mod sending;

use crate::cipher::Mode;
use crate::congestion::Cubic;
use crate::flight::Flight;
use crate::fragments::{PacketLimit, Reassembly};
use crate::incoming::Incoming;
use crate::outgoing::{Outgoing, SPAN};
use crate::pacing::Pacer;
use crate::paths::Paths;
use crate::retained::Retained;
use crate::round_trip::RoundTrip;
use crate::seal::{Purpose, Seal};
use crate::wire::{Ack, EXPOSED, Ends, Prefix};
use std::ops::Range;
use std::time::{Duration, Instant};

const STREAM: Purpose = Purpose { label: "pmrt stream", exposed: EXPOSED };
/// What a peer is taken to have room for, until it says.
const FIRST_PEER_WINDOW: usize = 64 << 10;
/// From so many unacknowledged bytes on, a stream is in bulk.
const BULK: usize = 64 << 10;
const LONGEST_PROBE_INTERVAL: Duration = Duration::from_millis(100);

/// What lies beneath a connection.
#[derive(Clone, Debug)]
pub struct Carriage {
    /// The largest datagram for each way to the peer, best way first. There is at least one.
    pub paths: Vec<usize>,
    /// How many bytes this end can take in at once.
    pub window: usize,
    /// Whether datagrams are lost only when a path breaks, as over TCP.
    pub lossless: bool,
    /// Whether the network is trusted, so that nothing is encrypted.
    pub trusted: bool,
}

/// Why a datagram had no effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rejection {
    /// Malformed, forged, or for somebody else.
    Stranger,
    /// A fragment, which cannot be judged without the rest of its packet.
    Incomplete,
    /// Genuine, but it has come before or is too old to tell.
    Repeat,
    /// Genuine, and of this other version.
    Version(u8),
    /// Genuine, and encrypted where ours are not, or the reverse.
    Encryption,
}

/// The newest packet that called for an answer, and what is owed for it.
struct Heard {
    number: u64,
    path: u8,
    at: Instant,
    unanswered_bytes: usize,
    answer_by: Option<Instant>,
}

/// Probes on all paths that are still to be sent.
#[derive(Default)]
struct Search {
    paths: Range<usize>,
    /// Whether it is we who hear nothing.
    ours: bool,
}

pub struct Connection {
    seal: Seal,
    outgoing: Outgoing,
    incoming: Incoming,
    reassembly: Option<Reassembly>,
    packet_limit: PacketLimit,
    flight: Flight,
    retained: Retained,
    congestion: Cubic,
    pacer: Pacer,
    round_trip: RoundTrip,
    paths: Paths,
    search: Search,
    lossless: bool,
    window: usize,
    peer_window: usize,
    heard: Option<Heard>,
    /// Whether any genuine datagram has come.
    met: bool,
    /// When we last sent something that calls for an answer, or last got one.
    quiet_since: Option<Instant>,
    probes: u32,
    silence: Duration,
    /// The part of it since the way to the peer last changed.
    backoff: Duration,
    /// The peer has been asked to answer at once for the stream up to here.
    urged: u64,
    hurried: u64,
    lost: u64,
}

impl Connection {
    /// `ends.source` is this end.
    pub fn new(key: &[u8; 32], ends: Ends, carriage: Carriage) -> Connection {
        let known = (carriage.paths.len() == 1 && !carriage.lossless).then_some(0);
        Connection {
            seal: Seal::new(key, STREAM, ends, (!carriage.trusted).then(Mode::fastest)),
            outgoing: Outgoing::default(),
            incoming: Incoming::default(),
            reassembly: None,
            packet_limit: PacketLimit::new(),
            flight: Flight::default(),
            retained: Retained::default(),
            congestion: Cubic::new(),
            pacer: Pacer::new(),
            round_trip: RoundTrip::new(),
            paths: Paths::new(carriage.paths, known),
            search: Search::default(),
            lossless: carriage.lossless,
            window: carriage.window,
            peer_window: FIRST_PEER_WINDOW,
            heard: None,
            met: false,
            quiet_since: None,
            probes: 0,
            silence: Duration::ZERO,
            backoff: Duration::ZERO,
            urged: 0,
            hurried: 0,
            lost: 0,
        }
    }

    /// Appends to the stream. It takes any amount, so a writer of much watches [`Connection::unsent`].
    pub fn write(&mut self, bytes: &[u8]) {
        self.outgoing.write(bytes);
    }

    /// The length of the stream so far.
    pub fn written(&self) -> u64 {
        self.outgoing.written
    }

    /// How much of the stream the peer is known to have.
    pub fn arrived(&self) -> u64 {
        self.outgoing.arrived
    }

    pub fn unsent(&self) -> usize {
        (self.outgoing.written - self.outgoing.sent) as usize
    }

    pub fn is_drained(&self) -> bool {
        self.arrived() == self.written()
    }

    /// Makes both ends acknowledge what they have so far without delay.
    pub fn hurry(&mut self, now: Instant) {
        self.hurried = self.written();
        if let Some(Heard { answer_by: Some(time), .. }) = &mut self.heard {
            *time = now;
        }
    }

    /// Whether the peer has ever been heard.
    pub fn has_met(&self) -> bool {
        self.met
    }

    /// For how long probes have gone unanswered. Time in which this end did not run is left out.
    pub fn silence(&self) -> Duration {
        self.silence
    }

    /// How many packets with data were lost.
    #[inline]
    pub fn lost(&self) -> u64 {
        self.lost
    }

    /// The path that data takes, once one is known.
    pub fn path(&self) -> Option<usize> {
        self.paths.current
    }

    pub fn datagram_size(&self) -> usize {
        self.paths.datagram_size()
    }

    /// The network has said how large a datagram `path` takes.
    pub fn set_datagram_size(&mut self, path: usize, size: usize) {
        self.paths.set_ceiling(path, size);
    }

    /// Datagrams take another way from now on, so what is unacknowledged is asked after at once.
    /// What was learnt of the paths held for the old way, and the best gets the first try again.
    pub fn reroute(&mut self) {
        self.backoff = Duration::ZERO;
        self.paths.current = self.paths.current.and(Some(0));
    }

    pub fn set_window(&mut self, window: usize) {
        self.window = window;
    }

    /// When [`Connection::transmit`], having returned `None`, has more without any other call.
    pub fn deadline(&self) -> Option<Instant> {
        let answer = self.heard.as_ref().and_then(|heard| heard.answer_by);
        let paced = self.pacer.deadline().filter(|_| self.has_data_to_send());
        [answer, self.probe_time(), paced].into_iter().flatten().min()
    }

    /// A prefix that acknowledges all that has come, after which no answer is owed.
    fn answer(&mut self, now: Instant) -> Prefix {
        let ack = self.heard.as_mut().map(|heard| {
            (heard.unanswered_bytes, heard.answer_by) = (0, None);
            let (horizon, holes) = self.incoming.holes();
            let delay = u32::try_from((now - heard.at).as_micros()).unwrap_or(u32::MAX);
            let window = self.window.min(SPAN as usize) as u32;
            Ack { newest: heard.number, path: heard.path, delay, window, horizon, holes }
        });
        Prefix { ack, ..Prefix::default() }
    }

    fn begin_search(&mut self, ours: bool) {
        self.paths.begin_search(self.seal.next.number);
        self.search = Search { paths: 0..self.paths.count(), ours };
    }

    fn probe_time(&self) -> Option<Instant> {
        Some(self.quiet_since.filter(|_| !self.is_drained())? + self.probe_interval())
    }

    /// It grows with the silence, so that a peer that comes late is found soon after.
    fn probe_interval(&self) -> Duration {
        if self.lossless && self.met {
            return LONGEST_PROBE_INTERVAL;
        }
        let is_prompt = self.flight.payload >= BULK || self.urged >= self.outgoing.sent;
        let overdue = self.round_trip.overdue() + ack_delay(is_prompt);
        (overdue + self.backoff / 2).min(LONGEST_PROBE_INTERVAL.max(overdue))
    }
}

/// How long an acknowledgement waits for data to ride on. One of its own costs as much as a message.
fn ack_delay(is_prompt: bool) -> Duration {
    Duration::from_micros(if is_prompt { 100 } else { 1000 })
}

#[cfg(test)]
mod tests;
