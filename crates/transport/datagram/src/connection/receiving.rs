//! What a connection makes of the packets that arrive.

use super::{BULK, Connection, Heard, Rejection, ack_delay};
use crate::congestion::Arrived;
use crate::fragments::{Cut, Reassembly, payload_len, shares, whole_len};
use crate::outgoing::SPAN;
use crate::reader::Reader;
use crate::wire::{Ack, Header, PREFIX, Prefix, TAG};
use std::time::{Duration, Instant};

/// So many bytes are acknowledged without waiting.
const ACK_BYTES: usize = 256 << 10;

impl Connection {
    /// Takes a datagram, or one of [`crate::packets`], which it overwrites. It gives `reader` the next
    /// bytes of the peer's stream.
    #[inline]
    pub fn receive(
        &mut self,
        now: Instant,
        bytes: &mut [u8],
        reader: &mut impl Reader,
    ) -> Result<(), Rejection> {
        let mut reassembled;
        let (packet, stride) = match Cut::read(bytes).filter(|cut| cut.count > 1) {
            None => (bytes, usize::MAX),
            Some(cut) if whole_len(bytes, cut) == Some(bytes.len()) => (bytes, cut.stride),
            Some(cut) => {
                reassembled = self.reassemble(cut, bytes)?;
                (&mut reassembled[..], cut.stride)
            }
        };
        let source = self.seal.next.ends.destination as usize;
        let len = payload_len(packet.len(), stride);
        let is_next = |offset| len > 0 && self.incoming.awaits_only(offset);
        let room =
            Prefix::bare_offset(packet).is_some_and(is_next).then(|| reader.room(source, len));
        let (is_placed, room) = (matches!(room, Some(Some(_))), room.flatten());
        let header = self.seal.open_packet((packet, stride), room)?;
        let (prefix, first, later) = contents(packet, stride).ok_or(Rejection::Stranger)?;
        let len = if prefix.ack.is_some() { first.len() } else { len };
        let possible =
            |ack: &Ack| ack.newest < self.seal.next.number && ack.horizon <= self.outgoing.sent;
        let end = prefix.offset.saturating_add(len as u64);
        if end > self.incoming.delivered + SPAN || !prefix.ack.as_ref().is_none_or(possible) {
            return Err(Rejection::Stranger);
        }
        if !self.seal.seen.admit(header.number) {
            return Err(Rejection::Repeat);
        }
        self.met = true;
        if let Some(ack) = &prefix.ack {
            self.on_ack(now, ack);
        }
        if prefix.urgent || len > 0 {
            let mut disorder = false;
            if is_placed {
                self.incoming.delivered = end;
                reader.filled(source, len);
            } else if len > 0 {
                let mut offset = prefix.offset;
                for share in [first].into_iter().chain(later) {
                    disorder |= self.incoming.insert(offset, share, |it| reader.take(source, it));
                    offset += share.len() as u64;
                }
            }
            self.owe_answer(now, &header, len, prefix.urgent || disorder);
            if (prefix.searching && self.paths.count() > 1) || self.paths.current.is_none() {
                self.begin_search(false);
            }
        }
        Ok(())
    }

    fn reassemble(&mut self, cut: Cut, fragment: &[u8]) -> Result<Vec<u8>, Rejection> {
        let ends = self.seal.next.ends.reversed();
        let header =
            Header::read(fragment).filter(|it| it.ends == ends && cut.len == fragment.len());
        // A late copy must not take the place of the packet that is coming.
        let is_new = !self.seal.seen.has(header.ok_or(Rejection::Stranger)?.number);
        let packet = is_new.then(|| Reassembly::insert(&mut self.reassembly, cut, fragment));
        packet.flatten().ok_or(Rejection::Incomplete)
    }

    #[inline]
    fn owe_answer(&mut self, now: Instant, header: &Header, bytes: usize, at_once: bool) {
        let Header { number, path, .. } = *header;
        let first = Heard { number, path, at: now, unanswered_bytes: 0, answer_by: None };
        let heard = self.heard.get_or_insert(first);
        if number > heard.number {
            (heard.number, heard.path, heard.at) = (number, path, now);
        }
        heard.unanswered_bytes += bytes;
        let (before, after) = (heard.unanswered_bytes - bytes, heard.unanswered_bytes);
        if at_once || after >= ACK_BYTES {
            heard.answer_by = Some(now);
        } else if heard.answer_by.is_none() || (before < BULK && after >= BULK) {
            let time = now + ack_delay(after >= BULK);
            heard.answer_by = Some(heard.answer_by.map_or(time, |earlier| earlier.min(time)));
        }
    }

    fn on_ack(&mut self, now: Instant, ack: &Ack) {
        // What a peer misses before its first answer, it was most likely not yet there to receive.
        let was_there = self.round_trip.is_measured();
        self.peer_window = ack.window as usize;
        self.paths.confirm(ack.newest, ack.path.into());
        self.outgoing.confirm(ack.whole());
        self.retained.confirm(ack.whole());
        if let Some(sent_at) = self.flight.time_of(ack.newest) {
            let delay = Duration::from_micros(ack.delay.into());
            self.round_trip.sample((now - sent_at).saturating_sub(delay));
            (self.quiet_since, self.probes) = (Some(now), 0);
            (self.silence, self.backoff) = (Duration::ZERO, Duration::ZERO);
        }
        let (mut largest_arrived, mut largest_lost) = (0, 0);
        let (size, mut arrived) = (self.datagram_size(), None);
        self.flight.settle(ack, self.round_trip.smoothed / 4, |sent, has_arrived| {
            if has_arrived {
                largest_arrived = sent.size.max(largest_arrived);
                let all = arrived.get_or_insert(Arrived { bytes: 0, numbers: [sent.number; 2] });
                (all.bytes, all.numbers[1]) = (all.bytes + sent.payload(), sent.number);
                return;
            }
            self.retained.give_up(sent.bytes.end - 1, |packet, stride| {
                let opened = self.seal.reopen((packet, stride)).then(|| contents(packet, stride));
                let (Prefix { mut offset, .. }, first, later) =
                    opened.flatten().expect("this end has made it");
                for share in [first].into_iter().chain(later) {
                    self.outgoing.fill(offset, share);
                    offset += share.len() as u64;
                }
            });
            self.outgoing.send_again(sent.bytes.clone());
            if was_there {
                largest_lost = sent.size.max(largest_lost);
                self.lost += 1;
                self.packet_limit.on_loss();
                let (number, next) = (sent.number, self.seal.next.number);
                // One fragment is enough to lose a packet.
                self.congestion.on_loss(sent.payload().min(size), number, next, size);
            }
        });
        if let Some(arrived) = arrived {
            self.packet_limit.on_arrival(arrived.bytes);
            self.congestion.on_arrival(arrived, size, now, self.round_trip.smoothed);
        }
        self.pacer.tune(&self.congestion, &self.round_trip, size);
        self.paths.weigh(largest_arrived, largest_lost, now);
    }
}

/// An opened packet's prefix, the payload of its first datagram, and those of the later ones.
#[inline]
fn contents(
    packet: &mut [u8],
    stride: usize,
) -> Option<(Prefix, &[u8], impl Iterator<Item = &[u8]>)> {
    let (first, later) = packet.split_at_mut(stride.min(packet.len()));
    let (prefix, payload) = Prefix::read(first.get(PREFIX..first.len() - TAG)?)?;
    let is_possible = later.is_empty() || prefix.ack.is_none();
    is_possible.then(|| (prefix, payload, shares(later, stride).map(|share| &*share)))
}
