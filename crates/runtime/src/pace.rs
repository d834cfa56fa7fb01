//! Whether a thread that has to wait should spin, yield or sleep.
//!
//! Spinning pays while no other rank needs this CPU. Yielding is the cheapest hand-over among the
//! job's own ranks, but beside a stranger each yield gives away a whole time slice, so one that takes
//! that long makes the whole job shun yields for a while, unless it has its CPUs to itself. With a
//! network, it has to take longer than the job's own computing explains. Sleeping is always safe.
//!
//! Hosts may be containers on one machine, where a rank of another host can need this CPU unseen. So
//! in a job that spans hosts a rank yields where it would spin, and learns from how long that takes.
//! A short wait for its own host is exempt, and makes no system call, until a yield has shown a rival.

use crate::occupancy::job_fills_its_cpus;
use crate::process::Process;
use pmrt_job::gate::Spin;
use pmrt_job::{Phase, RankCell};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

const MICROSECOND: u64 = 1_000;
const MILLISECOND: u64 = 1_000_000;
/// How long to wait awake. Waking a halted CPU can take a fifth of this in a virtual machine.
const PATIENCE: u64 = 250 * MICROSECOND;
/// The same in a job with a network, where a message for a sleeper has to wake two threads in turn.
const PATIENCE_BETWEEN_HOSTS: u64 = 4 * MILLISECOND;
/// How long a wait for the own host is taken to be short.
const LOCAL_PATIENCE: u64 = 50 * MICROSECOND;
/// After this a rank offers its CPUs to borrowers. It spends the rest of its patience on its doorbell.
const LENDERS_PATIENCE: u64 = 10 * MICROSECOND;
/// After this a batch job's rank still spins, but on its doorbell, where it can answer an inquiry.
const BATCH_PATIENCE: u64 = 10 * MILLISECOND;
/// A yield that lasts this long has probably fed somebody a whole time slice.
const SLOW_YIELD: u64 = MILLISECOND;
/// A yield that lasts this long has let somebody else run.
const HAND_OVER: u64 = 5 * MICROSECOND;
/// The most that a rank's own computing can excuse of its yields.
const LONGEST_EXCUSE: u64 = 50 * MILLISECOND;
const SHORTEST_SHUN: u64 = 2 * MILLISECOND;
const LONGEST_SHUN: u64 = 1_000 * MILLISECOND;
/// For so long a rival is taken to be still there. After a context switch every branch is dear.
const RIVAL_STAYS: u64 = 100 * MICROSECOND;
/// A poller is paced once in so many calls that find nothing.
const POLLS_A_LOOK: u32 = 16;
/// A poller that takes longer than this over those is doing work between its calls.
const TIGHT_LOOP: u64 = 32 * MICROSECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Spin,
    Yield,
    Sleep,
}

/// What this process remembers from one wait to the next. These are hints: threads may race on them.
#[derive(Default)]
pub(crate) struct Habits {
    contended: AtomicBool,
    /// Until then a wait yields without a look at the other ranks.
    yields_until: AtomicU64,
    /// Yields in a row that were hand-overs.
    hand_overs: AtomicU32,
    vain_polls: AtomicU32,
    last_paced: AtomicU64,
    tight_since: AtomicU64,
    /// What is left of the time for which yields may last without being held against them.
    excuse: AtomicU64,
    /// Threads in a wait that has outlasted its first polls. They may well share a CPU.
    pub waiters: AtomicU32,
}

/// One stretch of waiting in which nothing has moved.
#[derive(Default)]
pub(crate) struct Patience {
    /// 0 until the first step.
    since: u64,
    /// When the last step was chosen.
    pub now: u64,
}

impl Patience {
    #[inline]
    pub fn next_step(&mut self, process: &Process) -> Step {
        let now = now();
        if process.network().is_some_and(|network| network.was_stirred()) || self.since == 0 {
            self.since = now;
        }
        self.now = now;
        let waited = now - self.since;
        match now < process.habits.yields_until.load(Relaxed) && waited <= PATIENCE {
            true => Step::Yield,
            false => self.look_around(process, waited),
        }
    }

    #[inline(never)]
    fn look_around(&self, process: &Process, waited: u64) -> Step {
        let now = self.now;
        let rival = process.habits.look_for_rival(process);
        let rival = rival
            && (yields_are_shunned(process, now) || !crate::spread::move_if_uneven(process, now));
        if rival || process.habits.waiters.load(Relaxed) > 1 {
            if waited > usual_patience(process, now) || yields_are_shunned(process, now) {
                Step::Sleep
            } else {
                let until = if rival { now + RIVAL_STAYS } else { 0 };
                process.habits.yields_until.store(until, Relaxed);
                Step::Yield
            }
        } else {
            let patience = if process.block().gate().spin() == Spin::Always {
                BATCH_PATIENCE
            } else {
                usual_patience(process, now)
            };
            let patience = if lends_early(process) { LENDERS_PATIENCE } else { patience };
            if waited > patience {
                Step::Sleep
            } else if process.block().local_ranks().len() < process.size()
                && !yields_are_shunned(process, now)
                && (process.network().is_some_and(|network| network.was_listened_to())
                    || process.habits.hand_overs.load(Relaxed) > 0
                    || waited > LOCAL_PATIENCE)
            {
                process.habits.mind_unseen_rival(process, now);
                Step::Yield
            } else {
                Step::Spin
            }
        }
    }
}

impl Habits {
    /// Whether another rank needed this CPU when we last looked.
    #[inline]
    pub fn is_contended(&self) -> bool {
        self.contended.load(Relaxed)
    }

    /// Returns whether it is time to pace the poller.
    #[inline]
    pub fn count_vain_poll(&self) -> bool {
        let polls = self.vain_polls.load(Relaxed).wrapping_add(1);
        self.vain_polls.store(polls, Relaxed);
        polls.is_multiple_of(POLLS_A_LOOK)
    }

    pub fn vain_polls(&self) -> u32 {
        self.vain_polls.load(Relaxed)
    }

    #[inline]
    pub fn forget_vain_polls(&self) {
        self.vain_polls.store(0, Relaxed);
    }

    /// Whether the poller has found nothing for so many calls that its peer seems to be busy.
    pub fn is_poller_tired(&self) -> bool {
        self.vain_polls.load(Relaxed) >= 64 * POLLS_A_LOOK
    }

    /// A poller may be computing between its calls, so it gives way only to a rank that lacks a CPU.
    pub fn pace_poller(&self, process: &Process) -> Step {
        let now = now();
        let loose = now.saturating_sub(self.last_paced.load(Relaxed)) > TIGHT_LOOP;
        self.last_paced.store(now, Relaxed);
        if loose || self.vain_polls.load(Relaxed) == POLLS_A_LOOK {
            self.tight_since.store(now, Relaxed);
        }
        let rival = self.look_for_rival(process);
        let tired = now.saturating_sub(self.tight_since.load(Relaxed)) > PATIENCE;
        if loose {
            Step::Spin
        } else if rival && !tired && !yields_are_shunned(process, now) {
            Step::Yield
        } else if rival || (tired && cpus_are_short(process)) {
            Step::Sleep
        } else {
            Step::Spin
        }
    }

    /// Notes that the CPU was given up until now, which was no work of the poller's.
    pub fn rested(&self) -> u64 {
        let now = now();
        self.last_paced.store(now, Relaxed);
        now
    }

    /// `before` is the time of the call, more or less.
    #[inline]
    pub fn give_way(&self, process: &Process, before: u64) {
        let excuse = self.excuse(process, before);
        process.network().map_or_else(std::thread::yield_now, |network| network.yield_now());
        let after = self.rested();
        self.excuse.store(excuse.saturating_sub(after - before), Relaxed);
        let streak = self.hand_overs.load(Relaxed).saturating_add(1);
        self.hand_overs.store(if after - before > HAND_OVER { streak } else { 0 }, Relaxed);
        if after - before > SLOW_YIELD + excuse {
            self.shun_yields(process, before, after);
        }
    }

    #[cold]
    fn shun_yields(&self, process: &Process, before: u64, after: u64) {
        let record = process.block().yields();
        let until = record.shunned_until.load(Relaxed);
        // Ranks that are still starting take whole time slices too, but not for long.
        let all_have_started = || others(process).all(|cell| cell.phase() != Phase::Launched);
        if before >= until && all_have_started() && !job_fills_its_cpus(process, after) {
            // Another slow yield soon after the last shun means that the stranger is here to stay.
            let last = record.shunned_for.load(Relaxed).min(LONGEST_SHUN);
            let span =
                if before - until < last { (2 * last).min(LONGEST_SHUN) } else { SHORTEST_SHUN };
            record.shunned_for.store(span, Relaxed);
            record.shunned_until.store(after + span, Relaxed);
        }
    }

    /// For how long the job's own ranks may well keep this CPU. They compute about as long as this one.
    /// A stranger that preempts this one is excused with them, which pays only where sleep is dear.
    fn excuse(&self, process: &Process, now: u64) -> u64 {
        if process.network().is_none() || !process.is_crowded() {
            return 0;
        }
        let block = process.block();
        let computed = now.saturating_sub(self.last_paced.load(Relaxed));
        let others = process.size().min(2 * block.local_ranks().len()) / block.cpus().max(1);
        let earned = computed.saturating_mul(2 * others as u64);
        self.excuse.load(Relaxed).saturating_add(earned).min(LONGEST_EXCUSE)
    }

    /// Leaves a CPU that it keeps handing over. Ranks differ in how soon, so that one of two stays.
    fn mind_unseen_rival(&self, process: &Process, now: u64) {
        let hand_overs = self.hand_overs.load(Relaxed) as usize;
        self.contended.store(hand_overs > 0, Relaxed);
        if hand_overs > 4 + 2 * (process.rank() % 8) {
            self.hand_overs.store(0, Relaxed);
            crate::spread::move_from_unseen(process, now);
        }
    }

    /// Whether another rank of the job is awake and was last seen on this CPU.
    fn look_for_rival(&self, process: &Process) -> bool {
        let cpu = crate::spread::note_cpu(process);
        let may_be_here =
            |theirs: Option<u32>| theirs.map_or(process.is_crowded(), |_| theirs == cpu);
        let rival = cpus_of_the_awake(process).any(may_be_here);
        self.contended.store(rival, Relaxed);
        rival
    }
}

/// With other hosts it would leave the sockets to the network thread.
fn lends_early(process: &Process) -> bool {
    process.block().gate().has_borrowers() && process.block().local_ranks().len() == process.size()
}

/// Keeps a rank that lends early awake for as long as any other, while it `is_waiting`, unless a
/// borrower's thread takes its CPU.
pub(crate) fn stand_aside(process: &Process, is_waiting: impl Fn() -> bool) {
    let since = now();
    let is_in_time = |now| now - since < PATIENCE && !yields_are_shunned(process, now);
    while lends_early(process)
        && !process.habits.is_contended()
        && is_waiting()
        && is_in_time(now())
    {
        process.habits.give_way(process, now());
    }
}

fn usual_patience(process: &Process, now: u64) -> u64 {
    if process.network().is_some() && !yields_are_shunned(process, now) {
        PATIENCE_BETWEEN_HOSTS
    } else {
        PATIENCE
    }
}

fn yields_are_shunned(process: &Process, now: u64) -> bool {
    now < process.block().yields().shunned_until.load(Relaxed)
}

fn cpus_are_short(process: &Process) -> bool {
    (process.is_crowded() || process.endpoints().has_connected())
        && cpus_of_the_awake(process).nth(process.block().cpus() - 1).is_some()
}

/// Where each process was last seen that is awake on this host, and of this job or connected to it.
pub(crate) fn cpus_of_the_awake(process: &Process) -> impl Iterator<Item = Option<u32>> {
    let cpu = |cell: &RankCell| is_awake(cell).then(|| cell.door.cpu());
    let connected = process.endpoints().all_connected().into_iter();
    let connected = connected.filter(|other| !other.has_ended());
    others(process).filter_map(cpu).chain(connected.filter_map(move |other| cpu(other.cell()?)))
}

pub(crate) fn others(process: &Process) -> impl Iterator<Item = &RankCell> {
    process.neighbours().iter().copied()
}

fn is_awake(cell: &RankCell) -> bool {
    !cell.door.bell.is_armed() && cell.phase() != Phase::Left
}

/// Nanoseconds on the clock that all processes of the host share.
pub(crate) fn now() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call fills `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
