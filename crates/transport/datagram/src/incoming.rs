//! The receiver's side of the stream: it hands on each byte once and in order, and keeps what is early.

use crate::wire::MAX_HOLES;
use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Default)]
pub(crate) struct Incoming {
    pub delivered: u64,
    /// Runs of bytes beyond `delivered`, by their offsets. No two overlap.
    early: BTreeMap<u64, Vec<u8>>,
}

impl Incoming {
    /// Returns whether the bytes opened a hole or fell into one, which the sender should hear at once.
    pub fn insert(&mut self, offset: u64, bytes: &[u8], mut deliver: impl FnMut(&[u8])) -> bool {
        let last = self.early.last_key_value();
        let in_turn = offset == last.map_or(self.delivered, |(at, run)| at + run.len() as u64);
        if offset > self.delivered {
            self.keep(offset, bytes);
            return !in_turn;
        }
        let mut hand_on = |delivered: &mut u64, offset: u64, bytes: &[u8]| {
            let news = bytes.get((*delivered - offset) as usize..).unwrap_or_default();
            if !news.is_empty() {
                deliver(news);
                *delivered += news.len() as u64;
            }
        };
        hand_on(&mut self.delivered, offset, bytes);
        while let Some(run) = self.early.first_entry().filter(|run| *run.key() <= self.delivered) {
            hand_on(&mut self.delivered, *run.key(), &run.remove());
        }
        !in_turn
    }

    /// Whether bytes at `offset` would be handed on at once, and no others with them.
    #[inline]
    pub fn awaits_only(&self, offset: u64) -> bool {
        offset == self.delivered && self.early.is_empty()
    }

    /// Up to where the stream has arrived, and the holes before that.
    pub fn holes(&self) -> (u64, Vec<Range<u64>>) {
        let (mut horizon, mut holes) = (self.delivered, Vec::new());
        for (&start, run) in &self.early {
            if start > horizon {
                if holes.len() == MAX_HOLES {
                    break;
                }
                holes.push(horizon..start);
            }
            horizon = start + run.len() as u64;
        }
        (horizon, holes)
    }

    fn keep(&mut self, mut offset: u64, mut bytes: &[u8]) {
        /// Short enough for the allocator to reuse.
        const LONGEST_RUN: usize = 60 << 10;
        while !bytes.is_empty() {
            let next = self.early.range(offset + 1..).next().map_or(u64::MAX, |run| *run.0);
            let gap = &bytes[..(bytes.len() as u64).min(next - offset) as usize];
            let before = self.early.range_mut(..=offset).next_back();
            let done = match before.map(|(start, run)| (start + run.len() as u64, run)) {
                Some((end, _)) if end > offset => bytes.len().min((end - offset) as usize),
                Some((end, run)) if end == offset && run.len() + gap.len() <= LONGEST_RUN => {
                    run.extend_from_slice(gap);
                    gap.len()
                }
                _ => {
                    self.early.insert(offset, gap.to_vec());
                    gap.len()
                }
            };
            (offset, bytes) = (offset + done as u64, &bytes[done..]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_pieces_in_any_order_give_the_stream_and_true_holes() {
        for seed in 0..100 {
            let mut random = fastrand::Rng::with_seed(seed);
            let stream: Vec<u8> = (0..1000).map(|_| random.u8(..)).collect();
            let (mut incoming, mut got, mut given) =
                (Incoming::default(), Vec::<u8>::new(), [false; 1000]);
            while got.len() < stream.len() {
                let start = random.usize(..1000) * random.usize(..20).min(1);
                let piece = start..(start + random.usize(1..16)).min(1000);
                incoming.insert(start as u64, &stream[piece.clone()], |news| got.extend(news));
                given[piece].fill(true);
                let (horizon, holes) = incoming.holes();
                let missing = |at: u64| holes.iter().any(|hole| hole.contains(&at));
                let sample = random.u64(..horizon.max(1));
                assert!(horizon == 0 || missing(sample) != given[sample as usize], "seed {seed}");
            }
            assert_eq!(got, stream, "seed {seed}");
        }
    }
}
