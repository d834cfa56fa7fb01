//! libfabric, as a rank uses it: one reliable-datagram endpoint for streams and remote memory access.
//!
//! The library is loaded at run time. Nothing here blocks, and the caller runs one call at a time,
//! which is all that `FI_THREAD_DOMAIN` asks.

mod access;
mod cache;
mod contact;
mod endpoint;
mod library;
mod pool;
pub mod provider;
mod region;
mod streams;
mod sys;
mod unmappings;
mod wire;

pub use access::{Access, Atomic, Completion, Exposure, Intent};
pub use library::unless_exiting;
pub use streams::Ofi;
pub use sys::{AtomicOp, AtomicType};
