//! `pmrt profile`: runs a command with the profiler preloaded, or compares two of its reports.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, anyhow, bail, ensure};
use pmrt_base::settings::{PROFILE, PROFILE_TRACE};
use pmrt_profile::Report;

use crate::tree::Tree;

const LIBRARY: &str = "libpmrt-profiler.so";
const DEFAULT_PREFIX: &str = "pmrt-profile";
const HELP: &str = "\
Usage: pmrt profile [-o PREFIX] [--trace] [--] COMMAND [ARGUMENTS]
       pmrt profile compare A.json B.json

Profiles the MPI job that COMMAND starts, under any MPI, as in
  pmrt profile -- mpiexec -n 4 ./program

  -o, --output PREFIX  Write PREFIX.json and PREFIX.html (default: pmrt-profile)
  --trace              Also write PREFIX.trace.json, for Perfetto
  -h, --help           Show this help
";

pub fn main(arguments: Vec<OsString>) -> Result<ExitCode> {
    if arguments.first().is_some_and(|word| word == "compare") {
        return compare(&arguments[1..]);
    }
    let (mut prefix, mut traced) = (None, false);
    let mut words = arguments.into_iter().peekable();
    while let Some(flag) = words.next_if(|word| word.as_bytes().starts_with(b"-")) {
        match flag.as_bytes() {
            b"--" => break,
            b"-h" | b"--help" => return crate::print(HELP),
            b"--trace" => traced = true,
            b"-o" | b"--output" => prefix = Some(words.next().unwrap_or_default()),
            other => match other.strip_prefix(b"--output=") {
                Some(value) => prefix = Some(OsStr::from_bytes(value).to_owned()),
                None => bail!("unknown flag {flag:?}; 'pmrt profile --help' lists the flags"),
            },
        }
    }
    ensure!(prefix.as_ref().is_none_or(|text| !text.is_empty() && text != "--"), "-o needs PREFIX");
    let program = words
        .next()
        .context("no command to profile; try 'pmrt profile -- mpiexec -n 4 ./program'")?;
    let mut command = Command::new(&program);
    command.args(words).envs(variables(prefix, |name| std::env::var_os(name))?);
    command.envs(traced.then_some((PROFILE_TRACE.name, "on")));
    // The command takes this process's place, so its signals and its status are its own.
    Err(command.exec()).with_context(|| format!("cannot run {program:?}"))
}

/// What to set, given the `present` variables, so that processes are profiled.
pub fn variables(
    prefix: Option<OsString>,
    present: impl Fn(&str) -> Option<OsString>,
) -> Result<Vec<(OsString, OsString)>> {
    let present = |name: &str| present(name).filter(|value| !value.is_empty());
    let prefix = prefix.or_else(|| present(PROFILE.name)).unwrap_or(DEFAULT_PREFIX.into());
    let prefix = std::path::absolute(prefix).context("cannot place the profile")?;
    let directory = Tree::locate()?.lib();
    let library = directory.join(LIBRARY);
    ensure!(library.exists(), "the installation is incomplete: {} is missing", library.display());
    let has = |byte| directory.as_os_str().as_bytes().contains(&byte);
    ensure!(!has(b':'), "cannot preload {}, whose path has a colon", library.display());
    // Last, since a sanitizer's runtime insists on being first.
    let appended = |name: &str, entry: PathBuf| {
        let entries: Vec<_> = present(name).into_iter().chain([entry.into()]).collect();
        (name.into(), entries.join(OsStr::new(":")))
    };
    let mut variables = vec![(PROFILE.name.into(), prefix.into())];
    if has(b' ') {
        // A space separates the entries of LD_PRELOAD, but not those of the search path.
        variables.push(appended("LD_PRELOAD", LIBRARY.into()));
        variables.push(appended("LD_LIBRARY_PATH", directory));
    } else {
        variables.push(appended("LD_PRELOAD", library));
    }
    Ok(variables)
}

fn compare(arguments: &[OsString]) -> Result<ExitCode> {
    if arguments.iter().any(|word| word == "-h" || word == "--help") {
        return crate::print(HELP);
    }
    let [a, b] = arguments else { bail!("compare needs two reports, as in A.json B.json") };
    let read = |path: &Path| {
        let json =
            std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        Report::from_json(&json).map_err(|cause| anyhow!("{}: {cause}", path.display()))
    };
    let (first, second) = (read(a.as_ref())?, read(b.as_ref())?);
    let names = [a, b].map(|path| path.to_string_lossy());
    crate::print(&pmrt_profile::compare([&names[0], &names[1]], [&first, &second]))
}
