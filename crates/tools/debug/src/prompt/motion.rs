//! Letting the job run, and deciding when it has stopped again.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use pmrt_debugger::inferior::{Inferior, Stop};
use pmrt_debugger::ranks::{self, Ranks};
use pmrt_job::gate::Oversight;

use super::session::Session;
use super::stride::{Goal, Leg, Legs};
use super::{complain, say};
use crate::protocol::Request;

/// After a rank has stopped at a breakpoint or a signal, how long the next may take to do so too.
const GRACE: Duration = Duration::from_millis(500);
/// Ranks that have all slept in the runtime for this long are taken to be blocked. Between hosts a
/// lost datagram must have been sent again by then.
const STILL: Duration = Duration::from_millis(60);
const STILL_ON_A_NETWORK: Duration = Duration::from_millis(300);
const LOOK: Duration = Duration::from_millis(20);
/// After this a step that some ranks have finished names the others.
const SLOW: Duration = Duration::from_secs(3);
/// How long the gdbs get to say how their ranks have ended.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// Who runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Company {
    /// The ranks in focus, and the others too if `continue` cannot go on without them.
    Gang,
    Focus,
    OneAtATime,
}

/// Why ranks are no longer waited for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Outcome {
    /// Each has ended, or finished its step.
    Done,
    /// Those that have not wait in the runtime.
    Blocked,
    /// By a breakpoint, a signal, a deadlock, the user or the end of the job.
    Stopped,
}

impl Session {
    /// Returns when the job has stopped again, and says whether all ranks have done as they were told.
    pub fn run(&mut self, goal: Goal, focus: &Ranks, company: Company) -> bool {
        let mut movers = self.those(focus.clone(), Inferior::is_live);
        self.deadlock = None;
        self.send(Request::Oversee(Oversight::Computing));
        let outcome = match company {
            Company::OneAtATime if goal != Goal::Other => self.run_in_turn(goal, &movers),
            _ => {
                let outcome = self.run_together(goal, &movers, Legs::new());
                let others = &self.live() - &movers;
                let is_stuck = outcome != Outcome::Stopped && goal == Goal::Continue;
                if is_stuck && company == Company::Gang && !others.is_empty() {
                    let (those, these) = (ranks::name(&others), ranks::name(&movers));
                    let why = if outcome == Outcome::Done { "ended" } else { "come to wait" };
                    say(&format!("Continuing {those} too, since {these} in focus had {why}.\n"));
                    let going = movers.iter().map(|&rank| (rank, Leg::Plain)).collect();
                    movers.extend(&others);
                    self.run_together(goal, &others, going)
                } else {
                    outcome
                }
            }
        };
        self.halt();
        if self.is_ending {
            self.listen_until(Instant::now() + LAST_WORDS, |session| session.live().is_empty());
            self.pass_on_remarks();
            self.mourn();
            return false;
        }
        if let Some(report) = self.deadlock.take() {
            say(&format!("{report}\n"));
        } else if std::mem::take(&mut self.is_interrupted) {
            say("Interrupted.\n");
        } else if outcome == Outcome::Blocked {
            let blocked = self.those(movers.clone(), |one| one.is_live() && one.stops.is_empty());
            say(&format!(
                "Blocked in the runtime: {}; 'why' says for whom.\n",
                ranks::name(&blocked)
            ));
        }
        self.report(&movers);
        outcome == Outcome::Done
    }

    /// `going` has been set off before.
    fn run_together(&mut self, goal: Goal, ranks: &Ranks, mut going: Legs) -> Outcome {
        self.start_own_threads(&(&self.live() - ranks));
        going.extend(self.set_off(goal, ranks));
        self.follow(goal, going, GRACE)
    }

    /// Each rank runs until it is done or blocked, and those that were blocked get further turns.
    fn run_in_turn(&mut self, goal: Goal, ranks: &Ranks) -> Outcome {
        let mut line = VecDeque::from_iter(ranks.iter().copied());
        let (mut spells, mut vain_turns) = (BTreeMap::new(), 0);
        while let Some(rank) = line.pop_front() {
            let alone = Ranks::from([rank]);
            self.start_own_threads(&(&self.live() - &alone));
            let legs = self.set_off(goal, &alone);
            let outcome = self.follow(goal, legs, Duration::ZERO);
            let spell = self.sleeps.get(&rank).map(|sleep| sleep.spell);
            self.stop_ranks(&alone);
            let has_stood_still = spells.insert(rank, spell) == Some(spell);
            match outcome {
                Outcome::Done => vain_turns = 0,
                Outcome::Blocked if self.inferiors[rank].stops.is_empty() => {
                    vain_turns = if has_stood_still { vain_turns + 1 } else { 0 };
                    line.push_back(rank);
                }
                Outcome::Blocked | Outcome::Stopped => return Outcome::Stopped,
            }
            if vain_turns > line.len() {
                return Outcome::Blocked;
            }
        }
        Outcome::Done
    }

    fn follow(&mut self, goal: Goal, mut legs: Legs, grace: Duration) -> Outcome {
        let still = if self.job.is_networked { STILL_ON_A_NETWORK } else { STILL };
        let (mut last_event, mut first_arrival) = (None::<Instant>, None::<Instant>);
        let (mut next_look, mut has_named_the_slow) = (Instant::now() + LOOK, false);
        let mut next_remarks = Instant::now() + GRACE;
        self.sleeps.clear();
        loop {
            let arrived = self.see_to_stops(goal, &mut legs);
            let now = Instant::now();
            first_arrival = first_arrival.or(arrived.first().map(|_| now));
            let is_event =
                |one: &Inferior| goal == Goal::Continue || !one.stops.iter().all(Stop::is_arrival);
            if !self.those(arrived, is_event).is_empty() {
                last_event = Some(now);
            }
            legs.retain(|&rank, _| self.inferiors[rank].is_live());

            let is_blocked =
                |rank| self.sleeps.get(rank).is_some_and(|s| s.until - s.since >= still);
            // Where all run, a standstill is a deadlock or none, and pmrun can tell.
            let awaits_others = legs.len() < self.live().len() || grace.is_zero();
            let is_blocked = awaits_others && legs.keys().all(is_blocked);
            let is_called_off = self.is_interrupted || self.is_ending || self.deadlock.is_some();
            match last_event {
                _ if is_called_off => return Outcome::Stopped,
                Some(at) if legs.is_empty() || is_blocked || now >= at + grace => {
                    return Outcome::Stopped;
                }
                None if legs.is_empty() => return Outcome::Done,
                None if is_blocked => return Outcome::Blocked,
                _ => {}
            }

            // Not at once, or those of different ranks would never meet to be folded.
            if now >= next_remarks {
                next_remarks = now + GRACE;
                self.pass_on_remarks();
            }
            if now >= next_look {
                next_look = now + LOOK;
                if awaits_others {
                    self.send(Request::FeelPulses);
                }
            }
            if first_arrival.is_some_and(|at| last_event.is_none() && now >= at + SLOW)
                && !std::mem::replace(&mut has_named_the_slow, true)
            {
                let slow = ranks::name(&legs.keys().copied().collect());
                complain(format!("waiting for {slow} to finish the step; Ctrl-C interrupts"));
            }
            if self.those(legs.keys().copied(), |one| !one.stops.is_empty()).is_empty() {
                self.listen(next_look - now);
            }
        }
    }
}
