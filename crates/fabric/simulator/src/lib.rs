//! Drives the switches of `pmrt-fabric` over modelled links, on a virtual clock.
//!
//! A [`Trial`] is one run, and its [`Outcome`] depends on nothing else: not on the machine's load, nor on
//! how many trials run side by side.

mod calendar;
pub mod figures;
mod network;
mod oracle;
mod outcome;
pub mod parallel;
mod traffic;
mod trial;

pub use outcome::{Alarms, Counts, Losses, Outcome};
pub use traffic::Pattern;
pub use trial::{Change, Model, PACKET_BYTES, Trial};
