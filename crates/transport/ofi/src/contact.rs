//! What a rank keeps for one peer: the stream in each direction, and the accesses that wait their turn.
//!
//! Nothing is sent twice. Packets are acknowledged because a rank must know when all that it has sent
//! has arrived: to count as idle, to park and to leave. That also shows a provider's one silent loss,
//! of what was on a connection when it broke.

use crate::access::Request;
use crate::endpoint::{Address, Limits};
use crate::pool::{self, Buffer, Pool};
use crate::wire::Header;
use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

/// How long an acknowledgement waits for a packet to ride on.
const ACK_DELAY: Duration = Duration::from_millis(2);

/// How long a packet goes unacknowledged before the peer is asked about it, and between two askings.
const PROBE_INTERVAL: Duration = Duration::from_secs(1);
/// A packet is lost when so many probes have overtaken it.
const MOST_OVERTAKINGS: u32 = 3;

/// A provider takes any number of injected packets, and its receiver has to keep them. Past this many, bytes
/// gather into longer packets.
const MOST_UNACKNOWLEDGED: usize = 256;

/// The way to a peer, from its card.
#[derive(Clone, Copy)]
pub(crate) struct Route {
    pub address: Address,
    pub token: u32,
}

pub(crate) struct Packet {
    pub buffer: Buffer,
    /// With the provider's prefix and the header.
    pub len: usize,
}

pub(crate) struct Contact {
    pub route: Option<Route>,
    /// As much of its card as has come.
    pub card: Vec<u8>,
    pub unsent: VecDeque<Packet>,
    pub requests: VecDeque<Request>,
    /// Sends and accesses that the provider has taken and not completed.
    pub sending: usize,
    pub accessing: usize,

    /// Offsets in the stream to the peer.
    pub written: u64,
    pub sent: u64,
    pub arrived: u64,
    /// Up to here the peer has been asked to acknowledge at once, and is to be.
    urged: u64,
    to_urge: u64,
    /// Where each packet ends that is not acknowledged, and how many came before them.
    ends: VecDeque<u64>,
    acknowledged: u32,
    /// When to ask about the oldest of those, and how often the answer was that it is missing.
    probe_due: Option<Instant>,
    is_probing: bool,
    overtakings: u32,

    received: u32,
    /// Packets that have overtaken others, by their numbers.
    early: HashMap<u32, Box<[u8]>>,
    pub ack_due: Option<Instant>,
    has_gap: bool,

    /// Since when it has been waited for in vain.
    pub silent_since: Instant,
    pub has_answered: bool,
    pub has_warned: bool,
    /// What has broken the stream to it, and when.
    pub failure: Option<(String, Instant)>,
    pub is_listed: bool,
}

impl Contact {
    pub fn new() -> Contact {
        Contact {
            route: None,
            card: Vec::new(),
            unsent: VecDeque::new(),
            requests: VecDeque::new(),
            sending: 0,
            accessing: 0,
            written: 0,
            sent: 0,
            arrived: 0,
            urged: 0,
            to_urge: 0,
            ends: VecDeque::new(),
            acknowledged: 0,
            probe_due: None,
            is_probing: false,
            overtakings: 0,
            received: 0,
            early: HashMap::new(),
            ack_due: None,
            has_gap: false,
            silent_since: Instant::now(),
            has_answered: false,
            has_warned: false,
            failure: None,
            is_listed: false,
        }
    }

    /// What was lost in a failure stays on its way, until the peer or the job has ended.
    pub fn is_drained(&self) -> bool {
        let has_accesses = self.accessing > 0 || !self.requests.is_empty();
        self.arrived == self.written && !has_accesses && self.failure.is_none()
    }

    pub fn write(&mut self, mut bytes: &[u8], pool: &mut Pool, limits: &Limits) {
        let front = limits.prefix + Header::SIZE;
        let longest = pool::LARGE.min(limits.message.saturating_add(limits.prefix));
        self.written += bytes.len() as u64;
        while !bytes.is_empty() {
            if self.unsent.back().is_none_or(|last| last.len == longest) {
                self.unsent
                    .push_back(Packet { buffer: pool.take(front + bytes.len()), len: front });
            }
            let Packet { buffer, len } = self.unsent.back_mut().expect("there is one by now");
            let (part, rest) = bytes.split_at(bytes.len().min(longest - *len));
            if *len + part.len() > buffer.size() {
                let mut small = std::mem::replace(buffer, pool.take(pool::LARGE));
                buffer.bytes()[..*len].copy_from_slice(&small.bytes()[..*len]);
                pool.give_back(small);
            }
            buffer.bytes()[*len..][..part.len()].copy_from_slice(part);
            (*len, bytes) = (*len + part.len(), rest);
        }
    }

    /// The next packet with bytes of the stream, if one may leave.
    pub fn next_packet(&mut self) -> Option<Packet> {
        if self.is_full() { None } else { self.unsent.pop_front() }
    }

    fn is_full(&self) -> bool {
        self.ends.len() >= MOST_UNACKNOWLEDGED
    }

    /// Has everything acknowledged without delay, in both directions.
    pub fn hurry(&mut self, now: Instant) {
        self.to_urge = self.written;
        self.ack_due = self.ack_due.and(Some(now));
    }

    /// Asks about a packet that is overdue, ever more rarely of a peer that is silent.
    pub fn probe(&mut self, now: Instant) {
        if self.ends.is_empty() || self.probe_due.is_some_and(|due| now < due) {
            return;
        }
        let interval = PROBE_INTERVAL.max((now - self.silent_since) / 2);
        if self.probe_due.replace(now + interval).is_some() {
            (self.urged, self.to_urge, self.is_probing) = (self.arrived, self.written, true);
        }
    }

    /// When a packet is due even if there is nothing to put in it.
    pub fn next_word(&self, now: Instant) -> Option<Instant> {
        if self.is_urgent() { Some(now) } else { self.ack_due }
    }

    pub fn header(&self, route: Route, from: usize) -> Header {
        Header {
            token: route.token,
            from: from as u32,
            is_urgent: self.is_urgent(),
            has_gap: self.has_gap,
            number: self.acknowledged.wrapping_add(self.ends.len() as u32),
            received: self.received,
        }
    }

    /// A packet has left with the last [`Contact::header`], and so many bytes of the stream.
    pub fn note_sent(&mut self, len: usize) {
        let was_urgent = self.is_urgent();
        (self.ack_due, self.has_gap) = (None, false);
        if len > 0 {
            self.sent += len as u64;
            self.ends.push_back(self.sent);
            if self.ends.len().is_multiple_of(MOST_UNACKNOWLEDGED / 2) {
                self.to_urge = self.to_urge.max(self.sent);
            }
        }
        if was_urgent {
            self.urged = self.sent;
        }
    }

    /// Gives `deliver` the bytes that are next in the stream from the peer.
    pub fn take(
        &mut self,
        header: Header,
        bytes: &[u8],
        now: Instant,
        mut deliver: impl FnMut(&[u8]),
    ) {
        self.note_answer(now);
        // A count that was overtaken wraps round to one that is too large.
        let news = header.received.wrapping_sub(self.acknowledged) as usize;
        if let Some(&end) = self.ends.get(news.wrapping_sub(1)) {
            self.ends.drain(..news);
            (self.arrived, self.acknowledged) = (end, header.received);
            (self.probe_due, self.is_probing, self.overtakings) = (None, false, 0);
        } else if header.has_gap && std::mem::take(&mut self.is_probing) {
            self.overtakings += 1;
            if self.overtakings == MOST_OVERTAKINGS {
                self.failure.get_or_insert(("a message was lost".into(), now));
            }
        }
        if !bytes.is_empty() && header.number != self.received {
            self.early.insert(header.number, bytes.into());
        } else if !bytes.is_empty() {
            deliver(bytes);
            self.received = self.received.wrapping_add(1);
            while let Some(bytes) = self.early.remove(&self.received) {
                deliver(&bytes);
                self.received = self.received.wrapping_add(1);
            }
            self.ack_due.get_or_insert(now + ACK_DELAY);
        }
        if header.is_urgent {
            self.has_gap = header.number.wrapping_sub(self.received).cast_signed() > 0;
            self.ack_due = Some(now);
        }
    }

    pub fn note_answer(&mut self, now: Instant) {
        (self.silent_since, self.has_answered, self.has_warned) = (now, true, false);
    }

    fn is_urgent(&self) -> bool {
        let goal = if self.is_full() { self.to_urge.min(self.sent) } else { self.to_urge };
        goal > self.urged.max(self.arrived)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_packet_that_probes_keep_overtaking_is_lost_and_one_that_is_only_late_is_not() {
        let route = Route { address: Address(0), token: 0 };
        for probes_arrive in [true, false] {
            let (mut sender, mut receiver, start) =
                (Contact::new(), Contact::new(), Instant::now());
            sender.written = 10;
            sender.note_sent(10);
            for now in (0..100).map(|tick| start + tick * PROBE_INTERVAL / 10) {
                sender.probe(now);
                if sender.next_word(now).is_some() {
                    if probes_arrive {
                        receiver.take(sender.header(route, 0), &[], now, |_| ());
                    }
                    sender.note_sent(0);
                }
                sender.take(receiver.header(route, 1), &[], now, |_| ());
                receiver.note_sent(0);
            }
            assert_eq!(sender.failure.is_some(), probes_arrive);
        }
    }

    #[test]
    fn a_flood_stops_for_its_acknowledgement_and_asks_for_it_once() {
        let (route, now) = (Route { address: Address(0), token: 0 }, Instant::now());
        let (inject, ordered, operations, receives, key_size) = Default::default();
        let limits =
            Limits { inject, message: 9000, prefix: 0, ordered, operations, receives, key_size };
        let (mut sender, mut receiver, mut pool) =
            (Contact::new(), Contact::new(), Pool::default());
        for _ in 0..1000 {
            sender.write(&[1], &mut pool, &limits);
            if sender.next_packet().is_some() {
                receiver.take(sender.header(route, 0), &[1], now, |_| ());
                sender.note_sent(1);
            }
        }
        sender.hurry(now);
        assert_eq!((sender.sent as usize, sender.next_word(now)), (MOST_UNACKNOWLEDGED, Some(now)));
        receiver.take(sender.header(route, 0), &[], now, |_| ());
        sender.note_sent(0);
        assert_eq!((sender.next_word(now), receiver.next_word(now)), (None, Some(now)));
        sender.take(receiver.header(route, 1), &[], now, |_| ());
        assert_eq!(sender.next_packet().unwrap().len - Header::SIZE, 1000 - MOST_UNACKNOWLEDGED);
    }

    #[test]
    fn a_stream_arrives_whole_and_is_acknowledged_in_whatever_order_its_packets_come() {
        let (mut random, mut pool, now) =
            (fastrand::Rng::with_seed(3), Pool::default(), Instant::now());
        let route = Route { address: Address(0), token: 0 };
        for (message, prefix) in [(100, 0), (9000, 24), (usize::MAX, 8)] {
            let (inject, ordered, operations, receives, key_size) = Default::default();
            let limits =
                Limits { inject, message, prefix, ordered, operations, receives, key_size };
            let (mut sender, mut receiver) = (Contact::new(), Contact::new());
            (sender.acknowledged, receiver.received) = (u32::MAX - 3, u32::MAX - 3);
            let (mut stream, mut packets, mut got, mut acks) = (vec![], vec![], vec![], vec![]);
            for left in (0..60).rev() {
                let bytes = vec![random.u8(..); random.usize(..100_000) >> random.u8(..12)];
                sender.write(&bytes, &mut pool, &limits);
                stream.extend(bytes);
                let is_flushed = left == 0 || random.bool();
                while is_flushed && let Some(mut packet) = sender.unsent.pop_front() {
                    assert!(packet.len - prefix <= message);
                    let bytes = packet.buffer.bytes()[prefix + Header::SIZE..packet.len].to_vec();
                    packets.push((sender.header(route, 0), bytes.clone()));
                    sender.note_sent(bytes.len());
                }
            }
            random.shuffle(&mut packets);
            for (header, bytes) in packets {
                receiver.take(header, &bytes, now, |bytes| got.extend_from_slice(bytes));
                acks.push((receiver.header(route, 1), got.len() as u64));
            }
            assert!(got == stream && !sender.is_drained());
            random.shuffle(&mut acks);
            let mut most = 0;
            for (header, arrived) in acks {
                sender.take(header, &[], now, |_| panic!("an acknowledgement has no bytes"));
                most = arrived.max(most);
                assert_eq!(sender.arrived, most);
            }
            assert!(sender.is_drained() && sender.ack_due.is_none());
        }
    }
}
