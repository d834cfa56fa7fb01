//! What has been written under one lock since the last barrier, oldest first.
//!
//! Bytes that were written again are weeded out whenever the log has doubled, so its size follows
//! the data under the lock and not the number of operations.

use super::diff::{Change, Diff, Time};
use std::collections::BTreeMap;

const SLACK: usize = 1024;

#[derive(Default)]
pub struct Log {
    diff: Diff,
    /// Where the changes of each time begin.
    marks: Vec<(Time, usize)>,
    weeded_size: usize,
    /// The lock's clock: the time of the last change, also after a barrier has emptied the log.
    latest: Time,
}

impl Log {
    pub fn latest(&self) -> Time {
        self.latest
    }

    pub fn is_empty(&self) -> bool {
        self.marks.is_empty()
    }

    /// No change is older than the one before it.
    pub fn push(&mut self, change: &Change) {
        if change.time != self.latest && self.diff.size() > 2 * self.weeded_size + SLACK {
            let kept = weed(self.diff.changes());
            self.refill(kept);
        }
        self.append(change);
    }

    /// What a site lacks whose copy of the log reaches to `seen`.
    pub fn since(&self, seen: Time) -> Diff {
        match self.marks[self.marks.partition_point(|&(time, _)| time <= seen)..] {
            [] => Diff::default(),
            [(_, offset)] => self.diff.changes_from(offset).collect(),
            [(_, offset), ..] => weed(self.diff.changes_from(offset)).into_iter().collect(),
        }
    }

    pub fn forget_before(&mut self, epoch: u64) {
        let first = self.marks.iter().find(|(time, _)| time.epoch >= epoch);
        let offset = first.map_or(self.diff.size(), |&(_, offset)| offset);
        self.refill(self.diff.changes_from(offset).collect());
    }

    fn refill(&mut self, changes: Vec<Change>) {
        (self.diff, self.marks) = Default::default();
        changes.iter().for_each(|change| self.append(change));
        self.weeded_size = self.diff.size();
    }

    fn append(&mut self, change: &Change) {
        if self.marks.last().is_none_or(|&(time, _)| time != change.time) {
            self.marks.push((change.time, self.diff.size()));
        }
        self.latest = self.latest.max(change.time);
        self.diff.push(change);
    }
}

/// Keeps only the last change of each byte.
fn weed(changes: impl Iterator<Item = Change>) -> Vec<Change> {
    let (mut changes, mut later) = (Vec::from_iter(changes), BTreeMap::new());
    for change in changes.iter_mut().rev() {
        let covered = later.entry((change.page, change.line)).or_insert(0);
        change.mask &= !*covered;
        *covered |= change.mask;
    }
    changes.retain(|change| change.mask != 0);
    changes
}

#[test]
fn a_log_stays_small_and_brings_any_reader_up_to_date() {
    let mut random = fastrand::Rng::with_seed(4);
    let (mut log, mut time, mut truth) = (Log::default(), Time::default(), [0; 64]);
    let (mut seen, mut copy) = (time, truth);
    for _ in 0..50_000 {
        time = time.next_at(1);
        let item = 8 * random.usize(..8);
        truth[item..item + 8].fill(random.u8(..));
        log.push(&Change { page: 0, time, line: 0, mask: 0xff << item, bytes: truth });
        if random.u8(..50) == 0 {
            for change in log.since(seen).changes() {
                // SAFETY: the copy is a line.
                unsafe { super::line::store(copy.as_mut_ptr(), &change.bytes, change.mask) };
            }
            assert_eq!(copy, truth);
            seen = log.latest();
        }
        assert!(log.diff.size() < 2 * SLACK);
    }
}
