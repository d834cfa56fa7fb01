//! Borrowing the CPUs of ranks that sleep in MPI, and putting workers on them.
//!
//! The kernel can take tens of milliseconds to move a thread to an idle CPU. So the body of a region
//! is entered through [`settle`], where each borrowed worker binds itself to its CPU. Only the
//! outermost regions of one thread borrow, so one plan is enough.

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};

use pmrt_job::JobBlock;
use pmrt_job::block::RANK_VARIABLE;
use pmrt_job::memory::Segment;
use pmrt_nanos::Member;
use pmrt_sched::allocation::{Neighbour, borrowed};
use pmrt_sched_protocol::CpuSet;
use pmrt_sched_protocol::seat::{CpuOwner, Seat};

use crate::runtime::Query;

/// What the workers of the current region are to know. The runtime's fork publishes it.
struct Plan {
    body: AtomicUsize,
    /// The threads from this number on are borrowed.
    own: AtomicUsize,
    count: AtomicUsize,
    cpus: [AtomicU32; CpuSet::CAPACITY],
}

static PLAN: Plan = Plan {
    body: AtomicUsize::new(0),
    own: AtomicUsize::new(0),
    count: AtomicUsize::new(0),
    cpus: [const { AtomicU32::new(0) }; CpuSet::CAPACITY],
};
/// The thread that borrows, and its runtime's `omp_get_thread_num`.
static BORROWER: OnceLock<(libc::pthread_t, Query)> = OnceLock::new();

thread_local! {
    /// The neighbour's CPU to which this thread has bound itself.
    static AWAY: Cell<Option<usize>> = const { Cell::new(None) };
}

pub struct Lenders {
    block: JobBlock,
    rank: usize,
}

impl Lenders {
    pub fn find() -> Option<&'static Lenders> {
        static FOUND: OnceLock<Option<Lenders>> = OnceLock::new();
        let find = || {
            let (launcher, block) = pmrt_nanos::launcher()?;
            let block = Segment::open_in(launcher.0, block).and_then(JobBlock::attach).ok()?;
            block.gate().announce_borrower();
            Some(Lenders { block, rank: std::env::var(RANK_VARIABLE).ok()?.parse().ok()? })
        };
        FOUND.get_or_init(find).as_ref()
    }

    /// Plans an outermost region with this `body`, and up to `wanted` CPUs beyond the process's
    /// `own`. Returns how many it has borrowed, or `None` if this thread may not.
    pub fn plan(
        &self,
        seat: &Seat,
        thread_number: Query,
        body: usize,
        own: usize,
        wanted: usize,
    ) -> Option<usize> {
        // SAFETY: the call takes nothing.
        let caller = (unsafe { libc::pthread_self() }, thread_number);
        let borrower = BORROWER.get_or_init(|| caller);
        if borrower.0 != caller.0 || !std::ptr::fn_addr_eq(borrower.1, thread_number) {
            return None;
        }
        let count = if wanted == 0 { 0 } else { self.borrow(seat, wanted) };
        for (word, value) in [(&PLAN.body, body), (&PLAN.own, own), (&PLAN.count, count)] {
            if word.load(Relaxed) != value {
                word.store(value, Relaxed);
            }
        }
        Some(count)
    }

    fn borrow(&self, seat: &Seat, wanted: usize) -> usize {
        if !self.block.local_ranks().iter().any(|&rank| self.is_asleep(rank)) {
            return 0;
        }
        let pool: Vec<CpuOwner> = seat.pool().collect();
        let ranks: Vec<_> = pool.chunk_by(|a, b| a.rank == b.rank).collect();
        let neighbour = |held: &&[CpuOwner]| Neighbour {
            cpus: held.len(),
            is_asleep: self.is_asleep(held[0].rank),
        };
        let neighbours: Vec<_> = ranks.iter().map(neighbour).collect();
        let Some(own) = ranks.iter().position(|held| held[0].rank == self.rank) else { return 0 };
        let idle = ranks
            .iter()
            .zip(&neighbours)
            .filter(|(_, rank)| rank.is_asleep)
            .flat_map(|(held, _)| *held);
        let loan = borrowed(&neighbours, own);
        let loan = idle.skip(loan.start).take(loan.len().min(wanted));
        loan.zip(&PLAN.cpus).map(|(held, word)| word.store(held.cpu as u32, Relaxed)).count()
    }

    /// A rank that has been woken is no lender, though it has not yet run.
    fn is_asleep(&self, rank: usize) -> bool {
        let cell = self.block.ranks().get(rank).filter(|_| rank != self.rank);
        cell.is_some_and(|cell| cell.door.bell.is_armed() && cell.wait_state.pulse().resting > 0)
    }
}

/// Moves a thread of the planned region to where it belongs, and returns the real body.
pub fn settle() -> usize {
    if let Some((member, (_, thread_number))) = Member::get().zip(BORROWER.get()) {
        let (seat, nth) =
            (member.seat(), (thread_number() as usize).checked_sub(PLAN.own.load(Relaxed)));
        let is_bound = seat.grant.is_bound.load(Relaxed) != 0;
        let nth = nth.filter(|&nth| is_bound && nth < PLAN.count.load(Relaxed));
        let cpu = nth.map(|nth| PLAN.cpus[nth].load(Relaxed) as usize);
        // SAFETY: the call takes nothing.
        let is_astray = cpu.is_some_and(|cpu| cpu != unsafe { libc::sched_getcpu() } as usize);
        if AWAY.get() != cpu || is_astray {
            travel(seat, AWAY.replace(cpu), cpu, is_bound);
        }
    }
    PLAN.body.load(Relaxed)
}

#[cold]
fn travel(seat: &Seat, from: Option<usize>, to: Option<usize>, is_bound: bool) {
    // SAFETY: the call takes nothing.
    let thread = unsafe { libc::syscall(libc::SYS_gettid) } as u32;
    if let Some(guest) = from.and_then(|cpu| seat.guests.get(cpu)) {
        let _ = guest.compare_exchange(thread, 0, Relaxed, Relaxed);
    }
    if let Some(guest) = to.and_then(|cpu| seat.guests.get(cpu)) {
        guest.store(thread, Relaxed);
    }
    let rank = Lenders::find().map(|lenders| lenders.rank);
    let cpus: CpuSet = match to {
        Some(cpu) => [cpu].into_iter().collect(),
        None if is_bound => {
            seat.pool().filter(|held| Some(held.rank) == rank).map(|held| held.cpu).collect()
        }
        None => seat.grant.home(),
    };
    cpus.bind(0);
}
