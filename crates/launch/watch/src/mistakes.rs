//! Mistakes that ranks have found in the program: finding their places, and saying each once.

use std::collections::{BTreeMap, HashSet};

use pmrt_job::JobBlock;
use pmrt_job::mistake::{Involved, Mistake, Place, Severity};
use pmrt_job::stack::Stack;
use pmrt_stacks::summary::Summaries;
use pmrt_stacks::{Images, Process};

use super::stacks::member;
use super::wording::printable;

/// Beyond this, mistakes are only counted.
const MOST_REPORTS: usize = 20;

/// Finds the places of one host's ranks.
#[derive(Default)]
pub struct Locator(Images);

impl Locator {
    /// The mistakes that ranks have posted. They stay in their calls until those are located.
    pub fn collect(&mut self, block: &JobBlock) -> Vec<Mistake> {
        let mut found = Vec::new();
        for &rank in block.local_ranks() {
            block.rank(rank).wait_state.mail.lower(|| {
                let mistake = block.mailbox(rank).get();
                found.extend(mistake.map(|mistake| self.locate(block, mistake).0));
            });
        }
        found
    }

    /// Fills in the places on this host, and says whether there were any.
    pub fn locate(&mut self, block: &JobBlock, mut mistake: Mistake) -> (Mistake, bool) {
        let mut has_changed = false;
        for Involved { rank, place, .. } in &mut mistake.calls {
            let rank = *rank as usize;
            if let Place::Recorded { tag, signature } = *place
                && (rank >= block.size() || block.is_local(rank))
            {
                let stack = (rank < block.size()).then(|| self.stack(block, rank, tag, signature));
                (*place, has_changed) = (Place::Known(stack.flatten().unwrap_or_default()), true);
            }
        }
        (mistake, has_changed)
    }

    /// The whole stack while the rank is in the call, and afterwards the one frame that has made it.
    fn stack(&mut self, block: &JobBlock, rank: usize, tag: u32, signature: u64) -> Option<Stack> {
        let (journal, pid) = (block.journal(rank), member(block, rank)?);
        let (call, process) = (journal.find(tag, signature)?, Process::open(pid)?);
        let caller = process.caller(&mut self.0, call.site);
        let threads = pmrt_system::process::threads(pid).into_iter();
        let mut stacks = threads.take(16).map(|thread| process.sample(&mut self.0, thread));
        let is_in_it = |stack: &Stack| match &caller {
            Some(caller) => stack.native.contains(caller),
            None => Summaries::default().of(stack).call.is_some_and(|it| it != "MPI_Finalize"),
        };
        // In Python every call of a kind comes from one address, and only the journal tells them apart.
        let live = (journal.latest() == call).then(|| stacks.find(is_in_it)).flatten();
        let live = live.filter(|_| journal.latest() == call);
        live.or_else(|| {
            // A Fortran call gets its true site as it returns, which may have been just now.
            let site = journal.find(tag, signature).map_or(call.site, |again| again.site);
            Some(Stack { native: vec![process.caller(&mut self.0, site)?], ..Stack::default() })
        })
    }
}

/// The mistakes of a whole job.
#[derive(Default)]
pub struct Mistakes {
    summaries: Summaries,
    /// Those that have places on other hosts, by a number of their own.
    unlocated: BTreeMap<usize, Mistake>,
    heard: usize,
    said: HashSet<(String, Vec<Vec<String>>)>,
}

fn is_located(mistake: &Mistake) -> bool {
    mistake.calls.iter().all(|call| matches!(call.place, Place::Known(_)))
}

/// What is to be done about a mistake.
pub enum Next {
    Nothing,
    Say(String),
    /// Ask all hosts for its places.
    Locate(usize, Mistake),
}

impl Mistakes {
    pub fn hear(&mut self, mistake: Mistake) -> Next {
        if is_located(&mistake) {
            return self.describe(mistake).map_or(Next::Nothing, Next::Say);
        }
        if self.unlocated.values().any(|known| known.headline == mistake.headline)
            || mistake.is_said_once && self.said.contains(&(mistake.headline.clone(), Vec::new()))
        {
            return Next::Nothing;
        }
        self.heard += 1;
        self.unlocated.insert(self.heard, mistake.clone());
        Next::Locate(self.heard, mistake)
    }

    /// A host has filled in its places.
    pub fn hear_places(&mut self, number: usize, located: Mistake) -> Option<String> {
        let mistake = self.unlocated.get_mut(&number)?;
        let known = |(_, new): &(_, Involved)| matches!(new.place, Place::Known(_));
        mistake.calls.iter_mut().zip(located.calls).filter(known).for_each(|(old, new)| *old = new);
        let mistake = is_located(mistake).then(|| self.unlocated.remove(&number))??;
        self.describe(mistake)
    }

    /// What is left to say when the job is over.
    pub fn conclude(&mut self) -> Vec<String> {
        let unlocated = std::mem::take(&mut self.unlocated).into_values();
        let mut texts: Vec<_> = unlocated.filter_map(|mistake| self.describe(mistake)).collect();
        if self.said.len() > MOST_REPORTS {
            texts.push(format!("{} more findings are not shown", self.said.len() - MOST_REPORTS));
        }
        texts
    }

    /// `None` if the like has been said before.
    fn describe(&mut self, mistake: Mistake) -> Option<String> {
        let Mistake { severity, headline, is_said_once, mut calls } = mistake;
        let is_fatal = severity == Severity::Fatal;
        if is_fatal {
            calls.sort_by_key(|call| call.rank);
        }
        let lines = |call: &Involved| match &call.place {
            Place::Known(stack) => self.summaries.of(stack).lines,
            Place::Recorded { .. } => Vec::new(),
        };
        let places: Vec<_> = calls.iter().map(lines).collect();
        let key = if is_said_once || is_fatal { Vec::new() } else { places.clone() };
        if !self.said.insert((headline.clone(), key)) || self.said.len() > MOST_REPORTS {
            return None;
        }
        let kind = if severity == Severity::Warning { "warning" } else { "error" };
        let mut text = format!("{kind}: {}", printable(&headline));
        for (Involved { rank, what, .. }, lines) in calls.iter().zip(places) {
            text += &format!("\n  rank {rank}: {}", printable(what));
            text.extend(lines.iter().map(|line| format!("\n      {}", printable(line))));
        }
        Some(text)
    }
}
