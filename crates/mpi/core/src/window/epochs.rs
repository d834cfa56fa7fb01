//! Synchronization: which targets a rank may access now, and the calls that change that.
//!
//! A call that breaks the rules fails before it changes anything. An operation reads only atomics;
//! the mutex orders the calls that open and close epochs, and is never held during a wait.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU32, fence};

use parking_lot::Mutex;
use pmrt_collective::Link;
use pmrt_datatype::Buffer;

use super::{Lock, Stall, Window};
use crate::link::{CommLink, Transfer};
use crate::{Comm, Group, Request, Result, Status, check, error, progress, request, task};

/// A rank that only polls its window lets the engine, and other ranks, run once in so many calls.
const POLLS_A_TURN: u32 = 32;

/// What entitles this rank to access one target, or all.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Right {
    None,
    /// A fence has passed. It has opened an epoch only if an operation follows.
    Fence,
    UsedFence,
    /// `MPI_Win_start` named the target, whose post has not been seen yet.
    Unposted,
    Posted,
    SharedLock,
    ExclusiveLock,
    /// A lock that the program has promised not to need.
    UncheckedLock,
}

impl Right {
    #[inline(always)]
    fn is_passive(self) -> bool {
        matches!(self, Right::SharedLock | Right::ExclusiveLock | Right::UncheckedLock)
    }

    fn lock(self) -> Option<Lock> {
        match self {
            Right::SharedLock => Some(Lock::Shared),
            Right::ExclusiveLock => Some(Lock::Exclusive),
            _ => None,
        }
    }
}

#[derive(Default)]
struct RightCell(AtomicU8);

impl RightCell {
    #[inline(always)]
    fn get(&self) -> Right {
        use Right::*;
        const ALL: [Right; 8] =
            [None, Fence, UsedFence, Unposted, Posted, SharedLock, ExclusiveLock, UncheckedLock];
        ALL[usize::from(self.0.load(Acquire)) % ALL.len()]
    }

    #[inline(always)]
    fn set(&self, right: Right) {
        self.0.store(right as u8, Release);
    }
}

#[derive(Default)]
struct Open {
    /// Targets under `MPI_Win_lock`.
    locks: usize,
    /// The targets of `MPI_Win_start`.
    started: Option<Vec<usize>>,
    /// After `MPI_Win_post`: complete when all origins are.
    exposure: Option<Request>,
}

pub(super) struct Epochs {
    all: RightCell,
    each: Box<[RightCell]>,
    open: Mutex<Open>,
    /// Empty messages from a target that has posted, and from an origin that has completed.
    posts: CommLink<Arc<Comm>>,
    completions: CommLink<Arc<Comm>>,
    /// Held by the one thread that receives a post.
    receiving_post: Mutex<()>,
    polls: AtomicU32,
}

impl Epochs {
    pub fn new(comm: &Arc<Comm>) -> Epochs {
        Epochs {
            all: RightCell::default(),
            each: (0..comm.size()).map(|_| RightCell::default()).collect(),
            open: Mutex::default(),
            posts: comm.owned_link(),
            completions: comm.owned_link(),
            receiving_post: Mutex::default(),
            polls: AtomicU32::default(),
        }
    }

    /// Whether [`Window::admit`] would succeed and have nothing to do.
    #[inline(always)]
    pub fn admits_at_once(&self, rank: usize) -> bool {
        match self.all.get() {
            Right::None => !matches!(self.each[rank].get(), Right::None | Right::Unposted),
            right => right != Right::Fence,
        }
    }

    /// The lock under which `rank` is accessed. One that was promised away counts as shared.
    pub fn lock_on(&self, rank: usize) -> Option<Lock> {
        let rights = [self.all.get(), self.each[rank].get()];
        rights
            .into_iter()
            .find(|right| right.is_passive())
            .map(|it| it.lock().unwrap_or(Lock::Shared))
    }

    /// Checks for a lock on `rank`, or without one for any lock.
    #[inline(always)]
    fn require_passive(&self, rank: Option<usize>) -> Result<()> {
        match rank {
            _ if self.all.get().is_passive() => Ok(()),
            Some(rank) if self.each[rank].get().is_passive() => Ok(()),
            Some(rank) => Err(error!(RmaSync, "rank {rank} is not locked")),
            None if self.open.lock().locks > 0 => Ok(()),
            None => Err(error!(RmaSync, "no rank is locked")),
        }
    }

    /// Checks that no access epoch is open, apart from the locks on single ranks if those are fine.
    fn require_no_access(&self, open: &Open, locks_are_fine: bool) -> Result<()> {
        let closer = match self.all.get() {
            Right::UsedFence => "MPI_Win_fence",
            right if right.is_passive() => "MPI_Win_unlock_all",
            _ if open.started.is_some() => "MPI_Win_complete",
            _ if open.locks > 0 && !locks_are_fine => "MPI_Win_unlock",
            _ => return Ok(()),
        };
        Err(error!(RmaSync, "an access epoch is open, which {closer} must close first"))
    }

    #[inline(always)]
    fn count_poll(&self) {
        let polls = self.polls.load(Relaxed).wrapping_add(1);
        self.polls.store(polls, Relaxed);
        if polls.is_multiple_of(POLLS_A_TURN) {
            take_turn();
        }
    }
}

#[cold]
fn take_turn() {
    if !progress::step() {
        progress::polled_in_vain();
    }
}

fn require_no_exposure(open: &Open) -> Result<()> {
    match open.exposure {
        Some(_) => {
            Err(error!(RmaSync, "an exposure epoch is open, which MPI_Win_wait must close first"))
        }
        None => Ok(()),
    }
}

async fn await_all(transfers: Vec<Transfer>) -> Result<()> {
    let mut outcome = Ok(());
    for transfer in transfers {
        outcome = outcome.and(transfer.await);
    }
    outcome
}

impl Window {
    /// Lets an operation on `rank` begin.
    pub(super) fn admit(&self, rank: usize) -> Result<()> {
        match self.epochs.all.get() {
            Right::Fence => self.epochs.all.set(Right::UsedFence),
            Right::None => match self.epochs.each[rank].get() {
                Right::None => return Err(error!(RmaSync, "no epoch gives access to rank {rank}")),
                Right::Unposted => return self.await_post(rank),
                _ => {}
            },
            _ => {}
        }
        Ok(())
    }

    /// Fails if an epoch is open.
    pub fn check_idle(&self) -> Result<()> {
        let open = self.epochs.open.lock();
        self.epochs.require_no_access(&open, false).and(require_no_exposure(&open))
    }

    /// `opens` says whether operations may follow.
    pub fn fence(&self, opens: bool) -> Result<()> {
        let flushed = match self.epochs.all.get() {
            Right::UsedFence => self.complete_at(0..self.size()),
            _ => Ok(self.check_idle()?),
        };
        self.epochs.all.set(if opens { Right::Fence } else { Right::None });
        flushed.and(self.meet())
    }

    /// `unchecked` is `MPI_MODE_NOCHECK`, here and below.
    pub fn post(&self, origins: &Group, unchecked: bool) -> Result<()> {
        let (origins, nothing) = (self.comm.ranks_of(origins)?, Buffer::empty());
        let Epochs { open, posts, completions, .. } = &self.epochs;
        let mut open = open.lock();
        require_no_exposure(&open)?;
        let mut transfers: Vec<_> =
            origins.iter().map(|&rank| completions.recv(rank, &nothing)).collect();
        if !unchecked {
            transfers.extend(origins.iter().map(|&rank| posts.send(rank, &nothing)));
        }
        let exposure = async { await_all(transfers).await.map(|()| Status::EMPTY) };
        open.exposure = Some(task::spawn(self.comm.owner(), exposure)?);
        Ok(())
    }

    /// It never waits: the first operation on each target does.
    pub fn start(&self, targets: &Group, unchecked: bool) -> Result<()> {
        let targets = self.comm.ranks_of(targets)?;
        let mut open = self.epochs.open.lock();
        self.epochs.require_no_access(&open, false)?;
        self.epochs.all.set(Right::None);
        let right = if unchecked { Right::Posted } else { Right::Unposted };
        targets.iter().for_each(|&rank| self.epochs.each[rank].set(right));
        open.started = Some(targets);
        Ok(())
    }

    pub fn complete(&self) -> Result<()> {
        let started = self.epochs.open.lock().started.take();
        let targets =
            started.ok_or_else(|| error!(RmaSync, "MPI_Win_start has not been called"))?;
        let mut outcome = self.route.flush(targets.iter().copied());
        if check::is_on() {
            self.accesses.complete_at(0..self.size());
        }
        // A target that has posted hears at once, so that a slow one delays nobody else.
        let (posted, unposted): (Vec<usize>, _) =
            targets.iter().partition(|&&rank| self.epochs.each[rank].get() == Right::Posted);
        let mut transfers = Vec::new();
        for rank in posted.into_iter().chain(unposted) {
            outcome = outcome.and(self.await_post(rank));
            self.epochs.each[rank].set(Right::None);
            transfers.push(self.epochs.completions.send(rank, &Buffer::empty()));
        }
        outcome.and(task::block_on(await_all(transfers)))
    }

    pub fn wait(&self) -> Result<()> {
        let exposure = self.exposure()?;
        let completion = Stall::Handshake(self.comm.clone()).during(|| request::wait(exposure));
        self.epochs.open.lock().exposure = None;
        completion?.into_result().map(drop)
    }

    /// [`Window::wait`], if that would not block.
    pub fn test(&self) -> Result<bool> {
        let Some(completion) = request::test(self.exposure()?)? else { return Ok(false) };
        self.epochs.open.lock().exposure = None;
        completion.into_result().map(|_| true)
    }

    /// Returns when the lock is held.
    pub fn lock(&self, rank: usize, lock: Lock, unchecked: bool) -> Result<()> {
        let right = match lock {
            _ if unchecked => Right::UncheckedLock,
            Lock::Shared => Right::SharedLock,
            Lock::Exclusive => Right::ExclusiveLock,
        };
        {
            let mut open = self.epochs.open.lock();
            self.epochs.require_no_access(&open, true)?;
            if self.epochs.each[rank].get() != Right::None {
                return Err(error!(RmaSync, "rank {rank} is locked already"));
            }
            open.locks += 1;
            self.epochs.all.set(Right::None);
            self.epochs.each[rank].set(right);
        }
        right.lock().map_or(Ok(()), |lock| self.acquire(rank, lock)).inspect_err(|_| {
            self.epochs.open.lock().locks -= 1;
            self.epochs.each[rank].set(Right::None);
        })
    }

    pub fn unlock(&self, rank: usize) -> Result<()> {
        let right = self.epochs.each[rank].get();
        if !right.is_passive() {
            return Err(error!(RmaSync, "rank {rank} is not locked with MPI_Win_lock"));
        }
        let outcome = self.release(rank..rank + 1, right);
        let mut open = self.epochs.open.lock();
        open.locks -= 1;
        self.epochs.each[rank].set(Right::None);
        outcome
    }

    /// Locks are taken in the order of ranks, so two calls cannot deadlock behind waiting writers.
    pub fn lock_all(&self, unchecked: bool) -> Result<()> {
        {
            let open = self.epochs.open.lock();
            self.epochs.require_no_access(&open, false)?;
            self.epochs.all.set(if unchecked { Right::UncheckedLock } else { Right::SharedLock });
        }
        (0..if unchecked { 0 } else { self.size() }).try_for_each(|rank| {
            self.acquire(rank, Lock::Shared).inspect_err(|_| {
                self.epochs.all.set(Right::None);
                let _ = self.release(0..rank, Right::SharedLock);
            })
        })
    }

    pub fn unlock_all(&self) -> Result<()> {
        let right = self.epochs.all.get();
        if !right.is_passive() {
            return Err(error!(RmaSync, "MPI_Win_lock_all has not been called"));
        }
        self.epochs.all.set(Right::None);
        self.release(0..self.size(), right)
    }

    #[inline(always)]
    pub fn flush(&self, rank: usize) -> Result<()> {
        self.epochs.require_passive(Some(rank))?;
        self.epochs.count_poll();
        self.complete_at(rank..rank + 1)
    }

    pub fn flush_all(&self) -> Result<()> {
        self.epochs.require_passive(None)?;
        self.epochs.count_poll();
        self.complete_at(0..self.size())
    }

    #[inline(always)]
    fn complete_at(&self, ranks: std::ops::Range<usize>) -> Result<()> {
        let outcome = self.route.flush(ranks.clone());
        if check::is_on() {
            self.accesses.complete_at(ranks.clone());
        }
        outcome.and(self.require_alive(ranks))
    }

    /// An operation on memory that is mapped here succeeds even if its owner has failed.
    #[inline(always)]
    fn require_alive(&self, mut ranks: std::ops::Range<usize>) -> Result<()> {
        match crate::failure::has_struck() {
            true => ranks.try_for_each(|rank| self.comm.health().require_alive(Some(rank))),
            false => Ok(()),
        }
    }

    /// For one rank, or for all.
    pub fn flush_local(&self, rank: Option<usize>) -> Result<()> {
        self.epochs.require_passive(rank)?;
        self.epochs.count_poll();
        let ranks = rank.map_or(0..self.size(), |rank| rank..rank + 1);
        let outcome = self.route.flush_local(ranks.clone());
        if check::is_on() {
            self.accesses.complete_locally(ranks);
        }
        outcome
    }

    pub fn sync(&self) {
        self.epochs.count_poll();
        if check::is_on() {
            self.accesses.look_inside();
        }
        fence(SeqCst);
    }

    fn acquire(&self, rank: usize, lock: Lock) -> Result<()> {
        Stall::Lock(self.group().peer(rank)).during(|| self.route.lock(rank, lock))
    }

    fn release(&self, ranks: std::ops::Range<usize>, right: Right) -> Result<()> {
        let outcome = match right.lock() {
            Some(lock) => self.route.unlock(ranks.clone(), lock),
            None => self.route.flush(ranks.clone()),
        };
        if check::is_on() {
            self.accesses.complete_at(ranks.clone());
            if ranks.contains(&self.comm.rank()) {
                self.accesses.look_inside();
            }
        }
        self.epochs.count_poll();
        outcome.and(self.require_alive(ranks))
    }

    fn exposure(&self) -> Result<Request> {
        self.epochs
            .open
            .lock()
            .exposure
            .ok_or_else(|| error!(RmaSync, "MPI_Win_post has not been called"))
    }

    #[inline(never)]
    fn await_post(&self, rank: usize) -> Result<()> {
        let _turn = self.epochs.receiving_post.lock();
        if self.epochs.each[rank].get() == Right::Unposted {
            let post = self.epochs.posts.recv(rank, &Buffer::empty());
            Stall::Handshake(self.comm.clone()).during(|| task::block_on(post))?;
            self.epochs.each[rank].set(Right::Posted);
        }
        Ok(())
    }
}
