//! Which pages are allocated. All processes make the same calls, and so get the same pages.

use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Default)]
pub(crate) struct Heap {
    /// The first page of each allocation, and its end.
    taken: BTreeMap<u32, u32>,
    /// The same for the gaps below `top`. No two touch.
    gaps: BTreeMap<u32, u32>,
    top: u32,
}

impl Heap {
    /// Takes the first gap that fits, or pages from the top if they end by `limit`.
    pub fn take(&mut self, count: u32, limit: u32) -> Option<Range<u32>> {
        let first = match self.gaps.iter().find(|&(first, end)| end - first >= count) {
            Some((&first, &end)) => {
                self.gaps.remove(&first);
                self.gaps.extend((first + count < end).then_some((first + count, end)));
                first
            }
            None => {
                let top = self.top.checked_add(count).filter(|&top| top <= limit)?;
                std::mem::replace(&mut self.top, top)
            }
        };
        self.taken.insert(first, first + count);
        Some(first..first + count)
    }

    /// Frees the allocation that starts at `first`.
    pub fn give_back(&mut self, first: u32) {
        let Some(end) = self.taken.remove(&first) else { return };
        let end = self.gaps.remove(&end).unwrap_or(end);
        let before = self.gaps.range(..first).next_back().filter(|&(_, &end)| end == first);
        let first = before.map_or(first, |(&first, _)| first);
        if end == self.top {
            self.gaps.remove(&first);
            self.top = first;
        } else {
            self.gaps.insert(first, end);
        }
    }

    pub fn holding(&self, page: u32) -> Option<Range<u32>> {
        let (&first, &end) = self.taken.range(..=page).next_back()?;
        (page < end).then_some(first..end)
    }
}

#[test]
fn allocations_never_overlap_and_freeing_all_leaves_nothing() {
    let (mut random, mut heap) = (fastrand::Rng::with_seed(1), Heap::default());
    let mut live: Vec<Range<u32>> = Vec::new();
    for _ in 0..5000 {
        if random.bool() && !live.is_empty() {
            let gone = live.swap_remove(random.usize(..live.len()));
            heap.give_back(gone.start);
            assert_eq!(heap.holding(gone.start), None);
        } else if let Some(new) = heap.take(random.u32(1..20), 300) {
            assert!(live.iter().all(|old| old.end <= new.start || new.end <= old.start));
            assert!(new.end <= 300 && heap.holding(new.end - 1) == Some(new.clone()));
            live.push(new);
        }
    }
    live.iter().for_each(|pages| heap.give_back(pages.start));
    assert_eq!(heap.take(300, 300), Some(0..300));
}
