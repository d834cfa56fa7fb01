//! The program's memory as the checker looks at it: who uses which bytes, and whether they change.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::ops::Range;

use pmrt_datatype::{Buffer, Datatype};
use rustc_hash::{FxHashSet, FxHasher};

/// Of a buffer with more pieces, the later ones are not compared.
const MOST_RUNS: usize = 1 << 16;
const MOST_REMEMBERED: usize = 4096;
const SMALLEST_PAGE: usize = 4096;

/// The addresses of a buffer's bytes.
pub(super) fn runs(data: &Buffer) -> impl Iterator<Item = Range<usize>> {
    data.datatype().runs(0..data.len()).take(MOST_RUNS).map(|run| {
        let start = data.base().addr().wrapping_add_signed(run.offset);
        start..start.saturating_add(run.len)
    })
}

fn span(data: &Buffer) -> Range<usize> {
    let span = data.datatype().span(data.count()).unwrap_or_default();
    let at = |offset| data.base().addr().wrapping_add_signed(offset);
    at(span.start)..at(span.end)
}

/// Whether any byte is in both.
pub(super) fn intersect(
    one: impl Iterator<Item = Range<usize>>,
    other: impl Iterator<Item = Range<usize>>,
) -> bool {
    let mut all: Vec<_> = one.map(|run| (run, 0)).chain(other.map(|run| (run, 1))).collect();
    all.sort_by_key(|(run, _)| run.start);
    let mut reach = [0, 0];
    all.into_iter().filter(|(run, _)| !run.is_empty()).any(|(run, side): (_, usize)| {
        reach[side] = reach[side].max(run.end);
        run.start < reach[1 - side]
    })
}

pub(super) fn digest(all: &[Buffer]) -> u64 {
    let (mut hasher, mut stage) = (FxHasher::default(), [0; 4096]);
    for data in all {
        for offset in (0..data.len()).step_by(stage.len()) {
            let part = &mut stage[..4096.min(data.len() - offset)];
            data.pack(offset, part);
            hasher.write(part);
        }
    }
    hasher.finish()
}

/// A digest of the first bytes of a receive buffer. Programs declare more room than they have, so it
/// stays within one page; and it may be that no byte is ever received, so the kernel reads it.
pub(super) fn sample(data: &Buffer) -> u64 {
    let Some(Range { start, end }) = runs(data).next() else { return 0 };
    let mut bytes = [0u8; 256];
    let iov_len = (end - start).min(bytes.len()).min(SMALLEST_PAGE - start % SMALLEST_PAGE);
    let ours = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len };
    let theirs = libc::iovec { iov_base: data.base().with_addr(start).cast(), iov_len };
    // SAFETY: the kernel writes no more than `bytes` holds, and checks the other address.
    unsafe { libc::process_vm_readv(libc::getpid(), &ours, 1, &theirs, 1, 0) };
    let mut hasher = FxHasher::default();
    bytes.hash(&mut hasher);
    hasher.finish()
}

type Layout = (usize, usize, Datatype);
/// From the start, the key and the place among that operation's buffers, to the end and the buffer.
type ByStart<K> = BTreeMap<(usize, K, usize), (usize, Buffer)>;

/// The buffers that pending operations use, each of which has a key `K`.
pub(super) struct Claims<K> {
    /// Those that are read and those that are written, by their start.
    claims: [ByStart<K>; 2],
    /// No claim of either kind spans more.
    longest: [usize; 2],
    /// Pairs that interleave without touching, as the faces of a halo do at every step.
    disjoint: FxHashSet<[Layout; 2]>,
}

impl<K: Copy + Ord + Default> Claims<K> {
    pub fn new() -> Self {
        Claims { claims: Default::default(), longest: [0; 2], disjoint: FxHashSet::default() }
    }

    /// `uses` are the buffers that are read, and those that are written.
    pub fn add(&mut self, key: K, uses: &[Vec<Buffer>; 2]) {
        for (kind, nth, data) in each(uses) {
            let span = span(data);
            self.longest[kind] = self.longest[kind].max(span.len());
            self.claims[kind].insert((span.start, key, nth), (span.end, data.clone()));
        }
    }

    pub fn remove(&mut self, key: K, uses: &[Vec<Buffer>; 2]) {
        for (kind, nth, data) in each(uses) {
            self.claims[kind].remove(&(span(data).start, key, nth));
            if self.claims[kind].is_empty() {
                self.longest[kind] = 0;
            }
        }
    }

    /// An operation that writes where `uses` read or write, or reads where they write; and whether
    /// it writes, and whether they do.
    pub fn conflict(&mut self, uses: &[Vec<Buffer>; 2]) -> Option<(K, bool, bool)> {
        let Claims { claims, longest, disjoint } = self;
        for (ours, _, data) in each(uses) {
            let Range { start, end } = span(data);
            for theirs in (0..2).filter(|theirs| ours + theirs > 0 && start < end) {
                let first = (start.saturating_sub(longest[theirs]), K::default(), 0);
                let near = claims[theirs].range(first..(end, K::default(), 0));
                for (&(_, key, _), (_, other)) in near.filter(|(_, (reach, _))| *reach > start) {
                    let layout =
                        |it: &Buffer| (it.base().addr(), it.count(), it.datatype().clone());
                    let pair = [data, other].map(layout);
                    if !disjoint.contains(&pair) && intersect(runs(data), runs(other)) {
                        return Some((key, theirs == 1, ours == 1));
                    }
                    if disjoint.len() == MOST_REMEMBERED {
                        disjoint.clear();
                    }
                    disjoint.insert(pair);
                }
            }
        }
        None
    }
}

fn each(uses: &[Vec<Buffer>; 2]) -> impl Iterator<Item = (usize, usize, &Buffer)> {
    let numbered = |kind: usize| uses[kind].iter().enumerate().map(move |(n, it)| (kind, n, it));
    (0..2).flat_map(numbered).filter(|(_, _, data)| !data.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;
    use pmrt_datatype::Recipe;

    #[test]
    fn conflicts_are_those_of_a_map_of_bytes() {
        let (mut random, mut conflicts) = (fastrand::Rng::with_seed(2), 0);
        for _ in 0..300 {
            let (mut claims, mut held) = (Claims::new(), Vec::<(usize, Vec<usize>)>::new());
            for key in 0..8u32 {
                let (count, stride) = (random.i64(0..5), random.i64(2..9));
                let recipe = Recipe::Vector { count, length: 2, stride, old: Datatype::BYTE };
                let base = std::ptr::without_provenance_mut(4096 + random.usize(..60));
                // SAFETY: only addresses are looked at.
                let data = unsafe { Buffer::new(base, 1, Datatype::new(recipe).unwrap()) };
                let (kind, bytes) = (random.usize(..2), Vec::from_iter(runs(&data).flatten()));
                let mut uses = [Vec::new(), Vec::new()];
                uses[kind].push(data);
                let clashes = |(theirs, others): &(usize, Vec<usize>)| {
                    kind + theirs > 0 && others.iter().any(|byte| bytes.contains(byte))
                };
                let found = claims.conflict(&uses).map(|(key, ..)| clashes(&held[key as usize]));
                assert_eq!(found, held.iter().any(clashes).then_some(true));
                conflicts += usize::from(found.is_some());
                claims.add(key, &uses);
                held.push((kind, bytes));
            }
        }
        assert!(conflicts > 100);
    }
}
