//! Flags that change the size of Fortran's default integers and reals.
//!
//! The library cannot follow them. Under `mpif.h` it never learns the size of an argument, and
//! `MPI_REAL` would be wrong at either size for half of the programs that use such a flag.

use std::ffi::OsString;

use anyhow::{Result, bail};

/// With this flag the user vouches that the program names the kind of all that it gives to MPI.
pub const EXPLICIT: &str = "--explicit-kinds";

/// These change `INTEGER(4)` or `REAL(8)` itself, which the interfaces are declared with.
const REDEFINING: [&str; 2] = ["-finteger-4-integer-", "-freal-8-real-"];
const DEFAULTS: [&str; 3] = ["-fdefault-integer-", "-fdefault-real-", "-freal-4-real-"];
/// The same in other compilers.
const FOREIGN: [&str; 8] =
    ["-i2", "-i8", "-r8", "-r16", "-Mi8", "-Mr8", "-autodouble", "-real-size=64"];

/// Refuses a compiler's command if it has such a flag.
pub fn check(command: &[OsString], explicit: bool) -> Result<()> {
    let words: Vec<_> = command.iter().flat_map(expanded).collect();
    for (at, flag) in words.iter().enumerate() {
        let is_among = |prefixes: &[&str]| prefixes.iter().any(|prefix| flag.starts_with(prefix));
        let is_undone = || words[at..].contains(&flag.replacen("-f", "-fno-", 1));
        if is_among(&REDEFINING) {
            bail!(
                "{flag} changes the kinds of MPI's own arguments, which the library cannot follow"
            );
        }
        if !explicit && (is_among(&DEFAULTS) && !is_undone() || FOREIGN.contains(&&**flag)) {
            bail!(
                "{flag} changes Fortran's default kinds, but MPI's integer arguments, MPI_INTEGER \
                 and MPI_REAL keep 4 bytes, and MPI_DOUBLE_PRECISION 8.\nIf the program passes \
                 INTEGER(MPI_INTEGER_KIND) and names datatypes by their size (MPI_INTEGER8, \
                 MPI_REAL8), add {EXPLICIT}"
            );
        }
    }
    Ok(())
}

/// The word itself, or the words of the file that it names with `@`.
fn expanded(word: &OsString) -> Vec<String> {
    let word = word.to_string_lossy();
    match word.strip_prefix('@').and_then(|file| std::fs::read(file).ok()) {
        Some(text) => (String::from_utf8_lossy(&text).split_whitespace())
            .map(|word| word.trim_matches(['"', '\'']).to_owned())
            .collect(),
        None => vec![word.into_owned()],
    }
}
