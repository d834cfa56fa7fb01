//! The size of the next team: the process's CPUs and those that it may borrow.
//!
//! In the steady state that is a few reads of shared memory.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use pmrt_nanos::Member;
use pmrt_sched_protocol::{Balance, Role};

use crate::loan::Lenders;
use crate::runtime::Queries;

/// A program that lowers its number of threads for less than this keeps its CPUs.
const LASTING: Duration = Duration::from_millis(100);

struct Job {
    /// What is left when there is no daemon.
    fair_share: usize,
    lenders: Option<&'static Lenders>,
}

pub struct Team {
    /// `None` leaves the choice to the runtime.
    pub threads: Option<usize>,
    /// Its threads must enter the body through `loan::settle`.
    pub must_settle: bool,
}

pub fn choose(runtime: &Queries, body: usize, has_clause: bool) -> Option<Team> {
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
    if !has_clause {
        note_ceiling(member, most.saturating_mul(siblings));
    } else if !member.is_tied() {
        return None;
    }
    member.keep_enrolled(Role::Runtime, None, None);
    let (own, lenders) = match member.seat().use_cpus() {
        0 => (job.fair_share, job.lenders.map(|lenders| (lenders, 0))),
        own => (own, job.lenders.map(|lenders| (lenders, most.saturating_sub(own)))),
    };
    let loan = lenders.filter(|_| level == 0).and_then(|(lenders, wanted)| {
        let wanted = if has_clause { 0 } else { wanted };
        lenders.plan(member.seat(), runtime.thread_number, body, own, wanted)
    });
    let threads = ((own + loan.unwrap_or(0)) / siblings).max(1);
    let threads = Some(threads).filter(|&threads| threads < most && !has_clause);
    Some(Team { threads, must_settle: loan.is_some() })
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
            // The region may be the only one. A late answer serves the next.
            let _ = member.await_cycle(LASTING / 4);
        }
    }
}

impl Job {
    fn find() -> Option<Job> {
        let lenders = (Balance::inherited()? == Balance::Lend).then(Lenders::find).flatten();
        let cpus = std::thread::available_parallelism().map_or(1, usize::from);
        let ranks = std::env::var("MPI_LOCALNRANKS").ok().and_then(|ranks| ranks.parse().ok());
        Some(Job { fair_share: cpus.checked_div(ranks.unwrap_or(1)).unwrap_or(1).max(1), lenders })
    }
}
