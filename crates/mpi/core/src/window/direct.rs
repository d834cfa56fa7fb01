//! The route on which an origin reaches its target's memory itself: through a mapping, or else
//! through the kernel. Locks lie in shared memory.
//!
//! Atomic operations on one rank exclude each other with a guard, whatever their size and type.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use pmrt_job::memory::{Mapping, Shared};
use pmrt_job::sync::Ordering::{Acquire, Relaxed, Release, SeqCst};
use pmrt_job::sync::{AtomicU32, AtomicU64};
use pmrt_runtime::direct::Neighbour;

use super::Lock;
use super::delegation::{self, Slips};
use super::memory::{AddressSpace, Attachments, Journal};
use super::operation::{Memory, Operation, Region};
use crate::engine::engine;
use crate::failure::health::{Health, has_failed};
use crate::{Comm, Group, Result, progress, runtime};

/// One rank's words in the window's segment.
#[repr(C, align(128))]
struct Slot {
    /// The window lock is a ticket lock for readers and writers. Both counters hold writers in their
    /// low half and readers in their high half.
    asked: AtomicU64,
    released: AtomicU64,
    /// One more than the rank that holds it, or 0.
    guard: AtomicU32,
    /// Threads of any rank that wait for this lock or guard.
    contenders: AtomicU32,
    /// Threads of this rank that wait for any lock or guard.
    waiters: AtomicU32,
    /// Under the guard: where the rank keeps its attachments, and how often they have changed.
    table_address: AtomicU64,
    table_len: AtomicU64,
    table_version: AtomicU64,
}

// SAFETY: it holds only atomics.
unsafe impl Shared for Slot {}

/// The slots follow a line that belongs to whoever made the segment.
const SLOTS_OFFSET: usize = size_of::<Slot>();

fn slips_offset(ranks: usize) -> usize {
    SLOTS_OFFSET + ranks * size_of::<Slot>()
}

pub(super) fn control_bytes(ranks: usize) -> usize {
    slips_offset(ranks) + delegation::bytes(ranks)
}

/// The process of each member, if the kernel lets this one copy to and from all of them, and can
/// copy the memory that this one exposes. It cannot copy a device's, for one.
pub(super) fn reach(comm: &Comm, exposed: Range<usize>) -> Option<Box<[AddressSpace]>> {
    let (process, own) = (runtime::process(), AddressSpace(std::process::id()));
    if comm.size() > 1 && !exposed.is_empty() {
        let ends = [exposed.start..exposed.start + 1, exposed.end - 1..exposed.end];
        own.read(&ends, &mut [0; 2]).ok()?;
    }
    let process = |peer: pmrt_transport::Endpoint| match peer == process.endpoint() {
        true => Some(own),
        false => {
            Neighbour::reach(process, peer).map(|neighbour| AddressSpace(neighbour.pid() as u32))
        }
    };
    comm.group().peers().map(process).collect()
}

pub(crate) struct Direct {
    group: Group,
    health: Arc<Health>,
    rank: usize,
    mapping: Arc<Mapping>,
    /// `None` if all parts are mapped here.
    processes: Option<Box<[AddressSpace]>>,
    /// One for each rank of a dynamic window.
    tables: Box<[Mutex<Attachments>]>,
    slips: Slips,
}

/// A route whose slips the engine serves for as long as this lives.
pub(super) struct Served(Arc<Direct>);

/// The engine looks at the slips of no more windows than this, the latest, at every poll.
const MOST_SERVED: usize = 4;

impl Served {
    pub fn new(direct: Direct) -> Served {
        let direct = Arc::new(direct);
        if !direct.is_mapped() && direct.group.size() > 1 {
            let served = &mut engine().served;
            served.truncate(MOST_SERVED - 1);
            served.insert(0, direct.clone());
        }
        Served(direct)
    }
}

impl std::ops::Deref for Served {
    type Target = Direct;

    #[inline(always)]
    fn deref(&self) -> &Direct {
        &self.0
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        engine().served.retain(|other| !Arc::ptr_eq(other, &self.0));
    }
}

impl Lock {
    fn weight(self) -> u64 {
        match self {
            Lock::Exclusive => 1,
            Lock::Shared => 1 << 32,
        }
    }
}

impl Direct {
    pub(super) fn new(
        comm: &Comm,
        mapping: Arc<Mapping>,
        processes: Option<Box<[AddressSpace]>>,
        dynamic: bool,
    ) -> Direct {
        let tables = (0..if dynamic { comm.size() } else { 0 }).map(|_| Mutex::default()).collect();
        let (group, health, rank) = (comm.group().clone(), comm.health().clone(), comm.rank());
        let guard = SLOTS_OFFSET + rank * size_of::<Slot>() + std::mem::offset_of!(Slot, guard);
        let slips =
            Slips::new(mapping.clone(), slips_offset(group.size()), guard, [rank, group.size()]);
        Direct { group, health, rank, mapping, processes, tables, slips }
    }

    /// Performs what other ranks have delegated. Returns whether there was any.
    #[inline]
    pub fn serve(&self) -> bool {
        self.slips.serve(|| self.wake_contenders(self.slot(self.rank)))
    }

    #[inline]
    pub fn is_mapped(&self) -> bool {
        self.processes.is_none()
    }

    /// Locks are granted in order of arrival, so that neither readers nor writers starve. A member
    /// that has failed may be ahead in the line, so then no lock is waited for.
    pub fn lock(&self, rank: usize, lock: Lock) -> Result<()> {
        self.health.require_alive(Some(rank))?;
        let slot = self.slot(rank);
        let ticket = slot.asked.fetch_add(lock.weight(), SeqCst);
        let is_ours = || match lock {
            Lock::Exclusive => slot.released.load(SeqCst) == ticket,
            Lock::Shared => slot.released.load(SeqCst) as u32 == ticket as u32,
        };
        self.contend(slot, || is_ours() || self.health.require_alive(None).is_err());
        if is_ours() { Ok(()) } else { self.health.require_alive(None) }
    }

    pub fn unlock(&self, rank: usize, lock: Lock) {
        let slot = self.slot(rank);
        slot.released.fetch_add(lock.weight(), SeqCst);
        self.wake_contenders(slot);
    }

    pub(super) fn perform(
        &self,
        rank: usize,
        operation: Operation<'_>,
        region: &Region<'_>,
        len: usize,
    ) -> Result<()> {
        if let Some(processes) = &self.processes {
            return self.perform_unmapped(rank, processes[rank], operation, region, len);
        }
        // SAFETY: the region was found to lie in a part, and all parts are mapped.
        self.apply(rank, operation, &unsafe { region.buffer() }, len);
        Ok(())
    }

    pub(super) fn change_attachments(
        &self,
        change: impl FnOnce(&mut Attachments) -> Result<()>,
    ) -> Result<()> {
        let slot = self.slot(self.rank);
        self.guarded(self.rank, || {
            let mut table = self.tables[self.rank].lock();
            change(&mut table)?;
            let Journal { address, len, version } = table.journal();
            slot.table_address.store(address, Relaxed);
            slot.table_len.store(len, Relaxed);
            slot.table_version.store(version, Release);
            Ok(())
        })
    }

    fn apply(
        &self,
        rank: usize,
        operation: Operation<'_>,
        target: &pmrt_datatype::Buffer,
        len: usize,
    ) {
        match operation {
            Operation::Put(data) => target.copy_from(data),
            Operation::Get(result) => result.copy_from(target),
            _ => self.guarded(rank, || operation.apply(target, len)),
        }
    }

    fn perform_unmapped(
        &self,
        rank: usize,
        process: AddressSpace,
        operation: Operation<'_>,
        region: &Region<'_>,
        len: usize,
    ) -> Result<()> {
        if !self.tables.is_empty() {
            self.check_attached(rank, process, region, len)?;
        }
        if rank == self.rank {
            // SAFETY: the region was found to lie in what this process exposes.
            self.apply(rank, operation, &unsafe { region.buffer() }, len);
            return Ok(());
        }
        let target = (rank, self.group.peer(rank));
        if self.slips.delegate(target, operation, (region, len), || _ = self.serve()) {
            return Ok(());
        }
        let (result, mut old) = (operation.result(), Vec::new());
        operation.for_each_piece(region, len, AddressSpace::LIMITS, |piece, offset| {
            match (operation, result.and_then(|result| result.contiguous())) {
                (Operation::Put(_), _) => return piece.perform(&process, &mut old),
                (Operation::Get(_), Some(start)) => {
                    // SAFETY: the piece lies in the result, which is ours until the call returns.
                    let out =
                        unsafe { std::slice::from_raw_parts_mut(start.add(offset), piece.len()) };
                    return process.read(piece.runs, out);
                }
                (Operation::Get(_), None) => piece.perform(&process, &mut old)?,
                _ => self.guarded(rank, || piece.perform(&process, &mut old))?,
            }
            result.inspect(|result| result.unpack(offset, &old));
            Ok(())
        })
    }

    fn check_attached(
        &self,
        rank: usize,
        process: AddressSpace,
        region: &Region<'_>,
        len: usize,
    ) -> Result<()> {
        let (slot, table) = (self.slot(rank), &self.tables[rank]);
        if rank != self.rank && table.lock().version() != slot.table_version.load(Acquire) {
            self.guarded(rank, || {
                let [address, len, version] =
                    [&slot.table_address, &slot.table_len, &slot.table_version]
                        .map(|word| word.load(Relaxed));
                table.lock().catch_up(process, Journal { address, len, version })
            })?;
        }
        let table = table.lock();
        region.addresses(0..len).try_for_each(|run| table.check(&run))
    }

    /// The guard goes to whoever runs, not to the next in line, who may be waiting for a CPU.
    fn guarded<T>(&self, rank: usize, action: impl FnOnce() -> T) -> T {
        let slot = self.slot(rank);
        self.contend(slot, || {
            let holder = slot.guard.load(SeqCst);
            (holder == 0 || has_failed(self.group.peer(holder as usize - 1)))
                && slot.guard.compare_exchange(holder, self.rank as u32 + 1, SeqCst, SeqCst).is_ok()
        });
        let outcome = action();
        slot.guard.swap(0, SeqCst);
        self.wake_contenders(slot);
        outcome
    }

    #[inline]
    fn contend(&self, slot: &Slot, mut acquire: impl FnMut() -> bool) {
        if !acquire() {
            let counters = [&self.slot(self.rank).waiters, &slot.contenders];
            counters.iter().for_each(|counter| _ = counter.fetch_add(1, SeqCst));
            progress::wait_until(acquire);
            counters.iter().for_each(|counter| _ = counter.fetch_sub(1, SeqCst));
        }
    }

    #[inline]
    fn wake_contenders(&self, slot: &Slot) {
        if slot.contenders.load(SeqCst) > 0 {
            let waiting = |&rank: &usize| self.slot(rank).waiters.load(SeqCst) > 0;
            (0..self.group.size())
                .filter(waiting)
                .for_each(|rank| progress::wake(self.group.peer(rank)));
        }
    }

    #[inline]
    fn slot(&self, rank: usize) -> &Slot {
        self.mapping.get(SLOTS_OFFSET + rank * size_of::<Slot>())
    }
}
