//! `pmrt fabric show` and `pmrt fabric link`, for the jobs that have a part on this host.

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::{Arg, ArgMatches, Command};
use pmrt_job::JobId;
use pmrt_sched_protocol::Request;

use super::picture;
use super::survey::{State, Survey};
use crate::cli::{self, switch};
use pmrt_daemon::query::Question;
use pmrt_daemon::session;
use pmrt_system::{print, suggest};

/// How long the switches get to move traffic.
const PATIENCE: Duration = Duration::from_secs(3);

pub fn show_command() -> Command {
    let dot = "Print a picture for Graphviz, which is also a topology file";
    let forms = [cli::json(), switch("svg", "Print a picture"), switch("dot", dot)];
    Command::new("show")
        .about("Print the links, root, routes and counters of a job that runs on several hosts")
        .args(forms.map(|form| form.group("form")))
        .arg(cli::job())
}

pub fn link_command() -> Command {
    let ends = ["A", "B"].map(|name| Arg::new(name).help("The host at one end"));
    Command::new("link")
        .about("Drain a link for maintenance, or put it back")
        .after_help("It acts on the jobs that have a part on this host, and returns when their traffic has moved.")
        .args(ends.map(|end| end.required(true)))
        .arg(Arg::new("STATE").value_parser(["down", "up"]).required(true))
        .arg(cli::job().num_args(1..))
}

pub fn show(matches: &ArgMatches) -> Result<ExitCode> {
    let survey = match &jobs(&cli::jobs(matches))?[..] {
        [] => Survey::default(),
        [job, others @ ..] => {
            if !others.is_empty() {
                let others = Vec::from_iter(others.iter().map(JobId::to_string)).join(", ");
                eprintln!("pmrt: this is job {job}; name another to see it: {others}");
            }
            survey(*job, Question::Fabric)?
        }
    };
    print(&match ["json", "svg", "dot"].into_iter().find(|form| matches.get_flag(form)) {
        None => survey.table(),
        Some("json") => serde_json::to_string(&survey)? + "\n",
        Some("svg") => picture::svg(&survey),
        Some(_) => picture::dot(&survey),
    })
}

pub fn link(matches: &ArgMatches) -> Result<ExitCode> {
    let [a, b, verb] =
        ["A", "B", "STATE"].map(|name| matches.get_one::<String>(name).expect("it is required"));
    let chosen = cli::jobs(matches);
    let jobs = jobs(&chosen)?;
    ensure!(!jobs.is_empty(), "no job on several hosts is running here");
    let (mut concerned, mut strangers) = (Vec::new(), Vec::new());
    for job in jobs {
        let found = survey(job, Question::Fabric)
            .and_then(|survey| Ok(([find(&survey, a)?, find(&survey, b)?], survey)));
        match found {
            Ok((ends, survey)) => concerned.push((job, ends, survey)),
            Err(cause) => strangers.push(cause.context(format!("job {job}"))),
        }
    }
    // Of all the jobs here, only those with both hosts are meant.
    if let Some(cause) = strangers.pop().filter(|_| concerned.is_empty() || !chosen.is_empty()) {
        return Err(cause);
    }
    let is_drained = verb == "down";
    for (job, ends, survey) in &concerned {
        check(survey, *ends, is_drained).with_context(|| format!("job {job}"))?;
    }
    for (job, ends, _) in concerned {
        let state = drain(job, ends, is_drained).with_context(|| format!("job {job}"))?;
        print(&format!("job {job}: the link between {a} and {b} is {}\n", state.name()))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Those that are `chosen`, or else all that span hosts.
fn jobs(chosen: &[JobId]) -> Result<Vec<JobId>> {
    let jobs = session::jobs(&Request::Jobs)?;
    let all = jobs.iter().filter(|job| job.spans_hosts()).map(|job| job.id);
    let named = |id: &JobId| {
        let job = all.clone().find(|job| job == id);
        job.with_context(|| format!("'{id}' is no job on several hosts; 'pmrt ps' lists them"))
    };
    if chosen.is_empty() { Ok(all.collect()) } else { chosen.iter().map(named).collect() }
}

fn survey(job: JobId, question: Question) -> Result<Survey> {
    Survey::take(job, question)?.with_context(|| {
        format!("job {job} has no fabric: that needs UDP, and a port on each host for its switch")
    })
}

/// As on pmrun's command line, `B` and `b.example.org` are the host `b`.
fn find(survey: &Survey, name: &str) -> Result<usize> {
    let names = || survey.hosts.iter().map(|host| &*host.name);
    let is_within = |short: &str, long: &str| {
        long.split_once('.').is_some_and(|(label, _)| label.eq_ignore_ascii_case(short))
    };
    let exact = names().position(|known| known.eq_ignore_ascii_case(name));
    let loose = || names().position(|known| is_within(name, known) || is_within(known, name));
    exact.or_else(loose).with_context(|| match suggest::closest(name, names()) {
        Some(meant) => format!("there is no host '{name}'; did you mean '{meant}'?"),
        None => format!("there is no host '{name}'"),
    })
}

/// Refuses to drain a link that does not exist, or that the job cannot do without.
fn check(survey: &Survey, ends: [usize; 2], is_drained: bool) -> Result<()> {
    let [a, b] = ends.map(|end| &*survey.hosts[end].name);
    ensure!(a != b, "a link joins two different hosts");
    let link = survey.link(a, b);
    ensure!(link.is_some() || !survey.cabled, "the topology has no link between {a} and {b}");
    let (mut side, mut frontier) = (BTreeSet::from([a]), vec![a]);
    while let Some(here) = frontier.pop() {
        let usable = |state| matches!(state, State::Up | State::Damped);
        let links = survey.links.iter().filter(|link| link.forwards && usable(link.state));
        let onward = links.filter_map(|link| link.other_end(here));
        frontier.extend(onward.filter(|&next| (here, next) != (a, b) && side.insert(next)));
    }
    let is_last = !side.contains(b) && link.is_some_and(|link| link.state == State::Up);
    let has_ranks = |is_near: bool| {
        survey.hosts.iter().any(|host| {
            !host.only_forwards && host.counters.is_some() && side.contains(&*host.name) == is_near
        })
    };
    let divides = is_drained && is_last && has_ranks(true) && has_ranks(false);
    ensure!(!divides, "there is no other way between {a} and {b}, so their link stays in use");
    Ok(())
}

/// Returns the state that the link has come to.
fn drain(job: JobId, ends: [usize; 2], is_drained: bool) -> Result<State> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let survey = survey(job, Question::Drain { ends, is_drained })?;
        let [a, b] = ends.map(|end| &survey.hosts[end].name);
        let state = survey.link(a, b).map(|link| link.state);
        let wanted = if is_drained { State::Drained } else { State::Up };
        if state == Some(wanted) && !survey.reconfiguring || Instant::now() >= deadline {
            return state.with_context(|| format!("neither {a} nor {b} answers"));
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}
