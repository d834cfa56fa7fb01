//! MPI semantics, knowing no ABI.

pub mod active;
pub mod attribute;
pub mod board;
pub mod buffered;
pub mod check;
pub mod collective;
pub mod comm;
pub mod construct;
pub mod dynamic;
mod engine;
pub mod envelope;
pub mod error;
pub mod exchange;
pub mod failure;
pub mod group;
pub mod info;
pub mod inquiry;
pub mod link;
pub mod p2p;
pub mod partitioned;
pub mod progress;
pub mod request;
pub mod runtime;
pub mod task;
pub mod topology;
pub mod window;

pub use comm::Comm;
pub use envelope::{Partner, Status, Tag};
pub use error::{Error, ErrorClass, Result};
pub use group::Group;
pub use request::{Completion, Request};
