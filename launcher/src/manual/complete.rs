//! `pmrt complete WORD...`: what may stand for the last word of a command line, one choice a line.
//!
//! The shells' scripts in `launcher/completions` call it, and offer files when it prints nothing.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use crate::commands;
use pmrt_system::print;

pub fn main(arguments: Vec<OsString>) -> Result<ExitCode> {
    let [program, before @ .., typed] = &arguments[..] else { return Ok(ExitCode::FAILURE) };
    let is_pmrun = Path::new(program).file_name().is_some_and(|name| name != "pmrt");
    // bash makes a word of the `=` in `--flag=value`, and the other shells do not.
    let typed = typed.to_str().unwrap_or_default().trim_start_matches('=');
    let before = before.iter().filter(|word| *word != "=").cloned();
    let words = is_pmrun.then(|| "run".into()).into_iter().chain(before);
    let words: Vec<OsString> = words.chain([typed.into()]).collect();
    let last = words.len() - 1;
    let found = clap_complete::engine::complete(&mut commands::pmrt(), words, last, None)?;
    let shown = found.iter().filter(|one| !one.is_hide_set());
    // A flag is offered only after a dash, and never as a cluster of letters.
    let fits = |one: &&str| match one.strip_prefix('-') {
        Some(name) => typed.starts_with('-') && (name.starts_with('-') || name.len() == 1),
        None => true,
    };
    let choices: BTreeSet<_> =
        shown.filter_map(|one| one.get_value().to_str()).filter(fits).collect();
    print(&choices.into_iter().flat_map(|one| [one, "\n"]).collect::<String>())
}
