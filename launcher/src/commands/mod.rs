//! The subcommands of `pmrt`. Parsing, help, man pages and completion all come from [`pmrt`].

mod daemon;
mod debug;
mod detail;
mod jobs;
mod launchers;
mod relay;
mod table;
mod top;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use clap::error::{ContextKind, ContextValue};
use clap::{ArgMatches, Command};
use pmrt_sched_protocol::Steering;
use serde::Serialize;

use crate::fabric;
use crate::info;
use crate::profile;
pub use launchers::pmrun;
use pmrt_run as run;
use pmrt_system::{VERSION, print};

type Main = fn(&ArgMatches) -> Result<ExitCode>;

/// Without a body, it reads its own arguments.
fn subcommands() -> [(Command, Option<Main>); 13] {
    use jobs::{steer_each, steering_command};
    [
        (pmrun().name("run").about("Start a job (the same as pmrun)"), None),
        (jobs::ps_command(), Some(jobs::ps)),
        (top::command(), Some(top::main)),
        (jobs::why_command(), Some(jobs::why)),
        (launchers::debug(), None),
        (profile::command(), Some(profile::main)),
        (
            steering_command("kill", "End jobs as SIGTERM to their pmrun would"),
            Some(|given| steer_each(given, Steering::Kill)),
        ),
        (
            steering_command("suspend", "Stop jobs until they are resumed"),
            Some(|given| steer_each(given, Steering::Suspend)),
        ),
        (
            steering_command("resume", "Let suspended jobs go on"),
            Some(|given| steer_each(given, Steering::Resume)),
        ),
        (jobs::move_command(), Some(jobs::move_job)),
        (fabric::command(), Some(fabric::main)),
        (daemon::command(), Some(daemon::main)),
        (info::command(), Some(info::main)),
    ]
}

pub fn pmrt() -> Command {
    Command::new("pmrt")
        .about("Run, watch, steer, profile and debug MPI jobs")
        .version(VERSION)
        .no_binary_name(true)
        .bin_name("pmrt")
        .args_override_self(true)
        .subcommands(subcommands().map(|(command, _)| command))
}

pub fn main(mut arguments: Vec<OsString>) -> Result<ExitCode> {
    match arguments.first().and_then(|name| name.to_str()) {
        Some("run") => return run::main(arguments.split_off(1)),
        Some("debug") => return debug::main(arguments.split_off(1)),
        // Started by pmrun on other hosts, and so not in the list.
        Some("deputy") => return run::deputy(arguments.split_off(1)),
        _ => {}
    }
    let matches = match pmrt().try_get_matches_from(arguments) {
        Ok(matches) => matches,
        Err(mistake) if mistake.use_stderr() => return Err(complaint(&mistake)),
        Err(help) => return print(&help.to_string()),
    };
    let chosen = matches.subcommand().and_then(|(name, given)| {
        let (_, main) =
            subcommands().into_iter().find(|(command, _)| command.get_name() == name)?;
        Some(main?(given))
    });
    chosen.unwrap_or_else(|| print(&pmrt().render_help().to_string()))
}

/// A slip of the fingers is worded as pmrun words it.
fn complaint(mistake: &clap::Error) -> anyhow::Error {
    use ContextKind::{InvalidArg, InvalidSubcommand, SuggestedArg, SuggestedSubcommand};
    let word = |kind| match mistake.get(kind)? {
        ContextValue::Strings(best_last) => best_last.last().cloned(),
        other => Some(other.to_string()),
    };
    let slip = |what, given, meant| {
        Some(anyhow!("unknown {what} '{}'; did you mean '{}'?", word(given)?, word(meant)?))
    };
    slip("flag", InvalidArg, SuggestedArg)
        .or_else(|| slip("command", InvalidSubcommand, SuggestedSubcommand))
        .unwrap_or_else(|| {
            anyhow!("{}", mistake.to_string().trim_start_matches("error: ").trim_end())
        })
}

fn print_json(value: &impl Serialize) -> Result<ExitCode> {
    print(&(serde_json::to_string(value)? + "\n"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_two_arguments_clash() {
        super::pmrt().debug_assert();
    }
}
