//! The library's part in debugging: waiting for the debugger, and showing it the message queues.

mod halt;
mod python;
mod queues;

pub use halt::guard_handlers;
pub use python::add_python_frames;
