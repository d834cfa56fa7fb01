//! Finds the loops in a stream of calls and times their iterations.
//!
//! A [`Nest`] finds the loops that the program's author wrote, from the paths by which calls come.
//! A [`Detector`] finds sequences of calls that repeat exactly, and needs no paths. It appends each
//! call to a window of fixed size. When the window is full, calls that merely continue the current
//! loop are counted off, and only the rest is searched. In both a call costs a few stores, memory is
//! bounded, and the counts are exact at any moment.
//!
//! Neither owns a clock. Times are in whatever unit the caller counts in, here called ticks.

mod body;
mod carve;
mod detector;
mod metronome;
mod nest;
mod repeats;
mod sample;
mod tally;

pub use detector::{Detector, Findings};
pub use metronome::Metronome;
pub use nest::{Hint, Level, Nest, Trips, lead};
pub use sample::{Clocks, Nature, Sample};
pub use tally::{Loop, Span};

/// The most calls that an iteration may have.
pub const LONGEST_PERIOD: usize = 8192;
/// How often a sequence of calls must come in a row to be a loop.
pub const FEWEST_ITERATIONS: usize = 3;
