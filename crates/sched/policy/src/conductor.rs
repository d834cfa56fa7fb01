//! Switches a job that spans hosts on all of them at once.
//!
//! A job runs until its turn is used up and somebody waits. It then halts everywhere, and only when all
//! hosts have drained their network and stopped does it give up its place: that is the flush barrier.
//! It queues behind every ticket that its hosts know, and runs again when all of them have room.
//!
//! Hosts make room in the order of tickets, so the job with the lowest always gets to run, and every
//! job comes to have the lowest. There is no master, and jobs that share no host never meet.

use std::time::Duration;

use pmrt_sched_protocol::{Call, Cue, Stance, Terms, Ticket};

use crate::tree::Merge;

impl Merge for Stance {
    /// Hosts that answer different cues have no stance together, and the oldest round shows that.
    fn merge(&mut self, other: Stance) {
        self.round = self.round.min(other.round);
        self.is_ready &= other.is_ready;
        self.is_contended |= other.is_contended;
        self.is_displaced |= other.is_displaced;
        self.is_away |= other.is_away;
        self.latest = self.latest.max(other.latest);
    }
}

/// Times are measured from any fixed instant.
pub struct Conductor {
    cue: Cue,
    /// The answer of all hosts to `cue`.
    stance: Option<Stance>,
    turn: Duration,
    turn_ends: Duration,
}

impl Conductor {
    /// Like a job on one host, it runs from the start.
    pub fn first_cue(job: u64) -> Cue {
        Cue { round: 0, call: Call::Run, ticket: Ticket { number: 0, job } }
    }

    pub fn new(job: u64, terms: Terms, now: Duration) -> Conductor {
        let turn = terms.quantum.duration() * terms.weight.get();
        Conductor { cue: Conductor::first_cue(job), stance: None, turn, turn_ends: now + turn }
    }

    pub fn hear(&mut self, stance: Stance) {
        self.stance = Some(stance).filter(|stance| stance.round == self.cue.round);
    }

    /// When `decide` has something to say without any news.
    pub fn deadline(&self) -> Option<Duration> {
        (self.cue.call == Call::Run && self.stance?.is_contended).then_some(self.turn_ends)
    }

    /// The next cue for all hosts, if it is time for one.
    pub fn decide(&mut self, now: Duration) -> Option<Cue> {
        let stance = self.stance?;
        let must_yield = stance.is_displaced || stance.is_contended && self.turn_ends <= now;
        self.cue.call = match self.cue.call {
            Call::Run if must_yield || stance.is_away => Call::Halt,
            Call::Halt | Call::Queue if stance.is_away => Call::Aside,
            Call::Halt if stance.is_ready => {
                self.cue.ticket.number =
                    stance.latest.max(self.cue.ticket.number).saturating_add(1);
                Call::Queue
            }
            Call::Queue if stance.is_ready => {
                self.turn_ends = now + self.turn;
                Call::Run
            }
            // To fetch a ticket.
            Call::Aside if !stance.is_away => Call::Halt,
            _ => return None,
        };
        self.cue.round += 1;
        self.stance = None;
        Some(self.cue)
    }
}
