//! `pmrt deputy`: pmrun's stand-in on another host, started by a launch agent.
//!
//! It does there what pmrun does at home: makes the block, has a keeper start the ranks, and joins
//! the host's daemon. Then it runs the same [`Supervisor`], without a head.
//! On a host that only forwards it has no ranks, and the job does not miss it.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, ensure};

use super::launch::{self, Connected, Joined};
use crate::signals::Signals;
use crate::supervisor::Supervisor;
use crate::{limits, start_ranks};
use pmrt_keeper::Input;

pub fn main(arguments: Vec<OsString>) -> Result<ExitCode> {
    if arguments == pmrt_job::pmi::monitor::ARGUMENTS[1..] {
        super::monitor::serve().context("this job gets no deadlock reports")?;
        return Ok(ExitCode::SUCCESS);
    }
    ensure!(arguments.is_empty() && !io::stdin().is_terminal(), "'deputy' is for pmrun's own use");
    serve().map_err(|error| anyhow!(limits::describe(&error)))?;
    Ok(ExitCode::SUCCESS)
}

fn serve() -> Result<()> {
    let descriptor_limit = limits::raise()?;
    let Some(Joined { options, outlet, connected }) = launch::join()? else { return Ok(()) };
    let Connected { plan, block, overlay, ports: _ports } = connected;

    let signals = Signals::catch().context("cannot catch signals")?;
    let input = |rank| if options.stdin.includes(rank) { Input::Piped } else { Input::Empty };
    let (host, _module) =
        start_ranks(&options, &plan, &block, input, outlet, &signals, descriptor_limit)?;
    Supervisor::new(&options, &plan, &block, host, signals, Some(overlay), None)?.run().map(drop)
}
