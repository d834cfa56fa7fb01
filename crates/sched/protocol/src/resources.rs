//! What processes and monitors say to the resource manager, and what it shows of them.

use serde::{Deserialize, Serialize};

use super::{Balance, CpuSet, DaemonStatus};
use pmrt_job::JobId;

/// A job that asks whether it may start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueueRequest {
    pub job: JobId,
    pub command: String,
    pub ranks: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Enrolment {
    pub kin: Kin,
    pub role: Role,
    pub rank: Option<usize>,
    /// The process that it takes for its job's master.
    pub master: Option<u32>,
    /// The descriptor under which it holds its seat.
    pub seat: i32,
}

/// How a process names its job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kin {
    /// By the `pmrun` or deputy that started it.
    Launcher(JobId),
    /// By its master process.
    Master(JobId),
    /// By a word that the ranks of another launcher have agreed on.
    Password(u32),
}

/// On whose behalf a process enrols. It may do so in several roles at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// It has called `ConnectRM`.
    Program,
    /// A library that `--balance` has preloaded.
    Runtime,
    /// The profiler, which reports and asks for nothing.
    Observer,
}

/// A process's recent iterations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pace {
    pub iteration_s: Option<f64>,
    pub mpi_percent: Option<f64>,
}

/// The levels of parallelism that a job has shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Model {
    Sequential,
    OpenMp,
    Mpi,
    #[serde(rename = "mpi+openmp")]
    Hybrid,
}

/// What `pmrt ps --detail` adds to a job. The field names are those of `--json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Detail {
    /// One for each host.
    pub masters: Vec<u32>,
    pub model: Model,
    /// `None` for a job that takes no part in allocation.
    pub policy: Option<Balance>,
    pub requested: usize,
    pub allocated: usize,
    #[serde(flatten)]
    pub usage: Usage,
    pub processes: Vec<ProcessDetail>,
}

/// What all processes of a job use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub cpu_s: f64,
    /// Resident.
    pub memory_bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProcessDetail {
    pub pid: u32,
    pub rank: Option<usize>,
    /// Only in a job that spans hosts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    pub master: bool,
    pub requested: usize,
    pub allocated: usize,
    /// Empty if its job takes no part in allocation.
    pub cpus: CpuSet,
    #[serde(flatten)]
    pub pace: Pace,
    pub threads: Vec<ThreadDetail>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ThreadDetail {
    pub tid: u32,
    /// As given to `NewThread`.
    pub vpid: Option<usize>,
    pub state: ThreadState,
    /// The CPU that is allocated to it, or else the one on which it last ran.
    pub cpu: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ThreadState {
    Running,
    Sleeping,
    /// Parked in `ReleaseCPU`.
    Released,
    Stopped,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HostStatus {
    pub name: String,
    pub daemon: DaemonStatus,
    /// Those that the daemon deals out.
    pub cpus: usize,
    pub allocated_cpus: usize,
    pub memory_bytes: u64,
    pub free_memory_bytes: u64,
    /// Over 1, 5 and 15 minutes.
    pub load: [f64; 3],
    pub queued_jobs: usize,
}

impl Model {
    pub fn of(has_processes: bool, has_threads: bool) -> Model {
        match (has_processes, has_threads) {
            (false, false) => Model::Sequential,
            (false, true) => Model::OpenMp,
            (true, false) => Model::Mpi,
            (true, true) => Model::Hybrid,
        }
    }

    pub fn has_processes(self) -> bool {
        matches!(self, Model::Mpi | Model::Hybrid)
    }

    pub fn has_threads(self) -> bool {
        matches!(self, Model::OpenMp | Model::Hybrid)
    }

    pub fn name(self) -> &'static str {
        match self {
            Model::Sequential => "sequential",
            Model::OpenMp => "openmp",
            Model::Mpi => "mpi",
            Model::Hybrid => "mpi+openmp",
        }
    }
}

impl ThreadState {
    pub fn name(self) -> &'static str {
        match self {
            ThreadState::Running => "running",
            ThreadState::Sleeping => "sleeping",
            ThreadState::Released => "released",
            ThreadState::Stopped => "stopped",
        }
    }
}

impl Detail {
    /// Adds the part on another host. A part that is here already changes nothing.
    pub fn absorb(&mut self, other: Detail) {
        let is_known = |theirs: &ProcessDetail| {
            self.processes.iter().any(|ours| (&ours.host, ours.pid) == (&theirs.host, theirs.pid))
        };
        if other.processes.is_empty() || other.processes.iter().any(is_known) {
            return;
        }
        self.model = Model::of(true, self.model.has_threads() || other.model.has_threads());
        self.policy = self.policy.or(other.policy);
        self.requested += other.requested;
        self.allocated += other.allocated;
        self.usage.cpu_s += other.usage.cpu_s;
        self.usage.memory_bytes += other.usage.memory_bytes;
        self.masters.extend(other.masters);
        self.processes.extend(other.processes);
        self.processes.sort_by_key(|process| process.rank);
    }

    /// The longest iteration of its processes, and their mean share in MPI.
    pub fn pace(&self) -> Pace {
        let paces = || self.processes.iter().map(|process| process.pace);
        let shares: Vec<f64> = paces().filter_map(|pace| pace.mpi_percent).collect();
        Pace {
            iteration_s: paces().filter_map(|pace| pace.iteration_s).reduce(f64::max),
            mpi_percent: (!shares.is_empty())
                .then(|| shares.iter().sum::<f64>() / shares.len() as f64),
        }
    }
}
