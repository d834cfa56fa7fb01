//! What every part of pmrt may use. Nothing here knows of jobs or ranks.

pub mod copy;
pub mod framing;
pub mod limits;
pub mod logger;
pub mod settings;
