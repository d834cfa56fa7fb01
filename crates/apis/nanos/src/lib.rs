//! A program's side of the resource manager.
//!
//! A [`Member`] takes part in CPU allocation, and a [`Monitor`] looks at a host. Three libraries
//! hold a copy of this crate, and a process may load them all: each copy then has a connection of
//! its own, and all share the process's one seat.

pub mod frame;
mod line;
mod member;
mod monitor;
pub mod socket;

pub use line::PATIENCE;
pub use member::{Member, launcher};
pub use monitor::{GREETING, Monitor};
pub use pmrt_runtime::thread::spawn_quiet;

/// As much of a command line as `pmrt ps` gets to see.
pub fn shown_command(words: &[std::ffi::OsString]) -> String {
    const CHARACTERS: usize = 2048;
    words.join(" ".as_ref()).to_string_lossy().chars().take(CHARACTERS).collect()
}
