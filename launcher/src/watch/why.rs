//! `pmrt why`: is a job hung or slow? It watches the job for a moment, as its `pmrun` does.

use std::ffi::OsString;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use pmrt_control::daemon::{JobState, JobStatus, RankState};
use pmrt_control::{JobBlock, Phase};
use pmrt_sched::verdict::{Standing, Verdict, judge};
use serde_json::json;

use super::inquiry::Inquiry;
use super::report::Report;
use super::wording::{self, fold, printable};
use crate::daemon::commands::inspect;
use crate::print;
use crate::process::cpu_time;

const USAGE: &str = "\
Usage: pmrt why [--json] JOB

Says whether a job is hung or slow: who waits for whom, and who computes.
";
/// How long each of the two looks lasts.
const LOOK: Duration = Duration::from_millis(100);

/// What a rank is doing.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Activity {
    Waiting,
    /// It got out of a wait while we watched.
    Communicating,
    Computing,
    Blocked,
    Held,
    Traced,
    Absent,
}

impl Activity {
    fn name(self) -> &'static str {
        match self {
            Activity::Waiting => "waiting",
            Activity::Communicating => "communicating",
            Activity::Computing => "computing",
            Activity::Blocked => "sleeping",
            Activity::Held => "stopped",
            Activity::Traced => "traced",
            Activity::Absent => "absent",
        }
    }

    fn description(self) -> &'static str {
        match self {
            Activity::Waiting => "waiting in the runtime",
            Activity::Communicating => "computing and communicating",
            Activity::Computing => "computing",
            Activity::Blocked => "blocked outside the runtime (input, a sleep, a lock or a child)",
            Activity::Held => "stopped",
            Activity::Traced => "held by a debugger",
            Activity::Absent => "not running",
        }
    }
}

struct Observation {
    status: JobStatus,
    verdict: Verdict,
    standings: Vec<Standing>,
    activities: Vec<Activity>,
    report: Report,
}

pub fn main(arguments: Vec<OsString>) -> Result<ExitCode> {
    let (mut job, mut as_json) = (None, false);
    for argument in arguments {
        match &*argument.to_string_lossy() {
            "-h" | "--help" => return print(USAGE),
            "--json" => as_json = true,
            word if word.starts_with('-') => {
                bail!("why: unknown flag '{word}'; it takes only --json")
            }
            word if job.is_none() => job = Some(word.to_owned()),
            _ => bail!("why: name one job"),
        }
    }
    let observation = Observation::of(&job.context("name a job; 'pmrt ps' lists them")?)?;
    print(&if as_json { observation.to_json() } else { observation.to_text() })
}

impl Observation {
    fn of(job: &str) -> Result<Observation> {
        let (before, block) = inspect(job)?;
        let spell = |rank: usize| block.rank(rank).vigil.pulse().spell;
        let used = |status: &JobStatus, rank: usize| status.ranks.get(rank)?.pid.and_then(cpu_time);
        let start: Vec<_> =
            (0..block.size()).map(|rank| (spell(rank), used(&before, rank))).collect();
        let (first, mut standings) = (look(&block, &before), look(&block, &before));
        let verdict = judge(&first, &standings, block.unread().iter().any(|&count| count != 0));

        let (status, _) = inspect(job)?;
        let activity = |(rank, &(spell_then, used_then)): (usize, &(u32, Option<Duration>))| {
            let has_run = used(&status, rank)
                .zip(used_then)
                .is_some_and(|(now, then)| now > then + LOOK / 20);
            match status.ranks.get(rank).map_or(RankState::Absent, |rank| rank.state) {
                RankState::Absent => Activity::Absent,
                RankState::Traced => Activity::Traced,
                _ if spell(rank) != spell_then => Activity::Communicating,
                _ if standings[rank].testimony().is_some() => Activity::Waiting,
                RankState::Running => Activity::Computing,
                _ if has_run => Activity::Computing,
                RankState::Waiting => Activity::Communicating,
                RankState::Sleeping => Activity::Blocked,
                RankState::Parked | RankState::Stopped => Activity::Held,
            }
        };
        let activities: Vec<_> = start.iter().enumerate().map(activity).collect();
        for (standing, &activity) in standings.iter_mut().zip(&activities) {
            if activity == Activity::Communicating {
                *standing = Standing::Busy;
            }
        }
        let mut report = Report::new(&standings, block.unread());
        if !matches!(verdict, Verdict::Deadlocked | Verdict::Suspect) {
            // They explain a standstill, and would mislead about a job that moves.
            report.hints.clear();
        }
        Ok(Observation { status, verdict, standings, activities, report })
    }

    /// One word for programs, and a sentence for people.
    fn finding(&self) -> (&'static str, String) {
        let doing = |wanted: Activity| -> Vec<usize> {
            (0..self.activities.len()).filter(|&rank| self.activities[rank] == wanted).collect()
        };
        let while_others_wait = |activity: Activity| {
            let subject = wording::ranks_with(&doing(activity), "is", "are");
            match &doing(Activity::Waiting)[..] {
                [] => format!("{subject} {}", activity.description()),
                waiting => format!(
                    "{subject} {}, and {}",
                    activity.description(),
                    wording::ranks_with(waiting, "waits", "wait")
                ),
            }
        };
        let first_of = |activities: &[Activity]| {
            activities.iter().copied().find(|&one| !doing(one).is_empty())
        };
        match (self.verdict, self.status.state) {
            (Verdict::Deadlocked, _) => ("deadlocked", "is deadlocked: no rank can go on".into()),
            (Verdict::Suspect, _) => (
                "suspect",
                "may be hung: every rank waits, and only another thread could end that".into(),
            ),
            (Verdict::Idle, _) => {
                ("idle", "is idle: every rank waits, and a system call is pending".into())
            }
            (_, JobState::Suspended) => {
                ("suspended", "is suspended; 'pmrt resume' lets it go on".into())
            }
            _ => match first_of(&[
                Activity::Computing,
                Activity::Communicating,
                Activity::Traced,
                Activity::Blocked,
                Activity::Held,
            ]) {
                Some(busy @ (Activity::Computing | Activity::Communicating)) => {
                    ("running", format!("is running: {}", while_others_wait(busy)))
                }
                Some(Activity::Blocked) => {
                    ("idle", format!("is idle: {}", while_others_wait(Activity::Blocked)))
                }
                Some(Activity::Held) if self.status.state == JobState::Ready => {
                    ("running", "waits for its turn on the CPUs".into())
                }
                Some(held) => ("stopped", format!("stands still: {}", while_others_wait(held))),
                None => ("running", "is running".into()),
            },
        }
    }

    fn to_text(mut self) -> String {
        let (_, finding) = self.finding();
        let busy = self
            .activities
            .iter()
            .enumerate()
            .filter(|&(rank, _)| self.standings[rank] == Standing::Busy);
        self.report
            .entries
            .extend(fold(busy.map(|(rank, activity)| (rank, vec![activity.description().into()]))));
        self.report.entries.sort();
        format!(
            "Job {} ({}) {finding}{}\n",
            self.status.id,
            printable(&self.status.command),
            self.report
        )
    }

    fn to_json(&self) -> String {
        let rank = |(rank, activity): (usize, &Activity)| {
            let entry = self.report.entries.iter().find(|(ranks, _)| ranks.contains(&rank));
            json!({
                "rank": rank,
                "state": activity.name(),
                "call": self.standings[rank].waits().first().and_then(|wait| wait.call.as_ref()),
                "waits_for": self.report.graph.awaited[rank],
                "detail": entry.map(|(_, lines)| lines.join("\n")),
            })
        };
        let answer = json!({
            "id": self.status.id,
            "command": self.status.command,
            "verdict": self.finding().0,
            "ranks": self.activities.iter().enumerate().map(rank).collect::<Vec<_>>(),
            "cycle": self.report.cycle,
            "hints": self.report.hints,
        });
        format!("{answer}\n")
    }
}

/// One collection. It takes its full time unless every rank answers, so that a rank's work shows.
fn look(block: &JobBlock, status: &JobStatus) -> Vec<Standing> {
    let has_ended = |rank: usize| {
        block.rank(rank).phase() == Phase::Left
            && status.ranks.get(rank).is_some_and(|rank| rank.state == RankState::Absent)
    };
    let (mut inquiry, deadline) = (Inquiry::open(block), Instant::now() + LOOK);
    loop {
        let standing = |rank: usize| match has_ended(rank) {
            true => Standing::Ended,
            false => inquiry.answer(block, rank).cloned().map_or(Standing::Busy, Standing::Waiting),
        };
        let standings: Vec<_> = (0..block.size()).map(standing).collect();
        if !standings.contains(&Standing::Busy) || Instant::now() >= deadline {
            return standings;
        }
        std::thread::sleep(LOOK / 20);
    }
}
