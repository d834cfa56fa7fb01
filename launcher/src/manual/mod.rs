//! Man pages and shell completion. Both come from the commands' definitions, so neither can fall behind.

pub mod complete;
pub mod page;
