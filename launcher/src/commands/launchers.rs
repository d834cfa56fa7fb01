//! `pmrun` and `pmrt debug`, described for help, man pages and completion.
//!
//! Their flags take one dash or two, which clap cannot parse, so they keep a table of their own.

use clap::builder::PossibleValuesParser;
use clap::{Arg, ArgAction, Command};

use crate::cli;
use pmrt_run::flags::{self, FLAGS, Flag};

pub fn pmrun() -> Command {
    let help = flags::help();
    let usage = help.lines().next().unwrap_or_default().trim_start_matches("Usage: ");
    Command::new("pmrun")
        .about("Start an MPI job. Flags take one dash or two.")
        .override_usage(usage.to_owned())
        .after_help(help.rsplit("\n\n").next().unwrap_or_default().to_owned())
        .disable_help_flag(true)
        .args(FLAGS.iter().map(describe))
}

pub fn debug() -> Command {
    Command::new("debug")
        .about("Debug a new or live job with gdb, at one prompt for all its ranks")
        .override_usage(
            "pmrt debug [--commands FILE] [PMRUN'S FLAGS] PROGRAM [ARGUMENTS]\n       \
             pmrt debug [--commands FILE] JOB",
        )
        .after_help(
            "A new job is held before main. 'help' at the prompt lists the commands, and -x FILE\n\
             is --commands FILE. It needs gdb.",
        )
        .disable_help_flag(true)
        .args(FLAGS.iter().map(describe))
        .arg(cli::job())
}

fn describe(flag: &Flag) -> Arg {
    let (letters, words): (Vec<&str>, Vec<&str>) =
        flag.names.iter().partition(|name| name.len() == 1);
    let mut letters = letters.iter().flat_map(|name| name.chars());
    let arg = Arg::new(flag.names[0]).help(flag.help).hide(flag.help.is_empty());
    let arg = arg.short(letters.next()).short_aliases(letters);
    let arg = words.first().into_iter().fold(arg, |arg, &word| arg.long(word));
    let arg = arg.visible_aliases(words.into_iter().skip(1));
    let is_choice = |value: &str| value.contains('|') && !value.contains(char::is_uppercase);
    match flag.values {
        [] => arg.action(ArgAction::SetTrue),
        &[value] if is_choice(value) => arg
            .value_name(value)
            .value_parser(PossibleValuesParser::new(value.split('|')))
            .hide_possible_values(true),
        values => arg.value_names(values).num_args(values.len()),
    }
}
