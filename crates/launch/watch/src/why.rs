//! `pmrt why`: is a job hung or slow? It watches the job for a moment, as its `pmrun` does.

use anyhow::Result;
use pmrt_job::JobId;
use pmrt_sched::verdict::{Standing, Verdict, judge};
use pmrt_sched_protocol::{JobState, JobStatus, RankState};
use pmrt_stacks::summary::{Summaries, Summary};
use serde_json::json;

use super::glance::{Glance, LOOK, Sighting};
use super::report::Report;
use super::stacks::describe;
use super::wording::{self, fold, printable};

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
    Unknown,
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
            Activity::Unknown => "unknown",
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
            Activity::Unknown => "on a host that does not answer",
        }
    }
}

struct Observation {
    status: JobStatus,
    verdict: Verdict,
    standings: Vec<Standing>,
    activities: Vec<Activity>,
    /// Where those are that do not wait in the runtime.
    places: Vec<Summary>,
    report: Report,
}

pub fn explain(job: JobId, as_json: bool) -> Result<String> {
    let observation = Observation::of(job)?;
    Ok(if as_json { observation.to_json() } else { observation.into_text() })
}

impl Observation {
    fn of(job: JobId) -> Result<Observation> {
        let (first, second) = (Glance::at(job)?, Glance::at(job)?);
        let mut standings = second.standings();
        let Glance { status, sightings, unread } = second;
        let verdict = judge(&first.standings(), &standings, unread.iter().any(|&count| count != 0));

        let activity = |rank: usize| {
            let (Some(Some(first)), Some(second)) = (first.sightings.get(rank), &sightings[rank])
            else {
                return Activity::Unknown;
            };
            let (then, now) = (first.before, second.after);
            let has_run =
                now.cpu_time.zip(then.cpu_time).is_some_and(|(now, then)| now > then + LOOK / 20);
            match status.ranks.get(rank).map_or(RankState::Absent, |rank| rank.state) {
                RankState::Unknown => Activity::Unknown,
                RankState::Absent => Activity::Absent,
                RankState::Traced => Activity::Traced,
                _ if now.spell != then.spell => Activity::Communicating,
                _ if standings[rank].report().is_some() => Activity::Waiting,
                RankState::Running => Activity::Computing,
                _ if has_run => Activity::Computing,
                RankState::Waiting => Activity::Communicating,
                RankState::Sleeping => Activity::Blocked,
                RankState::Parked | RankState::Stopped => Activity::Held,
            }
        };
        let activities: Vec<_> = (0..sightings.len()).map(activity).collect();
        for (standing, &activity) in standings.iter_mut().zip(&activities) {
            if activity == Activity::Communicating {
                *standing = Standing::Busy;
            }
        }
        let mut report = Report::new(&standings, unread);
        if !matches!(verdict, Verdict::Deadlocked | Verdict::Suspect) {
            // They explain a standstill, and would mislead about a job that moves.
            report.hints.clear();
        }
        let mut summaries = Summaries::default();
        let place = |(rank, seen): (usize, &Option<Sighting>)| {
            let seen = seen.as_ref()?;
            let waited = || Some(&seen.standing.waits().first()?.stack);
            let stack = seen.sample.as_ref().map(|sample| &sample.stack).or_else(waited);
            Some(summaries.of(stack.filter(|_| standings[rank] == Standing::Busy)?))
        };
        let places =
            sightings.iter().enumerate().map(place).map(Option::unwrap_or_default).collect();
        Ok(Observation { status, verdict, standings, activities, places, report })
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
                Activity::Unknown,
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

    fn into_text(mut self) -> String {
        let (_, finding) = self.finding();
        let busy = self
            .activities
            .iter()
            .enumerate()
            .filter(|&(rank, _)| self.standings[rank] == Standing::Busy);
        self.report.entries.extend(fold(busy.map(|(rank, activity)| {
            (rank, describe(activity.description(), self.places[rank].clone()))
        })));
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
                "stack": self.places[rank].lines,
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
