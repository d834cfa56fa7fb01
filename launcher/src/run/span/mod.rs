//! A job that spans hosts.
//!
//! pmrun starts a deputy on each other host, along a tree. The launch channel brings each its briefing
//! and the job's key. All later traffic goes through the post, under that key.

mod agent;
mod briefing;
mod canvass;
mod conduit;
pub mod deputy;
pub mod desk;
mod duties;
mod envelope;
mod head;
mod hierarchy;
mod launch;
mod message;
mod neighbour;
mod post;
mod station;

pub use head::{Head, News};
pub use launch::{Wired, launch, lay_out};
pub use station::Station;
