//! The subcommands that look at jobs and steer them.

mod detail;
mod relay;
pub mod table;
mod top;

use std::ffi::OsString;
use std::process::ExitCode;
use std::str::FromStr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use pmrt_job::memory::Segment;
use pmrt_job::{JobBlock, JobId};
use pmrt_sched_protocol::{DaemonStatus, JobStatus, Reply, Request, Steering};
use serde::Serialize;

use super::process::{Stat, State};
use super::query::{self, Question};
use super::{outdated, server, session};
use crate::{print, suggest};
pub use top::top;

const DAEMON: &str = "\
Usage: pmrt daemon start [--sequential-share PERCENT] [--cpus N] [--max-jobs N] [--json]
       pmrt daemon stop
       pmrt daemon status [--json]

The first pmrun starts the daemon, and it leaves 5 s after the last job.
One that was started here stays until it is stopped.

  --sequential-share PERCENT   Hold all gangs for this share of the time
  --cpus N                     Deal out N CPUs, however many the host has
  --max-jobs N                 Queue the jobs beyond N (default: 0, which is no limit)
";
const PS: &str = "\
Usage: pmrt ps [--detail] [--json] [JOB]...

Lists jobs and their ranks.

  --detail   List processes and threads, with their CPUs, iteration time and share in MPI
";
const KILL: &str = "Usage: pmrt kill JOB...\n\nEnds jobs as SIGTERM to their pmrun would.\n";
const SUSPEND: &str = "Usage: pmrt suspend JOB...\n\nStops jobs until they are resumed.\n";
const RESUME: &str = "Usage: pmrt resume JOB...\n\nLets suspended jobs go on.\n";
const MOVE: &str = "Usage: pmrt move JOB gang|batch|local\n\nMoves a job to another list.\n";

/// A command line, sorted into the flags that the command knows and its other words.
pub struct Arguments {
    pub flags: Vec<(&'static str, String)>,
    pub words: Vec<String>,
}

impl Arguments {
    /// `None` if help is wanted. In `known`, a flag that takes a value ends with `=`.
    pub fn parse(arguments: Vec<OsString>, known: &[&'static str]) -> Result<Option<Arguments>> {
        let mut parsed = Arguments { flags: Vec::new(), words: Vec::new() };
        let mut rest = arguments.iter().map(|word| word.to_string_lossy().into_owned());
        while let Some(word) = rest.next() {
            let Some(flag) = word.strip_prefix("--").or(word.strip_prefix('-')) else {
                parsed.words.push(word);
                continue;
            };
            let (name, attached) = flag.split_once('=').map_or((flag, None), |(n, v)| (n, Some(v)));
            let names = || known.iter().map(|flag| flag.trim_end_matches('='));
            match known.iter().zip(names()).find(|(_, known)| *known == name) {
                Some((flag, name)) if flag.ends_with('=') => {
                    let value = attached.map(String::from).or_else(|| rest.next());
                    parsed
                        .flags
                        .push((name, value.with_context(|| format!("--{name} needs a value"))?));
                }
                Some((_, name)) => {
                    ensure!(attached.is_none(), "--{name} takes no value");
                    parsed.flags.push((name, String::new()));
                }
                None if matches!(name, "h" | "help") => return Ok(None),
                None => match suggest::closest(name, names()) {
                    Some(meant) => bail!("unknown flag '{word}'; did you mean '--{meant}'?"),
                    None => bail!("unknown flag '{word}'"),
                },
            }
        }
        Ok(Some(parsed))
    }

    pub fn value(&self, name: &str) -> Option<&str> {
        self.flags.iter().rev().find(|(flag, _)| *flag == name).map(|(_, value)| value.as_str())
    }

    pub fn has(&self, name: &str) -> bool {
        self.value(name).is_some()
    }

    fn parsed<T: FromStr<Err = String>>(&self, name: &str) -> Result<Option<T>> {
        let value = self.value(name).map(str::parse).transpose();
        value.map_err(anyhow::Error::msg).with_context(|| format!("--{name}"))
    }

    fn jobs(&self) -> Result<Vec<JobId>> {
        self.words.iter().map(|word| job_id(word)).collect()
    }
}

pub fn daemon(arguments: Vec<OsString>) -> Result<ExitCode> {
    let flags = ["json", "sequential-share=", "cpus=", "max-jobs="];
    let Some(arguments) = Arguments::parse(arguments, &flags)? else { return print(DAEMON) };
    let share = arguments.parsed("sequential-share")?;
    let (cpus, max_jobs) = (arguments.parsed("cpus")?, arguments.parsed("max-jobs")?);
    let [verb] = &arguments.words[..] else { bail!("daemon takes one of start, stop and status") };
    for (flag, _) in &arguments.flags {
        ensure!(*flag == "json" || verb == "start", "--{flag} belongs to 'daemon start'");
    }
    let reply = match verb.as_str() {
        "start" => {
            session::ask_a_new_one_if_need_be(&Request::Stay(share))?;
            session::ask(&Request::Declare { cpus, max_jobs })?
        }
        // These two are for the library: it has a daemon started, or asks that of another host.
        "summon" => Some(session::ask_a_new_one_if_need_be(&Request::Status)?),
        "relay" => return relay::serve().map(|()| ExitCode::SUCCESS),
        "status" => session::ask(&Request::Status)?,
        "stop" => return stop_daemon(),
        "serve" => return server::serve().map(|()| ExitCode::SUCCESS),
        _ => bail!("'{verb}' is not one of start, stop and status"),
    };
    let status = match reply {
        Some(Reply::Status(status)) => Some(status),
        _ => None,
    };
    match &status {
        _ if arguments.has("json") => print_json(&status)?,
        Some(status) => print(&describe(status))?,
        None => print("no daemon is running\n")?,
    };
    Ok(if status.is_some() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn describe(status: &DaemonStatus) -> String {
    let DaemonStatus { pid, version, uptime_s, jobs, switches, signals, .. } = status;
    let mut text = format!(
        "running: pid {pid}, pmrt {version}, up {}\njobs: {jobs}\nsequential share: {}%\n\
         switches: {switches} ({signals} processes stopped by signal)\n",
        table::age(*uptime_s),
        status.sequential_share.get(),
    );
    text.extend(status.cpus.map(|cpus| format!("declared CPUs: {cpus}\n")));
    text.extend(status.max_jobs.map(|most| format!("jobs at once: {most} at most\n")));
    text
}

fn stop_daemon() -> Result<ExitCode> {
    let reply = session::ask(&Request::Stop).or_else(|error| outdated::stop(error).map(|()| None));
    if let Some(Reply::Status(status)) = reply? {
        await_end(status.pid).context("the daemon has not ended")?;
    }
    Ok(ExitCode::SUCCESS)
}

pub fn ps(arguments: Vec<OsString>) -> Result<ExitCode> {
    let Some(arguments) = Arguments::parse(arguments, &["json", "detail"])? else {
        return print(PS);
    };
    let chosen = arguments.jobs()?;
    let request = if arguments.has("detail") { Request::Details } else { Request::Jobs };
    let mut jobs = jobs(&request)?;
    for id in &chosen {
        ensure!(jobs.iter().any(|job| job.id == *id), "there is no job {id}");
    }
    jobs.retain(|job| chosen.is_empty() || chosen.contains(&job.id));
    jobs.iter_mut().for_each(complete);
    match arguments.has("detail") {
        _ if arguments.has("json") => print_json(&jobs),
        true => print(&detail::table(&jobs, true)),
        false => print(&table::jobs_and_ranks(&jobs)),
    }
}

/// The jobs on this host; none without a daemon.
pub fn jobs(request: &Request) -> Result<Vec<JobStatus>> {
    Ok(match session::ask(request)? {
        Some(Reply::Jobs(jobs)) => jobs,
        _ => Vec::new(),
    })
}

/// Adds the ranks on the job's other hosts. Those of a host that does not answer stay unknown.
fn complete(job: &mut JobStatus) {
    if job.spans_hosts() {
        let parts: Vec<JobStatus> = query::ask(job.id, Question::Status).unwrap_or_default();
        job.strangers = parts.iter().filter_map(|part| part.strangers).reduce(u64::saturating_add);
        parts.into_iter().for_each(|part| job.absorb(part));
    }
}

pub fn kill(arguments: Vec<OsString>) -> Result<ExitCode> {
    steer_each(arguments, KILL, Steering::Kill)
}

pub fn suspend(arguments: Vec<OsString>) -> Result<ExitCode> {
    steer_each(arguments, SUSPEND, Steering::Suspend)
}

pub fn resume(arguments: Vec<OsString>) -> Result<ExitCode> {
    steer_each(arguments, RESUME, Steering::Resume)
}

pub fn move_job(arguments: Vec<OsString>) -> Result<ExitCode> {
    let Some(arguments) = Arguments::parse(arguments, &[])? else { return print(MOVE) };
    let [job, list] = &arguments.words[..] else {
        bail!("move takes a job and one of gang, batch and local")
    };
    let list = list.parse().map_err(anyhow::Error::msg)?;
    steer(job_id(job)?, Steering::Move(list)).map(|()| ExitCode::SUCCESS)
}

/// A live job's status and its block.
pub fn inspect(job: &str) -> Result<(JobStatus, JobBlock)> {
    let id = job_id(job)?;
    let Some(Reply::Located(status, descriptor)) = session::ask(&Request::Locate(id))? else {
        bail!("there is no job {id}")
    };
    let block = Segment::open_in(id.0, descriptor).and_then(JobBlock::attach);
    Ok((status, block.with_context(|| format!("cannot read the control block of job {id}"))?))
}

/// Like kill(1), it goes on after a job that it cannot steer.
fn steer_each(arguments: Vec<OsString>, usage: &str, steering: Steering) -> Result<ExitCode> {
    let Some(arguments) = Arguments::parse(arguments, &[])? else { return print(usage) };
    let jobs = arguments.jobs()?;
    ensure!(!jobs.is_empty(), "name a job; 'pmrt ps' lists them");
    let failures = jobs.into_iter().filter_map(|job| steer(job, steering).err());
    let failures: Vec<String> = failures.map(|failure| format!("{failure:#}")).collect();
    ensure!(failures.is_empty(), "{}", failures.join("; "));
    Ok(ExitCode::SUCCESS)
}

fn steer(job: JobId, steering: Steering) -> Result<()> {
    session::ask(&Request::Steer(job, steering))?
        .with_context(|| format!("there is no job {job}"))?;
    if steering == Steering::Kill {
        await_end(job.0).with_context(|| format!("job {job} has not ended"))?;
    }
    Ok(())
}

fn await_end(pid: u32) -> Result<()> {
    let began = Instant::now();
    while Stat::of(pid).is_some_and(|stat| stat.state != State::Ended) {
        ensure!(began.elapsed() < session::PATIENCE, "process {pid} is still there");
        std::thread::sleep(Duration::from_millis(2));
    }
    Ok(())
}

fn job_id(word: &str) -> Result<JobId> {
    let id = word.parse().ok().map(JobId);
    id.with_context(|| format!("'{word}' is not a job id; 'pmrt ps' lists them"))
}

fn print_json(value: &impl Serialize) -> Result<ExitCode> {
    print(&(serde_json::to_string(value)? + "\n"))
}
