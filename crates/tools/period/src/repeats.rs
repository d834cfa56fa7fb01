//! Finds every exact repetition in a sequence, in O(n log n).
//!
//! Three repeats of period `p` hold two that start at a multiple of `p`. So only those places are
//! tried, each with one comparison of rolling hashes.

use crate::sample::SPREAD;
use crate::{FEWEST_ITERATIONS, LONGEST_PERIOD};

/// A stretch that repeats with `period`, with no shorter one, and cannot be extended.
#[derive(Clone, Copy, Debug)]
pub struct Repeat {
    pub start: usize,
    pub end: usize,
    pub period: usize,
}

impl Repeat {
    pub fn len(&self) -> usize {
        self.end - self.start
    }

    pub fn iterations(&self) -> usize {
        self.len() / self.period
    }
}

/// The repeats of at least [`FEWEST_ITERATIONS`] periods.
pub fn all<T: Copy + Eq + Into<u32>>(items: &[T]) -> Vec<Repeat> {
    let mut prefixes = Vec::with_capacity(items.len() + 1);
    let mut hash = 0u64;
    prefixes.push(hash);
    prefixes.extend(items.iter().map(|&item| {
        hash = hash.wrapping_mul(SPREAD).wrapping_add(item.into().into());
        hash
    }));
    // For each place, where the longest known repeat around it ends. A square that ends before
    // that has only a multiple of its period, or is too short to matter.
    let mut reach = vec![0u32; items.len()];
    let mut found = Vec::new();
    let mut power = 1u64;
    for period in 1..=LONGEST_PERIOD.min(items.len() / FEWEST_ITERATIONS) {
        power = power.wrapping_mul(SPREAD);
        let hash = |at: usize| prefixes[at + period].wrapping_sub(prefixes[at].wrapping_mul(power));
        let mut at = 0;
        while at + 2 * period <= items.len() {
            let known = reach[at] as usize;
            if known >= at + 2 * period {
                at = (known / period - 1) * period;
                continue;
            }
            if hash(at) == hash(at + period) {
                let repeat = extend(items, at, period);
                if repeat.iterations() >= FEWEST_ITERATIONS {
                    for known in &mut reach[repeat.start..repeat.end] {
                        *known = (*known).max(repeat.end as u32);
                    }
                    found.push(repeat);
                }
            }
            at += period;
        }
    }
    found
}

/// The longest repeat, if it covers at least half of the items.
pub fn dominant<T: Copy + Eq + Into<u32>>(items: &[T]) -> Option<Repeat> {
    all(items).into_iter().max_by_key(Repeat::len).filter(|repeat| 2 * repeat.len() >= items.len())
}

fn extend<T: Eq>(items: &[T], at: usize, period: usize) -> Repeat {
    let recurs = |&place: &usize| items[place] == items[place + period];
    let before = (0..at).rev().take_while(recurs).count();
    let after = (at..items.len() - period).take_while(recurs).count();
    Repeat { start: at - before, end: at + period + after, period }
}
