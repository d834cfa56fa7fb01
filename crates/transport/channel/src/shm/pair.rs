//! The rings between a process and those of other jobs on its host.
//!
//! Each process has a file with the rings that lead to it, behind a directory that names their
//! senders. It alone writes that, and a sender looks itself up there once. The job's own port then
//! reads and writes these rings as it does its own, so they are as fast.

use super::layout::{ring_at, ring_len};
use super::ring::Ring;
use crate::endpoint::Peer;
use pmrt_job::memory::{GRANULE, Mapping, Segment};
use pmrt_job::{Doorbell, JobBlock};
use std::io;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::sync::Arc;

/// An entry is a sender's job and rank. The first holds the number of the others.
const ENTRY: usize = 16;
const DIRECTORY: usize = 16 * GRANULE;
const MOST_DATA: usize = 256 << 10;
const STRIDE: usize = ring_len(MOST_DATA).next_multiple_of(GRANULE);

/// The file of one receiver.
pub struct RingFile {
    segment: Segment,
    senders: Vec<Option<Peer>>,
}

/// One end of a ring, and what keeps it and the other end's doorbell mapped.
pub struct PairRing {
    pub(super) ring: Ring,
    pub(super) bell: &'static Doorbell,
    pub(super) memory: PairMemory,
}

pub(super) struct PairMemory {
    _ring: Mapping,
    _block: Arc<JobBlock>,
}

impl RingFile {
    pub fn create() -> io::Result<RingFile> {
        Ok(RingFile { segment: Segment::create(c"pmrt-rings")?, senders: Vec::new() })
    }

    pub fn fd(&self) -> RawFd {
        self.segment.as_fd().as_raw_fd()
    }

    /// A new ring from `sender`, whose job has `block`. `None` if it has one.
    pub fn allot(&mut self, sender: Peer, block: &Arc<JobBlock>) -> io::Result<Option<PairRing>> {
        if self.senders.contains(&Some(sender)) {
            return Ok(None);
        }
        let place = self.senders.iter().position(Option::is_none).unwrap_or(self.senders.len());
        if entry_offset(place + 1) > DIRECTORY as u64 {
            return Err(io::Error::other(format!("{place} processes are connected already")));
        }
        let count = self.senders.len().max(place + 1);
        let ring = PairRing::map(&self.segment, place, block, sender)?;
        self.segment.write(entry_offset(place), &entry(sender))?;
        self.segment.write(0, &(count as u64).to_ne_bytes())?;
        self.senders.resize(count, None);
        self.senders[place] = Some(sender);
        Ok(Some(ring))
    }

    /// Frees the ring of a sender that has ended.
    pub fn free(&mut self, sender: Peer) {
        if let Some(place) = self.senders.iter().position(|&known| known == Some(sender))
            && self.segment.write(entry_offset(place), &[0; ENTRY]).is_ok()
            && self.segment.clear(ring_offset(place), STRIDE).is_ok()
        {
            self.senders[place] = None;
        }
    }
}

impl PairRing {
    /// The ring that `receiver`, whose job has `block`, has allotted to `sender` in its `file`.
    pub fn find(
        file: &Segment,
        sender: Peer,
        receiver: Peer,
        block: &Arc<JobBlock>,
    ) -> io::Result<PairRing> {
        let count = file.read(0, size_of::<u64>())?.try_into().map_or(0, u64::from_ne_bytes);
        let len = (count as usize).saturating_mul(ENTRY).min(DIRECTORY - ENTRY);
        let place =
            file.read(entry_offset(0), len)?.chunks(ENTRY).position(|it| it == entry(sender));
        let place = place.ok_or_else(|| io::Error::other("it has no ring for this process"))?;
        PairRing::map(file, place, block, receiver)
    }

    fn map(
        file: &Segment,
        place: usize,
        block: &Arc<JobBlock>,
        other: Peer,
    ) -> io::Result<PairRing> {
        // As within a job, rings shrink as they grow in number.
        let data = match place {
            ..8 => MOST_DATA,
            8..32 => MOST_DATA / 2,
            _ => MOST_DATA / 4,
        };
        let mapping = file.region(ring_offset(place), ring_len(data))?;
        // SAFETY: the memory of both goes with them, and the directory gives the ring one sender.
        let (ring, bell) = unsafe {
            let bell = std::ptr::from_ref(&block.rank(other.rank as usize).door.bell);
            (ring_at(&mapping, 0, data), &*bell)
        };
        Ok(PairRing { ring, bell, memory: PairMemory { _ring: mapping, _block: block.clone() } })
    }
}

fn entry(sender: Peer) -> [u8; ENTRY] {
    (u128::from(sender.job) << 64 | u128::from(sender.rank)).to_ne_bytes()
}

fn entry_offset(place: usize) -> u64 {
    ((place + 1) * ENTRY) as u64
}

fn ring_offset(place: usize) -> u64 {
    (DIRECTORY + place * STRIDE) as u64
}
