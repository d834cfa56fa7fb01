//! The stream from one peer, as it is sorted into frames.

use super::arrivals::{Arrival, Arrivals, LONGEST_BODY};
use super::landing::{Gap, Label, Landings};
use super::port::cost;
use super::record::{Decoder, Garbled, Piece, Record};
use crate::endpoint::Endpoint;
use crate::interface::Port;
use pmrt_job::JobBlock;
use std::mem::MaybeUninit;

/// A frame whose body is still coming.
enum Filling {
    Queued(Arrival),
    Landing {
        label: Label,
        gap: Gap,
        is_last: bool,
    },
    /// Its landing was withdrawn.
    Dropped,
}

/// Running totals of the costs of one port's frames.
#[derive(Clone, Copy, Default)]
pub(super) struct Released {
    pub by_port: u64,
    landed: u64,
    /// How much of both the sender has been told of.
    reported: u64,
}

impl Released {
    pub fn unreported(&self) -> u64 {
        self.by_port + self.landed - self.reported
    }

    pub fn report(&mut self) -> u64 {
        self.reported = self.by_port + self.landed;
        self.reported
    }
}

pub(super) struct Inflow {
    from: Endpoint,
    decoder: Decoder,
    filling: Option<(Port, Filling)>,
    pub landings: Landings,
    pub released: [Released; Port::COUNT],
    /// The port of the last frame that has landed, until that is looked at.
    pub landed: Option<Port>,
    /// Whether the last that the peer has sent, beside credit, is a goodbye.
    pub has_left: bool,
    pub credit: [u64; Port::COUNT],
}

impl Inflow {
    pub fn new(from: Endpoint) -> Inflow {
        let (filling, landings, released, landed, has_left, credit) = Default::default();
        let decoder = Decoder::new();
        Inflow { from, decoder, filling, landings, released, landed, has_left, credit }
    }

    /// Takes the next bytes of the stream. Returns whether they have completed a record or a frame
    /// that the rank may be waiting for.
    pub fn take(
        &mut self,
        mut bytes: &[u8],
        block: &JobBlock,
        arrivals: &mut Arrivals,
    ) -> Result<bool, Garbled> {
        let mut has_news = false;
        while let Some(piece) = self.decoder.next(&mut bytes)? {
            has_news |= !matches!(piece, Piece::Record(Record::Frame { .. }) | Piece::Body(_));
            match piece {
                Piece::Record(Record::Frame { body_len, .. }) if body_len > LONGEST_BODY => {
                    return Err(Garbled);
                }
                Piece::Record(Record::Frame { port, head, body_len }) => {
                    let filling = match self.landings.claim(port, head, body_len) {
                        Some((label, gap, is_last)) => {
                            self.released[port.index()].landed += cost(body_len);
                            self.landed = Some(port);
                            Filling::Landing { label, gap, is_last }
                        }
                        None => Filling::Queued(arrivals.begin(self.from, head, body_len)),
                    };
                    (self.filling, self.has_left) = (Some((port, filling)), false);
                }
                Piece::Record(Record::Credit { port, released }) => {
                    self.credit[port.index()] = released;
                }
                Piece::Record(Record::Goodbye) => self.has_left = true,
                Piece::Record(Record::Terminations(count)) => {
                    block.announcements().learn_of_terminations(count);
                }
                Piece::Body(bytes) => {
                    Self::gap(&mut self.filling).into_iter().for_each(|gap| gap.fill(bytes));
                }
            }
            has_news |= self.hand_on(arrivals);
        }
        Ok(has_news)
    }

    /// Where the next `len` bytes belong, if they are all of one body.
    #[inline]
    pub fn room(&mut self, len: usize) -> Option<&mut [MaybeUninit<u8>]> {
        Self::gap(&mut self.filling)?.room(len)
    }

    /// That room was filled. Returns the same as [`Inflow::take`].
    #[inline]
    pub fn filled(&mut self, len: usize, arrivals: &mut Arrivals) -> bool {
        Self::gap(&mut self.filling).and_then(|gap| gap.split(len)).expect("it had the room");
        self.decoder.skip_body(len);
        self.hand_on(arrivals)
    }

    /// After this nothing more is written to the landing's memory.
    pub fn withdraw(&mut self, withdrawn: &Label) {
        self.landings.remove(withdrawn);
        if let Some((_, filling)) = &mut self.filling
            && matches!(filling, Filling::Landing { label, .. } if label == withdrawn)
        {
            *filling = Filling::Dropped;
        }
    }

    #[inline]
    fn gap(filling: &mut Option<(Port, Filling)>) -> Option<&mut Gap> {
        match &mut filling.as_mut()?.1 {
            Filling::Queued(Arrival { gap, .. }) | Filling::Landing { gap, .. } => Some(gap),
            Filling::Dropped => None,
        }
    }

    #[inline]
    fn hand_on(&mut self, arrivals: &mut Arrivals) -> bool {
        match self.filling.take_if(|_| !self.decoder.is_in_body()) {
            Some((port, Filling::Queued(whole))) => arrivals.push(port, whole),
            Some((port, Filling::Landing { label, is_last: true, .. })) => {
                let mut notice = arrivals.begin(self.from, label.head(), 0);
                notice.cost = 0;
                arrivals.push(port, notice);
            }
            _ => return false,
        }
        true
    }
}
