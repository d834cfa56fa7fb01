//! MPI semantics, knowing no ABI.

pub mod attribute;
pub mod error;
pub mod info;

pub use error::{Error, ErrorClass, Result};
