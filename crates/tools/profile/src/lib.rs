//! The profiler's report, and the ways in which people read it.
//!
//! Everything here is a function of a [`Report`]. Text from the profiled program reaches a terminal
//! without control characters and a page without markup.

mod assess;
mod compare;
mod findings;
pub mod format;
mod page;
mod paths;
pub mod source;
mod summary;
mod words;

pub use compare::compare;
pub use format::Report;
pub use page::page;
pub use summary::summary;
pub use words::{bytes, printable, seconds};
