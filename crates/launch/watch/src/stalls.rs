//! Hangs that are no standstill of the whole job: a cycle among some ranks while others compute, and
//! ranks that poll for what never comes. Neither is proof, so both are suspicions.
//!
//! Each host finds its ranks that have not moved for a while, and pmrun judges them together.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use pmrt_job::gate::Oversight;
use pmrt_job::wait_report::{Need, Wait};
use pmrt_job::{JobBlock, Phase};
use pmrt_sched::tree::HostId;
use pmrt_sched::verdict::Standing;
use pmrt_stacks::{Images, Owner};

use super::detector::{Finding, SUSPICION};
use super::graph::awaited_for;
use super::inquiry::Inquiry;
use super::report::Report;
use super::stacks::{Position, Sample, Snapshot, member};
use super::wording;

/// A rank that has not polled for so long has stopped doing so.
const POLLING_GAP: Duration = Duration::from_secs(2);
/// A rank that polls is sampled so often, once a look, to tell whether it computes in between...
const SAMPLES: usize = 9;
/// ...which it does not if so many samples find it in the runtime or asleep.
const IDLE_SAMPLES: usize = 4;
const SAMPLES_A_LOOK: usize = 32;

/// Finds the stalled ranks of one host.
pub struct StallWatch {
    patience: Duration,
    ranks: BTreeMap<usize, Track>,
    images: Images,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mark {
    Busy,
    /// With the count that changes when it gets up, or when a poll finds something.
    Resting(u32),
    Polling(u32),
}

struct Track {
    mark: Mark,
    since: Instant,
    /// Its count of vain polls, and when that last changed.
    polls: (u32, Instant),
    samples: usize,
    idle_samples: Vec<Sample>,
    /// Once it has been looked into: where it is, if it is stalled.
    finding: Option<Option<Position>>,
}

fn patience(abort_after: Option<Duration>) -> Duration {
    abort_after.map_or(SUSPICION, |limit| limit.min(SUSPICION))
}

impl StallWatch {
    pub fn new(abort_after: Option<Duration>) -> StallWatch {
        let (ranks, images) = Default::default();
        StallWatch { patience: patience(abort_after), ranks, images }
    }

    /// The stalled ranks, if they are others than before.
    pub fn look(&mut self, block: &JobBlock, now: Instant) -> Option<Snapshot> {
        let (mut has_changed, mut resting, mut polling) = (false, Vec::new(), Vec::new());
        for &rank in block.local_ranks() {
            let track =
                self.ranks.entry(rank).or_insert_with(|| Track::new(Mark::Busy, (0, now), now));
            let mark = track.next_mark(block, rank, now);
            if mark != track.mark {
                has_changed |= matches!(track.finding, Some(Some(_)));
                *track = Track::new(mark, track.polls, now);
            }
            match mark {
                _ if track.finding.is_some() || now - track.since < self.patience => {}
                Mark::Resting(_) => resting.push(rank),
                Mark::Polling(_) => polling.push(rank),
                Mark::Busy => {}
            }
        }
        let mut answers = Inquiry::ask(block, &resting);
        for rank in resting {
            let position = answers.remove(&rank).map(Position::Waiting);
            has_changed |= position.is_some();
            self.ranks.entry(rank).and_modify(|track| track.finding = Some(position));
        }
        // While one rank here moves, the others may well poll.
        let moves = |(&rank, track): (&usize, &Track)| {
            (track.mark == Mark::Busy || now - track.since < self.patience)
                && block.rank(rank).phase() != Phase::Left
        };
        if !polling.is_empty() && !self.ranks.iter().any(moves) {
            for rank in polling.into_iter().take(SAMPLES_A_LOOK) {
                let sample =
                    member(block, rank).and_then(|pid| Sample::take(pid, &mut self.images));
                self.ranks.entry(rank).and_modify(|track| has_changed |= track.add(sample));
            }
        }
        let stalled = |(&rank, track): (&usize, &Track)| Some((rank, track.finding.clone()??));
        has_changed.then(|| Snapshot {
            size: block.size(),
            ranks: self.ranks.iter().filter_map(stalled).collect(),
        })
    }
}

impl Track {
    fn new(mark: Mark, polls: (u32, Instant), since: Instant) -> Track {
        Track { mark, since, polls, samples: 0, idle_samples: Vec::new(), finding: None }
    }

    fn next_mark(&mut self, block: &JobBlock, rank: usize, now: Instant) -> Mark {
        let state = &block.rank(rank).wait_state;
        let (pulse, (run, polls)) = (state.pulse(), state.vain_polls());
        if polls != self.polls.0 {
            self.polls = (polls, now);
        }
        match () {
            _ if block.gate().oversight() != Oversight::None => Mark::Busy,
            _ if pulse.resting > 0 => Mark::Resting(pulse.spell),
            _ if polls != 0 && now - self.polls.1 < POLLING_GAP => Mark::Polling(run),
            _ => Mark::Busy,
        }
    }

    /// Returns whether that has shown the rank to be stalled.
    fn add(&mut self, sample: Option<Sample>) -> bool {
        let is_in_runtime = |sample: &Sample| {
            sample.stack.native.iter().any(|frame| Owner::of_frame(frame) == Owner::Runtime)
        };
        self.samples += 1;
        self.idle_samples.extend(sample.filter(|it| it.is_asleep || is_in_runtime(it)));
        if self.idle_samples.len() == IDLE_SAMPLES {
            let telling = self.idle_samples.drain(..).max_by_key(is_in_runtime);
            self.finding = Some(telling.map(|sample| Position::Polling(sample.stack)));
        } else if self.samples == SAMPLES {
            self.finding = Some(None);
        }
        matches!(self.finding, Some(Some(_)))
    }
}

/// Judges the stalled ranks of all hosts.
pub struct Stalls {
    abort_after: Option<Duration>,
    hosts: BTreeMap<HostId, Snapshot>,
    has_news: bool,
    /// Since when there has been a suspicion, and its text.
    suspicion: Option<(Instant, String)>,
    has_reported: bool,
}

impl Stalls {
    pub fn new(abort_after: Option<Duration>) -> Stalls {
        Stalls {
            abort_after,
            hosts: BTreeMap::new(),
            has_news: false,
            suspicion: None,
            has_reported: false,
        }
    }

    pub fn hear(&mut self, from: HostId, stalled: Snapshot) {
        self.hosts.insert(from, stalled);
        self.has_news = true;
    }

    pub fn look(&mut self, has_ended: impl Fn(usize) -> bool, now: Instant) -> Option<Finding> {
        let waited = patience(self.abort_after);
        if std::mem::take(&mut self.has_news) {
            let mut all = Snapshot::default();
            self.hosts.values().for_each(|host| all.merge(host.clone()));
            let since = self.suspicion.take().map_or(now, |(since, _)| since);
            self.suspicion = suspect(&all, has_ended, waited).map(|text| (since, text));
        }
        let (since, text) = self.suspicion.as_ref()?;
        if self.abort_after.is_some_and(|limit| now - *since + waited >= limit) {
            return Some(Finding::Abandoned(text.clone()));
        }
        (!std::mem::replace(&mut self.has_reported, true)).then(|| Finding::Suspicion(text.clone()))
    }
}

fn suspect(
    stalled: &Snapshot,
    has_ended: impl Fn(usize) -> bool,
    waited: Duration,
) -> Option<String> {
    let seconds = waited.as_secs_f64();
    if (0..stalled.size).all(|rank| stalled.ranks.contains_key(&rank) || has_ended(rank)) {
        // If all wait, the detector has more to say.
        let polls = stalled.ranks.values().any(|position| matches!(position, Position::Polling(_)));
        return polls
            .then(|| format!("every rank has only polled or waited for {seconds} s, and nothing has moved{stalled}"));
    }
    let standings = waiting_only_for_each_other(stalled.standings());
    let mut report = Report::new(&standings, Default::default());
    // They would take the ranks that compute for missing.
    report.hints.clear();
    let stuck: Vec<_> =
        (0..stalled.size).filter(|&rank| standings[rank] != Standing::Busy).collect();
    let who = wording::ranks_with(
        &stuck,
        "has waited only for itself",
        "have waited only for each other",
    );
    (!report.cycle.is_empty()).then(|| format!("{who} for {seconds} s, while others run{report}"))
}

/// Leaves the largest set of ranks of which no other rank could wake one.
fn waiting_only_for_each_other(mut standings: Vec<Standing>) -> Vec<Standing> {
    let wakers = |standing: &Standing| {
        let report = standing.report().filter(|it| !it.uncertain && it.pending_io == 0)?;
        let of_need = |wait: &Wait, need: &Need| match need {
            Need::Collective { comm } | Need::Started { comm, .. } => {
                comm.members.iter().map(|rank| rank as usize).collect()
            }
            Need::SmsBarrier { .. } => (0..standings.len()).collect(),
            need => awaited_for(wait, need, &standings),
        };
        let mut wakers = Vec::new();
        for wait in &report.waits {
            (!wait.needs.is_empty() && wait.omitted == 0 && !wait.lacks_credit).then_some(())?;
            for need in &wait.needs {
                // A wildcard names nobody, and anybody will do.
                wakers.extend(Some(of_need(wait, need)).filter(|ranks| !ranks.is_empty())?);
            }
        }
        (report.waits.len() == report.reporters).then_some(wakers)
    };
    let mut wakers: Vec<_> = standings.iter().map(wakers).collect();
    loop {
        let is_free = |rank: usize| wakers.get(rank).is_none_or(Option::is_none);
        let may_wake = |&rank: &usize| wakers[rank].iter().flatten().any(|&waker| is_free(waker));
        let freed: Vec<_> = (0..wakers.len()).filter(may_wake).collect();
        if freed.is_empty() {
            break;
        }
        freed.into_iter().for_each(|rank| wakers[rank] = None);
    }
    let free = standings.iter_mut().zip(wakers).filter(|(_, wakers)| wakers.is_none());
    free.for_each(|(standing, _)| *standing = Standing::Busy);
    standings
}
