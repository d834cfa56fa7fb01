//! Ranks as the detector sees them, and the ranks of this host seen so.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Deref;
use std::time::Duration;

use pmrt_job::JobBlock;
use pmrt_job::wait_state::{CHANNELS, Pulse};
use pmrt_sched::verdict::Standing;
use serde::{Deserialize, Serialize};

use super::inquiry::Inquiry;
use pmrt_base::process::cpu_time;

/// All ranks of a job, wherever they are.
pub trait Ranks {
    /// `None` while any rank is awake. It is a cue to look, and proves nothing.
    fn stillness(&self) -> Option<Stillness>;
    fn inquire(&mut self);
    /// The answers to the latest inquiry, once every rank has given one.
    fn collection(&mut self) -> Option<Collection>;
    fn announce(&mut self, announcement: Announcement);
}

#[derive(Clone, Copy)]
pub struct Stillness {
    /// Changes when any rank leaves its wait.
    pub stamp: u64,
    /// No bell has been rung. An inquiry rings them all.
    pub is_asleep: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Collection {
    /// These two are in the order of ranks.
    pub standings: Vec<Standing>,
    pub cpu_times: Vec<Duration>,
    /// Wrapping sums, which mean something only over the whole job.
    pub unread: [u64; CHANNELS],
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Announcement {
    Relief,
    Termination,
}

/// One for each rank; `None` for one that has ended.
type Pulses = Vec<Option<Pulse>>;

pub struct LocalRanks<'a> {
    block: Box<dyn Deref<Target = JobBlock> + 'a>,
    /// `None` while any is awake.
    pulses: Option<Pulses>,
    /// With the pulses from just before it was opened.
    inquiry: Option<(Inquiry, Pulses)>,
}

impl<'a> LocalRanks<'a> {
    pub fn new(block: impl Deref<Target = JobBlock> + 'a) -> LocalRanks<'a> {
        LocalRanks { block: Box::new(block), pulses: None, inquiry: None }
    }

    pub fn block(&self) -> &JobBlock {
        &self.block
    }

    /// Call it before the others. `has_ended` says whether a rank has finalized and is gone.
    pub fn observe(&mut self, has_ended: impl Fn(usize) -> bool) {
        let pulse = |&rank: &usize| match self.block.rank(rank).wait_state.pulse() {
            _ if has_ended(rank) => Some(None),
            pulse => (pulse.resting > 0).then_some(Some(pulse)),
        };
        self.pulses = self.block.local_ranks().iter().map(pulse).collect();
    }
}

impl Ranks for LocalRanks<'_> {
    fn stillness(&self) -> Option<Stillness> {
        let (mut hasher, mut is_asleep) = (DefaultHasher::new(), true);
        for (&rank, pulse) in self.block.local_ranks().iter().zip(self.pulses.as_ref()?) {
            (rank, pulse.map(|pulse| (pulse.spell, pulse.resting))).hash(&mut hasher);
            is_asleep &= pulse.is_none() || self.block.rank(rank).door.bell.is_armed();
        }
        Some(Stillness { stamp: hasher.finish(), is_asleep })
    }

    fn inquire(&mut self) {
        self.inquiry = self.pulses.clone().map(|pulses| (Inquiry::open(&self.block), pulses));
    }

    fn collection(&mut self) -> Option<Collection> {
        let (block, (inquiry, pulses)) = (&**self.block, self.inquiry.as_mut()?);
        let ranks = || block.local_ranks().iter().copied().zip(&*pulses);
        if !ranks().all(|(rank, pulse)| pulse.is_none() || inquiry.answer(block, rank).is_some()) {
            return None;
        }
        // All are asked for again, since the last to answer may have woken the first.
        let standing = |(rank, pulse): (usize, &Option<Pulse>)| match pulse {
            None => Some(Standing::Ended),
            Some(_) => inquiry.answer(block, rank).cloned().map(Standing::Waiting),
        };
        let standings = ranks().map(standing).collect::<Option<_>>()?;
        let used = |(rank, _)| block.rank(rank).pid().and_then(cpu_time).unwrap_or_default();
        let cpu_times = ranks().map(used).collect();
        self.inquiry = None;
        Some(Collection { standings, cpu_times, unread: block.unread() })
    }

    fn announce(&mut self, announcement: Announcement) {
        match announcement {
            Announcement::Relief => self.block.announcements().order_relief(),
            Announcement::Termination => self.block.announcements().announce_termination(),
        }
        self.block.rouse_all();
    }
}

/// Adds one host's count of unread messages to that of others.
pub fn add_unread(sum: &mut [u64; CHANNELS], part: [u64; CHANNELS]) {
    sum.iter_mut().zip(part).for_each(|(sum, part)| *sum = sum.wrapping_add(part));
}
