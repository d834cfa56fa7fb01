//! The one binary. What it does depends on the name it was called by and, for `pmrt`, on the subcommand.

mod compiler;
mod daemon;
mod debug;
mod fabric;
mod info;
mod manual;
mod process;
mod profile;
mod run;
mod suggest;
mod text;
mod topology;
mod tree;
mod watch;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, bail};

use daemon::commands;

/// A command's body: it gets the arguments after its own name.
type Main = fn(Vec<OsString>) -> Result<ExitCode>;

struct Subcommand {
    name: &'static str,
    summary: &'static str,
    main: Main,
}

const SUBCOMMANDS: &[Subcommand] = &[
    Subcommand { name: "run", summary: "Start a job (the same as pmrun)", main: run::main },
    Subcommand { name: "ps", summary: "List jobs and their ranks", main: commands::ps },
    Subcommand { name: "top", summary: "Watch jobs take turns", main: commands::top },
    Subcommand {
        name: "why",
        summary: "Say whether a job is hung or slow",
        main: watch::why::main,
    },
    Subcommand { name: "debug", summary: "Debug a new or live job with gdb", main: debug::main },
    Subcommand { name: "profile", summary: "Profile a job under any MPI", main: profile::main },
    Subcommand { name: "kill", summary: "End a job", main: commands::kill },
    Subcommand { name: "suspend", summary: "Hold a job", main: commands::suspend },
    Subcommand { name: "resume", summary: "Release a suspended job", main: commands::resume },
    Subcommand { name: "move", summary: "Move a job to another list", main: commands::move_job },
    Subcommand {
        name: "fabric",
        summary: "Show or drain a job's links, or simulate a network",
        main: fabric::main,
    },
    Subcommand {
        name: "daemon",
        summary: "Start, stop or show the daemon",
        main: commands::daemon,
    },
    Subcommand {
        name: "info",
        summary: "Show the installation, this host and the settings",
        main: info::main,
    },
    Subcommand { name: "help", summary: "Show this list, or a command's help", main: help },
];

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn main() -> ExitCode {
    let mut arguments = std::env::args_os();
    let called = arguments.next().unwrap_or_default();
    // The stem, so that a packager's `mpicc.pmrt` is still `mpicc`.
    let (name, main): (&str, Main) =
        match Path::new(&called).file_stem().and_then(|stem| stem.to_str()) {
            Some("pmrun" | "mpiexec" | "mpirun") => ("pmrun", run::main),
            Some("mpicc") => ("mpicc", compiler::c),
            Some("mpicxx" | "mpic++" | "mpiCC") => ("mpicxx", compiler::cxx),
            Some("mpifort" | "mpif90" | "mpif77") => ("mpifort", compiler::fortran),
            _ => ("pmrt", dispatch),
        };
    main(arguments.collect()).unwrap_or_else(|error| {
        let reader_left = error
            .downcast_ref::<io::Error>()
            .is_some_and(|e| e.kind() == io::ErrorKind::BrokenPipe);
        if !reader_left {
            let _ = writeln!(io::stderr(), "{name}: {error:#}");
        }
        ExitCode::FAILURE
    })
}

fn dispatch(mut arguments: Vec<OsString>) -> Result<ExitCode> {
    if arguments.is_empty() {
        return help(arguments);
    }
    let name = arguments.remove(0);
    match &*name.to_string_lossy() {
        "-h" | "--help" => help(arguments),
        // Started by pmrun on other hosts, and so not in the list.
        "deputy" => run::deputy(arguments),
        // For `make` and for shells.
        "man" => manual::page::main(arguments),
        "complete" => manual::complete::main(arguments),
        "-V" | "--version" => print(&format!("pmrt {VERSION}\n")),
        name => match SUBCOMMANDS.iter().find(|subcommand| subcommand.name == name) {
            Some(subcommand) => (subcommand.main)(arguments),
            None => {
                match suggest::closest(name, SUBCOMMANDS.iter().map(|subcommand| subcommand.name)) {
                    Some(meant) => bail!("unknown command '{name}'; did you mean '{meant}'?"),
                    None => bail!("unknown command '{name}'; 'pmrt help' lists the commands"),
                }
            }
        },
    }
}

fn help(mut about: Vec<OsString>) -> Result<ExitCode> {
    let is_listed = |word: &OsString| SUBCOMMANDS.iter().any(|known| word == known.name);
    if about.first().is_some_and(|word| is_listed(word) && word != "help") {
        return dispatch(vec![about.swap_remove(0), "--help".into()]);
    }
    let mut text = String::from("Usage: pmrt COMMAND [ARGUMENTS]\n\nCommands:\n");
    for Subcommand { name, summary, .. } in SUBCOMMANDS {
        text += &format!("  {name:<8}  {summary}\n");
    }
    print(&text)
}

/// Prints a command's whole answer. Unlike `print!`, it does not panic when the reader has left.
fn print(text: &str) -> Result<ExitCode> {
    io::stdout().write_all(text.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
