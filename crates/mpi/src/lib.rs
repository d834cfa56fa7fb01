//! MPI semantics, knowing no ABI.

pub mod error;

pub use error::{Error, ErrorClass, Result};
