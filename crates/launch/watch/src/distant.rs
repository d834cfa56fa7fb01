//! One verdict on connected jobs that span hosts.
//!
//! A pmrun whose own ranks have all been waiting for a while asks each job that could wake them, as
//! `pmrt why` would, and then asks all once more. It can ask the jobs that have a pmrun or a deputy on
//! its host, as the parent of a spawned job always has.

use std::collections::BTreeMap;
use std::thread::{Builder, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::Result;
use pmrt_daemon::query::{self, Question};
use pmrt_daemon::session::{self, inspect};
use pmrt_job::JobId;
use pmrt_sched::verdict::{Standing, Verdict, judge};
use pmrt_sched_protocol::Request;

use super::detector::Finding;
use super::glance::collect;
use super::report::Report;

const FIRST_DELAY: Duration = Duration::from_millis(500);
const LONGEST_DELAY: Duration = Duration::from_secs(4);
/// Several pmruns may reach the verdict. Each leaves those with a lower number this long to speak.
const TURN: Duration = Duration::from_secs(1);

type Jobs = BTreeMap<JobId, Vec<Standing>>;

/// One host's answer to [`Question::Standings`].
pub fn standings_on_this_host(job: JobId) -> Result<Vec<(usize, Standing)>> {
    let (status, block) = inspect(job)?;
    Ok(block.local_ranks().iter().copied().zip(collect(&block, &status)).collect())
}

#[derive(Default)]
pub struct DistantWatch {
    /// Since when the own ranks have waited, and when the jobs are next asked.
    waiting: Option<(Instant, Instant)>,
    inquiry: Option<JoinHandle<Option<String>>>,
    has_spoken: bool,
}

impl DistantWatch {
    /// `is_waiting` says whether all ranks of the `own` job wait, and other jobs could wake them.
    pub fn look(&mut self, own: JobId, is_waiting: bool, now: Instant) -> Option<Finding> {
        let report = self.inquiry.take_if(|it| it.is_finished()).and_then(|it| it.join().ok()?);
        if !is_waiting {
            (self.waiting, self.has_spoken) = (None, false);
            return None;
        }
        self.has_spoken |= report.is_some();
        let (since, due) = self.waiting.get_or_insert((now, now + FIRST_DELAY));
        if *due <= now && self.inquiry.is_none() && !self.has_spoken {
            *due = now + (now - *since).min(LONGEST_DELAY);
            self.inquiry = Builder::new().name("verdict".into()).spawn(move || prove(own)).ok();
        }
        report.map(Finding::Deadlock)
    }
}

/// The report, if the jobs are deadlocked.
fn prove(own: JobId) -> Option<String> {
    let (first, second) = (ask_all(own)?, ask_all(own)?);
    let [earlier, later] =
        [&first, &second].map(|jobs| Vec::from_iter(jobs.values().flatten().cloned()));
    if !first.keys().eq(second.keys()) || judge(&earlier, &later, true) != Verdict::Deadlocked {
        return None;
    }
    std::thread::sleep(TURN * second.range(..own).count() as u32);
    let part = |(job, standings): (&JobId, &Vec<Standing>)| {
        let report = Report::new(standings, Default::default()).to_string();
        format!("\n  in job {job}:{}", report.replace('\n', "\n  "))
    };
    Some(second.iter().map(part).collect())
}

/// `None` unless every rank that could wake another has answered.
fn ask_all(own: JobId) -> Option<Jobs> {
    let (mut jobs, mut wanted) = (Jobs::new(), vec![own]);
    while let Some(job) = wanted.pop() {
        if let std::collections::btree_map::Entry::Vacant(entry) = jobs.entry(job) {
            let reports = entry.insert(ask(job)?).iter().filter_map(Standing::report);
            wanted.extend(reports.flat_map(|report| &report.connected).map(|job| job.id));
        }
    }
    // A job of another host may have the number of one on this.
    let asked = jobs.values().filter_map(|ranks| ranks.iter().find_map(Standing::report));
    let asked = Vec::from_iter(asked.map(|report| report.job));
    for standing in jobs.values_mut().flatten() {
        if let Standing::Waiting(report) = standing {
            report.connected.retain(|job| job.has_traffic || !asked.contains(&job.unique_id));
        }
    }
    Some(jobs)
}

fn ask(job: JobId) -> Option<Vec<Standing>> {
    // A daemon knows a job by its pmrun or deputy on that host.
    let mut here =
        session::jobs(&Request::Jobs).ok()?.into_iter().filter_map(|it| inspect(it.id).ok());
    let (status, block) = here.find(|(_, block)| block.job() == job)?;
    let mut standings = vec![Standing::Busy; block.size()];
    let parts = query::ask::<Vec<(usize, Standing)>>(status.id, Question::Standings).ok()?;
    for (rank, standing) in parts.into_iter().flatten() {
        *standings.get_mut(rank)? = standing;
    }
    (!standings.contains(&Standing::Busy)).then_some(standings)
}
