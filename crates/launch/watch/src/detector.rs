//! Watches a job for a standstill, and takes it through the two inquiries that prove one.
//!
//! While any rank is awake it only reads a few words. It orders termination and relief itself, and
//! leaves to its caller what concerns the user or the scheduler.

use std::fmt;
use std::time::{Duration, Instant};

use pmrt_job::wait_report::OtherThreads;
use pmrt_sched::verdict::{Standing, Verdict, judge};
use pmrt_sched_protocol::Condition;

use super::ranks::{Announcement, Collection, Ranks};
use super::report::Report;

/// How long a job that cannot be proved deadlocked stands still before that is mentioned.
pub const SUSPICION: Duration = Duration::from_secs(4);
/// Ranks that use more CPU time than this meanwhile have a thread that works.
const STIRRING: Duration = Duration::from_millis(100);
/// A doubt can end without any rank waking, when a thread exits, so it is looked into again.
const SHORTEST_RETRY: Duration = Duration::from_millis(20);
const LONGEST_RETRY: Duration = Duration::from_millis(400);

/// A report for the user.
pub enum Finding {
    Deadlock(String),
    Suspicion(String),
    /// A suspicion that has lasted as long as the user allows.
    Abandoned(String),
}

impl Finding {
    pub fn report(&mut self) -> &mut String {
        let (Finding::Deadlock(text) | Finding::Suspicion(text) | Finding::Abandoned(text)) = self;
        text
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Finding::Deadlock(report) => {
                write!(out, "deadlock: every rank is blocked, and nothing can wake one{report}")
            }
            Finding::Suspicion(report) => write!(
                out,
                "suspected deadlock: {report}\n  this is no proof, so the job goes on; \
                 '--abort-suspected SECONDS' would end it"
            ),
            Finding::Abandoned(report) => write!(out, "suspected deadlock: {report}"),
        }
    }
}

pub struct Detector {
    abort_after: Option<Duration>,
    has_active_threads: bool,
    has_other_jobs: bool,
    standstill: Option<Standstill>,
    has_suspected: bool,
}

/// A stretch of time in which no rank has left its wait.
struct Standstill {
    stamp: u64,
    step: Step,
    /// Since when the ranks have hardly used a CPU, and each one's use then.
    calm: Option<(Instant, Vec<Duration>)>,
}

enum Step {
    First,
    Second(Vec<Standing>),
    Doubting { retry: Instant },
    Settled(Condition),
}

impl Detector {
    pub fn new(abort_after: Option<Duration>) -> Detector {
        let (has_active_threads, has_other_jobs, standstill, has_suspected) = Default::default();
        Detector { abort_after, has_active_threads, has_other_jobs, standstill, has_suspected }
    }

    /// Forgets the standstill, if there is one.
    pub fn start_over(&mut self) {
        self.standstill = None;
    }

    /// Whether, at the last verdict, a rank had a thread that was still at work outside the runtime.
    pub fn has_active_threads(&self) -> bool {
        self.has_active_threads
    }

    /// Whether all ranks wait, and jobs that were not asked could wake one.
    pub fn waits_for_other_jobs(&self) -> bool {
        self.has_other_jobs && self.condition() == Condition::Idle
    }

    pub fn look(&mut self, ranks: &mut impl Ranks, now: Instant) -> Option<Finding> {
        let stillness = ranks.stillness();
        self.standstill.take_if(|standstill| Some(standstill.stamp) != stillness.map(|s| s.stamp));
        let Some(standstill) = &mut self.standstill else {
            // A rank whose bell has been rung is about to get up.
            let stamp = stillness.filter(|stillness| stillness.is_asleep)?.stamp;
            ranks.inquire();
            self.standstill = Some(Standstill { stamp, step: Step::First, calm: None });
            return None;
        };

        let (verdict, Collection { standings, cpu_times, unread }) =
            standstill.advance(ranks, now)?;
        log::debug!(target: "verdict", "all ranks have answered twice: {verdict:?}");
        let mut reports = standings.iter().filter_map(Standing::report);
        self.has_other_jobs = reports.clone().any(|it| !it.connected.is_empty());
        self.has_active_threads = reports.any(|it| it.other_threads == OtherThreads::Active);
        let report = || Report::new(&standings, unread).to_string();
        match verdict {
            Verdict::Deadlocked => {
                standstill.step = Step::Settled(Condition::Deadlocked);
                return Some(Finding::Deadlock(report()));
            }
            Verdict::Idle => standstill.step = Step::Settled(Condition::Idle),
            Verdict::Suspect => {
                let calm = standstill.calm_for(cpu_times, now);
                standstill.step =
                    Step::Doubting { retry: now + calm.clamp(SHORTEST_RETRY, LONGEST_RETRY) };
                let text = |time: Duration| {
                    let (seconds, report) = (time.as_secs_f64(), report());
                    format!(
                        "every rank has been blocked for {seconds} s, but another thread may yet act{report}"
                    )
                };
                if let Some(limit) = self.abort_after.filter(|&limit| calm >= limit) {
                    return Some(Finding::Abandoned(text(limit)));
                }
                if calm >= SUSPICION && !std::mem::replace(&mut self.has_suspected, true) {
                    return Some(Finding::Suspicion(text(SUSPICION)));
                }
            }
            Verdict::Congested | Verdict::Terminated => {
                ranks.announce(match verdict {
                    Verdict::Congested => Announcement::Relief,
                    _ => Announcement::Termination,
                });
                standstill.step = Step::Settled(Condition::Active);
            }
            Verdict::Running => self.standstill = None,
        }
        None
    }

    /// What the scheduler should know.
    pub fn condition(&self) -> Condition {
        match self.standstill {
            Some(Standstill { step: Step::Settled(condition), .. }) => condition,
            _ => Condition::Active,
        }
    }
}

impl Standstill {
    /// Gives the verdict, and the collection behind it, when the second inquiry has been answered.
    fn advance(&mut self, ranks: &mut impl Ranks, now: Instant) -> Option<(Verdict, Collection)> {
        match &self.step {
            Step::First => {
                self.step = Step::Second(ranks.collection()?.standings);
                ranks.inquire();
            }
            Step::Second(first) => {
                let second = ranks.collection()?;
                let unread = second.unread.iter().any(|&count| count != 0);
                return Some((judge(first, &second.standings, unread), second));
            }
            Step::Doubting { retry } if *retry <= now => {
                self.step = Step::First;
                ranks.inquire();
            }
            Step::Doubting { .. } | Step::Settled(_) => {}
        }
        None
    }

    fn calm_for(&mut self, used: Vec<Duration>, now: Instant) -> Duration {
        let has_worked = |before: &[Duration]| {
            before.iter().zip(&used).any(|(&then, &now)| now > then + STIRRING)
        };
        self.calm.take_if(|(_, before)| has_worked(before));
        now - self.calm.get_or_insert((now, used)).0
    }
}
