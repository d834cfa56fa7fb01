//! What every part of pmrt may use. Nothing here knows of jobs or ranks.

pub mod checkers;
pub mod copy;
pub mod cpus;
pub mod framing;
pub mod imports;
pub mod limits;
pub mod lock;
pub mod logger;
pub mod process;
pub mod settings;
