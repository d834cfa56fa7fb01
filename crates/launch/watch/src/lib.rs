//! Global state detection, as seen from outside the ranks: asking them, judging, and explaining.

pub mod connected;
mod detector;
pub mod distant;
pub mod glance;
mod graph;
mod hints;
pub mod inquiry;
pub mod mistakes;
pub mod ranks;
pub mod report;
pub mod stacks;
pub mod stalls;
pub mod why;
pub mod wording;

pub use detector::{Detector, Finding};
