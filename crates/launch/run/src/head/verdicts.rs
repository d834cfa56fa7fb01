//! Runs the deadlock detector over all ranks of the job, while it runs and during its grace period.

use std::time::{Duration, Instant};

use pmrt_job::JobBlock;
use pmrt_job::mistake::{Mistake, Severity};
use pmrt_sched::tree::HostId;
use pmrt_sched_protocol::Condition;

use super::Head;
use super::lifecycle::{Event, State};
use super::remote_ranks::RemoteRanks;
use crate::failure::Failure;
use crate::message::{Order, Quiescence};
use crate::roster::Roster;
use pmrt_watch::connected::ConnectedRanks;
use pmrt_watch::distant::DistantWatch;
use pmrt_watch::mistakes::Next;
use pmrt_watch::ranks::Collection;
use pmrt_watch::stalls::Stalls;
use pmrt_watch::{Detector, Finding};

pub struct Verdicts<'a> {
    detector: Detector,
    distant: DistantWatch,
    pub stalls: Stalls,
    ranks: Observed<'a>,
    /// What the daemons were last told.
    condition: Condition,
    /// The detector has something to look at.
    pub has_news: bool,
}

enum Observed<'a> {
    OneHost(ConnectedRanks<'a>),
    Hosts(RemoteRanks),
}

impl<'a> Verdicts<'a> {
    /// `hosts` has the host of each rank, if the job spans several.
    pub fn new(
        block: &'a JobBlock,
        hosts: Option<&[HostId]>,
        abort_after: Option<Duration>,
    ) -> Verdicts<'a> {
        let ranks = match hosts {
            Some(hosts) => Observed::Hosts(RemoteRanks::new(hosts)),
            None => Observed::OneHost(ConnectedRanks::new(block)),
        };
        let (detector, stalls) = (Detector::new(abort_after), Stalls::new(abort_after));
        let (distant, condition) = Default::default();
        Verdicts { detector, distant, stalls, ranks, condition, has_news: false }
    }

    /// What was proved so far no longer holds.
    pub fn start_over(&mut self) {
        self.detector.start_over();
    }

    pub fn hear_quiescence(&mut self, quiescence: Quiescence) {
        if let Observed::Hosts(ranks) = &mut self.ranks {
            ranks.quiescence = quiescence;
            self.has_news = true;
        }
    }

    pub fn hear_answers(&mut self, from: HostId, inquiry: u64, part: Collection) {
        if let Observed::Hosts(ranks) = &mut self.ranks {
            self.has_news |= ranks.hear(from, inquiry, part);
        }
    }

    /// From now on the ranks of these hosts count as ended.
    pub fn write_off(&mut self, is_lost: impl Fn(HostId) -> bool) {
        if let Observed::Hosts(ranks) = &mut self.ranks {
            ranks.write_off(is_lost);
            self.start_over();
        }
    }
}

impl Head<'_> {
    pub fn meet_mistake(&mut self, mistake: Mistake) {
        let severity = mistake.severity;
        match self.mistakes.hear(mistake) {
            Next::Nothing => {}
            Next::Say(text) => self.output.say(text),
            Next::Locate(number, mistake) => self.order(Order::Locate(number, mistake)),
        }
        match severity {
            // The rank itself tells another launcher, by its status.
            _ if self.options.is_monitor => {}
            Severity::Warning => {}
            Severity::Error => self.ending.record(Failure::Mistaken),
            Severity::Fatal => self.fail(Failure::Mistaken),
        }
    }

    pub fn watch(&mut self, roster: &Roster) {
        match self.state {
            // A deadlock that the debugger has shown is one again after `continue` or `detach`.
            State::Running if self.coordinator.has_resumed() => self.verdicts.start_over(),
            State::Running => {}
            // A rank that answers before its signal has come may yet have a handler to run.
            State::Terminating if self.has_signalled_all() => {}
            _ => return,
        }
        let Verdicts { detector, ranks, .. } = &mut self.verdicts;
        let (finding, orders) = match ranks {
            Observed::Hosts(ranks) => {
                (detector.look(ranks, Instant::now()), std::mem::take(&mut ranks.orders))
            }
            Observed::OneHost(ranks) => {
                ranks.observe(|rank| roster.has_departed(rank));
                let mut finding = detector.look(ranks, Instant::now());
                finding.iter_mut().for_each(|finding| *finding.report() += &ranks.legend());
                (finding, Vec::new())
            }
        };
        orders.into_iter().for_each(|order| self.order(order));
        let is_waiting = self.verdicts.detector.waits_for_other_jobs();
        let finding = finding
            .or_else(|| self.verdicts.distant.look(self.block.job(), is_waiting, Instant::now()));
        let has_ended = |rank| !self.running.contains(&rank);
        let finding = finding.or_else(|| self.verdicts.stalls.look(has_ended, Instant::now()));
        match (self.state, finding) {
            (State::Running, Some(finding @ Finding::Deadlock(_))) => self.meet_deadlock(finding),
            (State::Running, Some(finding @ Finding::Abandoned(_))) => {
                self.output.say(finding);
                self.ending.record(Failure::Suspected);
                self.step(Event::Deadlocked);
            }
            (State::Running, Some(finding)) => self.output.say(finding),
            // Such a thread may be writing a checkpoint.
            (_, Some(Finding::Deadlock(_))) if self.verdicts.detector.has_active_threads() => {
                self.verdicts.start_over();
            }
            (_, Some(Finding::Deadlock(_))) => self.step(Event::Deadlocked),
            _ => {}
        }
        let condition = self.verdicts.detector.condition();
        if self.state == State::Running
            && std::mem::replace(&mut self.verdicts.condition, condition) != condition
        {
            log::debug!(target: "verdict", "the job is {condition:?}");
            self.order(Order::Condition(condition));
        }
    }
}
