//! `pmrt profile`: runs a command with the profiler preloaded, or compares two of its reports.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, ExitCode};

use anyhow::{Context, Result, anyhow};
use clap::{Arg, ArgMatches, Command, value_parser};
use pmrt_base::settings::PROFILE_TRACE;
use pmrt_profile::Report;

use crate::cli::{option, switch};
use pmrt_run::profiler_variables;

pub fn command() -> Command {
    let report =
        |name| Arg::new(name).help("A report").required(true).value_parser(value_parser!(PathBuf));
    let compare = Command::new("compare").about("Say what changed between two runs");
    let words = Arg::new("COMMAND").help("As in: mpiexec -n 4 ./program").num_args(1..);
    Command::new("profile")
        .about("Profile the job that a command starts, under any MPI")
        .override_usage(
            "pmrt profile [-o PREFIX] [--trace] [--] <COMMAND>...\n       \
             pmrt profile compare <A.json> <B.json>",
        )
        .args([
            option("output", "PREFIX", "Write PREFIX.json and PREFIX.html (default: pmrt-profile)")
                .short('o')
                .value_parser(value_parser!(PathBuf)),
            switch("trace", "Also write PREFIX.trace.json, for Perfetto"),
            words.required(true).trailing_var_arg(true).value_parser(value_parser!(OsString)),
        ])
        .subcommand(compare.args(["A.json", "B.json"].map(report)))
        .args_conflicts_with_subcommands(true)
        .disable_help_subcommand(true)
}

pub fn main(matches: &ArgMatches) -> Result<ExitCode> {
    if let Some((_, reports)) = matches.subcommand() {
        let path = |name| &**reports.get_one::<PathBuf>(name).expect("it is required");
        return compare(["A.json", "B.json"].map(path));
    }
    let prefix = matches.get_one::<PathBuf>("output").map(OsString::from);
    let mut words = matches.get_many::<OsString>("COMMAND").into_iter().flatten();
    let program = words.next().expect("it is required");
    let mut command = process::Command::new(program);
    command.args(words).envs(profiler_variables(prefix, |name| std::env::var_os(name))?);
    command.envs(matches.get_flag("trace").then_some((PROFILE_TRACE.name, "on")));
    // The command takes this process's place, so its signals and its status are its own.
    Err(command.exec()).with_context(|| format!("cannot run {program:?}"))
}

fn compare([a, b]: [&Path; 2]) -> Result<ExitCode> {
    let read = |path: &Path| {
        let json =
            std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        Report::from_json(&json).map_err(|cause| anyhow!("{}: {cause}", path.display()))
    };
    let (first, second) = (read(a)?, read(b)?);
    let names = [a, b].map(|path| path.to_string_lossy());
    pmrt_system::print(&pmrt_profile::compare([&names[0], &names[1]], [&first, &second]))
}
