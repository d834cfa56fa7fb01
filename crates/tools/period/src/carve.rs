//! Divides a window of calls among loops. No call goes to two of them.
//!
//! The longest repeat claims its calls first, which is why an outer loop wins over those inside it.
//! Each loop then grows in both directions across calls that do not belong to it.

use std::cmp::Reverse;
use std::ops::Range;

use crate::repeats::{self, Repeat};
use crate::sample::{Detail, Shape};
use crate::{FEWEST_ITERATIONS, body};

/// Calls that must repeat before chance is ruled out, unless they are half of all there are.
const EVIDENCE: usize = 24;
/// A repeat with fewer iterations may be an accident of how a neighbour's extra calls are spaced.
const FIRM_ITERATIONS: usize = 6;
/// A growing loop earns one point for a call that fits, up to `PATIENCE` beyond its period, and
/// pays `PENALTY` for one that does not. It stops when it cannot pay.
const PATIENCE: usize = 48;
const PENALTY: usize = 3;

/// Consecutive iterations of one loop.
pub struct Stretch {
    /// The calls of a typical iteration.
    pub body: Range<usize>,
    pub start: usize,
    /// Where each iteration ends. Never empty.
    pub ends: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    Nobody,
    /// A firm repeat that has not grown yet.
    Reserved,
    Stretch,
}

/// The stretches in order. `stream` counts all calls so far, also those before the window.
pub fn stretches(shapes: &[Shape], details: &[Detail], stream: u64) -> Vec<Stretch> {
    let is_convincing = |repeat: &Repeat| {
        repeat.iterations() >= FEWEST_ITERATIONS
            && (repeat.len() - repeat.period >= EVIDENCE || 2 * repeat.len() as u64 >= stream)
    };
    let mut claims = outermost(shapes, is_convincing);
    claims.sort_by_key(|claim| claim.iterations() < FIRM_ITERATIONS);
    let mut owners = vec![Owner::Nobody; shapes.len()];
    for claim in claims.iter().filter(|claim| claim.iterations() >= FIRM_ITERATIONS) {
        owners[claim.start..claim.end].fill(Owner::Reserved);
    }
    let mut stretches = Vec::new();
    for claim in claims {
        let Some(claim) = clipped(claim, |at| owners[at] != Owner::Stretch) else { continue };
        if claim.iterations() < FEWEST_ITERATIONS {
            continue;
        }
        owners[claim.start..claim.end].fill(Owner::Nobody);
        let stretch = grow(body::of(claim, shapes, details), shapes, &owners);
        owners[stretch.start..stretch.ends[stretch.ends.len() - 1]].fill(Owner::Stretch);
        stretches.push(stretch);
    }
    stretches.sort_by_key(|stretch| stretch.start);
    stretches
}

/// Repeats that do not overlap, the longest first.
fn outermost(shapes: &[Shape], is_convincing: impl Fn(&Repeat) -> bool) -> Vec<Repeat> {
    let mut repeats = repeats::all(shapes);
    repeats.retain(&is_convincing);
    repeats.sort_by_key(|repeat| Reverse(repeat.len()));
    let mut free = vec![true; shapes.len()];
    let claim = |repeat| {
        let claim = clipped(repeat, |at| free[at]).filter(&is_convincing)?;
        free[claim.start..claim.end].fill(false);
        Some(claim)
    };
    repeats.into_iter().filter_map(claim).collect()
}

/// The first part of a repeat whose calls are all free.
fn clipped(repeat: Repeat, is_free: impl Fn(usize) -> bool) -> Option<Repeat> {
    let start = (repeat.start..repeat.end).find(|&at| is_free(at))?;
    let end = (start..repeat.end).find(|&at| !is_free(at)).unwrap_or(repeat.end);
    Some(Repeat { start, end, ..repeat })
}

fn grow(body: Range<usize>, shapes: &[Shape], owners: &[Owner]) -> Stretch {
    let pattern = &shapes[body.clone()];
    let reversed: Vec<Shape> = pattern.iter().rev().copied().collect();
    let call = |at: usize| (owners[at] == Owner::Nobody).then(|| shapes[at]);
    let earlier = follow(&reversed, (0..body.start).rev().map_while(call));
    let later = follow(pattern, (body.end..shapes.len()).map_while(call));
    let mut bounds = (earlier.iter().rev().map(|calls| body.start - calls))
        .chain([body.start, body.end])
        .chain(later.iter().map(|calls| body.end + calls));
    Stretch { start: bounds.next().unwrap_or(body.start), ends: bounds.collect(), body }
}

/// After how many of the calls each further iteration is complete.
fn follow(pattern: &[Shape], calls: impl Iterator<Item = Shape>) -> Vec<usize> {
    let most = PATIENCE + pattern.len();
    let (mut ends, mut next, mut credit) = (Vec::new(), 0, most);
    // Iterations since the last one without an extra call, which only another such can confirm.
    let (mut confirmed, mut extras) = (0, 0);
    for (seen, shape) in calls.enumerate() {
        if shape != pattern[next] {
            let Some(left) = credit.checked_sub(PENALTY) else {
                ends.truncate(confirmed);
                break;
            };
            (credit, extras) = (left, extras + 1);
            continue;
        }
        (credit, next) = (most.min(credit + 1), next + 1);
        if next == pattern.len() {
            ends.push(seen + 1);
            if extras == 0 {
                confirmed = ends.len();
            }
            (next, extras) = (0, 0);
        }
    }
    ends
}
