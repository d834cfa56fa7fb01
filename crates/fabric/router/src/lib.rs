//! The switch of a live job's host.
//!
//! Ranks send their datagrams straight to each other, unless their route table says that the way to a host
//! leads through the switch. A `Node` decides that, with no socket, clock or thread, and a [`Router`]
//! runs one on a UDP port. The fabric may lose or reorder what it carries: the ends make that good.

#![forbid(unsafe_code)]

mod cabling;
mod keep_alive;
mod message;
mod node;
mod peer;
mod router;
mod status;
#[cfg(test)]
mod tests;

pub use cabling::Cabling;
pub use router::{Router, Site};
pub use status::{Counters, LinkCounters, LinkStatus, Losses, RouteStatus, Status};
