//! The periodicity detector: it finds the loops in a stream of calls and times their iterations.
//!
//! A [`Detector`] appends each call to a window of fixed size. When the window is full, calls that
//! merely continue the current loop are counted off, and only the rest is searched. So a call costs
//! a few stores, memory is bounded, and [`Detector::findings`] is exact at any moment.
//!
//! It owns no clock. Times are in whatever unit the caller counts in, here called ticks.

mod body;
mod carve;
mod detector;
mod metronome;
mod repeats;
mod sample;
mod tally;

pub use detector::{Detector, Findings};
pub use metronome::Metronome;
pub use sample::{Clocks, Nature, Sample};
pub use tally::{Loop, Span};

/// The most calls that an iteration may have.
pub const LONGEST_PERIOD: usize = 8192;
/// How often a sequence of calls must come in a row to be a loop.
pub const FEWEST_ITERATIONS: usize = 3;
