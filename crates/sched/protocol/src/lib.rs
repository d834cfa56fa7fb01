//! What the daemon and its clients say to each other.

mod cpus;
mod message;
mod resources;
pub mod seat;
mod status;
mod terms;
mod turn;

pub use cpus::CpuSet;
pub use message::{Condition, Registration, Reply, Request, Steering, VERSION};
pub use resources::{
    Detail, Enrolment, HostStatus, Kin, Model, Pace, ProcessDetail, QueueRequest, Role,
    ThreadDetail, ThreadState, Usage,
};
pub use status::{DaemonStatus, JobState, JobStatus, RankState, RankStatus, Timeline, Turn};
pub use terms::{Balance, CpuCount, JobLimit, List, Quantum, SequentialShare, Terms, Weight};
pub use turn::{Call, Cue, Stance, Ticket};
