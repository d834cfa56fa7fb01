//! MPI's collective operations as `async` algorithms over a [`Link`].
//!
//! The blocking, non-blocking and persistent forms of an operation run the same future. Each
//! operation has a table of algorithms with their preconditions, and every rank picks the same row.
//!
//! Every reduction follows one tree, `((0 op 1) op (2 op 3)) op ...` with an odd operand carried
//! up. It depends on the number of ranks alone, so a result has the same bits on every rank,
//! whatever the algorithm, and operators need not commute.
//!
//! An argument `Option<&_>` that is `None` stands for `MPI_IN_PLACE`, or for a buffer that matters
//! only at the root. A rank whose transfer fails still plays its part to the end, so that the
//! others finish, and then reports its first error.

mod allgather;
mod allreduce;
mod alltoall;
mod barrier;
mod blocks;
mod broadcast;
mod choice;
mod exchange;
mod gather;
mod halving;
mod hierarchical;
pub mod inter;
mod link;
mod neighbours;
mod reduce;
mod reduce_scatter;
mod scan;
pub mod shared;
#[cfg(test)]
mod tests;
mod tree;
mod workspace;

pub use allgather::allgather;
pub use allreduce::allreduce;
pub use alltoall::{alltoall, alltoallv};
pub use barrier::barrier;
pub use blocks::{Blocks, Numbers};
pub use broadcast::broadcast;
pub use gather::{Rooted, gather, gatherv, scatter, scatterv};
pub use hierarchical::{Hosts, Merging};
pub use link::Link;
pub use neighbours::{Edge, Neighbours, neighbour_exchange};
pub use reduce::reduce;
pub use reduce_scatter::reduce_scatter;
pub use scan::{exscan, scan};
