//! Scheduling decisions: events and a time go in, actions come out.
//!
//! Nothing here owns a socket, a clock or a thread, so tests drive it on a virtual clock.

pub mod allocation;
mod conductor;
mod demand;
mod office;
mod packing;
pub mod tree;
pub mod verdict;

pub use conductor::Conductor;
pub use demand::{Activity, Demand, Load};
pub use office::{Action, Event, Office, Stage};
pub use packing::Grant;
