//! The size of the next team: the process's CPUs and those that it may borrow.
//!
//! In the steady state that is a few reads of shared memory.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use pmrt_control::JobBlock;
use pmrt_control::block::RANK_VARIABLE;
use pmrt_control::daemon::seat::Seat;
use pmrt_control::daemon::{Balance, Role};
use pmrt_control::memory::Segment;
use pmrt_rm::Member;
use pmrt_sched::allocation::{Neighbour, borrowed};

use crate::runtime::Queries;

/// A program that lowers its number of threads for less than this keeps its CPUs.
const LASTING: Duration = Duration::from_millis(100);

struct Job {
    /// What is left when there is no daemon.
    fair_share: usize,
    /// If the job lends: its block, and this rank's place among those of the host.
    lenders: Option<(JobBlock, usize)>,
}

/// `None` leaves the choice to the runtime.
pub fn choose(runtime: &Queries) -> Option<usize> {
    static JOB: OnceLock<Option<Job>> = OnceLock::new();
    let job = JOB.get_or_init(Job::find).as_ref()?;
    let level = (runtime.level)();
    if level > 0 && (runtime.active_level)() >= (runtime.max_active_levels)() {
        return None;
    }
    // The teams around a nested one share the CPUs.
    let siblings =
        (1..=level).map(|level| (runtime.team_size)(level).max(1) as usize).product::<usize>();
    let most = (runtime.max_threads)().max(1) as usize;
    let member = Member::get().or_else(|| Member::get_or_make().ok())?;
    note_ceiling(member, most.saturating_mul(siblings));
    member.keep_enrolled(Role::Runtime, None, None);
    let cpus = match member.seat().use_cpus() {
        0 => job.fair_share,
        own if own >= most * siblings => own,
        own => own + job.loan(member.seat()),
    };
    Some((cpus / siblings).max(1)).filter(|&threads| threads < most)
}

fn note_ceiling(member: &Member, threads: usize) {
    static IS_LOWER: AtomicBool = AtomicBool::new(false);
    static LOWER_SINCE: Mutex<Option<Instant>> = Mutex::new(None);
    let (ceiling, threads) = (&member.seat().ceiling, threads.min(u32::MAX as usize) as u32);
    let stated = ceiling.load(Relaxed);
    if threads == stated && !IS_LOWER.load(Relaxed) {
        return;
    }
    let Ok(mut since) = LOWER_SINCE.try_lock() else { return };
    let is_lower = threads < stated && since.get_or_insert_with(Instant::now).elapsed() < LASTING;
    IS_LOWER.store(is_lower, Relaxed);
    if !is_lower {
        *since = None;
        if ceiling.swap(threads, Relaxed) != threads {
            member.nudge();
        }
    }
}

impl Job {
    fn find() -> Option<Job> {
        let balance = Balance::inherited()?;
        let number = |name| std::env::var(name).ok()?.parse::<usize>().ok();
        let cpus = std::thread::available_parallelism().map_or(1, usize::from);
        let lenders = || {
            let (launcher, block) = pmrt_rm::launcher().filter(|_| balance == Balance::Lend)?;
            let block = Segment::open_in(launcher.0, block).and_then(JobBlock::attach).ok()?;
            let own = block.local_ranks().binary_search(&number(RANK_VARIABLE)?).ok()?;
            Some((block, own))
        };
        let fair_share = cpus / number("MPI_LOCALNRANKS").unwrap_or(1).max(1);
        Some(Job { fair_share: fair_share.max(1), lenders: lenders() })
    }

    fn loan(&self, seat: &Seat) -> usize {
        let Some((block, own)) = &self.lenders else { return 0 };
        let neighbour = |&rank: &usize| {
            let cell = block.rank(rank);
            // A rank that has been woken is no lender, though it has not yet run.
            let is_asleep = cell.door.bell.is_armed() && cell.vigil.pulse().resting > 0;
            Neighbour { cpus: seat.share_of(rank), is_asleep }
        };
        borrowed(block.local_ranks().iter().map(neighbour), *own)
    }
}
