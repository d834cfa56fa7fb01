//! Locks, conditions and barriers for a job that is one site: a few words of real shared memory.

use super::Chore;
use super::service;
use crate::statistics::LockUse;
use crate::{Call, IDS, Result};
use pmrt_job::memory::{Mapping, Shared};
use pmrt_job::wait_report::Need;
use pmrt_runtime::reporter::Reporter;
use pmrt_runtime::{Awaited, Process, Progress};
use std::cell::UnsafeCell;
use std::io;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};

/// What a process awaits: a lock, a turn at a condition, or, with several threads, anything.
const LOCK: u64 = 1 << 62;
const CONDITION: u64 = 2 << 62;
const ANYTHING: u64 = u64::MAX;
/// The most pauses between two looks at a lock. Each look takes its line from the holder.
const LONGEST_BACKOFF: u32 = 32;

#[repr(C, align(64))]
struct Lock {
    is_held: AtomicU32,
    /// Threads that may be asleep.
    sleepers: AtomicU32,
    acquisitions: AtomicU64,
    waits: AtomicU64,
}

/// Sleepers draw numbers, and are woken in their order.
#[repr(C, align(64))]
struct Condition {
    drawn: AtomicU32,
    woken: AtomicU32,
}

#[repr(C, align(128))]
struct Barrier {
    arrived: AtomicU32,
    passed: AtomicU32,
}

#[repr(C, align(128))]
struct Sheet {
    /// Written before its process arrives at the barrier, and read by the last to arrive.
    call: UnsafeCell<[u64; 8]>,
    /// A site's first process shows here which descriptor its memory has.
    memory: AtomicU32,
    awaited: Awaiting,
}

#[repr(C, align(128))]
struct Awaiting(AtomicU64);

#[repr(C)]
struct Words {
    barrier: Barrier,
    locks: [Lock; IDS],
    conditions: [Condition; IDS],
}

// SAFETY: it holds only atomics.
unsafe impl Shared for Words {}
// SAFETY: atomics, and numbers in a cell.
unsafe impl Shared for Sheet {}
// SAFETY: the barrier orders all access to the cell.
unsafe impl Sync for Sheet {}

pub struct Host {
    runtime: &'static Process,
    chore: Chore,
    /// Kept within reach, for leak checkers.
    _mapping: &'static Mapping,
    words: &'static Words,
    sheets: &'static [Sheet],
    /// This process's threads that may be asleep, and the call that its sheet shows.
    sleepers: parking_lot::Mutex<usize>,
    shown: parking_lot::Mutex<Option<Call>>,
}

impl Host {
    pub fn open(runtime: &'static Process, chore: Chore) -> io::Result<Host> {
        let len = size_of::<Words>() + runtime.size() * size_of::<Sheet>();
        let mapping: &Mapping = Box::leak(Box::new(service::map_commons(runtime, len)?));
        let (words, sheets) = (mapping.get(0), mapping.slice(size_of::<Words>(), runtime.size()));
        Ok(Host {
            runtime,
            _mapping: mapping,
            chore,
            words,
            sheets,
            sleepers: Default::default(),
            shown: Default::default(),
        })
    }

    pub fn memory_of(&self, process: usize) -> &AtomicU32 {
        &self.sheets[process].memory
    }

    #[inline]
    pub fn lock(&self, id: u32) {
        let lock = &self.words.locks[id as usize];
        if lock.is_held.swap(1, Acquire) != 0 {
            self.contend(id, lock);
        }
        lock.acquisitions.store(lock.acquisitions.load(Relaxed) + 1, Relaxed);
    }

    #[cold]
    fn contend(&self, id: u32, lock: &Lock) {
        let mut pauses = 1;
        let take = || {
            (0..pauses).for_each(|_| std::hint::spin_loop());
            pauses = LONGEST_BACKOFF.min(2 * pauses);
            lock.is_held.load(SeqCst) == 0 && lock.is_held.swap(1, Acquire) == 0
        };
        self.wait(
            Need::SmsLock { lock: id },
            Some((LOCK | u64::from(id), Some(&lock.sleepers))),
            take,
        );
        lock.waits.store(lock.waits.load(Relaxed) + 1, Relaxed);
    }

    #[inline]
    pub fn unlock(&self, id: u32) {
        let lock = &self.words.locks[id as usize];
        lock.is_held.swap(0, SeqCst);
        if lock.sleepers.load(SeqCst) != 0 {
            self.wake(1, |awaited| awaited == LOCK | u64::from(id));
        }
    }

    pub fn sleep(&self, id: u32, lock: u32) {
        let condition = &self.words.conditions[id as usize];
        let number = condition.drawn.fetch_add(1, SeqCst);
        self.unlock(lock);
        let awaited = CONDITION | u64::from(id) << 32 | u64::from(number);
        let is_woken = || is_before(number, condition.woken.load(SeqCst));
        self.wait(Need::SmsCondition { condition: id, lock }, Some((awaited, None)), is_woken);
        self.lock(lock);
    }

    pub fn signal(&self, id: u32, all: bool) {
        let condition = &self.words.conditions[id as usize];
        let mut end = 0;
        let advance = |woken: u32| {
            let drawn = condition.drawn.load(SeqCst);
            end = if all { drawn } else { woken.wrapping_add(1) };
            (drawn != woken).then_some(end)
        };
        if condition.woken.fetch_update(SeqCst, SeqCst, advance).is_ok() {
            let is_here = |awaited: u64| awaited >> 32 == CONDITION >> 32 | u64::from(id);
            self.wake(usize::MAX, |awaited| is_here(awaited) && is_before(awaited as u32, end));
        }
    }

    /// One thread of a process at a time.
    pub fn meet(&self, call: Call, need: Need) -> Result {
        let (barrier, me) = (&self.words.barrier, self.runtime.rank());
        if self.shown.lock().replace(call) != Some(call) {
            let mut bytes = [0; 64];
            postcard::to_slice(&call, &mut bytes).expect("a call is short");
            // SAFETY: nobody reads the sheet before we have arrived.
            unsafe { self.sheets[me].call.get().cast::<[u8; 64]>().write(bytes) };
        }
        let passed = barrier.passed.load(Relaxed);
        if barrier.arrived.fetch_add(1, SeqCst) as usize + 1 < self.sheets.len() {
            self.wait(need, None, || barrier.passed.load(Acquire) != passed);
            return Ok(());
        }
        // SAFETY: all have arrived, and none writes again before we let it pass.
        let shown =
            |process: usize| unsafe { &*self.sheets[process].call.get().cast::<[u8; 64]>() };
        for other in (0..self.sheets.len()).filter(|&other| shown(other) != shown(me)) {
            let theirs = postcard::from_bytes(shown(other)).expect("a sheet shows a call");
            Call::compare((me as u32, &call), (other as u32, &theirs))?;
        }
        barrier.arrived.store(0, Relaxed);
        barrier.passed.store(passed.wrapping_add(1), Release);
        self.runtime.cells().iter().for_each(|cell| cell.door.bell.tap());
        Ok(())
    }

    pub fn lock_uses(&self) -> impl Iterator<Item = (u32, LockUse)> {
        let uses = |lock: &Lock| LockUse {
            waits: lock.waits.load(Relaxed),
            acquisitions: lock.acquisitions.load(Relaxed),
        };
        (0..).zip(self.words.locks.iter().map(uses))
    }

    /// Rings up to `most` processes that await something wanted, in turn from the next one on.
    #[cold]
    fn wake(&self, mut most: usize, is_wanted: impl Fn(u64) -> bool) {
        let next = self.runtime.rank() + 1;
        for process in (next..self.sheets.len()).chain(0..next) {
            let awaited = self.sheets[process].awaited.0.load(SeqCst);
            if awaited == ANYTHING {
                self.runtime.cells()[process].door.bell.ring();
            } else if most > 0 && is_wanted(awaited) {
                self.runtime.cells()[process].door.bell.ring();
                most -= 1;
            }
        }
    }

    fn wait(&self, need: Need, notice: Option<Notice<'_>>, is_over: impl FnMut() -> bool) {
        let mut wait = Wait { host: self, need, notice, is_posted: false, is_over };
        self.runtime.wait(&mut wait);
        if let (true, Some((_, count))) = (wait.is_posted, notice) {
            count.inspect(|count| _ = count.fetch_sub(1, SeqCst));
            let mut sleepers = self.sleepers.lock();
            *sleepers -= 1;
            if *sleepers == 0 {
                self.sheets[self.runtime.rank()].awaited.0.store(0, SeqCst);
            }
        }
    }
}

fn is_before(number: u32, end: u32) -> bool {
    (end.wrapping_sub(number) as i32) > 0
}

/// What a thread posts before it gives up its CPU: what it awaits, and a count to join.
type Notice<'a> = (u64, Option<&'a AtomicU32>);

struct Wait<'a, F> {
    host: &'a Host,
    need: Need,
    notice: Option<Notice<'a>>,
    is_posted: bool,
    is_over: F,
}

impl<F: FnMut() -> bool> Awaited for Wait<'_, F> {
    #[inline]
    fn poll(&mut self) -> Progress {
        match (self.is_over)() {
            true => Progress::Done,
            false if (self.host.chore)() => Progress::Moved,
            false => Progress::Stuck,
        }
    }

    fn before_rest(&mut self) -> bool {
        let Some((awaited, count)) = self.notice.filter(|_| !self.is_posted) else { return false };
        let mut sleepers = self.host.sleepers.lock();
        *sleepers += 1;
        let awaited = if *sleepers == 1 { awaited } else { ANYTHING };
        self.host.sheets[self.host.runtime.rank()].awaited.0.store(awaited, SeqCst);
        count.inspect(|count| _ = count.fetch_add(1, SeqCst));
        self.is_posted = true;
        true
    }

    fn reporter(&mut self) -> Option<&mut dyn Reporter> {
        Some(&mut self.need)
    }
}
