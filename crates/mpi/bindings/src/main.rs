//! Prints one of the texts that are derived from the table. The Makefile runs this.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use pmrt_bindings::bodies::Bodies;
use pmrt_bindings::{Face, emit};

const USAGE: &str = "usage: pmrt-bindings header | openmpi-header | abi-library | openmpi-library | \
    functions CALLS_DIRECTORY";

fn run(arguments: &[&str]) -> io::Result<()> {
    let text = match arguments {
        ["header"] => emit::header::header(),
        ["openmpi-header"] => emit::header::open_mpi_header(),
        ["abi-library"] => emit::library::assembly(Face::Standard),
        ["openmpi-library"] => emit::library::assembly(Face::OpenMpi),
        ["functions", calls] => emit::listing::markdown(&Bodies::find(Path::new(calls))?),
        _ => return Err(io::Error::other(USAGE)),
    };
    io::stdout().write_all(text.as_bytes())
}

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match run(&arguments.iter().map(String::as_str).collect::<Vec<_>>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("pmrt-bindings: {error}");
            ExitCode::FAILURE
        }
    }
}
