//! The program's pending operations: their buffers are not the program's to touch, and each has to be
//! completed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use pmrt_datatype::Buffer;
use pmrt_job::mistake::Severity;
use rustc_hash::FxHashMap;

use super::buffers::{Claims, digest, sample};
use super::place::{Place, here};
use super::report;
use crate::Request;
use crate::engine::engine;

/// How many pending receive buffers are watched between two calls.
const MOST_WATCHED: usize = 16;

/// The buffers that an operation only reads, and those that it writes.
pub(crate) type Uses = [Vec<Buffer>; 2];

/// A request, or an operation on a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Key {
    Request(u32),
    Access(u64),
}

impl Default for Key {
    fn default() -> Key {
        Key::Request(0)
    }
}

struct Operation {
    place: Place,
    uses: Uses,
    /// While it is under way: the digest of what it reads.
    active: Option<u64>,
    is_persistent: bool,
    /// Whether the program has its handle.
    is_handed_out: bool,
}

struct Pending {
    operations: FxHashMap<Key, Operation>,
    claims: Claims<Key>,
    /// The active operations that write.
    writers: BTreeSet<Key>,
    /// While no thread is inside MPI: how often the engine had run, and what some of those held.
    watched: (u32, Vec<(Key, u64)>),
}

static PENDING: LazyLock<Mutex<Pending>> = LazyLock::new(|| {
    let (operations, writers, watched) = Default::default();
    Mutex::new(Pending { operations, claims: Claims::new(), writers, watched })
});
/// The calls that threads are in.
static VISITS: AtomicUsize = AtomicUsize::new(0);

fn key(request: Request) -> Key {
    Key::Request(request.to_bits())
}

impl Pending {
    fn refuse_overlap(&mut self, uses: &Uses, place: &Place) {
        let Some((other, it_writes, we_write)) = self.claims.conflict(uses) else { return };
        let verb = |writes| if writes { "writes" } else { "reads" };
        let calls = vec![
            self.operations[&other].place.involved(&format!(", pending, {} it", verb(it_writes))),
            place.involved(&format!(" {} it", verb(we_write))),
        ];
        report(Severity::Fatal, "two operations use one buffer at the same time", calls);
    }

    fn activate(&mut self, key: Key) {
        let Some(mut operation) = self.operations.remove(&key) else { return };
        self.refuse_overlap(&operation.uses, &operation.place);
        self.claims.add(key, &operation.uses);
        if operation.uses[1].iter().any(|data| !data.is_empty()) {
            self.writers.insert(key);
        }
        operation.active = Some(digest(&operation.uses[0]));
        self.operations.insert(key, operation);
    }

    /// Returns the digest of what it read, if it was active.
    fn deactivate(&mut self, key: Key) -> Option<u64> {
        let operation = self.operations.get_mut(&key)?;
        let digest = operation.active.take()?;
        self.claims.remove(key, &operation.uses);
        self.writers.remove(&key);
        Some(digest)
    }

    fn declare(&mut self, key: Key, uses: Uses, is_persistent: bool) {
        let place = here();
        let operation =
            Operation { place, uses, active: None, is_persistent, is_handed_out: false };
        self.operations.insert(key, operation);
    }
}

pub(super) fn begin_operation(key: Key, uses: Uses) {
    let mut pending = PENDING.lock();
    pending.declare(key, uses, false);
    pending.activate(key);
}

pub(super) fn end_operation(key: Key) {
    let mut pending = PENDING.lock();
    let before = pending.deactivate(key);
    let Some(operation) = pending.operations.get(&key) else { return };
    if before.is_some_and(|before| before != digest(&operation.uses[0])) {
        let calls = vec![operation.place.involved(""), here().involved(" finds it changed")];
        report(Severity::Fatal, "a send buffer was changed before its operation completed", calls);
    }
    if !operation.is_persistent {
        pending.operations.remove(&key);
    }
}

/// For a blocking call, which has no request.
#[cold]
pub(crate) fn use_now(uses: &Uses) {
    let mut pending = PENDING.lock();
    if !pending.operations.is_empty() {
        pending.refuse_overlap(uses, &here());
    }
}

#[cold]
pub(crate) fn begin(request: Request, uses: Uses) {
    begin_operation(key(request), uses);
}

#[cold]
pub(crate) fn declare_persistent(request: Request, uses: Uses) {
    PENDING.lock().declare(key(request), uses, true);
}

#[cold]
pub(crate) fn start(request: Request) {
    PENDING.lock().activate(key(request));
}

/// The outcome of a request has been taken.
#[cold]
pub(crate) fn finish(request: Request) {
    end_operation(key(request));
}

/// The program has learnt that an operation is complete, and keeps its request.
#[cold]
pub(crate) fn release_buffers(request: Request) {
    PENDING.lock().deactivate(key(request));
}

/// The operation may be over without anybody knowing, so its buffers are no longer watched.
#[cold]
pub(crate) fn forget(request: Request) {
    let mut pending = PENDING.lock();
    pending.deactivate(key(request));
    pending.operations.remove(&key(request));
}

/// The call that has made a request. For a persistent one that is not the call which starts it.
pub(super) fn place_of(request: Request) -> Place {
    PENDING.lock().operations.get(&key(request)).map_or_else(here, |it| it.place.clone())
}

/// The call that has made a request, and the buffer into which it receives.
pub(super) fn receive_of(request: Request) -> Option<(Place, Buffer)> {
    let pending = PENDING.lock();
    let operation = pending.operations.get(&key(request))?;
    Some((operation.place.clone(), operation.uses[1].first()?.clone()))
}

/// The program gets the handle of a request.
#[cold]
pub fn handed_out(request: Request) {
    let is_persistent = engine().requests.get(request).is_some_and(|it| it.is_persistent());
    let mut pending = PENDING.lock();
    if !pending.operations.contains_key(&key(request)) {
        pending.declare(key(request), Uses::default(), is_persistent);
    }
    pending.operations.entry(key(request)).and_modify(|it| it.is_handed_out = true);
}

/// A call returns. Until the next one, only the program could change a receive buffer.
pub(super) fn program_will_run() {
    if VISITS.load(Ordering::SeqCst) == 1 && !PENDING.lock().writers.is_empty() {
        let (engine, mut pending) = (engine(), PENDING.lock());
        let first = |key: &Key| pending.operations[key].uses[1].iter().find(|it| !it.is_empty());
        let latest = pending.writers.iter().rev().take(MOST_WATCHED);
        let samples = latest.filter_map(|key| Some((*key, sample(first(key)?)))).collect();
        // Another thread that has come in since has cleared nothing yet.
        let is_alone = VISITS.load(Ordering::SeqCst) == 1;
        pending.watched = (engine.polls, if is_alone { samples } else { Vec::new() });
    }
    VISITS.fetch_sub(1, Ordering::SeqCst);
}

pub(super) fn program_has_run() {
    VISITS.fetch_add(1, Ordering::SeqCst);
    if PENDING.lock().watched.1.is_empty() {
        return;
    }
    let (engine, mut pending) = (engine(), PENDING.lock());
    let (polls, samples) = std::mem::take(&mut pending.watched);
    for (key, before) in samples.into_iter().filter(|_| polls == engine.polls) {
        if let Some(operation) = pending.operations.get(&key)
            && let Some(data) = operation.uses[1].iter().find(|data| !data.is_empty())
            && sample(data) != before
        {
            let calls = vec![operation.place.involved(""), here().involved(" finds it changed")];
            let headline = "a receive buffer was changed before its operation completed";
            report(Severity::Fatal, headline, calls);
        }
    }
}

pub(super) fn report_open() {
    let mut open = BTreeMap::<_, (usize, Place)>::new();
    let operations =
        PENDING.lock().operations.extract_if(|_, it| it.is_handed_out).collect::<Vec<_>>();
    for (key, Operation { place, uses, active, is_persistent, .. }) in operations {
        let mut pending = PENDING.lock();
        pending.claims.remove(key, &uses);
        pending.writers.remove(&key);
        let headline = match is_persistent && active.is_none() {
            true => "a persistent request was never freed",
            false => "a request was never completed",
        };
        open.entry((headline, place.0.clone())).or_insert((0, place)).0 += 1;
    }
    for ((headline, _), (count, place)) in open {
        report(Severity::Error, headline, vec![place.involved(&super::leaks::times(count))]);
    }
}
