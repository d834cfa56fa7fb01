//! Man pages and shell completion. Both come from what `--help` prints, so neither can fall behind.

pub mod complete;
pub mod page;
mod usage;
