//! The one binary. What it does depends on the name it was called by and, for `pmrt`, on the subcommand.

mod cli;
mod commands;
mod compiler;
mod fabric;
mod info;
mod manual;
mod profile;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

/// A command's body: it gets the arguments after its own name.
type Main = fn(Vec<OsString>) -> Result<ExitCode>;

fn main() -> ExitCode {
    let mut arguments = std::env::args_os();
    let called = arguments.next().unwrap_or_default();
    // The stem, so that a packager's `mpicc.pmrt` is still `mpicc`.
    let (name, main): (&str, Main) =
        match Path::new(&called).file_stem().and_then(|stem| stem.to_str()) {
            Some("pmrun" | "mpiexec" | "mpirun") => ("pmrun", pmrt_run::main),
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
    match arguments.first().and_then(|name| name.to_str()) {
        // For `make` and for shells.
        Some("man") => manual::page::main(arguments.split_off(1)),
        Some("complete") => manual::complete::main(arguments.split_off(1)),
        _ => commands::main(arguments),
    }
}
