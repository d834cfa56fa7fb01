//! Runs the deadlock detector over all ranks of the job, while it runs and during its grace period.

use std::time::Instant;

use pmrt_job::JobBlock;
use pmrt_sched::tree::HostId;
use pmrt_sched_protocol::Condition;

use super::Head;
use super::lifecycle::{Event, State};
use super::remote_ranks::RemoteRanks;
use crate::run::message::{Order, Quiescence};
use crate::run::roster::Roster;
use crate::watch::ranks::{Collection, LocalRanks};
use crate::watch::{Detector, Finding};

pub struct Verdicts<'a> {
    detector: Detector,
    ranks: Observed<'a>,
    /// What the daemons were last told.
    condition: Condition,
    /// The detector has something to look at.
    pub has_news: bool,
}

enum Observed<'a> {
    OneHost(LocalRanks<'a>),
    Hosts(RemoteRanks),
}

impl<'a> Verdicts<'a> {
    /// `hosts` has the host of each rank, if the job spans several.
    pub fn new(block: &'a JobBlock, hosts: Option<&[HostId]>) -> Verdicts<'a> {
        let ranks = match hosts {
            Some(hosts) => Observed::Hosts(RemoteRanks::new(hosts)),
            None => Observed::OneHost(LocalRanks::new(block)),
        };
        let (detector, condition) = Default::default();
        Verdicts { detector, ranks, condition, has_news: false }
    }

    /// What was proved so far no longer holds.
    pub fn start_over(&mut self) {
        self.detector = Detector::default();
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
    pub fn watch(&mut self, roster: &Roster) {
        match self.state {
            // A deadlock that the debugger has shown is one again after `continue` or `detach`.
            State::Running if self.liaison.has_resumed() => self.verdicts.start_over(),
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
                (detector.look(ranks, Instant::now()), Vec::new())
            }
        };
        orders.into_iter().for_each(|order| self.order(order));
        match (self.state, finding) {
            (State::Running, Some(finding @ Finding::Deadlock(_))) => self.meet_deadlock(finding),
            (State::Running, Some(finding)) => self.output.say(finding),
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
