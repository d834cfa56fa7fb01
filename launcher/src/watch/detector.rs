//! Watches a job for a standstill, and takes it through the two inquiries that prove one.
//!
//! While any rank is awake it only reads a few words. It orders termination and relief itself, and
//! leaves to its caller what concerns the user or the scheduler.

use std::fmt;
use std::time::{Duration, Instant};

use pmrt_control::JobBlock;
use pmrt_control::daemon::Condition;
use pmrt_control::vigil::Pulse;
use pmrt_sched::verdict::{Standing, Verdict, judge};

use super::inquiry::Inquiry;
use super::report::Report;
use crate::process::cpu_time;

/// How long a job that cannot be proved deadlocked stands still before that is mentioned.
const SUSPICION: Duration = Duration::from_secs(4);
/// Ranks that use more CPU time than this meanwhile have a thread that works.
const STIRRING: Duration = Duration::from_millis(100);
/// A doubt can end without any rank waking, when a thread exits, so it is looked into again.
const SHORTEST_RETRY: Duration = Duration::from_millis(20);
const LONGEST_RETRY: Duration = Duration::from_secs(1);

/// A report for the user.
pub enum Finding {
    Deadlock(String),
    Suspicion(String),
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Finding::Deadlock(report) => {
                write!(out, "deadlock: every rank is blocked, and nothing can wake one{report}")
            }
            Finding::Suspicion(report) => write!(
                out,
                "suspected deadlock: every rank has been blocked for {} s, but another thread may yet \
                 act, so the job goes on{report}",
                SUSPICION.as_secs()
            ),
        }
    }
}

#[derive(Default)]
pub struct Detector {
    standstill: Option<Standstill>,
    has_suspected: bool,
}

/// A stretch of time in which no rank has left its wait.
struct Standstill {
    /// `None` for a rank that has ended.
    pulses: Vec<Option<Pulse>>,
    step: Step,
    /// Since when the ranks have hardly used a CPU, and each one's use then.
    calm: Option<(Instant, Vec<Duration>)>,
}

enum Step {
    First(Inquiry),
    Second(Inquiry, Vec<Standing>),
    Doubting { retry: Instant },
    Settled(Condition),
}

impl Detector {
    /// `has_ended` says whether a rank has finalized and is gone.
    pub fn look(
        &mut self,
        block: &JobBlock,
        has_ended: impl Fn(usize) -> bool,
        now: Instant,
    ) -> Option<Finding> {
        let pulse = |rank: usize| match has_ended(rank) {
            true => Some(None),
            false => {
                Some(block.rank(rank).vigil.pulse()).filter(|pulse| pulse.resting > 0).map(Some)
            }
        };
        let pulses: Option<Vec<_>> = (0..block.size()).map(pulse).collect();
        self.standstill.take_if(|standstill| Some(&standstill.pulses) != pulses.as_ref());
        let Some(standstill) = &mut self.standstill else {
            // A rank whose bell has been rung is about to get up.
            let is_asleep = |(rank, pulse): (usize, &Option<Pulse>)| {
                pulse.is_none() || block.rank(rank).door.bell.is_armed()
            };
            let pulses = pulses.filter(|pulses| pulses.iter().enumerate().all(is_asleep))?;
            self.standstill =
                Some(Standstill { pulses, step: Step::First(Inquiry::open(block)), calm: None });
            return None;
        };

        let (verdict, standings) = standstill.advance(block, now)?;
        let report = || Report::new(&standings, block.unread()).to_string();
        match verdict {
            Verdict::Deadlocked => {
                standstill.step = Step::Settled(Condition::Deadlocked);
                return Some(Finding::Deadlock(report()));
            }
            Verdict::Idle => standstill.step = Step::Settled(Condition::Idle),
            Verdict::Suspect => {
                let calm = standstill.calm_for(block, now);
                standstill.step =
                    Step::Doubting { retry: now + calm.clamp(SHORTEST_RETRY, LONGEST_RETRY) };
                if calm >= SUSPICION && !std::mem::replace(&mut self.has_suspected, true) {
                    return Some(Finding::Suspicion(report()));
                }
            }
            Verdict::Congested | Verdict::Terminated => {
                match verdict {
                    Verdict::Congested => block.bulletin().order_relief(),
                    _ => block.bulletin().announce_termination(),
                }
                block.rouse_all();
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
    fn advance(&mut self, block: &JobBlock, now: Instant) -> Option<(Verdict, Vec<Standing>)> {
        match &mut self.step {
            Step::First(inquiry) => {
                let first = collect(inquiry, &self.pulses, block)?;
                self.step = Step::Second(Inquiry::open(block), first);
            }
            Step::Second(inquiry, first) => {
                let second = collect(inquiry, &self.pulses, block)?;
                let unread = block.unread().iter().any(|&count| count != 0);
                return Some((judge(first, &second, unread), second));
            }
            Step::Doubting { retry } if *retry <= now => {
                self.step = Step::First(Inquiry::open(block))
            }
            Step::Doubting { .. } | Step::Settled(_) => {}
        }
        None
    }

    fn calm_for(&mut self, block: &JobBlock, now: Instant) -> Duration {
        let used: Vec<_> = block
            .ranks()
            .iter()
            .map(|cell| cell.pid().and_then(cpu_time).unwrap_or_default())
            .collect();
        let has_worked = |before: &[Duration]| {
            before.iter().zip(&used).any(|(&then, &now)| now > then + STIRRING)
        };
        self.calm.take_if(|(_, before)| has_worked(before));
        now - self.calm.get_or_insert((now, used)).0
    }
}

/// `None` until every rank has answered.
fn collect(
    inquiry: &mut Inquiry,
    pulses: &[Option<Pulse>],
    block: &JobBlock,
) -> Option<Vec<Standing>> {
    let ranks = || pulses.iter().enumerate();
    if !ranks().all(|(rank, pulse)| pulse.is_none() || inquiry.answer(block, rank).is_some()) {
        return None;
    }
    // All are asked for again, since the last to answer may have woken the first.
    let standing = |(rank, pulse): (usize, &Option<Pulse>)| match pulse {
        None => Some(Standing::Ended),
        Some(_) => inquiry.answer(block, rank).cloned().map(Standing::Waiting),
    };
    ranks().map(standing).collect()
}
