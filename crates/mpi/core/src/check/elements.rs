//! Type signatures, as far as they are compared: the first stretches of like elements in a buffer.

use std::fmt;
use std::hash::BuildHasher;
use std::ops::ControlFlow;

use pmrt_datatype::{Buffer, Named};
use serde::{Deserialize, Serialize};

const MOST_STRETCHES: usize = 128;
/// Bounds the walk through a type whose many fields are all alike.
const MOST_STEPS: usize = 4096;

/// Types by their place in [`Named::ALL`], each with its count. Neighbours are stored differently.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Elements {
    stretches: Vec<(u8, usize)>,
    is_cut: bool,
}

fn named(index: u8) -> Named {
    Named::ALL.get(usize::from(index)).copied().unwrap_or(Named::Byte)
}

fn are_alike(one: u8, other: u8) -> bool {
    one == other || named(one).representative() == named(other).representative()
}

impl Elements {
    pub fn of(data: &Buffer) -> Elements {
        let (mut stretches, mut steps) = (Vec::<(u8, usize)>::new(), 0);
        let walk = data.datatype().visit_elements(data.count(), &mut |named, count| {
            steps += 1;
            let is_full = stretches.len() == MOST_STRETCHES;
            match stretches.last_mut() {
                _ if steps > MOST_STEPS => return ControlFlow::Break(()),
                Some(last) if are_alike(last.0, named as u8) => last.1 += count,
                _ if is_full => return ControlFlow::Break(()),
                _ => stretches.push((named as u8, count)),
            }
            ControlFlow::Continue(())
        });
        Elements { stretches, is_cut: walk.is_break() }
    }

    fn is_untyped(&self) -> bool {
        self.stretches.iter().any(|&(index, _)| named(index).is_untyped())
    }

    /// The first element, by its number, that `receive` would take for another type, with both types.
    pub fn first_clash(&self, receive: &Elements) -> Option<(usize, Named, Named)> {
        if self.is_untyped() || receive.is_untyped() {
            return None;
        }
        let mut start = 0;
        let [sent, taken] = [self, receive].map(|all| &all.stretches);
        for (nth, (&(ours, count), &(theirs, room))) in sent.iter().zip(taken).enumerate() {
            if !are_alike(ours, theirs) {
                return Some((start, named(ours), named(theirs)));
            }
            start += count.min(room);
            // Where the stretches differ in length, the shorter one's successor meets the longer.
            if count < room {
                return Some((start, named(sent.get(nth + 1)?.0), named(theirs)));
            } else if count > room {
                return Some((start, named(ours), named(taken.get(nth + 1)?.0)));
            }
        }
        None
    }
}

impl fmt::Display for Elements {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 3;
        let describe = |&(index, count): &(u8, usize)| format!("{count} {}", named(index).name());
        let shown: Vec<_> = self.stretches.iter().take(SHOWN).map(describe).collect();
        let has_more = self.is_cut || self.stretches.len() > SHOWN;
        match shown.is_empty() {
            true => out.write_str("no data"),
            false => write!(out, "{}{}", shown.join(", "), if has_more { " and more" } else { "" }),
        }
    }
}

/// Enough of a buffer's signature to tell whether it equals another.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Digest {
    bytes: u64,
    /// 0 if any signature of that length matches.
    hash: u64,
    /// One more than the index of the only type, or 0.
    only: u64,
}

impl Digest {
    /// Matches all.
    pub const ABSENT: Digest = Digest { bytes: u64::MAX, hash: 0, only: 0 };

    pub fn of(elements: &Elements, bytes: usize) -> Digest {
        let plain = |&(index, count): &(u8, usize)| (named(index).representative(), count);
        let plain: Vec<_> = elements.stretches.iter().map(plain).collect();
        // Where a long walk is cut depends on how the type was built.
        let is_vague = elements.is_untyped() || elements.is_cut && plain.len() < MOST_STRETCHES;
        let compared = &plain[..plain.len().min(MOST_STRETCHES - 1)];
        Digest {
            bytes: bytes as u64,
            hash: if is_vague { 0 } else { rustc_hash::FxBuildHasher.hash_one(compared) | 1 },
            only: if let [(index, _)] = elements.stretches[..] { u64::from(index) + 1 } else { 0 },
        }
    }

    pub fn matches(&self, other: &Digest) -> bool {
        let is_typed_alike = self.hash == other.hash || self.hash == 0 || other.hash == 0;
        self.bytes == u64::MAX || self.bytes == other.bytes && is_typed_alike
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.only.checked_sub(1).map(|index| named(index as u8)) {
            Some(only) => write!(out, "{} {}", self.bytes / only.size().max(1) as u64, only.name()),
            None if self.bytes == 0 => out.write_str("no data"),
            None => write!(out, "{} bytes of mixed types", self.bytes),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_clash_is_that_of_the_sequences_written_out() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let mut sequence = || -> Vec<Named> {
                let types = [Named::Int, Named::Int, Named::Int, Named::Float];
                (0..random.usize(..7)).map(|_| types[random.usize(..types.len())]).collect()
            };
            let (sent, taken) = (sequence(), sequence());
            let elements = |all: &[Named]| Elements {
                stretches: all.chunk_by(Named::eq).map(|run| (run[0] as u8, run.len())).collect(),
                is_cut: false,
            };
            let pairs = sent.iter().zip(&taken).enumerate();
            let expected = pairs.map(|(at, (&a, &b))| (at, a, b)).find(|(_, a, b)| a != b);
            assert_eq!(elements(&sent).first_clash(&elements(&taken)), expected);
            let digest = |all: &[Named]| Digest::of(&elements(all), 4 * all.len());
            assert_eq!(digest(&sent).matches(&digest(&taken)), sent == taken);
        }
    }
}
