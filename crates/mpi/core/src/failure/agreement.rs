//! Agreement among processes that may fail: a state machine that does no I/O and has no clock.
//!
//! Each member offers its value to the *coordinator*, the first member that it does not know to have
//! failed. The coordinator decides once it has heard from all that live, and tells them. A member that
//! has decided answers whoever still offers or asks, so a new coordinator learns of any decision that
//! has reached a survivor. Nothing is taken from a member that is known to have failed: a decision
//! that is still on its way from there could contradict the new coordinator's.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// Each member's value, or none for one that has failed.
pub(crate) type Decision = Arc<[Option<Vec<u8>>]>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Message {
    Offer(Vec<u8>),
    /// From a coordinator that has taken over.
    Ask,
    Decide(Vec<Option<Vec<u8>>>),
}

/// Each message with the members to which it goes.
pub(crate) type Outbox = Vec<(Vec<usize>, Message)>;

pub(crate) struct Agreement {
    me: usize,
    failed: Vec<bool>,
    values: Vec<Option<Vec<u8>>>,
    /// How many that live have not offered.
    missing: usize,
    /// Those that expect to hear of a decision from here.
    waiting: Vec<usize>,
    /// The one that this member has last turned to.
    coordinator: Option<usize>,
    decision: Option<Decision>,
}

impl Agreement {
    /// `failed` has an entry for each member.
    pub fn new(me: usize, mine: Vec<u8>, failed: Vec<bool>, out: &mut Outbox) -> Agreement {
        let mut values = vec![None; failed.len()];
        values[me] = Some(mine);
        let missing = failed.iter().filter(|&&has_failed| !has_failed).count() - 1;
        let (waiting, coordinator, decision) = Default::default();
        let mut agreement =
            Agreement { me, failed, values, missing, waiting, coordinator, decision };
        agreement.advance(out);
        agreement
    }

    pub fn decision(&self) -> Option<&Decision> {
        self.decision.as_ref()
    }

    pub fn hear(&mut self, from: usize, message: Message, out: &mut Outbox) {
        match (message, &self.decision) {
            _ if self.failed.get(from).is_none_or(|&has_failed| has_failed) => {}
            (Message::Decide(_), Some(_)) => {}
            (_, Some(decision)) => out.push((vec![from], Message::Decide(decision.to_vec()))),
            (Message::Decide(decision), None) => self.decide(decision, out),
            (Message::Ask, None) => self.waiting.push(from),
            (Message::Offer(value), None) => {
                self.waiting.push(from);
                self.missing -= usize::from(self.values[from].replace(value).is_none());
                self.advance(out);
            }
        }
    }

    pub fn hear_of_failure(&mut self, member: usize, out: &mut Outbox) {
        if !std::mem::replace(&mut self.failed[member], true) && self.decision.is_none() {
            self.missing -= usize::from(self.values[member].take().is_none());
            self.advance(out);
        }
    }

    fn others(&self) -> impl Iterator<Item = usize> {
        (0..self.failed.len()).filter(|&member| member != self.me && !self.failed[member])
    }

    fn advance(&mut self, out: &mut Outbox) {
        let first = self.failed.iter().position(|&has_failed| !has_failed).unwrap_or(self.me);
        if self.coordinator.replace(first) != Some(first) {
            if first != self.me {
                out.push((
                    vec![first],
                    Message::Offer(self.values[self.me].clone().unwrap_or_default()),
                ));
            } else if first > 0 {
                let silent = self.others().filter(|&member| self.values[member].is_none());
                out.push((silent.collect(), Message::Ask));
            }
        }
        if first == self.me && self.missing == 0 {
            let values = std::mem::take(&mut self.values);
            self.decide(values, out);
        }
    }

    fn decide(&mut self, decision: Vec<Option<Vec<u8>>>, out: &mut Outbox) {
        let waiting = std::mem::take(&mut self.waiting);
        let to = if self.coordinator == Some(self.me) { self.others().collect() } else { waiting };
        self.values = Vec::new();
        self.decision = Some(decision.as_slice().into());
        out.push((to, Message::Decide(decision)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::VecDeque;

    /// Members begin, hear messages and learn of failures in any order. A link keeps its order, and one
    /// from a failed member loses any part of its end.
    struct World {
        members: Vec<Option<Agreement>>,
        dead: Vec<bool>,
        /// What each member knows of that.
        known: Vec<Vec<bool>>,
        links: Vec<Vec<VecDeque<Message>>>,
    }

    enum Step {
        Begin(usize),
        Deliver(usize, usize),
        Learn(usize, usize),
    }

    impl World {
        fn steps(&self) -> Vec<Step> {
            let mut steps = Vec::new();
            for to in (0..self.dead.len()).filter(|&member| !self.dead[member]) {
                let has_begun = self.members[to].is_some();
                steps.extend((!has_begun).then_some(Step::Begin(to)));
                for from in 0..self.dead.len() {
                    let has_mail = has_begun && !self.links[from][to].is_empty();
                    steps.extend(has_mail.then_some(Step::Deliver(from, to)));
                    let is_news = self.dead[from] && !self.known[to][from];
                    steps.extend(is_news.then_some(Step::Learn(from, to)));
                }
            }
            steps
        }

        fn take(&mut self, step: &Step) {
            let mut out = Outbox::new();
            let (Step::Begin(me) | Step::Deliver(_, me) | Step::Learn(_, me)) = *step;
            match (step, &mut self.members[me]) {
                (Step::Begin(_), member) => {
                    let failed = self.known[me].clone();
                    *member = Some(Agreement::new(me, vec![me as u8], failed, &mut out));
                }
                (&Step::Deliver(from, _), member) => {
                    let message = self.links[from][me].pop_front().unwrap();
                    member.as_mut().unwrap().hear(from, message, &mut out);
                }
                (&Step::Learn(dead, _), member) => {
                    self.known[me][dead] = true;
                    member.iter_mut().for_each(|it| it.hear_of_failure(dead, &mut out));
                }
            }
            for (receivers, message) in out {
                receivers.iter().for_each(|&to| self.links[me][to].push_back(message.clone()));
            }
        }
    }

    /// Kills a member at each of the steps `kills`. Returns how many steps were taken.
    fn run(seed: u64, size: usize, kills: &[usize]) -> usize {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut world = World {
            members: (0..size).map(|_| None).collect(),
            dead: vec![false; size],
            known: vec![vec![false; size]; size],
            links: vec![vec![VecDeque::new(); size]; size],
        };
        let mut taken = 0;
        loop {
            for _ in kills.iter().filter(|&&step| step == taken) {
                let living: Vec<_> = (0..size).filter(|&member| !world.dead[member]).collect();
                // The coordinator, every other time.
                let victim = living[if random.bool() { 0 } else { random.usize(..living.len()) }];
                world.dead[victim] = true;
                for link in &mut world.links[victim] {
                    link.truncate(random.usize(..=link.len()));
                }
            }
            let steps = world.steps();
            let Some(step) = random.choice(&steps) else { break };
            world.take(step);
            taken += 1;
        }
        let survivors: Vec<_> = (0..size).filter(|&member| !world.dead[member]).collect();
        let decision = |member: usize| world.members[member].as_ref()?.decision().cloned();
        let agreed = decision(survivors[0]).unwrap_or_else(|| panic!("{seed} {kills:?}: a hang"));
        for member in survivors {
            assert_eq!(decision(member).as_ref(), Some(&agreed), "{seed} {kills:?}");
            assert_eq!(agreed[member], Some(vec![member as u8]), "{seed} {kills:?}");
        }
        taken
    }

    #[test]
    fn survivors_decide_alike_whoever_fails_at_whichever_step() {
        for seed in 0..60 {
            let size = 3 + seed as usize % 4;
            let steps = run(seed, size, &[]);
            assert_eq!(steps, size + 2 * (size - 1), "two messages for each member but the first");
            for first in 0..=steps {
                for second in first..=run(seed, size, &[first]) {
                    run(seed, size, &[first, second]);
                    run(seed, size + 2, &[first, second, second + seed as usize % 9, second + 12]);
                }
            }
        }
    }
}
