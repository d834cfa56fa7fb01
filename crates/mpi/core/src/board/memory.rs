//! Where boards lie in the memory of a host's ranks.
//!
//! The panels of all ranks come first, and then their arenas. In both, the boards of one number lie side
//! by side, so that a communicator needs few page tables. Arenas are mapped when they are first used.
//! What every member reads of every other lies in tables behind the panels, and so takes few page faults.

use crate::{Result, error, runtime};
use once_cell::sync::OnceCell;
use pmrt_collective::shared::{Hierarchy, Locality};
use pmrt_job::Api;
use pmrt_job::memory::{GRANULE, Mapping, Shared};
use pmrt_runtime::Process;
use pmrt_runtime::layout::MPI_BYTES;
use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

pub(super) const BOARDS: usize = 62;
pub(super) const SLOTS: usize = u64::BITS as usize;
/// The longest post that lies in its slot. The first 32 bytes share the stamp's cache line.
pub(super) const INLINE: usize = 96;

/// Where the tables start, and what panels and tables take together, each for one rank.
const CLOSINGS: usize = BOARDS * size_of::<Panel>();
const LOCALITIES: usize = CLOSINGS + BOARDS * size_of::<Closing>();
const PANELS: usize = (LOCALITIES + size_of::<AtomicU64>()).next_multiple_of(GRANULE);
/// The first boards, which are leased first, have long arenas on a host with up to so many ranks.
const LONG_ARENAS: usize = 4;
const MOST_WITH_LONG_ARENAS: usize = 64;
const LONG_ARENA: usize = 1 << 20;
const SHORT_ARENA: usize = 128 << 10;

const _: () =
    assert!(PANELS + LONG_ARENAS * LONG_ARENA + (BOARDS - LONG_ARENAS) * SHORT_ARENA <= MPI_BYTES);

#[repr(C, align(128))]
pub(super) struct Slot {
    /// The position of the post. The other fields are written before it.
    pub stamp: AtomicU64,
    pub signature: AtomicU64,
    pub label: AtomicU64,
    pub len: AtomicU32,
    /// In the arena, unless the post is inline.
    pub offset: AtomicU32,
    pub inline: UnsafeCell<[u8; INLINE]>,
}

#[repr(C, align(128))]
pub(super) struct Panel {
    /// The owner has read all that it will of earlier positions.
    pub reached: AtomicU64,
    /// The members that want to be woken when this panel changes.
    pub sleepers: AtomicU64,
    /// How many leases of this board have ended.
    pub tenancy: AtomicU32,
    /// How many barriers of `MPI_Finalize` its owner has come to. Only the world's board has any.
    pub farewells: AtomicU32,
    pub slots: [Slot; SLOTS],
}

/// What a member leaves behind when it has made its last call.
#[repr(C)]
pub(super) struct Closing {
    /// 0 until then, and then one more than the position of its last post.
    pub closed: AtomicU64,
    /// Written before that.
    pub reached: AtomicU64,
}

// SAFETY: it holds only atomics.
unsafe impl Shared for Closing {}
// SAFETY: atomics, and bytes in a cell.
unsafe impl Shared for Panel {}
// SAFETY: stamps and positions order all access to the bytes.
unsafe impl Sync for Panel {}

static MAPPING: OnceCell<Mapping> = OnceCell::new();

/// Also tells the host's other ranks where this one runs.
pub(crate) fn map(process: &Process) -> std::io::Result<()> {
    let ranks = process.block().local_ranks();
    MAPPING.get_or_try_init(|| process.map(Api::Mpi, 0, ranks.len() * PANELS))?;
    if Hierarchy::heeds_locality(ranks.len()) {
        let word =
            pmrt_base::cpus::locality().iter().fold(1, |word, &it| word << 16 | u64::from(it));
        let place = ranks.partition_point(|&rank| rank < process.rank());
        locality_word(place).store(word, Ordering::SeqCst);
    }
    Ok(())
}

/// `place` counts the job's ranks on this host, here and below.
pub(super) fn panel(place: usize, board: usize) -> &'static Panel {
    entry(0, place, board)
}

pub(super) fn closing(place: usize, board: usize) -> &'static Closing {
    entry(CLOSINGS, place, board)
}

fn locality_word(place: usize) -> &'static AtomicU64 {
    entry(LOCALITIES, place, 0)
}

fn entry<T: Shared>(table: usize, place: usize, board: usize) -> &'static T {
    let mapping = MAPPING.get().expect("MPI is initialized");
    mapping.get(table * ranks_here() + (board * ranks_here() + place) * size_of::<T>())
}

/// `None` until the rank has initialized MPI.
pub(super) fn locality(place: usize) -> Option<Locality> {
    let word = locality_word(place).load(Ordering::SeqCst);
    (word != 0).then(|| Locality([32, 16, 0].map(|shift| (word >> shift) as u16)))
}

/// A power of two.
pub(super) fn arena_len(board: usize) -> usize {
    let is_long = board < LONG_ARENAS && ranks_here() <= MOST_WITH_LONG_ARENAS;
    if is_long { LONG_ARENA } else { SHORT_ARENA }
}

pub(super) fn arena(place: usize, board: usize) -> Result<*mut u8> {
    static ARENAS: [OnceCell<Mapping>; BOARDS] = [const { OnceCell::new() }; BOARDS];
    let map = || {
        let start = ranks_here() * (PANELS + (0..board).map(arena_len).sum::<usize>());
        runtime::process().map(Api::Mpi, start as u64, ranks_here() * arena_len(board))
    };
    match ARENAS[board].get_or_try_init(map) {
        Ok(mapping) => Ok(mapping.base().wrapping_add(place * arena_len(board))),
        Err(cause) => Err(error!(NoMem, "cannot map shared memory for a collective call: {cause}")),
    }
}

fn ranks_here() -> usize {
    runtime::process().block().local_ranks().len()
}
