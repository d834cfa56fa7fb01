//! Which of the ways to the peer is in use, and how large a datagram it carries.
//!
//! A search sends a probe on every path, and acknowledgements say which one got through. A path that
//! drops large datagrams without a word shows itself by losing those alone, time after time.

use std::time::{Duration, Instant};

/// Sizes to fall back on: Ethernet's, a tunnel's, the least of IPv6, and the least of IPv4.
const PLATEAUS: [usize; 4] = [1452, 1372, 1232, 548];
/// Acknowledgements in a row that report lost large datagrams, after which the size is lowered.
const STRIKES: u32 = 6;
/// After this long the full size gets another try.
const PROBATION: Duration = Duration::from_secs(30);

pub(crate) struct Paths {
    /// The largest datagram that each path's first hop takes. Better paths come first.
    ceilings: Vec<usize>,
    pub current: Option<usize>,
    /// The first number of the latest search, and whether that is still without an answer.
    search: (u64, bool),
    lowered: Option<(usize, Instant)>,
    strikes: u32,
    /// The plateau below the latest large datagram that was lost.
    fallback: usize,
}

impl Paths {
    pub fn new(ceilings: Vec<usize>, current: Option<usize>) -> Paths {
        assert!((1..=usize::from(u8::MAX)).contains(&ceilings.len()));
        Paths { ceilings, current, search: (0, false), lowered: None, strikes: 0, fallback: 0 }
    }

    pub fn count(&self) -> usize {
        self.ceilings.len()
    }

    pub fn datagram_size(&self) -> usize {
        let ceiling = self.ceilings[self.current.unwrap_or(0)].max(PLATEAUS[PLATEAUS.len() - 1]);
        self.lowered.map_or(ceiling, |(size, _)| size.min(ceiling))
    }

    pub fn set_ceiling(&mut self, path: usize, size: usize) {
        self.ceilings[path] = size;
    }

    pub fn begin_search(&mut self, number: u64) {
        if !self.search.1 {
            self.search = (number, true);
        }
    }

    /// Datagram `number` has arrived by `path`.
    pub fn confirm(&mut self, number: u64, path: usize) {
        let (first, open) = self.search;
        if number >= first && path < self.count() && (open || Some(path) < self.current) {
            if self.current != Some(path) {
                (self.lowered, self.strikes) = (None, 0);
            }
            (self.current, self.search.1) = (Some(path), false);
        }
    }

    /// The sizes of the largest datagrams that one acknowledgement showed to have arrived and been lost.
    pub fn weigh(&mut self, arrived: usize, lost: usize, now: Instant) {
        self.lowered = self.lowered.filter(|&(_, since)| now < since + PROBATION);
        // What is lost need not be of the full size: a message's tail may be too large as well.
        let too_large = lost.min(self.datagram_size());
        let lower = PLATEAUS.into_iter().find(|&plateau| plateau < too_large);
        self.fallback = lower.unwrap_or(self.fallback);
        if arrived > self.fallback {
            self.strikes = 0;
        } else if lower.is_some() {
            self.strikes += 1;
            if self.strikes == STRIKES {
                (self.lowered, self.strikes) = (Some((self.fallback, now)), 0);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lone_datagram_of_any_size_gets_through_any_narrowing() {
        let now = Instant::now();
        for (narrowest, len) in (548..1472).flat_map(|fit| (fit..=1472).map(move |len| (fit, len)))
        {
            let mut paths = Paths::new(vec![1472], Some(0));
            for _ in 0..STRIKES as usize * PLATEAUS.len() {
                let size = len.min(paths.datagram_size());
                if size > narrowest {
                    paths.weigh(0, size, now);
                }
            }
            assert!(len.min(paths.datagram_size()) <= narrowest, "{len} through {narrowest}");
        }
    }
}
