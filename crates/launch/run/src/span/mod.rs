//! A job that spans hosts.
//!
//! pmrun starts a deputy on each other host, along a tree. The launch channel brings each its request
//! and the job's key. All later traffic goes through the overlay, under that key.

mod agent;
mod aggregator;
pub mod deputy;
mod envelope;
mod hierarchy;
mod launch;
mod links;
mod monitor;
mod neighbour;
mod overlay;
mod queries;
mod streams;

pub use aggregator::Aggregator;
pub use launch::{Connected, launch, lay_out};
pub use overlay::Overlay;
pub use queries::answer_for_one_host;
pub use queries::{FabricView, Query};
pub use streams::{Flow, StreamId};
