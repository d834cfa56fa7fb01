//! Prints one of the texts of the Fortran interfaces. The Makefile runs this.

use std::io::{self, Write};
use std::process::ExitCode;

use pmrt_fortran::{constants, layer, modules, openmpi};

fn run() -> io::Result<()> {
    let text = match std::env::args().nth(1).as_deref() {
        Some("header") => constants::header(),
        Some("modules") => modules::source(),
        Some("layer") => layer::source(),
        Some("openmpi") => openmpi::source(),
        _ => {
            return Err(io::Error::other("usage: pmrt-fortran header | modules | layer | openmpi"));
        }
    };
    io::stdout().write_all(text.as_bytes())
}

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("pmrt-fortran: {error}");
            ExitCode::FAILURE
        }
    }
}
