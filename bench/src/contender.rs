//! The MPIs that are compared: how each builds a program and starts a job.

use std::ffi::OsStr;
use std::fmt;
use std::path::PathBuf;

use pmrt_c_tests::{Job, Outcome, Source, Toolchain, cache, repository};

/// Seconds after which a run is given up, unless its row says otherwise.
const LIMIT: u64 = 15;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Contender {
    Pmrt,
    Mpich4,
    Mpich5,
    OpenMpi,
}

/// Why a run gave no figure.
pub enum Miss {
    /// It was stopped after this many seconds.
    TooSlow(u64),
    Failed(String),
}

impl fmt::Display for Miss {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Miss::TooSlow(limit) => write!(out, "over {limit} s"),
            Miss::Failed(cause) => out.write_str(cause),
        }
    }
}

/// One run's figure: seconds, bytes or a fraction, as the row's unit says.
pub type Sample = Result<f64, Miss>;

impl Contender {
    pub const ALL: [Contender; 4] = [Self::Pmrt, Self::Mpich4, Self::Mpich5, Self::OpenMpi];

    /// The peer that `--against` names.
    pub fn peer(name: &str) -> Result<Contender, String> {
        let peer = match name {
            "mpich4" => Self::Mpich4,
            "mpich5" => Self::Mpich5,
            "openmpi" => Self::OpenMpi,
            _ => return Err(format!("no peer is called '{name}'")),
        };
        peer.is_installed().then_some(peer).ok_or(format!("{name} is not installed"))
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Pmrt => "pmrt",
            Self::Mpich4 => "MPICH (Debian)",
            Self::Mpich5 => "MPICH 5",
            Self::OpenMpi => "Open MPI (Debian)",
        }
    }

    fn toolchain(self) -> Toolchain {
        match self {
            Self::Pmrt => Toolchain::Pmrt,
            Self::Mpich4 => Toolchain::Mpich,
            Self::Mpich5 => Toolchain::Mpich5,
            Self::OpenMpi => Toolchain::OpenMpi,
        }
    }

    pub fn is_installed(self) -> bool {
        self == Self::Pmrt || pmrt_c_tests::locate(self.toolchain().compiler()).is_some()
    }

    /// Builds `bench/programs/PROGRAM.c`.
    pub fn build(self, program: &str) -> PathBuf {
        Source::at(repository("bench/programs").join(program))
            .flags(["-O2"])
            .build(self.toolchain())
    }

    /// A job of `ranks` ranks, with the flags that this MPI needs for it and no tuning.
    pub fn launch(self, ranks: usize, program: impl AsRef<OsStr>) -> Job {
        let launcher = match self {
            Self::Pmrt => Job::tool("pmrun"),
            Self::Mpich4 => Job::command("mpiexec.mpich"),
            Self::Mpich5 => Job::command(cache("mpich5/bin/mpiexec")),
            Self::OpenMpi => {
                Job::command("mpiexec.openmpi").args(["--allow-run-as-root", "--oversubscribe"])
            }
        };
        launcher
            .args(["-n", &ranks.to_string()])
            .arg(program)
            .env("UCX_NET_DEVICES", "lo")
            .env("FI_TCP_IFACE", "lo")
            .limit(LIMIT)
    }

    /// Like `launch`, for a measurement of `bench/programs/PROGRAM.c`.
    pub fn job(self, ranks: usize, program: &str, measurement: &str, amount: usize) -> Job {
        self.launch(ranks, self.build(program)).args([measurement, &amount.to_string()])
    }
}

/// Runs a job that must succeed within its time limit.
pub fn complete(job: Job) -> Result<Outcome, Miss> {
    let outcome = job.spawn().finish().map_err(|overdue| Miss::TooSlow(overdue.limit.as_secs()))?;
    if outcome.status.success() {
        return Ok(outcome);
    }
    Err(Miss::Failed(format!("{}: {}", outcome.status, outcome.stderr)))
}

/// The number on the last line that a job printed.
pub fn printed_figure(job: Job) -> Sample {
    let text = complete(job)?.stdout;
    let figure = text.lines().last().and_then(|line| line.trim().parse().ok());
    figure.ok_or_else(|| Miss::Failed(format!("no figure in {text:?}")))
}

/// Seconds from a job's launch to its exit.
pub fn wall_time(job: Job) -> Sample {
    Ok(complete(job)?.elapsed.as_secs_f64())
}
