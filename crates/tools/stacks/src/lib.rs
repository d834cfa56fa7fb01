//! Stacks for reports, the profiler and the debugger.
//!
//! [`Process`] reads them out of another process, which it trusts in nothing. [`Symbols`] names their
//! frames, and [`summary`] cuts them down to what the program's author needs.

mod demangle;
mod image;
mod owner;
mod process;
mod python;
mod registers;
pub mod summary;
mod symbols;
mod unwind;

pub use image::Images;
pub use owner::Owner;
pub use process::Process;
pub use symbols::{Location, Symbols};
