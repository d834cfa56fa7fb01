//! PM: reliable, ordered messages between the ranks of a job, and the one way to wait.
//!
//! MPI, SMS and the public PM calls all ride on a [`Channel`], which is a [`ring`] for each ordered pair
//! of ranks. Rings are also the seam for other transports: those to and from a remote peer are private
//! memory, which the network empties and fills.

mod callers;
pub mod channel;
pub mod direct;
pub mod endpoint;
pub mod layout;
mod lock;
pub mod mailbox;
pub mod membership;
mod pace;
mod park;
pub mod process;
mod remote;
pub mod reporter;
pub mod ring;
pub mod service;
mod sleep;
mod spread;
mod stdio;
pub mod syscall;
pub mod thread;
pub mod wait;

pub use channel::Channel;
pub use layout::Port;
pub use process::Process;
pub use ring::{Frame, HEAD, Room};
pub use wait::{Awaited, Progress};
