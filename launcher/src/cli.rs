//! What the subcommands' command lines and tables are made of.

use std::fmt::Display;
use std::io::Write;
use std::ops::RangeInclusive;
use std::str::FromStr;

use clap::{Arg, ArgAction, ArgMatches};
use clap_complete::{ArgValueCandidates, CompletionCandidate};
use pmrt_job::JobId;
use pmrt_sched_protocol::Request;
use tabwriter::TabWriter;

use pmrt_daemon::session;

/// A flag without a value.
pub fn switch(name: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).help(help).action(ArgAction::SetTrue)
}

pub fn option(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).value_name(value).help(help).allow_negative_numbers(true)
}

pub fn json() -> Arg {
    switch("json", "Print JSON")
}

/// Parses a number within `range`.
pub fn number<N>(range: RangeInclusive<N>) -> impl Fn(&str) -> Result<N, String> + Clone
where
    N: FromStr + PartialOrd + Display + Clone,
{
    move |text| {
        let value = text.trim().parse().ok().filter(|value| range.contains(value));
        value.ok_or_else(|| format!("it takes a number from {} to {}", range.start(), range.end()))
    }
}

/// The operand `JOB`, which completes to the jobs of this host.
pub fn job() -> Arg {
    let parse = |word: &str| {
        let id = word.parse().map(JobId);
        id.map_err(|_| format!("'{word}' is not a job id; 'pmrt ps' lists them"))
    };
    let live = || {
        let jobs = session::jobs(&Request::Jobs).unwrap_or_default();
        jobs.iter().map(|job| CompletionCandidate::new(job.id.to_string())).collect::<Vec<_>>()
    };
    let job = Arg::new("JOB").help("As 'pmrt ps' lists it");
    job.value_parser(parse).add(ArgValueCandidates::new(live))
}

/// What was given for [`job`].
pub fn jobs(matches: &ArgMatches) -> Vec<JobId> {
    matches.get_many("JOB").into_iter().flatten().copied().collect()
}

/// Turns tabs into columns.
pub fn aligned(text: &str) -> String {
    let mut writer = TabWriter::new(Vec::new());
    let written = writer.write_all(text.as_bytes()).ok().and_then(|()| writer.into_inner().ok());
    let text = String::from_utf8_lossy(written.as_deref().unwrap_or(text.as_bytes())).into_owned();
    text.lines().flat_map(|line| [line.trim_end(), "\n"]).collect()
}
