//! `pmrt complete WORD...`: what may stand for the last word of a command line, one choice a line.
//!
//! The shells' scripts in `launcher/completions` call it, and offer files when it prints nothing.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use pmrt_sched_protocol::Request;

use super::usage::Usage;
use crate::daemon::commands;
use crate::print;

pub fn main(arguments: Vec<OsString>) -> Result<ExitCode> {
    let words: Vec<_> = arguments.iter().map(|word| word.to_str().unwrap_or_default()).collect();
    let [program, before @ .., typed] = &words[..] else { return Ok(ExitCode::FAILURE) };
    let is_pmrun = Path::new(program).file_name().is_some_and(|name| name != "pmrt");
    let mut before: Vec<_> = is_pmrun.then_some("run").into_iter().chain(before.to_vec()).collect();
    // bash makes a word of the `=` in `--flag=value`, and the other shells do not.
    before.retain(|word| *word != "=");
    let (kept, typed) = match typed.split_once('=') {
        Some(("", value)) => ("", value),
        Some((flag, value)) if flag.starts_with('-') => {
            before.push(flag);
            (&typed[..=flag.len()], value)
        }
        _ => ("", *typed),
    };
    let choices = choices(&before, typed.starts_with('-'))?.into_iter();
    let fitting = choices.filter(|one| one.starts_with(typed));
    print(&fitting.map(|one| format!("{kept}{one}\n")).collect::<String>())
}

fn choices(before: &[&str], wants_flag: bool) -> Result<BTreeSet<String>> {
    // Only listed commands are asked for their help, so that completing never runs anything.
    let (mut usage, mut depth) = (Usage::of(&[])?, 0);
    while before.get(depth).is_some_and(|word| usage.commands().any(|known| known == *word)) {
        depth += 1;
        usage = Usage::of(&before[..depth])?;
    }
    let pmruns = (before.first() == Some(&"debug")).then(|| Usage::of(&["run"])).transpose()?;
    let forms: Vec<_> = usage.forms().chain(pmruns.iter().flat_map(Usage::forms)).collect();
    let is_flag = |word: &&str| word.starts_with('-') && *word != "--";
    let after_flag = |flag: &str| {
        let form =
            forms.iter().find(|form| form.first().is_some_and(is_flag) && form.contains(&flag));
        form?.iter().find(|word| !is_flag(word)).copied()
    };
    let expected: Vec<&str> = match before.last().and_then(|last| after_flag(last)) {
        _ if wants_flag => forms.iter().flatten().copied().filter(is_flag).collect(),
        Some(value) => vec![value],
        None => {
            let given: Vec<_> = before[depth..].iter().copied().filter(|w| !is_flag(w)).collect();
            let synopses = forms.iter().filter(|form| form.first() == Some(&"pmrt"));
            let next = synopses.filter_map(|form| {
                let mut operands = form.iter().skip(1 + depth).copied().filter(|w| !is_flag(w));
                let fits =
                    |word: &&str| operands.next().is_some_and(|op| op == *word || op == "JOB");
                given.iter().all(fits).then(|| operands.next()).flatten()
            });
            next.chain(usage.commands().filter(|_| given.is_empty())).collect()
        }
    };
    let mut choices = BTreeSet::new();
    for word in expected.into_iter().flat_map(|word| word.split('|')) {
        if word == "JOB" {
            choices.extend(commands::jobs(&Request::Jobs)?.iter().map(|job| job.id.to_string()));
        } else if !word.starts_with(|first: char| first.is_ascii_uppercase()) {
            choices.insert(word.to_owned());
        }
    }
    Ok(choices)
}
