//! What the daemon and its clients say to each other.

mod cpus;
mod message;
mod status;
mod terms;
mod turn;

pub use cpus::CpuSet;
pub use message::{Condition, Registration, Reply, Request, Steering, VERSION};
pub use status::{DaemonStatus, JobState, JobStatus, RankState, RankStatus, Timeline, Turn};
pub use terms::{List, Quantum, SequentialShare, Terms, Weight};
pub use turn::{Call, Cue, Stance, Ticket};
