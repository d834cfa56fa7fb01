//! Two groups meet through their leaders, and make an intercommunicator.
//!
//! A meeting goes in rounds, in each of which every member of both groups hears from every other.
//! Whatever may fail in one process alone is followed by a round, so that all fail together.

use pmrt_collective::{Link, broadcast};

use super::{Applicant, Contact, Record, Roster};
use crate::collective::{Plain, buffer_of, census};
use crate::{Comm, Error, ErrorClass, Result, dynamic, error, task};

/// The classes that a leader's error keeps on its way to the group.
const CLASSES: [ErrorClass; 8] = {
    use ErrorClass::*;
    [Other, Arg, Info, InfoValue, Port, Spawn, ProcFailed, Revoked]
};

/// The other group's leader, as this group's reaches it.
pub(crate) trait Counterpart {
    fn swap(&mut self, ours: Vec<u8>) -> Result<Vec<u8>>;
}

impl Counterpart for Contact<'_> {
    fn swap(&mut self, mut ours: Vec<u8>) -> Result<Vec<u8>> {
        let mut len = [0];
        self.swap_values(&mut [ours.len()], &mut len)?;
        let mut theirs = vec![0; len[0]];
        self.swap_values(&mut ours, &mut theirs).map(|()| theirs)
    }
}

impl Contact<'_> {
    fn swap_values<T: Plain>(&self, ours: &mut [T], theirs: &mut [T]) -> Result<()> {
        // SAFETY: both stay borrowed until the transfers are over.
        let (ours, theirs) = unsafe { (buffer_of(ours), buffer_of(theirs)) };
        let link = self.comm.aside(self.tag);
        let (sent, received) = (link.send(self.rank, &ours), link.recv(self.rank, &theirs));
        task::block_on(async { sent.await.and(received.await) })
    }
}

pub(crate) struct Meeting<'a, L> {
    /// Among this group.
    pub link: &'a L,
    pub leader: usize,
    /// In the leader.
    pub counterpart: Option<&'a mut dyn Counterpart>,
}

impl<L: Link<Error = Error>> Meeting<'_, L> {
    pub fn hold(mut self) -> Result<Comm> {
        let applicant = Applicant::new();
        let [local, remote] = self.round(applicant.member(0, 0))?;
        let is_one_job = local.iter().chain(&remote).all(|it: &Record| it.job == local[0].job);
        let _connected = (!is_one_job).then(|| dynamic::introduce(&mut self)).transpose()?;
        let comm = applicant.join(&Roster { local, remote: Some(remote) });
        if comm.remote_group().is_some_and(|remote| !remote.intersection(comm.group()).is_empty()) {
            return Err(error!(Comm, "the two groups of an intercommunicator overlap"));
        }
        Ok(comm)
    }

    /// The value of each member of this group, and of the other.
    pub fn round<T: Plain>(&mut self, mine: T) -> Result<[Vec<T>; 2]> {
        let local = task::block_on(census(self.link, mine))?;
        let heard = self.counterpart.as_mut().map(|other| other.swap(bytes_of(&local).into()));
        let bytes = announce(self.link, self.leader, heard)?;
        if bytes.is_empty() || !bytes.len().is_multiple_of(size_of::<T>()) {
            return Err(error!(Other, "the other group's leader has sent what no leader sends"));
        }
        Ok([local, values_of(&bytes)])
    }
}

/// Gives the whole group the outcome of its `root`, which alone passes one.
pub(crate) fn announce<T: Plain, L: Link<Error = Error>>(
    link: &L,
    root: usize,
    outcome: Option<Result<Vec<T>>>,
) -> Result<Vec<T>> {
    let (kind, mut bytes) = match &outcome {
        None => (0, Vec::new()),
        Some(Ok(values)) => (0, bytes_of(values).into()),
        Some(Err(error)) => {
            let class = CLASSES.iter().position(|&class| class == error.class());
            (1 + class.unwrap_or(0), error.to_string().into_bytes())
        }
    };
    let mut header = [kind, bytes.len()];
    // SAFETY: each is left alone until its broadcast is over.
    unsafe {
        task::block_on(broadcast(link, &buffer_of(&mut header), root))?;
        bytes.resize(header[1], 0);
        task::block_on(broadcast(link, &buffer_of(&mut bytes), root))?;
    }
    outcome.unwrap_or_else(|| match header[0].checked_sub(1) {
        None => Ok(values_of(&bytes)),
        Some(class) => {
            Err(Error::new(CLASSES[class], format_args!("{}", String::from_utf8_lossy(&bytes))))
        }
    })
}

fn bytes_of<T: Plain>(values: &[T]) -> &[u8] {
    // SAFETY: a plain type has no padding.
    unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) }
}

fn values_of<T: Plain>(bytes: &[u8]) -> Vec<T> {
    // SAFETY: a chunk is as long as a value, and any bytes are valid for a plain type.
    let read = |chunk: &[u8]| unsafe { chunk.as_ptr().cast::<T>().read_unaligned() };
    bytes.chunks_exact(size_of::<T>()).map(read).collect()
}
