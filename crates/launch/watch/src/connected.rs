//! The ranks of a job on one host, together with those of the jobs that are connected to it there.
//!
//! The jobs are found from the ranks' answers, each of which names those that could wake it. Their
//! ranks are numbered through, after the own ones. Of several pmruns the eldest judges.

use std::hash::{DefaultHasher, Hash, Hasher};

use pmrt_job::family::ConnectedJob;
use pmrt_job::memory::Segment;
use pmrt_job::{JobBlock, Phase};
use pmrt_sched::verdict::Standing;
use pmrt_system::process::{Stat, State};

use super::ranks::{Announcement, Collection, LocalRanks, Ranks, Stillness, add_unread};
use super::wording;

pub struct ConnectedRanks<'a> {
    /// The own job first. Each has its answers to the latest inquiry, once those are complete.
    jobs: Vec<(LocalRanks<'a>, Option<Collection>)>,
}

impl<'a> ConnectedRanks<'a> {
    pub fn new(block: &'a JobBlock) -> ConnectedRanks<'a> {
        ConnectedRanks { jobs: vec![(LocalRanks::new(block), None)] }
    }

    /// As [`LocalRanks::observe`], which `has_ended` is for.
    pub fn observe(&mut self, has_ended: impl Fn(usize) -> bool) {
        self.jobs[0].0.observe(has_ended);
        let (own, is_awake) = (self.jobs[0].0.block(), self.jobs[0].0.stillness().is_none());
        // A rank that has died is about to end the whole, with a better report than a verdict's.
        let counts_the_dead = own.family().is_ending();
        let ended = |block: &JobBlock| -> Vec<bool> {
            let cells = block.ranks().iter();
            let may_count =
                cells.map(|cell| (cell, counts_the_dead || cell.phase() == Phase::Left));
            may_count.map(|(cell, counts)| counts && cell.pid().is_some_and(is_gone)).collect()
        };
        let mut is_outdated = is_awake;
        for (job, _) in self.jobs.iter_mut().skip(1).filter(|_| !is_awake) {
            let ended = ended(job.block());
            is_outdated |= !ended.contains(&false);
            job.observe(|rank| ended[rank]);
        }
        if is_outdated {
            self.number(false);
            self.jobs.truncate(1);
        }
    }

    /// Says whose the ranks beyond the own ones are.
    pub fn legend(&self) -> String {
        let (mut text, mut first) = (String::new(), self.jobs[0].0.block().size());
        for block in self.blocks().skip(1) {
            let ranks = wording::ranks(&Vec::from_iter(first..first + block.size()));
            let name = block.ranks().iter().find_map(|cell| {
                std::fs::read_to_string(format!("/proc/{}/comm", cell.pid()?)).ok()
            });
            let name = name.map(|name| format!(" ({})", name.trim_end())).unwrap_or_default();
            let kind = if block.family().is_spawned() { "spawned" } else { "connected" };
            text += &format!("\n  {kind} job {}{name} is counted as {ranks}", block.job());
            first += block.size();
        }
        text
    }

    fn blocks(&self) -> impl Iterator<Item = &JobBlock> {
        self.jobs.iter().map(|(job, _)| job.block())
    }

    fn number(&self, is_joint: bool) {
        let mut first = 0;
        for block in self.blocks().filter(|_| self.jobs.len() > 1) {
            block.family().number_from(is_joint.then_some(first));
            first += block.size() as u32;
        }
    }

    /// Returns whether the job is one of those that are asked, from now on.
    fn include(&mut self, job: ConnectedJob) -> bool {
        let (token, Some((pid, fd))) = (job.unique_id, job.holder) else { return false };
        if self.blocks().any(|block| block.token().0 == token) {
            return true;
        }
        let block = Segment::open_in(pid, fd).and_then(JobBlock::attach).ok();
        // A job on several hosts has another name than its block's.
        let job = block
            .filter(|block| block.token().0 == token)
            .map(|block| (LocalRanks::new(Box::new(block)), None));
        job.map(|job| self.jobs.push(job)).is_some()
    }
}

impl Ranks for ConnectedRanks<'_> {
    fn stillness(&self) -> Option<Stillness> {
        let born = self.jobs[0].0.block().family().born();
        let has_launcher = |block: &JobBlock| block.rank(0).pid() != Some(block.maker());
        if self.blocks().any(|block| block.family().born() < born && has_launcher(block)) {
            return None;
        }
        let (mut hasher, mut is_asleep) = (DefaultHasher::new(), true);
        for (job, _) in &self.jobs {
            let stillness = job.stillness()?;
            stillness.stamp.hash(&mut hasher);
            is_asleep &= stillness.is_asleep;
        }
        Some(Stillness { stamp: hasher.finish(), is_asleep })
    }

    fn inquire(&mut self) {
        self.number(true);
        for (job, answers) in &mut self.jobs {
            *answers = None;
            job.inquire();
        }
    }

    fn collection(&mut self) -> Option<Collection> {
        for (job, answers) in self.jobs.iter_mut().filter(|(_, answers)| answers.is_none()) {
            *answers = Some(job.collection()?);
        }
        self.number(false);
        let (mut whole, asked) = (Collection::default(), self.jobs.len());
        for part in self.jobs.iter_mut().filter_map(|(_, answers)| answers.take()) {
            whole.standings.extend(part.standings);
            whole.cpu_times.extend(part.cpu_times);
            add_unread(&mut whole.unread, part.unread);
        }
        for standing in &mut whole.standings {
            if let Standing::Waiting(report) = standing {
                report.connected.retain(|&job| !self.include(job));
            }
        }
        // With a further job the stamp changes, and all are asked anew.
        (self.jobs.len() == asked).then_some(whole)
    }

    fn announce(&mut self, announcement: Announcement) {
        self.jobs.iter_mut().for_each(|(job, _)| job.announce(announcement));
    }
}

fn is_gone(pid: u32) -> bool {
    Stat::of(pid).is_none_or(|stat| stat.state == State::Ended)
}
