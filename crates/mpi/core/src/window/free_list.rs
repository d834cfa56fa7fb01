//! Best-fit allocation of address ranges, with its books kept outside them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

pub(super) struct FreeList {
    /// Start and end of each free range.
    by_start: BTreeMap<usize, usize>,
    /// Their lengths and starts.
    by_len: BTreeSet<(usize, usize)>,
}

impl FreeList {
    pub const fn new() -> FreeList {
        FreeList { by_start: BTreeMap::new(), by_len: BTreeSet::new() }
    }

    /// The start of `len` bytes, a multiple of `alignment`. All ranges start at multiples of `unit`.
    pub fn take(&mut self, len: usize, alignment: usize, unit: usize) -> Option<usize> {
        let enough = len.checked_add(alignment.saturating_sub(unit))?;
        let &(found, start) = self.by_len.range((enough, 0)..).next()?;
        self.remove(start..start + found);
        let taken = start.next_multiple_of(alignment);
        self.insert(start..taken);
        self.insert(taken + len..start + found);
        Some(taken)
    }

    /// Frees `range`, and returns it joined with its free neighbours within `bounds`.
    pub fn give(&mut self, mut range: Range<usize>, bounds: &Range<usize>) -> Range<usize> {
        let before = self.by_start.range(bounds.start..range.start).next_back();
        if let Some((&start, &end)) = before.filter(|(_, end)| **end == range.start) {
            self.remove(start..end);
            range.start = start;
        }
        if let Some(&end) = self.by_start.get(&range.end).filter(|_| range.end < bounds.end) {
            self.remove(range.end..end);
            range.end = end;
        }
        self.insert(range.clone());
        range
    }

    /// Forgets a range that [`FreeList::give`] has returned.
    pub fn remove(&mut self, range: Range<usize>) {
        self.by_start.remove(&range.start);
        self.by_len.remove(&(range.len(), range.start));
    }

    fn insert(&mut self, range: Range<usize>) {
        if !range.is_empty() {
            self.by_start.insert(range.start, range.end);
            self.by_len.insert((range.len(), range.start));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_never_overlap_or_cross_a_bound_and_join_again() {
        let (mut rng, mut list) = (fastrand::Rng::with_seed(1), FreeList::new());
        let bounds = [0..512, 512..1024];
        bounds.iter().for_each(|whole| _ = list.give(whole.clone(), whole));
        let mut taken: Vec<Range<usize>> = Vec::new();
        for _ in 0..5000 {
            let (len, alignment) = (4 * rng.usize(1..20), 1 << rng.usize(0..6));
            if let Some(start) = list.take(len, alignment, 4) {
                assert!(start % alignment == 0 && start / 512 == (start + len - 1) / 512);
                assert!(taken.iter().all(|other| other.end <= start || start + len <= other.start));
                taken.push(start..start + len);
            } else {
                let range = taken.swap_remove(rng.usize(..taken.len()));
                list.give(range.clone(), &bounds[range.start / 512]);
            }
        }
        taken
            .into_iter()
            .for_each(|range| _ = list.give(range.clone(), &bounds[range.start / 512]));
        assert_eq!(Vec::from_iter(list.by_start), [(0, 512), (512, 1024)]);
    }
}
