//! The stacks of this process, as paths in a tree.
//!
//! A [`Tracer`] gives the path of a call that the thread is making, in about a nanosecond for each
//! frame, or that of a [`Snapshot`] of a thread that was anywhere. A path in Python has the script's
//! frames and then the native ones that the innermost of them has called. Memory is bounded.

mod rules;
mod snapshot;
mod tracer;
mod tree;

pub use snapshot::{Snapshot, Watched};
pub use tracer::{Caller, Traced, Tracer};
pub use tree::{CallTree, NodeId, ROOT, Step};
