//! The rings between this rank and one that it shares no memory with.
//!
//! Each ring exists twice, in the private memory of both ranks, and both copies take the same frames at
//! the same places. The sender's copy is released only as far as the receiver reports to have released
//! its own, so a frame that had room when it was sent has room when it arrives.

use super::record::{Garbled, Piece, Reader, Record};
use crate::layout::{Layout, Port};
use crate::ring::{Consumer, Producer, Ring};
use pmrt_job::wait_state::Bulletin;
use std::collections::VecDeque;

/// Our copy of a ring to the peer.
pub(super) struct Outbound {
    pub consumer: Consumer,
    /// Where in the stream each frame ends that is not known to have arrived.
    ends: VecDeque<u64>,
}

impl Outbound {
    /// The next frame ends at `end` in the stream, which has arrived up to `arrived`.
    pub fn note_sent(&mut self, end: u64, arrived: u64) {
        self.on_their_way(arrived);
        self.ends.push_back(end);
    }

    pub fn on_their_way(&mut self, arrived: u64) -> usize {
        while self.ends.front().is_some_and(|&end| end <= arrived) {
            self.ends.pop_front();
        }
        self.ends.len()
    }
}

/// A frame whose body is still coming.
struct Filling {
    port: Port,
    head_len: usize,
    body: *mut u8,
    body_len: usize,
    filled: usize,
}

// SAFETY: the body lies in a ring, which any thread may fill.
unsafe impl Send for Filling {}

pub(super) struct Lanes {
    ranks: usize,
    pub outbound: [Option<Outbound>; Port::COUNT],
    inbound: [Option<Producer>; Port::COUNT],
    filling: Option<Filling>,
    /// Whether the last that the peer has sent, beside reports of room, is a goodbye.
    pub has_left: bool,
}

impl Lanes {
    pub fn new(ranks: usize) -> Lanes {
        let (outbound, inbound) = Default::default();
        Lanes { ranks, outbound, inbound, filling: None, has_left: false }
    }

    /// Makes the ring to the peer, and gives the end that the channel fills.
    pub fn open(&mut self, port: Port) -> Producer {
        let ring = Layout::mirrored(port, self.ranks).private_ring();
        self.outbound[port.index()] =
            Some(Outbound { consumer: Consumer::new(ring), ends: VecDeque::new() });
        Producer::new(ring)
    }

    /// Takes the next bytes of the peer's stream. `adopt` gets each new ring from the peer.
    pub fn take(
        &mut self,
        reader: &mut Reader,
        mut bytes: &[u8],
        bulletin: &Bulletin,
        mut adopt: impl FnMut(Port, Ring),
    ) -> Result<(), Garbled> {
        while let Some(piece) = reader.next(&mut bytes)? {
            match piece {
                Piece::Record(Record::Frame { port, head, body_len }) => {
                    self.begin(port, head, body_len, &mut adopt)?;
                }
                Piece::Record(Record::Room { port, released }) => {
                    self.outbound[port.index()]
                        .as_ref()
                        .ok_or(Garbled)?
                        .consumer
                        .release_to(released);
                }
                Piece::Record(Record::Goodbye) => self.has_left = true,
                Piece::Record(Record::Terminations(count)) => bulletin.learn_of_terminations(count),
                Piece::Body(bytes) => {
                    let filling = self.filling.as_mut().expect("a body follows its frame");
                    // SAFETY: the reader gives no more than the body for which room was reserved.
                    unsafe {
                        pmrt_base::copy::copy(
                            bytes.as_ptr(),
                            filling.body.add(filling.filled),
                            bytes.len(),
                        )
                    };
                    filling.filled += bytes.len();
                }
            }
            if let Some(whole) = self.filling.take_if(|frame| frame.filled == frame.body_len) {
                let producer = self.inbound[whole.port.index()].as_mut().expect("it has reserved");
                producer.publish(whole.head_len, whole.body_len);
                crate::service::note_frame(whole.port);
            }
        }
        Ok(())
    }

    fn begin(
        &mut self,
        port: Port,
        head: &[u8],
        body_len: usize,
        adopt: &mut impl FnMut(Port, Ring),
    ) -> Result<(), Garbled> {
        let layout = Layout::mirrored(port, self.ranks);
        if body_len > layout.longest_body() {
            return Err(Garbled);
        }
        let producer = self.inbound[port.index()].get_or_insert_with(|| {
            let ring = layout.private_ring();
            let producer = Producer::new(ring);
            producer.watch_releases();
            adopt(port, ring);
            producer
        });
        let room = producer.reserve(body_len).ok_or(Garbled)?;
        // SAFETY: the reader gives no head that is longer than a slot's.
        unsafe { room.head.copy_from_nonoverlapping(head.as_ptr(), head.len()) };
        self.filling =
            Some(Filling { port, head_len: head.len(), body: room.body, body_len, filled: 0 });
        self.has_left = false;
        Ok(())
    }
}
