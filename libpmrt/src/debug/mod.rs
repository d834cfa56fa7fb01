//! The library's part in debugging: waiting for the debugger, and showing it the message queues.

mod halt;
mod queues;

pub use halt::guard_handlers;
