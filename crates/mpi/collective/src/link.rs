//! What an algorithm needs from a communicator.

use pmrt_datatype::{Buffer, Kernel};

use crate::Hosts;
use crate::shared::Board;

/// One collective operation's view of its communicator.
///
/// Messages between two ranks match receives in the order of posting, and never meet those of
/// another operation. A send may stay incomplete until its receive is posted. A rank may send to
/// itself.
pub trait Link {
    type Error;
    /// A message under way. It starts when it is made, and is always awaited.
    type Transfer: Future<Output = Result<(), Self::Error>> + Unpin;
    /// [`NoBoard`](crate::shared::NoBoard) for a link that never has one.
    type Board: Board<Error = Self::Error>;

    fn rank(&self) -> usize;

    /// The number of ranks that can be addressed.
    fn size(&self) -> usize;

    /// Whether there are more ranks than CPUs, so that each dependent round costs a context
    /// switch. All ranks must give the same answer.
    fn crowded(&self) -> bool;

    /// Which ranks share a host, where that matters: see [`Hosts::new`].
    fn hosts(&self) -> Option<&Hosts> {
        None
    }

    /// The outcome of a receive with `room` for a message of another length, where the message came in a
    /// bundle. Only a link with hosts is asked.
    fn mismatch(&self, _from: usize, _sent: usize, _room: usize) -> Result<(), Self::Error> {
        unreachable!("a link without hosts has no bundles")
    }

    /// Shared memory for the steps within a host. All ranks of the host have it, or none.
    fn board(&self) -> Option<&Self::Board> {
        None
    }

    fn send(&self, to: usize, data: &Buffer) -> Self::Transfer;

    fn recv(&self, from: usize, into: &Buffer) -> Self::Transfer;

    /// [`Link::recv`], for a caller that starts nothing more before it is complete. So a link may
    /// look for the message for a moment, which costs less than posting a receive.
    #[inline]
    fn recv_last(&self, from: usize, into: &Buffer) -> Self::Transfer {
        self.recv(from, into)
    }

    /// Receives a plain send without storing it: `out = theirs op mine` if `theirs_first`, and
    /// `out = mine op theirs` otherwise. Both buffers are contiguous, and `out` may be `mine`.
    fn recv_reducing(
        &self,
        from: usize,
        kernel: Kernel,
        mine: &Buffer,
        out: &Buffer,
        theirs_first: bool,
    ) -> Self::Transfer;
}
