//! The parts of the debugger that own no process, socket or clock.

pub mod fold;
pub mod inferior;
pub mod mi;
pub mod ranks;
pub mod stack;

pub use ranks::Ranks;
