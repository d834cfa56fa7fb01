//! SMS: one address space for the processes of a job, on any number of hosts.
//!
//! The processes that can share real memory are a *site*. [`protocol`] keeps the sites' copies
//! consistent, and owns no socket, thread or mapping. [`process`] is what surrounds it in a process,
//! and all that a job of one site needs.

mod call;
mod heap;
pub mod process;
pub mod protocol;
mod statistics;

pub use call::Call;
pub use statistics::Counts;

/// Locks are numbered from 0 to one less than this, and so are condition variables.
pub const IDS: usize = 1 << 16;

/// Why the job cannot go on, in words for its user.
#[derive(Debug, PartialEq, Eq)]
pub struct Failure(pub String);

pub type Result<T = ()> = std::result::Result<T, Failure>;

macro_rules! failure {
    ($($words:tt)*) => { $crate::Failure(format!($($words)*)) };
}
pub(crate) use failure;
