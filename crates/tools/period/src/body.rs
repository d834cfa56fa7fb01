//! Decides what one iteration of a repeat is.
//!
//! The shortest period of call types and peers is not always the loop that was written. It is too
//! long when a checkpoint comes at fixed intervals, and too short when calls differ only in their
//! sites or buffers.

use std::ops::Range;

use crate::LONGEST_PERIOD;
use crate::repeats::{self, Repeat};
use crate::sample::{Detail, Nature, Shape, mix};

/// A call is occasional if it comes once in this many iterations, or less often.
const OCCASIONAL: usize = 10;
/// The most calls that a checkpoint has, if it uses a file.
const LONGEST_CHECKPOINT: usize = 8;
/// So many buffers may take turns in one role. More are the data of an inner loop.
const MOST_ROTATING_BUFFERS: usize = 3;

/// The calls of one whole iteration.
pub fn of(repeat: Repeat, shapes: &[Shape], details: &[Detail]) -> Range<usize> {
    if let Some(inner) = between_checkpoints(repeat, shapes) {
        return inner;
    }
    let details = &details[repeat.start..repeat.end];
    let period = repeat.period * cycle(details, repeat.period, |detail| detail.site);
    let buffers = cycle(details, period, |detail| detail.buffer);
    let walks = buffers > MOST_ROTATING_BUFFERS && !has_steady_buffer(details, period);
    repeat.start..repeat.start + if walks { period * buffers } else { period }
}

/// After how many periods one of the details repeats, and 1 if it never does.
fn cycle(details: &[Detail], period: usize, part: fn(&Detail) -> u32) -> usize {
    let digest = |iteration: &[Detail]| iteration.iter().map(part).fold(0, mix);
    let digests: Vec<u32> = details.chunks_exact(period).map(digest).collect();
    let cycle = repeats::dominant(&digests).map(|repeat| repeat.period);
    cycle.filter(|cycle| cycle * period <= LONGEST_PERIOD).unwrap_or(1)
}

/// Whether some call uses the same buffer in every period.
fn has_steady_buffer(details: &[Detail], period: usize) -> bool {
    (0..period).any(|call| {
        let mut buffers = details[call..].iter().step_by(period).map(|detail| detail.buffer);
        details[call].buffer != 0 && buffers.all(|buffer| buffer == details[call].buffer)
    })
}

/// An iteration of the inner loop, if the rest of the period is only a checkpoint: a few calls with
/// a file, or one call beside a loop that exchanges data and has a collective of its own.
fn between_checkpoints(repeat: Repeat, shapes: &[Shape]) -> Option<Range<usize>> {
    // Two periods hold the inner loop in one piece, wherever the repeat starts.
    let twice = &shapes[repeat.start..][..2 * repeat.period];
    let inner = repeats::all(twice).into_iter().max_by_key(Repeat::len)?;
    let extra = repeat.period.checked_sub(inner.iterations() * inner.period)?;
    if inner.iterations() < OCCASIONAL || !(1..=LONGEST_CHECKPOINT).contains(&extra) {
        return None;
    }
    let body = &twice[inner.start..][..inner.period];
    let has = |calls: &[Shape], nature| calls.iter().any(|shape| shape.is(nature));
    let saves = has(twice, Nature::File) && !has(body, Nature::File);
    let is_whole_step = has(body, Nature::Collective) && has(body, Nature::Plain);
    let start = repeat.start + inner.start;
    (saves || extra == 1 && is_whole_step).then_some(start..start + inner.period)
}
