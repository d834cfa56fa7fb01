//! The tie of a spawned job's pmrun to the rank that has started it, and to that rank's job.

use std::io;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result, bail};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sched::{CpuSet, sched_getaffinity};
use nix::sys::signal::{SigSet, kill};
use nix::unistd::Pid;
use pmrt_job::JobBlock;
use pmrt_job::block::JOB_VARIABLE;
use pmrt_job::family::{PARENT_PORT_VARIABLE, SpawnFailure, SpawnMessage};

use crate::failure::Failure;
use crate::signals::SUMMONS;

pub struct Parent {
    control: UnixStream,
    /// Of the parent's job, if a pmrun runs that.
    block: Option<JobBlock>,
    is_adopted: bool,
    has_gone: bool,
    reported: Option<SpawnFailure>,
}

impl Parent {
    pub fn find() -> Result<Parent> {
        let control = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
        control.peer_addr().ok().context("--spawned is for MPI_Comm_spawn's own use")?;
        // The thread that has started this process has all signals blocked.
        SigSet::empty().thread_set_mask()?;
        let block = std::env::var(JOB_VARIABLE).ok().and_then(|it| JobBlock::locate(&it).ok());
        block.iter().for_each(|block| _ = lock(block, libc::LOCK_SH));
        // The rank may be bound to one CPU of its job's.
        if let Some(Ok(cpus)) = block.as_ref().map(|block| sched_getaffinity(launcher(block))) {
            let cpus = (0..CpuSet::count()).filter(|&cpu| cpus.is_set(cpu) == Ok(true));
            pmrt_system::topology::widen_to(&cpus.collect());
        }
        Ok(Parent { control, block, is_adopted: false, has_gone: false, reported: None })
    }

    /// Puts the name of the parents' port in the environment. Call it before any thread starts.
    pub fn ask_for_port(&self, leaves_host: bool) -> Result<()> {
        SpawnMessage::Placed { leaves_host }.send(&self.control)?;
        let Ok(SpawnMessage::Port(name)) = SpawnMessage::receive(&self.control) else {
            bail!("the spawning rank has given no port");
        };
        // SAFETY: no second thread has been started.
        unsafe { std::env::set_var(PARENT_PORT_VARIABLE, name) };
        Ok(())
    }

    /// It is readable when [`Parent::is_orphaned`] may have changed.
    pub fn descriptor(&self) -> RawFd {
        self.control.as_raw_fd()
    }

    /// Whether the spawning rank has ended, and left nobody to answer for this job.
    pub fn is_orphaned(&mut self) -> bool {
        self.listen();
        self.has_gone && (self.block.is_none() || !self.is_adopted)
    }

    /// Whether the parent's pmrun is ending all its descendants, for a cause that is not this job's.
    pub fn is_ending(&self) -> bool {
        self.reported.is_none() && self.signals_all()
    }

    pub fn signals_all(&self) -> bool {
        self.block.as_ref().is_some_and(|block| block.family().is_ending())
    }

    /// Makes a failure of this job one of the parent's, unless `MPI_Comm_spawn` reports it.
    pub fn report(&mut self, failure: SpawnFailure) {
        self.listen();
        if self.is_adopted
            && !self.is_ending()
            && self.reported.replace(failure) != Some(failure)
            && let Some(block) = &self.block
        {
            block.family().report_spawn_failure(failure);
            let _ = kill(launcher(block), SUMMONS);
        }
    }

    /// Tells the spawning rank how the job has ended, and returns the exit status.
    pub fn conclude(self, outcome: Result<u8, Failure>) -> Result<u8, Failure> {
        let status = outcome.as_ref().map_or_else(Failure::status, |&status| status);
        let cause = outcome.as_ref().err().map(Failure::to_string);
        let _ = SpawnMessage::Ended { status, cause }.send(&self.control);
        if self.is_adopted { outcome } else { Ok(status) }
    }

    fn listen(&mut self) {
        let has_news = |control: &UnixStream| {
            poll(&mut [PollFd::new(control.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) == Ok(1)
        };
        while !self.has_gone && has_news(&self.control) {
            match SpawnMessage::receive(&self.control) {
                Ok(_) => self.is_adopted = true,
                Err(_) => self.has_gone = true,
            }
        }
    }
}

/// Whether a job runs that a rank with this block has spawned. Its pmrun holds a lock on the block.
pub fn has_children(block: &JobBlock) -> bool {
    let is_locked = lock(block, libc::LOCK_EX | libc::LOCK_NB) == Err(Errno::EWOULDBLOCK);
    let _ = lock(block, libc::LOCK_UN);
    is_locked
}

fn lock(block: &JobBlock, operation: libc::c_int) -> nix::Result<()> {
    // SAFETY: the call takes no pointer.
    Errno::result(unsafe { libc::flock(block.fd().as_raw_fd(), operation) }).map(drop)
}

fn launcher(block: &JobBlock) -> Pid {
    Pid::from_raw(block.maker() as i32)
}
