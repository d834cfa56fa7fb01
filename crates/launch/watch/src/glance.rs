//! One short look at all ranks of a job, for `pmrt why`.

use std::time::{Duration, Instant};

use anyhow::Result;
use pmrt_job::wait_state::CHANNELS;
use pmrt_job::{JobBlock, Phase};
use pmrt_sched::verdict::Standing;
use pmrt_sched_protocol::{JobState, JobStatus, RankState};
use pmrt_stacks::{Images, Process};
use serde::{Deserialize, Serialize};

use super::inquiry::Inquiry;
use super::ranks::add_unread;
use super::stacks::{SAMPLING, Sample};
use pmrt_base::process::cpu_time;
use pmrt_daemon::query::{self, Question};
use pmrt_daemon::session::inspect;

/// How long it lasts unless every rank answers, so that a rank's work shows.
pub const LOOK: Duration = Duration::from_millis(100);

#[derive(Serialize, Deserialize)]
pub struct Glance {
    /// As it was afterwards.
    pub status: JobStatus,
    /// One for each rank; `None` for those of a host that was not heard.
    pub sightings: Vec<Option<Sighting>>,
    pub unread: [u64; CHANNELS],
}

#[derive(Serialize, Deserialize)]
pub struct Sighting {
    pub standing: Standing,
    pub before: Reading,
    pub after: Reading,
    /// If it does not wait in the runtime.
    pub sample: Option<Sample>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Reading {
    pub spell: u32,
    pub cpu_time: Option<Duration>,
}

impl Glance {
    /// Every host's look has ended when this returns.
    pub fn at(job: pmrt_job::JobId) -> Result<Glance> {
        let (status, block) = inspect(job)?;
        // Under Yama only pmrun may read the stacks.
        let is_hidden = || {
            status
                .ranks
                .iter()
                .find_map(|rank| rank.pid)
                .is_some_and(|pid| Process::open(pid).is_none())
        };
        if !status.spans_hosts() && (status.state == JobState::Suspended || !is_hidden()) {
            return Glance::at_this_host(job);
        }
        let sightings = (0..block.size()).map(|_| None).collect();
        let mut whole = Glance { status, sightings, unread: Default::default() };
        for part in query::ask::<Glance>(whole.status.id, Question::Glance)? {
            whole.status.absorb(part.status);
            add_unread(&mut whole.unread, part.unread);
            let pairs = whole.sightings.iter_mut().zip(part.sightings);
            pairs.for_each(|(known, seen)| *known = known.take().or(seen));
        }
        Ok(whole)
    }

    pub fn at_this_host(job: pmrt_job::JobId) -> Result<Glance> {
        let (earlier, block) = inspect(job)?;
        let read = |status: &JobStatus, rank: usize| Reading {
            spell: block.rank(rank).wait_state.pulse().spell,
            cpu_time: status.ranks.get(rank).and_then(|rank| rank.pid).and_then(cpu_time),
        };
        let before: Vec<_> = block.local_ranks().iter().map(|&rank| read(&earlier, rank)).collect();
        let standings = collect(&block, &earlier);
        let (status, _) = inspect(job)?;
        let mut sightings: Vec<_> = (0..block.size()).map(|_| None).collect();
        let (mut images, start) = (Images::default(), Instant::now());
        for ((&rank, before), standing) in block.local_ranks().iter().zip(before).zip(standings) {
            let (after, pid) = (read(&status, rank), status.ranks.get(rank).and_then(|it| it.pid));
            let is_wanted = standing == Standing::Busy && start.elapsed() < SAMPLING / 2;
            let sample = pid.filter(|_| is_wanted).and_then(|pid| Sample::take(pid, &mut images));
            sightings[rank] = Some(Sighting { standing, before, after, sample });
        }
        Ok(Glance { status, sightings, unread: block.unread() })
    }

    pub fn standings(&self) -> Vec<Standing> {
        let standing = |seen: &Option<Sighting>| {
            seen.as_ref().map_or(Standing::Busy, |seen| seen.standing.clone())
        };
        self.sightings.iter().map(standing).collect()
    }
}

pub(crate) fn collect(block: &JobBlock, status: &JobStatus) -> Vec<Standing> {
    let has_ended = |rank: usize| {
        block.rank(rank).phase() == Phase::Left
            && status.ranks.get(rank).is_some_and(|rank| rank.state == RankState::Absent)
    };
    let (mut inquiry, deadline) = (Inquiry::open(block), Instant::now() + LOOK);
    loop {
        let standing = |&rank: &usize| match has_ended(rank) {
            true => Standing::Ended,
            false => inquiry.answer(block, rank).cloned().map_or(Standing::Busy, Standing::Waiting),
        };
        let standings: Vec<_> = block.local_ranks().iter().map(standing).collect();
        if !standings.contains(&Standing::Busy) || Instant::now() >= deadline {
            return standings;
        }
        std::thread::sleep(LOOK / 20);
    }
}
