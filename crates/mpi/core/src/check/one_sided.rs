//! Conflicting accesses to a window.
//!
//! An origin compares each access with its own that are not yet complete. It keeps a log of the
//! complete ones, which their targets get at the next fence or when the window is freed. Accesses of two
//! origins conflict if neither was complete before the other began, and no lock kept them apart.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use pmrt_datatype::{Buffer, Operator};
use pmrt_job::mistake::{Involved, Severity};
use serde::{Deserialize, Serialize};

use super::clock::{Clock, Event};
use super::elements::Elements;
use super::place::{Place, here};
use super::requests::{self, Key};
use super::{buffers, own_rank, report};
use crate::collective::exchange_lists;
use crate::window::{Lock, Operation};
use crate::{Comm, Result};

/// Limits on what is compared: accesses between two exchanges, pieces of one, and near ones.
const MOST_LOGGED: usize = 4096;
const MOST_RUNS: usize = 256;
const MOST_COMPARED: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum Effect {
    Read,
    Write,
    /// On elements of this size. `MPI_NO_OP` changes nothing.
    Atomic {
        width: usize,
        changes: bool,
    },
}

#[derive(Clone, Serialize, Deserialize)]
struct Access {
    place: Vec<u8>,
    effect: Effect,
    fetches: bool,
    /// Offsets in the target's part or, in a dynamic window, addresses.
    runs: Vec<Range<usize>>,
    span: Range<usize>,
    /// Whether the origin held a lock, and whether alone.
    lock: Option<bool>,
    began: Clock,
    ended: Event,
}

#[derive(Default)]
struct State {
    /// By target.
    open: BTreeMap<usize, Vec<Access>>,
    complete: BTreeMap<usize, Vec<Access>>,
    logged: usize,
    /// The operations whose buffers here are in use, by target.
    buffers: BTreeMap<usize, Vec<Key>>,
    /// The rank has looked into a window outside active-target epochs, and may have learnt there what
    /// another has done. No clock shows that, so its later accesses are not logged.
    may_know_more: bool,
}

#[derive(Default)]
pub(crate) struct Accesses(Mutex<State>);

/// What a window knows of an operation that it has begun.
pub(crate) struct Begun<'a> {
    pub operation: Operation<'a>,
    pub target: usize,
    /// The target's datatype, at an offset in its part.
    pub data: Buffer,
    pub lock: Option<Lock>,
    /// Whether a request, and not the epoch, gives the origin's buffers back.
    pub has_request: bool,
}

impl Effect {
    fn conflicts(self, other: Effect) -> bool {
        use Effect::*;
        match (self, other) {
            (Atomic { width, .. }, Atomic { width: other, .. }) => width != other,
            (Read | Atomic { changes: false, .. }, Read | Atomic { changes: false, .. }) => false,
            _ => true,
        }
    }
}

impl Access {
    fn clashes(&self, other: &Access) -> bool {
        self.effect.conflicts(other.effect)
            && self.span.start < other.span.end
            && other.span.start < self.span.end
            && buffers::intersect(self.runs.iter().cloned(), other.runs.iter().cloned())
    }

    fn is_concurrent(&self, other: &Access) -> bool {
        self.ended.rank != other.ended.rank
            && !self.lock.zip(other.lock).is_some_and(|(one, other)| one || other)
            && !self.began.is_after(other.ended)
            && !other.began.is_after(self.ended)
    }

    fn involved(&self, target: usize) -> Involved {
        let Range { start, end } = self.span;
        let detail = format!(" on bytes {start} to {} of rank {target}'s window", end - 1);
        Place(self.place.clone().into()).involved_in(self.ended.rank, &detail)
    }
}

fn refuse(one: &Access, other: &Access, target: usize) {
    let calls = vec![one.involved(target), other.involved(target)];
    report(Severity::Fatal, "one-sided accesses conflict within an epoch", calls);
}

/// The origin's buffers that an operation reads, and those that it writes.
pub(crate) fn uses(operation: Operation<'_>) -> requests::Uses {
    let (read, written) = match operation {
        Operation::Put(data) => (vec![data], None),
        Operation::Get(into) => (vec![], Some(into)),
        Operation::Accumulate { operand, result, .. } => (vec![operand], result),
        Operation::CompareAndSwap { new, expected, result } => (vec![new, expected], Some(result)),
    };
    // An operand that is also the result has been read by the time that it is overwritten.
    let is_apart = |data: &&Buffer| written.is_none_or(|result| result.base() != data.base());
    [read.into_iter().filter(is_apart).cloned().collect(), Vec::from_iter(written.cloned())]
}

fn compare_types(operation: Operation<'_>, target: &Buffer) {
    let (Operation::Put(origin)
    | Operation::Get(origin)
    | Operation::Accumulate { operand: origin, .. }) = operation
    else {
        return;
    };
    let (ours, theirs) = (Elements::of(origin), Elements::of(target));
    if ours.first_clash(&theirs).is_some() {
        let calls = vec![here().involved(&format!(" of {ours} here and {theirs} at the target"))];
        report(Severity::Fatal, "the two datatypes of a one-sided call disagree", calls);
    }
}

impl Accesses {
    /// `len` bytes of the target's data are accessed.
    #[cold]
    pub fn begin(
        &self,
        Begun { operation, target, data, lock, has_request }: Begun<'_>,
        len: usize,
    ) {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        compare_types(operation, &data);
        let width = data.datatype().basic().map_or(0, |named| named.size());
        let effect = match operation {
            Operation::Put(_) => Effect::Write,
            Operation::Get(_) => Effect::Read,
            Operation::Accumulate { operator, .. } => {
                Effect::Atomic { width, changes: operator != Operator::NoOp }
            }
            Operation::CompareAndSwap { .. } => Effect::Atomic { width, changes: true },
        };
        let at = |offset| data.base().addr().wrapping_add_signed(offset);
        let runs = data.datatype().runs(0..len).take(MOST_RUNS);
        let runs: Vec<_> = runs.map(|run| at(run.offset)..at(run.offset) + run.len).collect();
        let (starts, ends) = (runs.iter().map(|it| it.start), runs.iter().map(|it| it.end));
        let access = Access {
            place: here().0.to_vec(),
            effect,
            fetches: operation.result().is_some(),
            span: starts.min().unwrap_or(0)..ends.max().unwrap_or(0),
            runs,
            lock: lock.map(|lock| lock == Lock::Exclusive),
            began: Clock::now(),
            ended: Event { rank: own_rank(), count: 0 },
        };
        let mut state = self.0.lock();
        let open = state.open.entry(target).or_default();
        if let Some(earlier) = open.iter().rev().take(MOST_COMPARED).find(|it| it.clashes(&access))
        {
            refuse(earlier, &access, target);
        }
        // The end of a request completes a fetch, and is not followed here.
        if open.len() < MOST_LOGGED && !(has_request && access.fetches) {
            open.push(access);
        }
        state.may_know_more |= has_request && operation.result().is_some();
        let held = state.buffers.entry(target).or_default();
        if !has_request && held.len() < MOST_LOGGED {
            let key = Key::Access(NEXT.fetch_add(1, Ordering::Relaxed));
            held.push(key);
            requests::begin_operation(key, uses(operation));
        }
    }

    /// The origin's buffers are free again. What was fetched has been read at the target by then.
    #[cold]
    pub fn complete_locally(&self, targets: Range<usize>) {
        self.complete(targets, |access| access.fetches);
    }

    #[cold]
    pub fn complete_at(&self, targets: Range<usize>) {
        self.complete(targets, |_| true);
    }

    fn complete(&self, targets: Range<usize>, is_complete: impl Fn(&Access) -> bool) {
        let State { open, complete, logged, buffers, may_know_more } = &mut *self.0.lock();
        let held = buffers.range_mut(targets.clone()).flat_map(|(_, keys)| keys.drain(..));
        held.for_each(requests::end_operation);
        let (ended, knew_more) = (Clock::tick(), *may_know_more);
        for (&target, accesses) in open.range_mut(targets) {
            for access in accesses.extract_if(.., |access| is_complete(access)) {
                *may_know_more |= access.lock.is_some() && access.fetches;
                if *logged < MOST_LOGGED && !(knew_more && access.lock.is_some()) {
                    *logged += 1;
                    complete.entry(target).or_default().push(Access { ended, ..access });
                }
            }
        }
    }

    /// The rank may read its own part now, without a call.
    #[cold]
    pub fn look_inside(&self) {
        self.0.lock().may_know_more = true;
    }

    /// Collective: each rank judges the accesses to its part.
    #[cold]
    pub fn compare(&self, comm: &Comm) -> Result<()> {
        let mut complete = {
            let mut state = self.0.lock();
            state.logged = 0;
            std::mem::take(&mut state.complete)
        };
        let mut encode = |rank| postcard::to_allocvec(&complete.remove(&rank)?).ok();
        let lists: Vec<_> = (0..comm.size()).map(|it| encode(it).unwrap_or_default()).collect();
        let bytes = exchange_lists(comm, &lists)?;
        let (mut all, mut rest) = (Vec::new(), &bytes[..]);
        while let Ok((accesses, behind)) = postcard::take_from_bytes::<Vec<Access>>(rest) {
            all.extend(accesses);
            rest = behind;
        }
        all.sort_by_key(|access| access.span.start);
        for (nth, access) in all.iter().enumerate() {
            let later = all[nth + 1..].iter().take_while(|it| it.span.start < access.span.end);
            let mut near = later.take(MOST_COMPARED);
            if let Some(other) = near.find(|it| access.is_concurrent(it) && access.clashes(it)) {
                refuse(access, other, comm.rank());
            }
        }
        Ok(())
    }
}
