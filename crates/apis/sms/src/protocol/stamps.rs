//! When each byte of a page was last written, for those written since the last barrier.
//!
//! The later write wins, so diffs may come in any order and more than once.

use super::diff::Time;

/// No two stamps of a line share a byte.
#[derive(Clone, Copy, Debug)]
pub struct Stamp {
    pub time: Time,
    pub mask: u64,
    pub line: u16,
}

/// In the order of their lines.
#[derive(Default)]
pub struct Stamps(Vec<Stamp>);

impl Stamps {
    /// Stamps those bytes of `mask` that have no later write, and returns them.
    #[inline]
    pub fn claim(&mut self, line: u16, mut mask: u64, time: Time) -> u64 {
        if self.0.last().is_none_or(|last| last.line < line) {
            self.0.push(Stamp { time, mask, line });
            return mask;
        }
        let first = self.0.partition_point(|stamp| stamp.line < line);
        let (mut kept, mut end) = (first, first);
        while let Some(mut stamp) = self.0.get(end).copied().filter(|stamp| stamp.line == line) {
            if stamp.time >= time {
                mask &= !stamp.mask;
            } else {
                stamp.mask &= !mask;
            }
            self.0[kept] = stamp;
            kept += usize::from(stamp.mask != 0);
            end += 1;
        }
        self.0.splice(kept..end, (mask != 0).then_some(Stamp { time, mask, line }));
        mask
    }

    pub fn all(&self) -> &[Stamp] {
        &self.0
    }

    /// Those of the writes that `site` made itself.
    pub fn of(&self, site: u16) -> impl Iterator<Item = &Stamp> {
        self.0.iter().filter(move |stamp| stamp.time.site() == site)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn forget_before(&mut self, epoch: u64) {
        self.0.retain(|stamp| stamp.time.epoch >= epoch);
        if self.0.is_empty() {
            self.0 = Vec::new();
        }
    }
}
