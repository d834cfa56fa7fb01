//! Boards: the shared memory through which a communicator's ranks on one host make blocking collectives.
//!
//! Each member has a *panel* of slots and an *arena*, which only it writes. A post takes a slot, and a
//! stretch of the arena unless it is short. Its *position*, the number of the call and of the step in it,
//! names the slot and is the stamp for which readers wait. A member also publishes the position that
//! it has reached. That tells writers what they may use again, so they can run many calls ahead.
//!
//! The algorithms are those of [`pmrt_collective::shared`].

mod audit;
mod calls;
mod lease;
mod memory;
mod turn;

pub(crate) use lease::Lease;
pub(crate) use memory::map;

use crate::{Comm, progress, runtime};
use lease::Tenant;
use pmrt_base::copy::StreamWriter;
use pmrt_collective::shared::{Hierarchy, Readers};
use pmrt_transport::Endpoint;
use std::cell::{Cell, OnceCell, UnsafeCell};
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};

/// In the barriers of `MPI_Finalize` everybody reads everybody.
const MOST_AT_FAREWELL: usize = 32;

/// A step of a call. Positions wrap round, after more than 10^13 calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Position(u64);

impl Position {
    const STEP_BITS: u32 = 20;
    const FIRST: Position = Position(1 << Position::STEP_BITS);

    #[inline(always)]
    fn call(self) -> u64 {
        self.0 >> Position::STEP_BITS
    }

    #[inline(always)]
    fn calls_later(self, calls: u64) -> Position {
        Position((self.call() + calls) << Position::STEP_BITS)
    }

    #[inline(always)]
    fn is_after(self, other: Position) -> bool {
        self.0.wrapping_sub(other.0).cast_signed() > 0
    }

    /// Calls are some slots apart, so that the steps of one seldom wait for those of the last.
    #[inline(always)]
    fn slot(self) -> usize {
        self.0.wrapping_add(5 * self.call()) as usize % memory::SLOTS
    }
}

struct Member {
    tenant: Tenant,
    rank: usize,
    /// A position that it is known to have reached.
    seen: Cell<Position>,
    /// Null until it is needed.
    arena: Cell<*mut u8>,
}

/// A post of ours that somebody may have yet to read.
#[derive(Clone, Copy)]
struct Pending {
    position: Position,
    readers: Readers,
    /// Where it starts in the arena, counted through all laps.
    start: u64,
    /// Its call may have ended without hearing from any reader.
    is_one_way: bool,
}

#[derive(Default)]
struct Backlog {
    posts: VecDeque<Pending>,
    /// A bit for each slot that one of them takes.
    slots: u64,
    /// Where the latest ends in the arena, counted through all laps.
    end: u64,
}

pub(crate) struct Board {
    lease: Lease,
    members: Box<[Member]>,
    me: usize,
    /// Whether the members are all of the communicator's ranks.
    is_whole: bool,
    is_crowded: bool,
    capacity: usize,
    hierarchy: OnceCell<Hierarchy>,
    position: Cell<Position>,
    backlog: UnsafeCell<Backlog>,
    writer: UnsafeCell<StreamWriter>,
    is_waiting: AtomicBool,
    /// Whether this wait may still keep its CPU for a moment.
    may_linger: Cell<bool>,
    /// Whether the members are all of a crowded job, so that they know who else needs their CPUs.
    knows_rivals: bool,
}

// SAFETY: the cells are used in collective calls, which a program makes one at a time on a
// communicator, and when no more can be made. The pointers are to memory that stays mapped.
unsafe impl Sync for Board {}
// SAFETY: as for `Sync`.
unsafe impl Send for Board {}

impl Board {
    /// `None` unless several ranks are on this host, all ranks are of this job, and those here have leases.
    pub(crate) fn new(
        mut lease: Lease,
        comm: &Comm,
        bindings: impl Iterator<Item = (Endpoint, u64)>,
    ) -> Option<Board> {
        let endpoints = runtime::process().endpoints();
        let member = |(rank, (peer, bits))| {
            let (seen, arena) = (Cell::new(Position::FIRST), Cell::new(std::ptr::null_mut()));
            Some(Member { tenant: Tenant::new(peer, bits)?, rank, seen, arena })
        };
        let near = bindings.enumerate().filter(|(_, (peer, _))| endpoints.is_near(*peer));
        let members: Box<[Member]> = near.map(member).collect::<Option<_>>()?;
        if members.len() < 2 || !comm.group().connected().is_empty() {
            return None;
        }
        lease.share_with(members.iter().map(|member| member.tenant).collect());
        let board = Board {
            lease,
            me: members.partition_point(|member| member.rank < comm.rank()),
            is_whole: members.len() == comm.size(),
            is_crowded: comm.is_crowded(),
            may_linger: Cell::new(false),
            knows_rivals: comm.is_crowded() && members.len() == runtime::process().size(),
            capacity: members.iter().map(|member| member.tenant.arena_len() / 2).min()?,
            members,
            hierarchy: OnceCell::new(),
            position: Cell::new(Position::FIRST),
            backlog: UnsafeCell::default(),
            writer: UnsafeCell::default(),
            is_waiting: AtomicBool::new(false),
        };
        // Those who are ahead may be waiting to hear where this rank runs.
        board.wake_sleepers();
        Some(board)
    }

    #[inline(always)]
    pub(crate) fn is_whole(&self) -> bool {
        self.is_whole
    }

    /// A barrier in `MPI_Finalize`, which must not pass for one of the program's. It takes no position,
    /// since those of a revoked communicator are out of step. Returns `false` if it is left to messages.
    pub(crate) fn farewell(&self) -> bool {
        let is_fit = self.is_whole && self.members.len() <= MOST_AT_FAREWELL;
        if is_fit {
            let count = self.lease.panel.farewells.fetch_add(1, Ordering::AcqRel) + 1;
            progress::wait_until(|| self.have_said_farewell(count));
            self.members.iter().for_each(|member| member.tenant.door.bell.tap());
        }
        is_fit
    }

    fn have_said_farewell(&self, count: u32) -> bool {
        self.members.iter().all(|it| it.tenant.panel.farewells.load(Ordering::Acquire) >= count)
    }

    /// For an inquiry: whether this rank is waiting for another member.
    pub(crate) fn is_meeting(&self) -> bool {
        self.is_waiting.load(Ordering::Relaxed)
            || !self.have_said_farewell(self.lease.panel.farewells.load(Ordering::Relaxed))
    }

    /// Follows every change to our panel. Like a tap it has no fence, and sleepers make up for that.
    #[inline(always)]
    fn wake_sleepers(&self) {
        #[cold]
        fn wake(board: &Board) {
            let bits = board.lease.panel.sleepers.swap(0, Ordering::SeqCst);
            for (nth, member) in board.members.iter().enumerate() {
                if bits & sleeper_bit(nth) != 0 {
                    member.tenant.door.bell.tap();
                }
            }
        }
        std::sync::atomic::compiler_fence(Ordering::SeqCst);
        if self.lease.panel.sleepers.load(Ordering::Relaxed) != 0 {
            wake(self);
        }
    }

    /// Whether `member` is awake on another CPU, while all who share ours are at this very step. A yield
    /// would then only go round them.
    fn is_yield_futile(&self, member: usize) -> bool {
        let door = |member: usize| self.members[member].tenant.door;
        let (here, position) = (door(self.me).cpu(), self.position.get());
        let has_work = |it: &Member| {
            it.tenant.door.cpu() == here
                && it.tenant.panel.reached.load(Ordering::Relaxed) != position.0
        };
        door(member).cpu() != here
            && !door(member).bell.is_armed()
            && !self.members.iter().any(has_work)
    }

    /// If this rank is about to sleep, has `member` wake it at the next change to its panel.
    fn ask_to_be_woken(&self, member: usize) {
        let (sleepers, bit) = (&self.members[member].tenant.panel.sleepers, sleeper_bit(self.me));
        if self.members[self.me].tenant.door.bell.is_armed()
            && sleepers.load(Ordering::SeqCst) & bit == 0
        {
            sleepers.fetch_or(bit, Ordering::SeqCst);
        }
    }
}

/// Members 64 apart share a bit, which only wakes some in vain.
fn sleeper_bit(member: usize) -> u64 {
    1 << (member % u64::BITS as usize)
}

impl Drop for Board {
    fn drop(&mut self) {
        self.close();
    }
}
