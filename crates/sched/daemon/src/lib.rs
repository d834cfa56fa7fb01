//! The daemon that schedules a user's jobs on one host, and its clients.
//!
//! `pmrt_sched` decides; this module measures, carries decisions out and talks. No job depends on
//! the daemon for its life: whatever the daemon does to a job, that job's `pmrun` can undo.

pub mod address;
mod census;
mod client;
mod connection;
mod job;
mod logging;
mod outdated;
mod priority;
pub mod query;
pub mod queue;
mod resources;
mod scheduler;
mod server;
pub mod session;
mod usage;

pub use client::Client;
pub use job::TRACER_NAME;
use pmrt_system::process;
pub use priority::raise_own as raise_priority;
pub use server::serve;
