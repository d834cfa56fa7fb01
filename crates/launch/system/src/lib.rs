//! What the launcher's parts need of their host: processes, CPUs, text files and the installed tree.

pub mod process;
pub mod suggest;
pub mod text;
pub mod topology;
pub mod tree;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Prints a command's whole answer. Unlike `print!`, it does not panic when the reader has left.
pub fn print(text: &str) -> Result<ExitCode> {
    io::stdout().write_all(text.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
