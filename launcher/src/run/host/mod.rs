//! The ranks of one host, as pmrun sees them: a list of launches goes in, events come out, signals go back.
//!
//! Behind this interface is the keeper, a child of pmrun that is the parent and subreaper of the ranks. It ends
//! them and all their descendants when its link to pmrun closes, for whatever reason.

mod keeper;
mod link;
mod spawn;
mod streams;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd, RawFd};
use std::path::PathBuf;
use std::process::ExitStatus;

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid, waitpid};
use nix::unistd::{ForkResult, Pid, fork};

use super::options::Variable;
use crate::debug::attendant::{self, Word};
use crate::topology::Cpus;
use link::Link;

/// Everything that a host needs to start its ranks.
pub struct Assignment {
    pub programs: Vec<Program>,
    pub launches: Vec<Launch>,
    pub outlet: Outlet,
    pub signal_mask: SigSet,
    /// The job's shared block, which every rank inherits.
    pub block: RawFd,
}

pub struct Program {
    pub path: PathBuf,
    pub command: Vec<OsString>,
    pub directory: Option<PathBuf>,
    pub variables: BTreeMap<OsString, OsString>,
    pub start: Start,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Start {
    Free,
    /// At the same addresses in every rank, so that pointers can be compared.
    ForDebugger,
    /// The same, and stopped before its first instruction.
    Stopped,
}

pub struct Launch {
    pub rank: usize,
    /// An index into `Assignment::programs`.
    pub program: usize,
    /// These override the program's.
    pub variables: Vec<Variable>,
    pub cpus: Option<Cpus>,
    pub input: Input,
    /// A descriptor that this rank alone inherits.
    pub socket: Option<RawFd>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Input {
    Empty,
    Inherited,
    Piped,
}

#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Outlet {
    Pipe,
    /// With one pseudo-terminal for both streams, a rank's lines keep their order across them.
    Terminal {
        with_stderr: bool,
    },
}

/// pmrun's ends of a rank's standard streams, all non-blocking.
pub struct Streams {
    pub stdin: Option<OwnedFd>,
    pub stdout: OwnedFd,
    pub stderr: Option<OwnedFd>,
}

pub enum Event {
    /// The rank leads a process group of its own.
    Started {
        rank: usize,
        pid: Pid,
        streams: Streams,
    },
    /// The keeper gives up, and kills the ranks that it has started.
    NotStarted {
        rank: usize,
        obstacle: Obstacle,
    },
    Exited {
        rank: usize,
        status: ExitStatus,
    },
    /// The keeper has ended; nothing follows.
    Gone,
}

/// Why a rank could not be started.
#[derive(Clone, Copy)]
pub enum Obstacle {
    Preparing(Errno),
    Executing(Errno),
}

pub struct Host {
    link: Link,
    keeper: Pid,
}

impl Host {
    /// Call it before any thread starts.
    pub fn start(assignment: Assignment) -> Result<Host> {
        let descriptor_limit = raise_descriptor_limit(&assignment)?;
        let (ours, theirs) = Link::pair().context("cannot make a socket")?;
        // SAFETY: the process has one thread, so the child may do anything.
        match unsafe { fork() }.context("cannot start a process")? {
            ForkResult::Parent { child } => Ok(Host { link: ours, keeper: child }),
            ForkResult::Child => {
                drop(ours);
                keeper::run(&assignment, theirs, descriptor_limit)
            }
        }
    }

    /// The ancestor of all the job's processes on this host.
    pub fn root(&self) -> Pid {
        self.keeper
    }

    /// Never waits.
    pub fn next_event(&self) -> Result<Option<Event>> {
        self.link.receive_event().context("cannot hear from the process that keeps the ranks")
    }

    /// Signals every rank's process group, and descendants that have lost their parent.
    pub fn signal(&self, signal: Signal) {
        self.link.send_signal(signal);
    }

    /// Kills every rank and descendant. `Event::Gone` follows.
    pub fn kill(&self) {
        attendant::tell(Word::Killing);
        self.link.hang_up();
    }

    /// After `Event::Gone`: whether the keeper had finished its work. Its id stays taken.
    pub fn has_finished_its_work(&self) -> bool {
        let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT;
        matches!(waitid(Id::Pid(self.keeper), flags), Ok(WaitStatus::Exited(_, 0)))
    }

    /// After `Event::Gone`, and once the daemon is done with the job.
    pub fn collect(&self) {
        let _ = waitpid(self.keeper, None);
    }
}

impl AsFd for Host {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.link.as_fd()
    }
}

/// pmrun holds up to three descriptors for each rank. Returns the limit as it was, which the ranks get.
fn raise_descriptor_limit(assignment: &Assignment) -> Result<libc::rlimit> {
    const OWN_DESCRIPTORS: usize = 32;
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    let of_ranks: usize = assignment
        .launches
        .iter()
        .map(|launch| 2 + usize::from(launch.input == Input::Piped))
        .sum();
    let needed = (of_ranks + OWN_DESCRIPTORS) as u64;
    let ranks = assignment.launches.len();
    ensure!(
        needed <= hard,
        "{ranks} ranks need {needed} open files, and the limit (ulimit -Hn) is {hard}"
    );
    setrlimit(Resource::RLIMIT_NOFILE, hard, hard)
        .or_else(|_| setrlimit(Resource::RLIMIT_NOFILE, soft, hard))?;
    Ok(libc::rlimit { rlim_cur: soft, rlim_max: hard })
}
