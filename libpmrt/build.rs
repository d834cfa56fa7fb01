//! Derives the constants, the glue and the entry points from the binding table.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use pmrt_bindings::bodies::Bodies;
use pmrt_bindings::emit;

const CALLS: &str = "src/calls";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={CALLS}");

    let bodies = Bodies::find(Path::new(CALLS))?;
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join("constants.rs"), emit::constants::rust())?;
    fs::write(out.join("glue.rs"), emit::glue::rust(&bodies))?;
    fs::write(out.join("exports.rs"), emit::exports::rust(&bodies))
}
