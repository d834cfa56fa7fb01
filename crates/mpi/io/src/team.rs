//! Small exchanges among the ranks that share a file.

use std::io;

use pmrt_collective::{Blocks, Link};
use pmrt_datatype::{Buffer, Datatype, Named, Operator, Reduction};
use pmrt_mpi::{Error, Result};

/// The link of one collective call on a file.
pub(crate) trait Team: Link<Error = Error> {}

impl<L: Link<Error = Error>> Team for L {}

/// `words` as a buffer.
///
/// # Safety
/// The buffer must not be used after the borrow ends.
unsafe fn buffer_of(words: &mut [u64]) -> Buffer {
    // SAFETY: the caller's promise.
    unsafe { Buffer::new(words.as_mut_ptr().cast(), words.len(), Named::Uint64.into()) }
}

/// Every rank's `mine`, in rank order.
pub(crate) async fn gather<const N: usize>(
    team: &impl Team,
    mine: [u64; N],
) -> Result<Vec<[u64; N]>> {
    let mut all = vec![mine; team.size()];
    // SAFETY: `all` outlives the operation.
    let blocks = Blocks::Even { all: unsafe { buffer_of(all.as_flattened_mut()) }, count: N };
    pmrt_collective::allgather(team, None, &blocks).await?;
    Ok(all)
}

/// The greatest of each word among the ranks. No rank returns before all have called.
pub(crate) async fn greatest<const N: usize>(
    team: &impl Team,
    mut words: [u64; N],
) -> Result<[u64; N]> {
    let max = Reduction::predefined(Operator::Max, &Datatype::named(Named::Uint64));
    // SAFETY: `words` outlives the operation.
    let buffer = unsafe { buffer_of(&mut words) };
    pmrt_collective::allreduce(team, &max.expect("integers have a maximum"), &buffer, &buffer)
        .await?;
    Ok(words)
}

/// Whether all ranks give the same `value`.
pub(crate) async fn is_unanimous(team: &impl Team, value: u64) -> Result<bool> {
    let [high, inverted_low] = greatest(team, [value, !value]).await?;
    Ok(high == !inverted_low)
}

/// Makes one rank's failure that of all.
pub(crate) async fn agree<T>(team: &impl Team, outcome: io::Result<T>) -> Result<io::Result<T>> {
    let code =
        outcome.as_ref().map_or_else(|error| error.raw_os_error().unwrap_or(libc::EIO), |_| 0);
    Ok(match greatest(team, [code as u64]).await? {
        [0] => outcome,
        [other] => outcome.and(Err(io::Error::from_raw_os_error(other as i32))),
    })
}

/// Messages under way. Their bytes must stay in place until [`Transfers::finish`] has returned.
pub(crate) struct Transfers<'t, T: Team> {
    team: &'t T,
    pending: Vec<T::Transfer>,
}

impl<'t, T: Team> Transfers<'t, T> {
    pub fn new(team: &'t T) -> Self {
        Transfers { team, pending: Vec::new() }
    }

    /// # Safety
    /// `bytes` must stay valid and unchanged until the transfers are finished.
    pub unsafe fn send(&mut self, to: usize, bytes: &[u8]) {
        // SAFETY: the caller's promise; a send only reads.
        let buffer = unsafe { Buffer::bytes(bytes.as_ptr().cast_mut(), bytes.len()) };
        self.pending.push(self.team.send(to, &buffer));
    }

    /// # Safety
    /// `bytes` must stay valid and untouched until the transfers are finished.
    pub unsafe fn receive(&mut self, from: usize, bytes: &mut [u8]) {
        // SAFETY: the caller's promise.
        let buffer = unsafe { Buffer::bytes(bytes.as_mut_ptr(), bytes.len()) };
        self.pending.push(self.team.recv(from, &buffer));
    }

    /// Awaits all, even after one has failed.
    pub async fn finish(self) -> Result<()> {
        let mut outcome = Ok(());
        for transfer in self.pending {
            outcome = outcome.and(transfer.await);
        }
        outcome
    }
}
