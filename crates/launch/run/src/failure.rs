//! Why a job failed: the line that pmrun prints and the status that it exits with.

use std::ffi::OsStr;
use std::fmt;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::signal::Signal;
use pmrt_job::{Api, Phase};
use serde::{Deserialize, Serialize};

use super::limits;
use pmrt_keeper::Obstacle;

/// The number of `EDEADLK`.
const DEADLOCK_STATUS: u8 = 35;

#[derive(Debug)]
pub enum Failure {
    Usage(anyhow::Error),
    NotFound {
        program: PathBuf,
    },
    NotExecutable {
        program: PathBuf,
        why: String,
    },
    /// pmrun could not do its own part.
    Launcher(anyhow::Error),
    Rank {
        rank: usize,
        fault: Fault,
    },
    /// One rank runs on its own MPICH and another on pmrt.
    MixedLibraries {
        own: usize,
        ours: usize,
    },
    /// In the words of the host that it happened on.
    Reported(FailureReport),
    KeeperDied,
    OutputLost,
    Deadlock,
    /// A rank has found that the program uses MPI wrongly.
    Mistaken,
    /// A suspected deadlock has lasted too long.
    Suspected,
    /// The prompt that pmrun had opened has ended, and this status suits the occasion.
    Debugged(u8),
    TimedOut(Duration),
    Interrupted(Signal),
}

/// A failure in a form that travels between hosts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FailureReport {
    pub status: u8,
    pub text: String,
}

impl FailureReport {
    /// It names `host`, unless the failure has come from elsewhere.
    pub fn new(failure: &Failure, host: Option<&str>) -> FailureReport {
        let text = match host.filter(|_| !matches!(failure, Failure::Reported(_))) {
            Some(host) => format!("{failure} (on {host})"),
            None => failure.to_string(),
        };
        FailureReport { status: failure.status(), text }
    }
}

impl From<FailureReport> for Failure {
    fn from(report: FailureReport) -> Failure {
        Failure::Reported(report)
    }
}

/// How a rank ended badly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Aborted(i32),
    Killed {
        signal: i32,
        core_dumped: bool,
    },
    /// A status other than zero from a program that did not use MPI.
    Exited(i32),
    ExitedUnfinalized(i32, Api),
    ExitedFinalized(i32),
    /// It left quietly, and others have entered this API and count on it.
    NeverJoined(Api),
    /// The MPI process died behind a wrapper, which lives on or hid the status.
    Vanished(Api),
}

impl Fault {
    /// What is wrong, if anything, with a rank that ended with `status` in `phase`.
    pub fn of(status: ExitStatus, phase: Phase) -> Option<Fault> {
        match (status.code(), phase) {
            (_, Phase::Aborted(code)) => Some(Fault::Aborted(code)),
            (None, _) => {
                Some(Fault::Killed { signal: status.signal()?, core_dumped: status.core_dumped() })
            }
            (Some(code), Phase::Joined(api)) => Some(Fault::ExitedUnfinalized(code, api)),
            (Some(0), _) => None,
            (Some(code), Phase::Launched) => Some(Fault::Exited(code)),
            (Some(code), Phase::Left) => Some(Fault::ExitedFinalized(code)),
        }
    }

    /// Nobody can be waiting for a rank that has finalized, so the others may finish their work.
    pub fn ends_the_job(self) -> bool {
        !matches!(self, Fault::ExitedFinalized(_))
    }
}

impl Failure {
    pub fn not_started(rank: usize, program: &OsStr, obstacle: Obstacle) -> Failure {
        let why = match obstacle {
            Obstacle::Preparing(errno)
            | Obstacle::Executing(
                errno @ (Errno::EAGAIN | Errno::ENOMEM | Errno::EMFILE | Errno::ENFILE),
            ) => {
                return anyhow::Error::new(errno)
                    .context(format!("cannot start rank {rank}"))
                    .into();
            }
            // The file itself was there a moment ago.
            Obstacle::Executing(Errno::ENOENT) => "its interpreter or loader is missing",
            Obstacle::Executing(Errno::E2BIG) => {
                "its arguments and environment pass the kernel's limit (a quarter of ulimit -s)"
            }
            Obstacle::Executing(errno) => errno.desc(),
        };
        Failure::NotExecutable { program: program.into(), why: why.into() }
    }

    /// The rank that is at fault.
    pub fn rank(&self) -> Option<usize> {
        if let Failure::Rank { rank, .. } = *self { Some(rank) } else { None }
    }

    pub fn status(&self) -> u8 {
        match *self {
            Failure::Usage(_) => 2,
            Failure::NotFound { .. } => 127,
            Failure::NotExecutable { .. } => 126,
            Failure::Launcher(_)
            | Failure::MixedLibraries { .. }
            | Failure::KeeperDied
            | Failure::OutputLost => 1,
            Failure::Reported(FailureReport { status, .. }) | Failure::Debugged(status) => status,
            Failure::Deadlock | Failure::Suspected => DEADLOCK_STATUS,
            Failure::Mistaken => pmrt_job::mistake::MISTAKE_STATUS,
            Failure::TimedOut(_) => 124,
            Failure::Interrupted(signal) => 128 + signal as u8,
            Failure::Rank { fault, .. } => match fault {
                Fault::Killed { signal, .. } => 128 + signal as u8,
                Fault::Aborted(0) => 0,
                // Only eight bits survive, and they must not turn a failure into success.
                Fault::Aborted(code)
                | Fault::Exited(code)
                | Fault::ExitedUnfinalized(code, _)
                | Fault::ExitedFinalized(code) => (code as u8).max(1),
                Fault::NeverJoined(_) | Fault::Vanished(_) => 1,
            },
        }
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Failure {
        Failure::Launcher(error)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Failure::Usage(error) | Failure::Launcher(error) => {
                f.write_str(&limits::describe(error))
            }
            Failure::NotFound { program } => {
                write!(f, "cannot run '{}': not found", program.display())
            }
            Failure::NotExecutable { program, why } => {
                write!(f, "cannot run '{}': {why}", program.display())
            }
            Failure::Rank { rank, fault } => write!(f, "rank {rank} {fault}"),
            Failure::MixedLibraries { own, ours } => write!(
                f,
                "rank {own} runs on its own MPICH and rank {ours} on pmrt, and the two cannot talk; \
                 with --keep-mpi all ranks keep their MPICH"
            ),
            Failure::Reported(report) => f.write_str(&report.text),
            Failure::KeeperDied => {
                f.write_str("the process that keeps the ranks (pmrt-keeper) died")
            }
            Failure::OutputLost => {
                f.write_str("the job was ended, since its output was being lost")
            }
            Failure::Deadlock => f.write_str(
                "the job was ended; '--on-deadlock report' would leave it for a debugger",
            ),
            Failure::Mistaken => f.write_str("the program uses MPI wrongly, as shown above"),
            Failure::Suspected => {
                f.write_str("the job was ended on suspicion, as '--abort-suspected' asks")
            }
            Failure::Debugged(_) => f.write_str("the job was ended with its debugger"),
            Failure::TimedOut(limit) => {
                write!(f, "timeout: the job was ended after {} s", limit.as_secs_f64())
            }
            Failure::Interrupted(signal) => write!(f, "the job was ended by {signal}"),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Fault::Aborted(code) => write!(f, "aborted the job with code {code}"),
            Fault::Killed { signal, core_dumped } => {
                write!(f, "was killed by signal {signal}")?;
                if let Ok(name) = Signal::try_from(signal) {
                    write!(f, " ({name})")?;
                }
                match signal {
                    libc::SIGXCPU => f.write_str(" at the limit of CPU time (ulimit -t)")?,
                    libc::SIGXFSZ => f.write_str(" at the limit of a file's size (ulimit -f)")?,
                    _ => {}
                }
                f.write_str(if core_dumped { ", core dumped" } else { "" })
            }
            Fault::Exited(code) | Fault::ExitedFinalized(code) => {
                write!(f, "exited with status {code}")
            }
            Fault::ExitedUnfinalized(code, api) => {
                write!(f, "exited with status {code} before {}", api.last_call())
            }
            Fault::NeverJoined(api) => {
                write!(
                    f,
                    "exited without calling {}, which other ranks have called",
                    api.first_call()
                )
            }
            Fault::Vanished(api) => {
                write!(f, "ended before {}, inside a wrapper that still runs", api.last_call())
            }
        }
    }
}
