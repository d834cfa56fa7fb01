//! PM: reliable, ordered messages between the ranks of a job, with no matching and no copy.

mod channel;
pub mod mailbox;
pub mod syscall;

pub use channel::{PmChannel, Wakeup};

/// How many channels a program can open.
pub const CHANNELS: u8 = pmrt_transport::Port::DEDICATED;
/// The longest message, whatever the job's size.
pub const MTU: usize = 32 << 10;
