//! A process as a member of its job: joining and leaving, the one way to wait, and what it reports
//! of its waits. MPI, PM and SMS all stand on a [`Process`], and send through its channels.

pub mod callers;
pub mod crash;
pub mod direct;
pub mod dynamic;
pub mod layout;
pub mod membership;
pub mod mistakes;
mod occupancy;
mod other_threads;
mod pace;
mod park;
pub mod process;
pub mod reporter;
mod sleep;
mod spread;
mod stdio;
pub mod thread;
pub mod wait;

pub use process::Process;
pub use wait::{Awaited, Progress};
