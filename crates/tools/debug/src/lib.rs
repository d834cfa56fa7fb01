//! `pmrt debug`: one prompt for all ranks, with a gdb behind it for each.
//!
//! The [`prompt`] is a process of its own. On each host a [`backend`] inside pmrun or its deputy runs
//! the gdbs. To start a job, this command becomes its pmrun, whose [`coordinator`] then opens the prompt.

pub mod backend;
pub mod coordinator;
pub mod prompt;
pub mod protocol;

use std::path::PathBuf;

use anyhow::{Result, bail};

const OCCUPIED: &str = "it has a debugger already";

/// What pmrun's flags ask of the debugger.
#[derive(Default)]
pub struct Debugging {
    pub at_start: bool,
    pub at_crash: bool,
    pub commands: Option<PathBuf>,
}

impl Debugging {
    pub fn set_on_crash(&mut self, text: &str) -> Result<()> {
        self.at_crash = match text {
            "abort" => false,
            "debug" => true,
            _ => bail!("'{text}' is not 'abort' or 'debug'"),
        };
        Ok(())
    }
}
