//! The messages on the daemon's socket.

use serde::{Deserialize, Serialize};

use super::{
    CpuCount, CpuSet, Cue, DaemonStatus, Enrolment, HostStatus, JobLimit, JobStatus, List,
    QueueRequest, SequentialShare, Stance, Terms, Timeline,
};
use pmrt_job::JobId;

/// Changes with any message. Two versions refuse each other.
pub const VERSION: u32 = 2;

/// Every request but a report, a cue or a nudge gets one reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Request {
    /// From `pmrun`. The job's id is its process id, and the job lasts as long as the connection.
    Join(Registration),
    /// From a `pmrun` that has joined.
    Report(Condition),
    /// From a `pmrun` or deputy that has joined, if its job spans hosts.
    Cue(Cue),
    Steer(JobId, Steering),
    Jobs,
    /// The jobs, and what each did in the last `steps` spans of `step_ms`.
    Timelines {
        steps: u16,
        step_ms: u16,
    },
    /// Where a job's block can be found.
    Locate(JobId),
    Status,
    /// Stay even when idle, with this share if one is given.
    Stay(Option<SequentialShare>),
    /// It keeps its form in every version, so that a later one can send it.
    Stop,
    /// Changes those that are given.
    Declare {
        cpus: Option<CpuCount>,
        max_jobs: Option<JobLimit>,
    },
    /// Answered when the job may start. It keeps its place as long as the connection lasts.
    Queue(QueueRequest),
    /// From a process that takes part in CPU allocation for as long as the connection lasts.
    Enrol(Enrolment),
    /// From one that has enrolled: there is news in its seat.
    Nudge,
    /// The jobs, with their processes and threads.
    Details,
    Host,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Registration {
    pub command: String,
    /// The child of `pmrun` whose descendants are the job's processes.
    pub root: u32,
    /// The descriptor under which `pmrun` holds the job block.
    pub block: i32,
    /// The affinity that the ranks inherit.
    pub cpus: CpuSet,
    pub terms: Terms,
}

/// The verdict of a `pmrun` on its own job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Condition {
    #[default]
    Active,
    /// Only something outside the runtime can wake it.
    Idle,
    Deadlocked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Steering {
    Suspend,
    Resume,
    Move(List),
    Kill,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reply {
    Done,
    Refused(String),
    Jobs(Vec<JobStatus>),
    Timelines(Vec<Timeline>),
    /// The job, and the descriptor under which its `pmrun` holds the block.
    Located(JobStatus, i32),
    Status(DaemonStatus),
    Host(HostStatus),
    /// The process's first allocation is in its seat.
    Enrolled,
    /// The `pmrun` that the enrolment names has not joined, but may be about to.
    NoSuchLauncher,
    /// Unasked, to `pmrun`: end the job.
    Kill,
    /// Unasked, to `pmrun`: the list to name when it joins another daemon.
    Moved(List),
    /// Unasked, to `pmrun`: what a command has done to the job, for its other hosts.
    Steered(Steering),
    /// Unasked, to one that gives cues, whenever it changes.
    Stance(Stance),
    /// The last word on a connection, with the cause. A `pmrun` does not join again.
    Dismissed(String),
}
