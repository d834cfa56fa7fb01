//! What the daemon shows of itself and its jobs. The field names are those of `--json`.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{CpuSet, Detail, SequentialShare, Terms};
use pmrt_job::JobId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DaemonStatus {
    pub pid: u32,
    pub version: String,
    pub uptime_s: f64,
    pub jobs: usize,
    pub sequential_share: SequentialShare,
    /// How often a job was taken off its CPUs.
    pub switches: u64,
    /// How often a process had to be stopped by a signal for that.
    pub signals: u64,
    /// As `--cpus` declared them.
    pub cpus: Option<u32>,
    pub max_jobs: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobStatus {
    pub id: JobId,
    pub command: String,
    pub state: JobState,
    #[serde(flatten)]
    pub terms: Terms,
    /// The CPUs that are set aside for it now.
    pub cpus: CpuSet,
    pub age_s: f64,
    /// In a job that spans hosts: malformed, forged or stray datagrams on its ports for control traffic.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub strangers: Option<u64>,
    pub ranks: Vec<RankStatus>,
    #[serde(flatten)]
    pub detail: Option<Detail>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JobState {
    Running,
    /// Waits for a slot.
    Ready,
    Idle,
    Checking,
    Suspended,
    Deadlocked,
    /// Not started, since the multiprogramming level is reached.
    Queued,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RankStatus {
    pub rank: usize,
    /// Only in a job that spans hosts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    pub pid: Option<u32>,
    pub state: RankState,
    /// The CPU on which it last ran.
    pub cpu: Option<usize>,
    /// Present if the job uses a network.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub datagrams: Option<pmrt_job::traffic::Counts>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RankState {
    Running,
    /// Asleep inside the runtime.
    Waiting,
    /// Asleep outside it.
    Sleeping,
    /// At the job's gate.
    Parked,
    Stopped,
    /// Held by a debugger.
    Traced,
    /// Not yet started, or ended.
    Absent,
    /// On a host that has not been heard.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timeline {
    #[serde(flatten)]
    pub job: JobStatus,
    /// Oldest first; `None` before the job began.
    pub slots: Vec<Option<Turn>>,
}

/// What a job was allowed to do at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Turn {
    Whole,
    Squeezed,
    Held,
    Free,
}

impl RankStatus {
    /// That of a rank that uses no network.
    pub fn new(rank: usize, pid: Option<u32>, state: RankState, cpu: Option<usize>) -> RankStatus {
        RankStatus { rank, host: None, pid, state, cpu, datagrams: None }
    }
}

impl JobStatus {
    /// That of a job with neither ranks nor CPUs.
    pub fn new(
        id: JobId,
        command: String,
        state: JobState,
        terms: Terms,
        age: Duration,
    ) -> JobStatus {
        let (cpus, strangers, ranks, detail) = Default::default();
        let age_s = age.as_millis() as f64 / 1000.0;
        JobStatus { id, command, state, terms, cpus, age_s, strangers, ranks, detail }
    }

    pub fn spans_hosts(&self) -> bool {
        self.ranks.iter().any(|rank| rank.host.is_some())
    }

    /// Adds what another host of the job knows.
    pub fn absorb(&mut self, other: JobStatus) {
        use JobState::*;
        let is_known = |rank: &RankStatus| rank.state != RankState::Unknown;
        let precedence = |status: &JobStatus| {
            let order = [Idle, Running, Ready, Deadlocked, Checking, Suspended];
            (
                status.ranks.iter().any(is_known),
                order.iter().position(|&state| state == status.state),
            )
        };
        if precedence(&other) > precedence(self) {
            self.state = other.state;
        }
        if let Some((ours, theirs)) = self.detail.as_mut().zip(other.detail) {
            ours.absorb(theirs);
        }
        let news = self.ranks.iter_mut().zip(other.ranks).filter(|(_, theirs)| is_known(theirs));
        news.for_each(|(ours, theirs)| *ours = theirs);
    }
}

impl JobState {
    pub fn name(self) -> &'static str {
        match self {
            JobState::Running => "running",
            JobState::Ready => "ready",
            JobState::Idle => "idle",
            JobState::Checking => "checking",
            JobState::Suspended => "suspended",
            JobState::Deadlocked => "deadlocked",
            JobState::Queued => "queued",
        }
    }
}

impl RankState {
    pub fn name(self) -> &'static str {
        match self {
            RankState::Running => "running",
            RankState::Waiting => "waiting",
            RankState::Sleeping => "sleeping",
            RankState::Parked => "parked",
            RankState::Stopped => "stopped",
            RankState::Traced => "traced",
            RankState::Absent => "absent",
            RankState::Unknown => "unknown",
        }
    }
}
