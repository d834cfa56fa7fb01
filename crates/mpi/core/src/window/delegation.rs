//! Small operations that a target performs for its origin, on memory that the origin has not mapped.
//!
//! The kernel's copy costs several times a round trip between two cores, and an accumulation needs
//! two. So the origin writes the operation on one of the target's *slips* in shared memory, which a
//! target that is inside MPI sees at once. If it does not, the origin takes the slip back, goes through
//! the kernel, and leaves that target alone for a while.

use std::cell::UnsafeCell;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};

use pmrt_datatype::{Buffer, Named, Operator};
use pmrt_job::memory::{Mapping, Shared};
use pmrt_transport::Endpoint;

use super::operation::{Operation, Region};
use crate::failure::health::has_failed;
use crate::{progress, runtime};

const LONGEST: usize = 512;
const SLIPS: usize = 4;
/// Looks at a slip before it is taken back: about the time of the kernel's copy.
const PATIENCE: u32 = 64;
/// The most operations that go through the kernel before the next attempt. A target that the failed
/// one has woken still spins by then.
const LONGEST_PAUSE: u32 = 64;

const FREE: u32 = 0;
const FILLING: u32 = 1;
const POSTED: u32 = 2;
const TAKEN: u32 = 3;
const DONE: u32 = 4;

#[derive(Clone, Copy)]
#[repr(u8)]
enum Verb {
    Put,
    Get,
    Accumulate,
    Fetch,
    CompareAndSwap,
}

#[repr(C, align(128))]
struct Slip {
    state: AtomicU32,
    /// A byte each for the verb, the operator and the type.
    what: AtomicU32,
    address: AtomicU64,
    len: AtomicU64,
    /// The operands, and behind them the result.
    data: UnsafeCell<[u8; 2 * LONGEST]>,
}

// SAFETY: atomics, and bytes in a cell.
unsafe impl Shared for Slip {}
// SAFETY: the state says who may touch the data.
unsafe impl Sync for Slip {}

pub(super) const fn bytes(ranks: usize) -> usize {
    ranks * SLIPS * size_of::<Slip>()
}

/// The slips of all members of a window.
pub(crate) struct Slips {
    mapping: Arc<Mapping>,
    offset: usize,
    rank: usize,
    size: usize,
    /// Where this rank's guard of atomic operations lies in the mapping.
    guard: usize,
    /// For each target: how many operations are not to be delegated, and how many were the last time.
    pauses: Box<[[AtomicU32; 2]]>,
}

impl Slips {
    pub(super) fn new(
        mapping: Arc<Mapping>,
        offset: usize,
        guard: usize,
        [rank, size]: [usize; 2],
    ) -> Slips {
        let pauses = (0..size).map(|_| Default::default()).collect();
        Slips { mapping, offset, rank, size, guard, pauses }
    }

    #[inline(always)]
    fn of(&self, rank: usize) -> &[Slip] {
        let used = SLIPS.min(self.size - 1);
        self.mapping.slice(self.offset + bytes(rank), used)
    }

    /// Performs what origins have posted here. Returns whether there was any. `release` wakes those
    /// who have waited for the guard meanwhile.
    #[inline]
    pub fn serve(&self, release: impl Fn()) -> bool {
        let posted = self.of(self.rank).iter().filter(|slip| slip.state.load(Relaxed) == POSTED);
        posted.filter(|slip| self.perform(slip, &release)).count() > 0
    }

    fn perform(&self, slip: &Slip, release: &impl Fn()) -> bool {
        let guard: &AtomicU32 = self.mapping.get(self.guard);
        if guard.compare_exchange(0, self.rank as u32 + 1, SeqCst, Relaxed).is_err() {
            return false;
        }
        let is_ours = slip.state.compare_exchange(POSTED, TAKEN, Acquire, Relaxed).is_ok();
        if is_ours {
            let [verb, operator, named, _] = slip.what.load(Relaxed).to_le_bytes().map(usize::from);
            let (named, len) = (Named::ALL[named], LONGEST.min(slip.len.load(Relaxed) as usize));
            // SAFETY: the origin has found the target's bytes in the window, and the slip is ours.
            let buffer =
                |start: *mut u8| unsafe { Buffer::new(start, len / named.size(), named.into()) };
            let part = |nth: usize| buffer(slip.data.get().cast::<u8>().wrapping_add(nth * len));
            let (first, second, operator) = (&part(0), &part(1), Operator::ALL[operator]);
            let operation = match verb {
                _ if verb == Verb::Put as usize => Operation::Put(first),
                _ if verb == Verb::Get as usize => Operation::Get(second),
                _ if verb == Verb::CompareAndSwap as usize => {
                    Operation::CompareAndSwap { new: first, expected: second, result: second }
                }
                _ => {
                    let result = (verb == Verb::Fetch as usize).then_some(second);
                    Operation::Accumulate { operator, operand: first, result }
                }
            };
            let address =
                std::ptr::with_exposed_provenance_mut(slip.address.load(Relaxed) as usize);
            operation.apply(&buffer(address), len);
            slip.state.store(DONE, Release);
        }
        guard.swap(0, SeqCst);
        release();
        is_ours
    }

    /// Returns whether the target has performed the operation. `serve` does this rank's own part
    /// meanwhile, since the target may be waiting for just that.
    pub(super) fn delegate(
        &self,
        (rank, peer): (usize, Endpoint),
        operation: Operation<'_>,
        (region, len): (&Region<'_>, usize),
        serve: impl Fn(),
    ) -> bool {
        let (datatype, [pause, last_pause]) = (region.datatype, &self.pauses[rank]);
        let Some(named) = datatype.basic().filter(|_| datatype.is_gapless()) else { return false };
        if len > LONGEST || len != region.count * datatype.size() || named.pair().is_some() {
            return false;
        }
        if let left @ 1.. = pause.load(Relaxed) {
            pause.store(left - 1, Relaxed);
            serve();
            return false;
        }
        let slips = self.of(rank);
        let slip = &slips[(self.rank + self.size - rank - 1) % self.size % slips.len()];
        if slip.state.compare_exchange(FREE, FILLING, Acquire, Relaxed).is_err() {
            return false;
        }
        let (verb, operator, operands) = match operation {
            Operation::Put(data) => (Verb::Put, Operator::NoOp, [Some(data), None]),
            Operation::Get(_) => (Verb::Get, Operator::NoOp, [None, None]),
            Operation::Accumulate { operator, operand, result } => {
                let verb = if result.is_some() { Verb::Fetch } else { Verb::Accumulate };
                (verb, operator, [Some(operand).filter(|_| operator != Operator::NoOp), None])
            }
            Operation::CompareAndSwap { new, expected, .. } => {
                (Verb::CompareAndSwap, Operator::NoOp, [Some(new), Some(expected)])
            }
        };
        let data = slip.data.get().cast::<u8>();
        for (nth, operand) in operands.into_iter().enumerate() {
            // SAFETY: the slip is ours, and has room for two operands of `len` bytes.
            operand.inspect(|operand| unsafe { operand.pack_raw(0, data.add(nth * len), len) });
        }
        slip.what.store(u32::from_le_bytes([verb as u8, operator as u8, named as u8, 0]), Relaxed);
        slip.address.store(region.address.wrapping_add_signed(datatype.true_lb()) as u64, Relaxed);
        slip.len.store(len as u64, Relaxed);
        slip.state.store(POSTED, Release);
        let is_done = Slips::await_target(slip, peer, serve);
        if is_done {
            // SAFETY: the slip is ours again, and the result has room for `len` bytes.
            operation
                .result()
                .inspect(|result| unsafe { result.unpack_raw(0, data.add(len), len) });
            last_pause.store(0, Relaxed);
        } else {
            let next = (2 * last_pause.load(Relaxed) + 1).min(LONGEST_PAUSE);
            last_pause.store(next, Relaxed);
            pause.store(next - 1, Relaxed);
            if next == LONGEST_PAUSE && !runtime::process().is_crowded() {
                progress::wake(peer);
            }
        }
        slip.state.store(FREE, Release);
        is_done
    }

    /// Returns whether it is done. If not, the target will not touch it.
    fn await_target(slip: &Slip, target: Endpoint, serve: impl Fn()) -> bool {
        for looks in 0..u32::MAX {
            match slip.state.load(Acquire) {
                DONE => break,
                POSTED if looks >= PATIENCE => {
                    if slip.state.compare_exchange(POSTED, FILLING, Acquire, Relaxed).is_ok() {
                        return false;
                    }
                }
                // The target has lost its CPU, or its life, within a few instructions.
                _ if looks > 100 * PATIENCE => {
                    progress::step();
                    std::thread::sleep(std::time::Duration::from_micros(50));
                    if has_failed(target) {
                        return false;
                    }
                }
                _ => {
                    serve();
                    std::hint::spin_loop();
                }
            }
        }
        true
    }
}
