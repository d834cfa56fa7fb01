//! Diffs: changed bytes with the time of their change, in the form in which they travel.
//!
//! A diff is a stream of records, each led by 16 bits. A heading names a page and a time. Any other
//! record is a line of that page: its mask unless it is whole, and each 8 bytes that the mask touches.

use super::line::{LINE, Line};
use serde::{Deserialize, Serialize};

const HEADING: u16 = u16::MAX;
const WHOLE: u16 = 1 << 15;
const SITE_BITS: u32 = 16;

/// When a write was recorded. Of two writes that locks or barriers order, the later has the later time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Time {
    /// Barriers at which the writer had arrived.
    pub epoch: u64,
    /// A count, and below it the writer's site, so that no two sites use one time.
    tick: u64,
}

impl Time {
    pub fn start_of(epoch: u64) -> Time {
        Time { epoch, tick: 0 }
    }

    pub fn next_at(self, site: u16) -> Time {
        Time { tick: ((self.tick >> SITE_BITS) + 1) << SITE_BITS | u64::from(site), ..self }
    }

    pub fn site(self) -> u16 {
        self.tick as u16
    }
}

/// New bytes for one line. Those outside the mask mean nothing.
#[derive(Clone, Copy, Debug)]
pub struct Change {
    pub page: u32,
    pub time: Time,
    pub line: u16,
    pub mask: u64,
    pub bytes: Line,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Diff {
    #[serde(with = "serde_bytes")]
    records: Vec<u8>,
    /// What the last heading says, if we wrote it.
    #[serde(skip)]
    heading: Option<(u32, Time)>,
}

impl Diff {
    pub fn size(&self) -> usize {
        self.records.len()
    }

    #[inline]
    pub fn push(&mut self, Change { page, time, line, mask, bytes }: &Change) {
        let records = &mut self.records;
        if self.heading.replace((*page, *time)) != Some((*page, *time)) {
            records.extend_from_slice(&HEADING.to_le_bytes());
            records.extend_from_slice(&page.to_le_bytes());
            records.extend_from_slice(&time.epoch.to_le_bytes());
            records.extend_from_slice(&time.tick.to_le_bytes());
        }
        if *mask == u64::MAX {
            records.extend_from_slice(&(line | WHOLE).to_le_bytes());
            return records.extend_from_slice(bytes);
        }
        records.extend_from_slice(&line.to_le_bytes());
        records.extend_from_slice(&mask.to_le_bytes());
        for (lane, bits) in bytes.as_chunks::<8>().0.iter().zip(mask.to_le_bytes()) {
            if bits != 0 {
                records.extend_from_slice(lane);
            }
        }
    }

    /// Ends early at a record that is cut short.
    pub fn changes(&self) -> Changes<'_> {
        self.changes_from(0)
    }

    /// `offset` is the size that the diff had before a change of another page or time was pushed.
    pub fn changes_from(&self, offset: usize) -> Changes<'_> {
        Changes { rest: &self.records[offset..], heading: None }
    }
}

impl FromIterator<Change> for Diff {
    fn from_iter<I: IntoIterator<Item = Change>>(changes: I) -> Diff {
        let mut diff = Diff::default();
        changes.into_iter().for_each(|change| diff.push(&change));
        diff
    }
}

pub struct Changes<'a> {
    rest: &'a [u8],
    heading: Option<(u32, Time)>,
}

impl Changes<'_> {
    #[inline]
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (taken, rest) = self.rest.split_first_chunk()?;
        self.rest = rest;
        Some(*taken)
    }
}

impl Iterator for Changes<'_> {
    type Item = Change;

    #[inline]
    fn next(&mut self) -> Option<Change> {
        let mut lead = u16::from_le_bytes(self.take()?);
        while lead == HEADING {
            let page = u32::from_le_bytes(self.take()?);
            let [epoch, tick] = [self.take()?, self.take()?].map(u64::from_le_bytes);
            self.heading = Some((page, Time { epoch, tick }));
            lead = u16::from_le_bytes(self.take()?);
        }
        let ((page, time), line) = (self.heading?, lead & !WHOLE);
        if lead & WHOLE != 0 {
            return Some(Change { page, time, line, mask: u64::MAX, bytes: self.take()? });
        }
        let (mask, mut bytes) = (self.take::<8>()?, [0; LINE]);
        for (lane, bits) in bytes.as_chunks_mut::<8>().0.iter_mut().zip(mask) {
            if bits != 0 {
                *lane = self.take()?;
            }
        }
        Some(Change { page, time, line, mask: u64::from_le_bytes(mask), bytes })
    }
}

#[test]
fn changes_come_out_as_they_went_in_and_damage_does_no_harm() {
    let mut random = fastrand::Rng::with_seed(3);
    let meaning = |change: Change| {
        let masked = (0..LINE).filter(|at| change.mask >> at & 1 == 1).map(|at| change.bytes[at]);
        (change.page, change.time, change.line, change.mask, Vec::from_iter(masked))
    };
    for _ in 0..2000 {
        let changes = [(); 8].map(|()| Change {
            page: random.u32(..2),
            time: Time::start_of(random.u64(..2)).next_at(3),
            line: random.u16(..1024),
            mask: [u64::MAX, random.u64(..), 0xff << random.u8(..56)][random.usize(..3)],
            bytes: std::array::from_fn(|_| random.u8(..)),
        });
        let mut diff = Diff::from_iter(changes);
        assert!(diff.changes().map(meaning).eq(changes.map(meaning)));
        diff.records.truncate(random.usize(1..diff.size()));
        assert!(changes.map(meaning).starts_with(&Vec::from_iter(diff.changes().map(meaning))));
        let place = random.usize(..diff.size());
        diff.records[place] = random.u8(..);
        assert!(diff.changes().count() <= diff.size() / 10);
    }
}
