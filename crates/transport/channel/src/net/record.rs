//! The records of which the stream from one rank to another consists.
//!
//! Each is a prefix, a head and a body.

use crate::interface::{HEAD, Port};

const PREFIX: usize = 6;
/// Stands in records that concern all ports.
const NO_PORT: Port = Port::Pooled(0);
const FRAME: u8 = 0;
const CREDIT: u8 = 1;
const GOODBYE: u8 = 2;
const TERMINATIONS: u8 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Record<'a> {
    /// Its body follows.
    Frame { port: Port, head: &'a [u8], body_len: usize },
    /// The receiver has released frames of this cost in all.
    Credit { port: Port, released: u64 },
    /// The sender has left the job.
    Goodbye,
    /// The frames that follow were sent after so many terminations.
    Terminations(u64),
}

impl Record<'_> {
    /// Gives `write` the prefix and the head.
    pub fn write(&self, write: impl FnOnce(&[u8])) {
        let (kind, port, head, body_len) = match self {
            Record::Frame { port, head, body_len } => (FRAME, *port, *head, *body_len),
            Record::Credit { port, released } => (CREDIT, *port, &released.to_le_bytes()[..], 0),
            Record::Goodbye => (GOODBYE, NO_PORT, &[][..], 0),
            Record::Terminations(count) => (TERMINATIONS, NO_PORT, &count.to_le_bytes()[..], 0),
        };
        let mut bytes = [0; PREFIX + HEAD];
        bytes[..3].copy_from_slice(&[kind, port.index() as u8, head.len() as u8]);
        bytes[3..PREFIX].copy_from_slice(&(body_len as u32).to_le_bytes()[..3]);
        bytes[PREFIX..][..head.len()].copy_from_slice(head);
        write(&bytes[..PREFIX + head.len()]);
    }

    fn read(bytes: &[u8]) -> Option<Record<'_>> {
        let (&[kind, port, _, low, middle, high], head) = bytes.split_first_chunk()?;
        let port = Port::all().nth(port.into())?;
        match (kind, u32::from_le_bytes([low, middle, high, 0]) as usize) {
            (FRAME, body_len) => Some(Record::Frame { port, head, body_len }),
            (CREDIT, 0) => {
                let released = u64::from_le_bytes(head.try_into().ok()?);
                Some(Record::Credit { port, released })
            }
            (GOODBYE, 0) if head.is_empty() && port == NO_PORT => Some(Record::Goodbye),
            (TERMINATIONS, 0) if port == NO_PORT => {
                Some(Record::Terminations(u64::from_le_bytes(head.try_into().ok()?)))
            }
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Piece<'a> {
    Record(Record<'a>),
    /// The next bytes of the last frame's body.
    Body(&'a [u8]),
}

/// The stream holds something that no rank sends.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Garbled;

/// Reads a stream that comes cut at any places.
pub(super) struct Decoder {
    start: [u8; PREFIX + HEAD],
    filled: usize,
    body_left: usize,
}

impl Decoder {
    pub fn new() -> Decoder {
        Decoder { start: [0; PREFIX + HEAD], filled: 0, body_left: 0 }
    }

    /// Takes the next piece from `bytes`, or all of them if they do not complete one.
    pub fn next<'a, 'b: 'a>(
        &'a mut self,
        bytes: &mut &'b [u8],
    ) -> Result<Option<Piece<'a>>, Garbled> {
        if self.body_left > 0 {
            let body = take(bytes, self.body_left);
            self.body_left -= body.len();
            return Ok((!body.is_empty()).then_some(Piece::Body(body)));
        }
        if !self.fill(bytes, PREFIX)? || !self.fill(bytes, PREFIX + usize::from(self.start[2]))? {
            return Ok(None);
        }
        let record =
            Record::read(&self.start[..std::mem::take(&mut self.filled)]).ok_or(Garbled)?;
        if let Record::Frame { body_len, .. } = record {
            self.body_left = body_len;
        }
        Ok(Some(Piece::Record(record)))
    }

    /// Steps past bytes of a body that were read elsewhere.
    #[inline]
    pub fn skip_body(&mut self, len: usize) {
        self.body_left -= len;
    }

    #[inline]
    pub fn is_in_body(&self) -> bool {
        self.body_left > 0
    }

    /// Returns whether the first `len` bytes of the record are there.
    fn fill(&mut self, bytes: &mut &[u8], len: usize) -> Result<bool, Garbled> {
        let gap = self.start.get_mut(self.filled.min(len)..len).ok_or(Garbled)?;
        let more = take(bytes, gap.len());
        gap[..more.len()].copy_from_slice(more);
        self.filled += more.len();
        Ok(self.filled >= len)
    }
}

fn take<'a>(bytes: &mut &'a [u8], most: usize) -> &'a [u8] {
    let (taken, rest) = bytes.split_at(most.min(bytes.len()));
    *bytes = rest;
    taken
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reads the stream in random cuts, and writes down again what it has read.
    fn copy(stream: &[u8], random: &mut fastrand::Rng) -> (Vec<u8>, Result<(), Garbled>) {
        let (mut decoder, mut again, mut rest) = (Decoder::new(), Vec::new(), stream);
        while !rest.is_empty() {
            let mut cut = take(&mut rest, random.usize(..40));
            loop {
                match decoder.next(&mut cut) {
                    Ok(Some(Piece::Record(record))) => record.write(|bytes| again.extend(bytes)),
                    Ok(Some(Piece::Body(bytes))) => again.extend(bytes),
                    Ok(None) => break,
                    Err(garbled) => return (again, Err(garbled)),
                }
            }
        }
        (again, Ok(()))
    }

    #[test]
    fn records_survive_any_cuts_and_damage_is_never_misread() {
        let (mut random, mut refusals) = (fastrand::Rng::with_seed(6), 0);
        for _ in 0..3000 {
            let mut stream = Vec::new();
            for _ in 0..10 {
                let port = Port::all().nth(random.usize(..Port::COUNT)).unwrap();
                let head = &[7; HEAD][..random.usize(..=HEAD)];
                let (record, body_len) = match (random.u8(..7), random.usize(..100)) {
                    (0, _) => (Record::Goodbye, 0),
                    (1, _) => (Record::Credit { port, released: random.u64(..) }, 0),
                    (2, _) => (Record::Frame { port, head, body_len: 0 }, 0),
                    (3, _) => (Record::Terminations(random.u64(..)), 0),
                    (_, body_len) => (Record::Frame { port, head, body_len }, body_len),
                };
                record.write(|bytes| stream.extend(bytes));
                stream.extend((0..body_len).map(|_| random.u8(..)));
            }
            assert_eq!(copy(&stream, &mut random), (stream.clone(), Ok(())));
            for _ in 0..5 {
                let place = random.usize(..stream.len());
                stream[place] = random.u8(..) >> random.u8(..8);
            }
            let (again, outcome) = copy(&stream, &mut random);
            assert!(stream.starts_with(&again));
            refusals += usize::from(outcome.is_err());
        }
        assert!(refusals > 100);
    }
}
