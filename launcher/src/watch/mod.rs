//! Global state detection, as seen from outside the ranks: asking them, judging, and explaining.

mod detector;
mod graph;
mod hints;
mod inquiry;
mod report;
mod source;
pub mod why;
mod wording;

pub use detector::{Detector, Finding};
