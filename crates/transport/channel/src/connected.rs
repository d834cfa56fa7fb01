//! The processes of other jobs that this one has met.
//!
//! Groups hold their members' entries. One that nothing holds is removed once its process has left
//! and ended, and its endpoint is given out again.

use crate::endpoint::{Endpoint, Peer, State};
use pmrt_job::{JobBlock, JobId, Phase, RankCell};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

/// Where a process runs, and in which job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Site {
    /// Processes have it in common if they can share memory.
    pub machine: u64,
    pub cpus: usize,
    pub job: JobId,
    pub is_spawned: bool,
}

/// What is known of a process on this host.
pub struct Near {
    pub block: Arc<JobBlock>,
    pub pid: u32,
    /// The descriptor under which it holds the block.
    pub block_fd: i32,
}

pub struct Connected {
    pub peer: Peer,
    pub endpoint: Endpoint,
    pub site: Site,
    pub near: Option<Near>,
    has_ended: AtomicBool,
    has_said_goodbye: AtomicBool,
    ties: AtomicUsize,
    is_disconnected: AtomicBool,
}

impl Connected {
    pub(crate) fn new(peer: Peer, endpoint: Endpoint, site: Site, near: Option<Near>) -> Connected {
        let (has_ended, has_said_goodbye, ties, is_disconnected) = Default::default();
        Connected { peer, endpoint, site, near, has_ended, has_said_goodbye, ties, is_disconnected }
    }

    pub fn cell(&self) -> Option<&RankCell> {
        self.near.as_ref().map(|near| near.block.rank(self.peer.rank as usize))
    }

    pub fn state(&self) -> State {
        // It sets its phase before it ends.
        let has_ended = self.has_ended();
        match self.cell().map(RankCell::phase) {
            Some(Phase::Left) if self.cell().is_some_and(RankCell::has_died) => State::Failed,
            Some(Phase::Left) => State::Left,
            Some(Phase::Aborted(_)) => State::Failed,
            None if self.has_said_goodbye.load(Ordering::Acquire) => State::Left,
            _ if has_ended => State::Failed,
            _ => State::Alive,
        }
    }

    pub fn mark_ended(&self) {
        self.has_ended.store(true, Ordering::Release);
    }

    /// For a process that is not near, leaving and ending are one event.
    pub(crate) fn end_far_away(&self, has_said_goodbye: bool) {
        self.has_said_goodbye.store(has_said_goodbye, Ordering::Release);
        self.mark_ended();
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended.load(Ordering::Acquire)
    }

    /// Whether this process has a communicator with it.
    pub fn is_tied(&self) -> bool {
        self.ties.load(Ordering::Acquire) > 0
    }

    /// Says whether nothing is under way between the two, except on communicators that exist.
    pub fn set_disconnected(&self, is_disconnected: bool) {
        self.is_disconnected.store(is_disconnected, Ordering::Release);
    }

    pub fn may_send(&self) -> bool {
        (self.is_tied() || !self.is_disconnected.load(Ordering::Acquire))
            && self.state() == State::Alive
    }
}

/// A communicator's hold on a member from another job.
pub struct Tie(Arc<Connected>);

impl Tie {
    pub fn new(process: Arc<Connected>) -> Tie {
        process.ties.fetch_add(1, Ordering::AcqRel);
        Tie(process)
    }

    pub fn process(&self) -> &Connected {
        &self.0
    }
}

impl Drop for Tie {
    fn drop(&mut self) {
        self.0.ties.fetch_sub(1, Ordering::AcqRel);
    }
}

impl std::fmt::Debug for Connected {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.peer.fmt(out)
    }
}
