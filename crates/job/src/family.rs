//! A job among other jobs: the words in its block that those read and write, and what a rank and
//! the pmrun that it has started for `MPI_Comm_spawn` say to each other.

use crate::JobId;
use crate::sync::{AtomicU32, AtomicU64, Ordering};
use pmrt_base::framing;
use serde::{Deserialize, Serialize};
use std::io::{self, Read, Write};

/// The port at which the ranks of a spawned job find their parents.
pub const PARENT_PORT_VARIABLE: &str = "PMRT_PARENT_PORT";
/// `MPI_UNIVERSE_SIZE`, as pmrun has settled it.
pub const UNIVERSE_SIZE_VARIABLE: &str = "PMRT_UNIVERSE_SIZE";

const LONGEST_MESSAGE: usize = 1 << 20;
const ENDS_THE_JOB: u32 = 1 << 8;

#[repr(C, align(128))]
pub struct Family {
    born: AtomicU64,
    is_spawned: AtomicU32,
    is_ending: AtomicU32,
    spawn_failure: AtomicU32,
    /// One more than the number of rank 0 in an inquiry of several jobs; otherwise 0.
    first_number: AtomicU32,
}

/// How a job that this one has spawned has failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SpawnFailure {
    /// Not 0.
    pub status: u8,
    pub ends_the_job: bool,
}

impl Family {
    pub(crate) fn note_birth(&self) {
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
        self.born.store(now.as_nanos() as u64, Ordering::Relaxed);
    }

    /// Orders the jobs of a host by age.
    pub fn born(&self) -> u64 {
        self.born.load(Ordering::Relaxed)
    }

    pub fn mark_spawned(&self) {
        self.is_spawned.store(1, Ordering::Release);
    }

    pub fn is_spawned(&self) -> bool {
        self.is_spawned.load(Ordering::Acquire) != 0
    }

    /// The launcher has begun to end the job, and with it all that the job has spawned.
    pub fn mark_ending(&self) {
        self.is_ending.store(1, Ordering::Release);
    }

    pub fn is_ending(&self) -> bool {
        self.is_ending.load(Ordering::Acquire) != 0
    }

    /// The first status stays.
    pub fn report_spawn_failure(&self, failure: SpawnFailure) {
        let ends = if failure.ends_the_job { ENDS_THE_JOB } else { 0 };
        let _ = self.spawn_failure.fetch_update(Ordering::AcqRel, Ordering::Acquire, |word| {
            Some(ends | if word == 0 { failure.status.into() } else { word })
        });
    }

    pub fn spawn_failure(&self) -> Option<SpawnFailure> {
        let word = self.spawn_failure.load(Ordering::Acquire);
        (word != 0)
            .then_some(SpawnFailure { status: word as u8, ends_the_job: word & ENDS_THE_JOB != 0 })
    }

    /// An observer of several jobs numbers their ranks through. This job's start at `first`.
    pub fn number_from(&self, first: Option<u32>) {
        self.first_number.store(first.map_or(0, |first| first + 1), Ordering::Release);
    }

    pub fn first_number(&self) -> Option<u32> {
        self.first_number.load(Ordering::Acquire).checked_sub(1)
    }
}

/// A job with a process that may still send to this one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ConnectedJob {
    /// As users name it, and as its processes do.
    pub id: JobId,
    pub unique_id: u64,
    /// A process on the reporting rank's host, and the descriptor under which that holds the block.
    pub holder: Option<(u32, i32)>,
    /// Whether the rank may have sent it something that has not arrived.
    pub has_traffic: bool,
}

/// Between a spawning rank and its pmrun, in this order, on that pmrun's standard input.
#[derive(Debug, Serialize, Deserialize)]
pub enum SpawnMessage {
    /// From pmrun: each rank has its host.
    Placed { leaves_host: bool },
    /// To pmrun: the value of [`PARENT_PORT_VARIABLE`].
    Port(String),
    /// To pmrun: all ranks have initialized. A failure is no longer only that of `MPI_Comm_spawn`.
    Adopted,
    /// pmrun's last, at any time. It has not printed the `cause`.
    Ended { status: u8, cause: Option<String> },
}

impl SpawnMessage {
    pub fn send(&self, mut stream: impl Write) -> io::Result<()> {
        let body = postcard::to_allocvec(self).map_err(io::Error::other)?;
        stream.write_all(&framing::encode(&[], &body))
    }

    pub fn receive(mut stream: impl Read) -> io::Result<SpawnMessage> {
        let body = framing::read(&mut stream, LONGEST_MESSAGE)?;
        postcard::from_bytes(&body).map_err(io::Error::other)
    }
}
