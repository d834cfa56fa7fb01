//! The layout of a datagram: a header, its place in its packet, a prefix, a payload and a tag.
//!
//! The header, that place and the prefix's flags and offset are authenticated but not encrypted, so that a receiver
//! knows where a payload belongs before it decrypts that. Numbers are little-endian. Later versions
//! keep the header and the way of sealing, so that their datagrams can be told from forgeries.

pub(crate) use crate::cipher::TAG;
use std::ops::Range;

const MAGIC: [u8; 2] = *b"pm";
pub const VERSION: u8 = 4;
/// Beside the version: the place of the cipher's mode in `Mode::ALL`, or [`CLEAR`].
pub(crate) const MODE: u8 = 0xc0;
pub(crate) const CLEAR: u8 = MODE;
pub(crate) const HEADER: usize = 32;
/// Where the prefix starts, after a [`crate::fragments::Cut`].
pub(crate) const PREFIX: usize = HEADER + 7;
/// Where it ends without an acknowledgement.
pub(crate) const EXPOSED: usize = PREFIX + 9;
/// The most holes that one acknowledgement names.
pub(crate) const MAX_HOLES: usize = 32;

const HAS_ACK: u8 = 1;
const URGENT: u8 = 2;
const SEARCHING: u8 = 4;

/// One direction of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ends {
    pub job: u32,
    pub source: u32,
    pub destination: u32,
}

impl Ends {
    #[inline]
    pub fn reversed(self) -> Ends {
        Ends { source: self.destination, destination: self.source, ..self }
    }
}

/// What anybody can read of a datagram. Only a connection can tell whether it is true.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub version: u8,
    /// Which of its paths the source sent it on.
    pub path: u8,
    pub ends: Ends,
    /// Drawn at random by the source, for this connection.
    pub incarnation: u64,
    /// Counts the source's packets on this connection. Data that is sent again gets a new one.
    pub number: u64,
}

impl Header {
    #[inline]
    pub fn read(datagram: &[u8]) -> Option<Header> {
        let mut from = Reader(datagram);
        let [first, second, version, path] = from.array()?;
        let ends = Ends { job: from.u32()?, source: from.u32()?, destination: from.u32()? };
        let header = Header { version, path, ends, incarnation: from.u64()?, number: from.u64()? };
        ([first, second] == MAGIC && from.0.len() >= TAG).then_some(header)
    }

    #[inline]
    pub(crate) fn write(&self, out: &mut [u8]) {
        let mut to = Writer { out, len: 0 };
        to.put([MAGIC[0], MAGIC[1], self.version, self.path]);
        for word in [self.ends.job, self.ends.source, self.ends.destination] {
            to.put(word.to_le_bytes());
        }
        to.put(self.incarnation.to_le_bytes());
        to.put(self.number.to_le_bytes());
    }
}

/// What a receiver has, and what it misses.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Ack {
    /// The highest number of a datagram that called for an answer, and the path that it came on.
    pub newest: u64,
    pub path: u8,
    /// How long ago that one came, in microseconds.
    pub delay: u32,
    /// How many bytes may be on their way at once.
    pub window: u32,
    /// The stream has arrived up to here, except for the holes.
    pub horizon: u64,
    /// Ascending, and all within 4 GiB of the horizon. After [`MAX_HOLES`] more may lie beyond it.
    pub holes: Vec<Range<u64>>,
}

impl Ack {
    /// Up to where the stream has arrived whole.
    pub fn whole(&self) -> u64 {
        self.holes.first().map_or(self.horizon, |hole| hole.start)
    }

    #[inline]
    pub fn covers(&self, bytes: &Range<u64>) -> bool {
        let misses = |hole: &Range<u64>| hole.start < bytes.end && bytes.start < hole.end;
        bytes.end <= self.horizon && !self.holes.iter().any(misses)
    }

    /// Whether it says anything about those bytes.
    pub fn speaks_of(&self, bytes: &Range<u64>) -> bool {
        self.holes.len() < MAX_HOLES || bytes.start < self.horizon
    }
}

/// What comes before the payload.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Prefix {
    /// The sender wants an answer at once.
    pub urgent: bool,
    /// The sender hears nothing, and wants the answer on every path.
    pub searching: bool,
    /// Where the payload belongs in the stream.
    pub offset: u64,
    pub ack: Option<Ack>,
}

impl Prefix {
    #[inline]
    pub fn len(&self) -> usize {
        EXPOSED - PREFIX + self.ack.as_ref().map_or(0, |ack| 26 + 8 * ack.holes.len())
    }

    #[inline]
    pub fn write(&self, out: &mut [u8]) {
        let mut to = Writer { out, len: 0 };
        let flag = |set: bool, bit: u8| if set { bit } else { 0 };
        to.put([flag(self.ack.is_some(), HAS_ACK)
            | flag(self.urgent, URGENT)
            | flag(self.searching, SEARCHING)]);
        to.put(self.offset.to_le_bytes());
        if let Some(ack) = &self.ack {
            to.put(ack.newest.to_le_bytes());
            to.put(ack.horizon.to_le_bytes());
            to.put(ack.delay.to_le_bytes());
            to.put(ack.window.to_le_bytes());
            to.put([ack.path, ack.holes.len() as u8]);
            for edge in ack.holes.iter().flat_map(|hole| [hole.start, hole.end]) {
                to.put(((ack.horizon - edge) as u32).to_le_bytes());
            }
        }
    }

    /// The offset that an unopened datagram claims, if all that it encrypts is payload.
    #[inline]
    pub fn bare_offset(datagram: &[u8]) -> Option<u64> {
        let mut from = Reader(datagram.get(PREFIX..)?);
        let ([flags], offset) = (from.array()?, from.u64()?);
        (flags & HAS_ACK == 0).then_some(offset)
    }

    /// The prefix of an opened datagram, and its payload.
    #[inline]
    pub fn read(opened: &[u8]) -> Option<(Prefix, &[u8])> {
        let mut from = Reader(opened);
        let ([flags], offset) = (from.array()?, from.u64()?);
        let ack = if flags & HAS_ACK == 0 { None } else { Some(from.ack()?) };
        let (urgent, searching) = (flags & URGENT != 0, flags & SEARCHING != 0);
        offset.checked_add(from.0.len() as u64)?;
        (flags & !(HAS_ACK | URGENT | SEARCHING) == 0)
            .then_some((Prefix { urgent, searching, offset, ack }, from.0))
    }
}

struct Writer<'a> {
    out: &'a mut [u8],
    len: usize,
}

impl Writer<'_> {
    #[inline]
    fn put<const N: usize>(&mut self, bytes: [u8; N]) {
        self.out[self.len..][..N].copy_from_slice(&bytes);
        self.len += N;
    }
}

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn ack(&mut self) -> Option<Ack> {
        let (newest, horizon, delay, window) = (self.u64()?, self.u64()?, self.u32()?, self.u32()?);
        let [path, count] = self.array()?;
        let (mut holes, mut floor) = (Vec::new(), 0);
        for _ in 0..count {
            let mut edge = || horizon.checked_sub(self.u32()?.into());
            let hole = edge()?..edge()?;
            if hole.start < floor || hole.is_empty() || holes.len() == MAX_HOLES {
                return None;
            }
            floor = hole.end;
            holes.push(hole);
        }
        Some(Ack { newest, path, delay, window, horizon, holes })
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (bytes, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*bytes)
    }

    #[inline]
    fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    #[inline]
    fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_is_accepted_is_written_back_the_same() {
        let holes = vec![10..20, 25..26, 900..1000];
        let ack = Ack { newest: 5, path: 1, delay: 7, window: 1 << 20, horizon: 1200, holes };
        let prefix = Prefix { urgent: true, searching: false, offset: 1 << 40, ack: Some(ack) };
        let mut valid = vec![0; prefix.len() + 3];
        prefix.write(&mut valid);
        assert_eq!(Prefix::read(&valid), Some((prefix, &[0; 3][..])));

        let (mut random, mut accepted) = (fastrand::Rng::with_seed(2), 0);
        for _ in 0..100_000 {
            let mut bytes = valid.clone();
            for _ in 0..random.usize(1..5) {
                bytes[random.usize(..valid.len())] = random.u8(..) >> random.u8(..8);
            }
            bytes.truncate(random.usize(..2 * valid.len()));
            if let Some((prefix, payload)) = Prefix::read(&bytes) {
                let mut again = vec![0; prefix.len()];
                prefix.write(&mut again);
                assert_eq!([&again, payload].concat(), bytes);
                accepted += 1;
            }
        }
        assert!(accepted > 1000);
    }
}
