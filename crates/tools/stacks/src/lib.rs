//! Stacks for reports, the profiler and the debugger.
//!
//! [`Process`] reads them out of another process, which it trusts in nothing. [`Symbols`] names their
//! frames, and [`summary`] cuts them down to what the program's author needs. [`own`] reads those of
//! this process, quickly enough to do so in every MPI call.

mod demangle;
mod image;
mod memory;
pub mod objects;
pub mod own;
mod owner;
mod process;
mod python;
mod registers;
pub mod summary;
mod symbols;
mod unwind;

pub use image::Images;
pub use owner::{Owner, is_users};
pub use process::Process;
pub use symbols::{Location, Symbols};
