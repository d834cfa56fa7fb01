//! Global state detection, as seen from outside the ranks: asking them, judging, and explaining.

mod detector;
pub mod glance;
mod graph;
mod hints;
mod inquiry;
pub mod ranks;
mod report;
mod source;
pub mod why;
mod wording;

pub use detector::{Detector, Finding};
