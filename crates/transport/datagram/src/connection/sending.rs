//! What a connection sends, and when.

use super::Connection;
use crate::batch::{Batch, LONGEST_BATCH};
use crate::cipher::RATE;
use crate::flight::Sent;
use crate::fragments::{Cut, label, packet_len, shares};
use crate::retained::Sealed;
use crate::wire::{EXPOSED, PREFIX, Prefix, TAG};
use std::ops::Range;
use std::time::Instant;

/// Probes without an answer after which every path is tried.
const PROBES_BEFORE_SEARCH: u32 = 6;

/// The end of the stream, while that is still in its writer's memory.
#[derive(Clone, Copy)]
struct Loan<'a> {
    offset: u64,
    bytes: &'a [u8],
}

impl<'a> Loan<'a> {
    const NONE: Loan<'static> = Loan { offset: u64::MAX, bytes: &[] };

    /// What it has of `range`.
    #[inline]
    fn part(self, range: &Range<u64>) -> &'a [u8] {
        let place = |offset: u64| offset.saturating_sub(self.offset) as usize;
        &self.bytes[place(range.start)..place(range.end)]
    }
}

/// A little less than `size`, if the payload is then whole steps of the cipher.
fn stride(size: usize) -> usize {
    let excess = (size - EXPOSED - TAG) % RATE;
    if excess <= size / 64 { size - excess } else { size }
}

impl Connection {
    /// Fills `out`, which holds at least one datagram, with what is to be sent now. Call it until it
    /// returns `None`.
    pub fn transmit(&mut self, now: Instant, out: &mut [u8]) -> Option<Batch> {
        let unexplored = self.quiet_since.is_none() && self.paths.current.is_none();
        let mut probe = self.probe_time().is_some_and(|time| time <= now);
        if probe {
            let interval = self.probe_interval();
            self.silence += interval;
            self.backoff += interval;
            self.probes += 1;
        }
        if (unexplored && !self.is_drained())
            || (probe && (self.probes > PROBES_BEFORE_SEARCH || self.paths.current.is_none()))
        {
            self.begin_search(true);
        }
        // The best path goes last, since an acknowledgement names the newest datagram.
        if let Some(path) = self.search.paths.next_back() {
            let prefix = Prefix { urgent: true, searching: self.search.ours, ..self.answer(now) };
            return Some(self.lone(now, path, &prefix, out));
        }
        let path = self.paths.current?;
        if !probe && self.may_send(now) {
            return Some(self.data(now, path, Loan::NONE, out));
        }
        probe |=
            self.urged < self.hurried && self.hurried <= self.outgoing.sent && !self.is_drained();
        let answer_by = self.heard.as_ref().and_then(|heard| heard.answer_by);
        (probe || answer_by.is_some_and(|time| time <= now)).then(|| {
            let prefix = Prefix { urgent: probe, ..self.answer(now) };
            self.lone(now, path, &prefix, out)
        })
    }

    /// Appends to the stream. What may leave now is encrypted from where it lies, and given to `send`,
    /// which returns whether it takes more. Only the rest is copied, for [`Connection::transmit`].
    pub fn write_through(
        &mut self,
        now: Instant,
        bytes: &[u8],
        mut send: impl FnMut(Batch, &[u8]) -> bool,
    ) {
        let loan = Loan { offset: self.outgoing.extend(bytes.len()), bytes };
        let mut is_welcome = !self.outgoing.has_lost();
        while let Some(path) = self.paths.current.filter(|_| is_welcome && self.may_send(now)) {
            let (start, mut buffer) = (self.outgoing.sent, self.retained.buffer());
            let batch = self.data(now, path, loan, &mut buffer);
            is_welcome = send(batch, &buffer[..batch.len]);
            self.retained.push(Sealed { bytes: start..self.outgoing.sent, batch, buffer });
        }
        let rest = self.outgoing.sent.max(loan.offset)..self.outgoing.written;
        self.outgoing.fill(rest.start, loan.part(&rest));
    }

    /// Call it before sending. `queued` tells how many bytes wait in this host for their link.
    pub fn weigh_queue(&mut self, now: Instant, queued: impl FnOnce() -> usize) {
        self.pacer.weigh_queue(now, self.flight.payload, queued);
    }

    /// Whether only the pacer holds any back.
    #[inline]
    pub(super) fn has_data_to_send(&self) -> bool {
        self.paths.current.is_some() && self.outgoing.has_more() && self.has_room(0)
    }

    fn may_send(&self, now: Instant) -> bool {
        self.has_data_to_send() && self.pacer.allows(now)
    }

    #[inline]
    fn has_room(&self, beyond: usize) -> bool {
        beyond < self.room()
    }

    #[inline]
    fn room(&self) -> usize {
        self.congestion.window().min(self.peer_window).max(1).saturating_sub(self.flight.payload)
    }

    /// The first datagram is a packet of its own. It has the acknowledgement, and most often the head of a
    /// message, after which the receiver knows where the rest belongs.
    fn data(&mut self, now: Instant, path: usize, loan: Loan<'_>, out: &mut [u8]) -> Batch {
        let stride = stride(self.datagram_size().min(out.len()));
        let (mut prefix, mut len) = (self.answer(now), 0);
        let mut slots =
            (out.len().min(self.pacer.longest_batch()) / stride).clamp(1, LONGEST_BATCH);
        while slots > 0 {
            let share = stride - PREFIX - prefix.len() - TAG;
            let allowed = || (self.packet_limit.bytes() / share).min(self.room().div_ceil(share));
            let count = if len == 0 { 1 } else { allowed().clamp(1, slots) };
            slots -= count;
            let again = self.outgoing.has_lost();
            let bytes = self.outgoing.take(count * share);
            let payload = (bytes.end - bytes.start) as usize;
            let filling = !self.has_room(payload);
            let half_full = slots == 0 && !self.has_room(self.flight.payload + payload);
            let hurried = self.urged < self.hurried && self.hurried <= bytes.end;
            prefix.urgent = again || filling || half_full || hurried;
            prefix.offset = bytes.start;
            len += match payload > share {
                true => {
                    self.make_fragments(now, path, &prefix, bytes, loan, (&mut out[len..], stride))
                }
                false => self.make(now, path, &prefix, bytes, loan, &mut out[len..]),
            };
            if payload < count * share || !self.has_data_to_send() {
                break;
            }
            prefix.ack = None;
        }
        self.congestion.on_send(self.flight.payload, self.seal.next.number);
        self.pacer.on_send(now, len);
        Batch { path, len, stride }
    }

    /// A datagram without data.
    fn lone(&mut self, now: Instant, path: usize, prefix: &Prefix, out: &mut [u8]) -> Batch {
        let len = self.make(now, path, prefix, 0..0, Loan::NONE, out);
        Batch { path, len, stride: len }
    }

    /// Makes one datagram at the start of `out`, and returns its size.
    #[inline]
    fn make(
        &mut self,
        now: Instant,
        path: usize,
        prefix: &Prefix,
        bytes: Range<u64>,
        loan: Loan<'_>,
        out: &mut [u8],
    ) -> usize {
        let (start, len) = (PREFIX + prefix.len(), (bytes.end - bytes.start) as usize);
        let (size, lent) = (start + len + TAG, loan.part(&bytes));
        Cut::whole(size).write(out);
        prefix.write(&mut out[PREFIX..]);
        let secret = Some(lent).filter(|_| lent.len() == len && prefix.ack.is_none());
        if secret.is_none() {
            self.gather(bytes.start, loan, &mut out[start..][..len]);
        }
        let number = self.seal.close(path as u8, &mut out[..size], secret);
        self.note_sent(prefix, Sent { number, bytes, size, at: now });
        size
    }

    /// The same for a packet in fragments of this stride.
    fn make_fragments(
        &mut self,
        now: Instant,
        path: usize,
        prefix: &Prefix,
        bytes: Range<u64>,
        loan: Loan<'_>,
        (out, stride): (&mut [u8], usize),
    ) -> usize {
        let (len, lent) = ((bytes.end - bytes.start) as usize, loan.part(&bytes));
        let packet = &mut out[..packet_len(len, stride)];
        let cut = Cut { len: stride, stride, index: 0, count: packet.len().div_ceil(stride) };
        cut.write(packet);
        prefix.write(&mut packet[PREFIX..]);
        let secret = match lent.len() {
            0 => self.outgoing.view(&bytes),
            some => (some == len).then_some(lent),
        };
        if secret.is_none() {
            let offsets = bytes.clone().step_by(stride - EXPOSED - TAG);
            offsets
                .zip(shares(packet, stride))
                .for_each(|(at, share)| self.gather(at, loan, share));
        }
        let number = self.seal.close_fragments(path as u8, (packet, stride), secret);
        label(packet, cut);
        self.note_sent(prefix, Sent { number, bytes, size: stride, at: now });
        packet.len()
    }

    /// Copies the stream from `offset` on.
    #[inline]
    fn gather(&self, offset: u64, loan: Loan<'_>, out: &mut [u8]) {
        let lent = loan.part(&(offset..offset + out.len() as u64));
        let (first, second) = out.split_at_mut(out.len() - lent.len());
        self.outgoing.read(offset, first);
        second.copy_from_slice(lent);
    }

    #[inline]
    fn note_sent(&mut self, prefix: &Prefix, sent: Sent) {
        if prefix.urgent {
            self.urged = self.outgoing.sent;
        }
        if prefix.urgent || !sent.bytes.is_empty() {
            self.quiet_since = Some(sent.at);
            self.flight.push(sent);
        }
    }
}
