//! `pmrt ps` and `pmrt why`, and the subcommands that steer jobs.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Arg, ArgMatches, Command};
use pmrt_job::JobId;
use pmrt_sched_protocol::{JobStatus, List, Request, Steering};

use super::{detail, print_json, table};
use crate::cli;
use pmrt_daemon::query::{self, Question};
use pmrt_daemon::session;
use pmrt_system::print;
use pmrt_watch as watch;

/// `pmrt kill` is silent for so long.
const QUIET: Duration = Duration::from_secs(2);

pub fn ps_command() -> Command {
    let detail = "List processes and threads, with their CPUs, iteration time and share in MPI";
    let arguments = [cli::switch("detail", detail), cli::json(), cli::job().num_args(1..)];
    Command::new("ps").about("List jobs and their ranks").args(arguments)
}

pub fn ps(matches: &ArgMatches) -> Result<ExitCode> {
    let (chosen, is_detailed) = (cli::jobs(matches), matches.get_flag("detail"));
    let mut jobs = session::jobs(if is_detailed { &Request::Details } else { &Request::Jobs })?;
    for id in &chosen {
        ensure!(jobs.iter().any(|job| job.id == *id), "there is no job {id}");
    }
    jobs.retain(|job| chosen.is_empty() || chosen.contains(&job.id));
    jobs.iter_mut().for_each(complete);
    match is_detailed {
        _ if matches.get_flag("json") => print_json(&jobs),
        true => print(&detail::table(&jobs, true)),
        false => print(&table::jobs_and_ranks(&jobs)),
    }
}

/// Adds the ranks on the job's other hosts. Those of a host that does not answer stay unknown.
pub fn complete(job: &mut JobStatus) {
    if job.spans_hosts() {
        let parts: Vec<JobStatus> = query::ask(job.id, Question::Status).unwrap_or_default();
        job.strangers = parts.iter().filter_map(|part| part.strangers).reduce(u64::saturating_add);
        parts.into_iter().for_each(|part| job.absorb(part));
    }
}

pub fn why_command() -> Command {
    Command::new("why")
        .about("Say whether a job is hung or slow: who waits for whom, and who computes")
        .args([cli::json(), cli::job().help("Needed only if there are several")])
}

pub fn why(matches: &ArgMatches) -> Result<ExitCode> {
    let mut jobs = cli::jobs(matches);
    if jobs.is_empty() {
        jobs.extend(session::jobs(&Request::Jobs)?.iter().map(|job| job.id));
    }
    match jobs[..] {
        [job] => print(&watch::why::explain(job, matches.get_flag("json"))?),
        [] => bail!("no job is running"),
        _ => bail!("name a job: {}", Vec::from_iter(jobs.iter().map(JobId::to_string)).join(", ")),
    }
}

pub fn steering_command(name: &'static str, about: &'static str) -> Command {
    Command::new(name).about(about).arg(cli::job().num_args(1..).required(true))
}

pub fn move_command() -> Command {
    let list =
        PossibleValuesParser::new(["gang", "batch", "local"]).try_map(|name| name.parse::<List>());
    let arguments = [cli::job(), Arg::new("LIST").value_parser(list)];
    Command::new("move")
        .about("Move a job to another list")
        .args(arguments.map(|arg| arg.required(true)))
}

pub fn move_job(matches: &ArgMatches) -> Result<ExitCode> {
    steer_each(matches, Steering::Move(*matches.get_one("LIST").expect("it is required")))
}

/// Like kill(1), it goes on after a job that it cannot steer.
pub fn steer_each(matches: &ArgMatches, steering: Steering) -> Result<ExitCode> {
    let mut failures = Vec::new();
    let mut jobs = cli::jobs(matches);
    jobs.retain(|&job| {
        session::steer(job, steering).map_err(|cause| failures.push(format!("{cause:#}"))).is_ok()
    });
    if steering == Steering::Kill {
        jobs.into_iter().for_each(await_end);
    }
    ensure!(failures.is_empty(), "{}", failures.join("; "));
    Ok(ExitCode::SUCCESS)
}

/// Ranks have a grace period of any length.
fn await_end(job: JobId) {
    if !session::ends_within(job.0, QUIET) {
        let _ = writeln!(io::stderr(), "pmrt: waiting for the ranks of job {job} to end");
        session::ends_within(job.0, Duration::MAX);
    }
}
