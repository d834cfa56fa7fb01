//! The ranks of one host, as pmrun sees them: a list of launches goes in, events come out, signals go back.
//!
//! Behind this interface is the keeper, a child of pmrun that is the parent and subreaper of the ranks. It ends
//! them and all their descendants when its link to pmrun closes, unless it was told to release them.

mod env_command;
mod keeper;
mod link;
mod spawn;
mod streams;
mod tripwire;
mod watcher;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd, RawFd};
use std::path::PathBuf;
use std::process::ExitStatus;

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid, waitpid};
use nix::unistd::{ForkResult, Pid, fork};

use link::{Link, Order};
use pmrt_system::topology::Cpus;
pub use tripwire::Tripwire;

/// Everything that a host needs to start its ranks.
pub struct Assignment {
    pub programs: Vec<Program>,
    pub launches: Vec<Launch>,
    pub outlet: Outlet,
    /// These two are as pmrun found them.
    pub signal_mask: SigSet,
    pub descriptor_limit: libc::rlimit,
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
    pub variables: Vec<(OsString, OsString)>,
    pub cpus: Option<Cpus>,
    pub input: Input,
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
    /// For both streams.
    OnePipe,
    /// With one pseudo-terminal for both streams, a rank's lines keep their order across them.
    Terminal {
        with_stderr: bool,
    },
}

/// pmrun's ends of a rank's PMI socket and standard streams, all non-blocking.
pub struct Streams {
    pub pmi: OwnedFd,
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
    /// Another launcher has started it.
    Adopted {
        rank: usize,
        pid: Pid,
    },
    /// The keeper starts no further rank.
    NotStarted {
        rank: usize,
        obstacle: Obstacle,
    },
    Exited {
        rank: usize,
        status: ExitStatus,
    },
    /// The answer to [`Host::terminate`].
    Signalled,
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
        check_descriptor_limit(&assignment)?;
        Host::fork(|link| keeper::run(&assignment, link))
    }

    /// The same for ranks that are running already, each with its process id.
    pub fn watch(processes: &[(usize, u32)]) -> Result<Host> {
        Host::fork(|link| watcher::run(processes, &link))
    }

    fn fork(keep: impl FnOnce(Link)) -> Result<Host> {
        let (ours, theirs) = Link::pair().context("cannot make a socket")?;
        // SAFETY: the process has one thread, so the child may do anything.
        match unsafe { fork() }.context("cannot start a process")? {
            ForkResult::Parent { child } => Ok(Host { link: ours, keeper: child }),
            ForkResult::Child => {
                drop(ours);
                keep(theirs);
                unreachable!("the child exits by itself")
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
    pub fn signal_ranks(&self, signal: Signal) {
        self.link.send_order(Order::SignalRanks(signal));
    }

    /// Signals every descendant, whatever group or session it has made.
    pub fn signal_all(&self, signal: Signal) {
        self.link.send_order(Order::SignalAll(signal));
    }

    /// The same for a signal that ends the job. Stopped processes are continued, and no further rank starts.
    pub fn terminate(&self, signal: Signal) {
        self.link.send_order(Order::Terminate(signal));
    }

    /// Leaves the remaining descendants to themselves. `Event::Gone` follows.
    pub fn release(&self) {
        self.link.send_order(Order::Release);
    }

    /// Kills every rank and descendant. `Event::Gone` follows.
    pub fn kill(&self) {
        self.link.hang_up();
    }

    /// After `Event::Gone`: whether the keeper had finished its work. Its id stays taken.
    pub fn has_finished_its_work(&self) -> bool {
        let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT;
        matches!(
            waitid(Id::Pid(self.keeper), flags),
            Ok(WaitStatus::Exited(_, 0 | keeper::RELEASED_SOME))
        )
    }

    /// After `Event::Gone`, and once the daemon is done with the job. Returns whether descendants live on.
    pub fn collect(&self) -> bool {
        matches!(waitpid(self.keeper, None), Ok(WaitStatus::Exited(_, keeper::RELEASED_SOME)))
    }
}

impl AsFd for Host {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.link.as_fd()
    }
}

/// pmrun holds up to four descriptors for each rank, and the keeper two.
fn check_descriptor_limit(assignment: &Assignment) -> Result<()> {
    const OWN_DESCRIPTORS: usize = 32;
    let of_rank = |launch: &Launch| 3 + usize::from(launch.input == Input::Piped);
    let needed = (assignment.launches.iter().map(of_rank).sum::<usize>() + OWN_DESCRIPTORS) as u64;
    let (ranks, hard) = (assignment.launches.len(), assignment.descriptor_limit.rlim_max);
    ensure!(
        needed <= hard,
        "{ranks} ranks need {needed} open files, and the limit (ulimit -Hn) is {hard}"
    );
    Ok(())
}
