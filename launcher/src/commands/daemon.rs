//! `pmrt daemon`: starts, stops and shows the daemon.

use std::process::ExitCode;

use anyhow::Result;
use clap::{ArgMatches, Command};
use pmrt_sched_protocol::{CpuCount, DaemonStatus, JobLimit, Reply, Request, SequentialShare};

use super::{print_json, relay, table};
use crate::cli::{self, option};
use pmrt_daemon::{self as daemon, session};
use pmrt_system::print;

pub fn command() -> Command {
    let start = Command::new("start").about("Start the daemon, or change its settings").args([
        option("sequential-share", "PERCENT", "Hold all gangs for this share of the time")
            .value_parser(str::parse::<SequentialShare>),
        option("cpus", "N", "Deal out N CPUs, however many the host has")
            .value_parser(str::parse::<CpuCount>),
        option("max-jobs", "N", "Queue the jobs beyond N (default: 0, which is no limit)")
            .value_parser(str::parse::<JobLimit>),
    ]);
    Command::new("daemon")
        .about("Start, stop or show the daemon")
        .after_help(
            "The first pmrun starts the daemon, and it leaves 5 s after the last job.\n\
             One that was started here stays until it is stopped.",
        )
        .arg(cli::json().global(true))
        .subcommand_required(true)
        .subcommand(start)
        .subcommand(Command::new("stop").about("Stop the daemon; live jobs go on unscheduled"))
        .subcommand(Command::new("status").about("Show the daemon, or fail if there is none"))
        // For the library, which has a daemon started or asks that of another host, and for pmrun.
        .subcommands(["summon", "relay", "serve"].map(|name| Command::new(name).hide(true)))
}

pub fn main(matches: &ArgMatches) -> Result<ExitCode> {
    let reply = match matches.subcommand() {
        Some(("start", flags)) => {
            let share = flags.get_one("sequential-share").copied();
            let (cpus, max_jobs) =
                (flags.get_one("cpus").copied(), flags.get_one("max-jobs").copied());
            session::ask_a_new_one_if_need_be(&Request::Stay(share))?;
            session::ask(&Request::Declare { cpus, max_jobs })?
        }
        Some(("summon", _)) => Some(session::ask_a_new_one_if_need_be(&Request::Status)?),
        Some(("relay", _)) => return relay::serve().map(|()| ExitCode::SUCCESS),
        Some(("serve", _)) => return daemon::serve().map(|()| ExitCode::SUCCESS),
        Some(("stop", _)) => return session::stop_daemon().map(|()| ExitCode::SUCCESS),
        _ => session::ask(&Request::Status)?,
    };
    let status = match reply {
        Some(Reply::Status(status)) => Some(status),
        _ => None,
    };
    match &status {
        _ if matches.get_flag("json") => print_json(&status)?,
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
