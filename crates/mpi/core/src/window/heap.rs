//! The memory of `MPI_Alloc_mem`, which the host's other ranks can map for a window.
//!
//! It is cut from a few *chunks* of one segment, so any number of allocations takes one descriptor.
//! A forked child must not share it: it gets a copy, made just before the fork. So that there is
//! always memory for that, the heap stops growing at a quarter of this rank's part of the host's.

use std::collections::BTreeMap;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{cell, fs, io, process, ptr, slice};

use pmrt_job::memory::{GRANULE, Mapping, Segment};
use pmrt_runtime::Process;

use super::create::host_memory;
use super::free_list::FreeList;
use crate::collective::Plain;

/// A cache line, so that no two allocations share one.
pub const UNIT: usize = 64;
/// Chunks double from the first of these to the second. One of that size or more goes back to the
/// system when it is empty.
const CHUNK: Range<usize> = 1 << 20..32 << 20;
/// The most parts of other ranks that are mapped at a time: an eighth of the kernel's usual limit.
const MOST_VIEWS: usize = 8192;

static HEAP: Mutex<Heap> = Mutex::new(Heap::EMPTY);
static VIEWS: AtomicUsize = AtomicUsize::new(0);

struct Heap {
    /// With its inode.
    segment: Option<(Segment, u64)>,
    /// By address.
    chunks: BTreeMap<usize, Chunk>,
    /// The length of each allocation, by address.
    taken: BTreeMap<usize, usize>,
    free: FreeList,
}

struct Chunk {
    mapping: Mapping,
    /// In the segment.
    offset: u64,
    len: usize,
}

impl Chunk {
    fn addresses(&self) -> Range<usize> {
        self.mapping.base() as usize..self.mapping.base() as usize + self.len
    }
}

fn heap() -> MutexGuard<'static, Heap> {
    HEAP.lock().unwrap_or_else(PoisonError::into_inner)
}

/// `None` if no other rank could map it, or a limit is in the way. Private memory will then do.
pub fn allocate(size: usize, alignment: usize) -> Option<*mut u8> {
    let ranks = Some(Process::get()?.block().local_ranks().len()).filter(|&ranks| ranks > 1)?;
    let (mut heap, len) = (heap(), size.max(1).checked_next_multiple_of(UNIT)?);
    let start = heap.free.take(len, alignment, UNIT).or_else(|| {
        heap.grow(len.checked_add(alignment)?, host_memory() / ranks / 4)?;
        heap.free.take(len, alignment, UNIT)
    })?;
    heap.taken.insert(start, len);
    Some(start as *mut u8)
}

/// Returns whether `start` came from [`allocate`].
///
/// # Safety
/// If so, the memory must not be used again.
pub unsafe fn free(start: usize) -> bool {
    let mut heap = heap();
    let Some(len) = heap.taken.remove(&start) else { return false };
    let whole = heap.chunk_at(start).expect("an allocation lies in a chunk").addresses();
    if heap.free.give(start..start + len, &whole) == whole && whole.len() >= CHUNK.end {
        // SAFETY: nothing in the chunk is in use.
        unsafe { libc::madvise(whole.start as *mut _, whole.len(), libc::MADV_REMOVE) };
        heap.chunks.remove(&whole.start);
        heap.free.remove(whole);
    }
    true
}

impl Heap {
    const EMPTY: Heap = Heap {
        segment: None,
        chunks: BTreeMap::new(),
        taken: BTreeMap::new(),
        free: FreeList::new(),
    };

    fn chunk_at(&self, address: usize) -> Option<&Chunk> {
        self.chunks.range(..=address).next_back().map(|(_, chunk)| chunk)
    }

    /// Adds a chunk of at least `least` bytes, unless all would then have more than `most`.
    fn grow(&mut self, least: usize, most: usize) -> Option<()> {
        let total: usize = self.chunks.values().map(|chunk| chunk.len).sum();
        let len =
            least.max(total.clamp(CHUNK.start, CHUNK.end)).checked_next_multiple_of(GRANULE)?;
        total.checked_add(len).filter(|&total| total <= most)?;
        if self.segment.is_none() {
            let segment = Segment::create(c"pmrt-alloc-mem").ok()?;
            let inode = inode_of(&segment).ok()?;
            // SAFETY: the handlers are functions of this library, which is never unloaded.
            let code =
                unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) };
            self.segment = (code == 0).then_some((segment, inode));
        }
        let (segment, _) = self.segment.as_ref()?;
        let offset = segment.size().ok()?;
        let mapping =
            segment.grow(offset + len as u64).and_then(|()| segment.map(offset, len)).ok()?;
        let chunk = Chunk { mapping, offset, len };
        self.free.give(chunk.addresses(), &chunk.addresses());
        self.chunks.insert(chunk.addresses().start, chunk);
        Some(())
    }
}

fn inode_of(segment: &Segment) -> io::Result<u64> {
    Ok(fs::metadata(format!("/proc/self/fd/{}", segment.as_fd().as_raw_fd()))?.ino())
}

/// Where another process finds some memory of a rank's heap.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Location {
    /// 0 for memory that is not on the heap.
    pid: u32,
    fd: RawFd,
    /// Proves that the pid means the same process to both.
    inode: u64,
    offset: u64,
}

// SAFETY: integers without padding.
unsafe impl Plain for Location {}

impl Location {
    pub fn of(memory: Range<usize>) -> Location {
        let heap = heap();
        let find = || {
            let (segment, inode) = heap.segment.as_ref()?;
            let chunk =
                heap.chunk_at(memory.start).filter(|chunk| memory.end <= chunk.addresses().end)?;
            let offset = chunk.offset + (memory.start - chunk.addresses().start) as u64;
            Some(Location {
                pid: process::id(),
                fd: segment.as_fd().as_raw_fd(),
                inode: *inode,
                offset,
            })
        };
        find().unwrap_or_default()
    }

    pub fn is_shared(&self) -> bool {
        self.pid != 0
    }

    pub fn map(&self, len: usize) -> Option<View> {
        (VIEWS.load(Ordering::Relaxed) < MOST_VIEWS).then_some(())?;
        let segment = Segment::open_in(self.pid, self.fd).ok()?;
        inode_of(&segment).ok().filter(|&inode| inode == self.inode)?;
        let skip = self.offset as usize % GRANULE;
        let mapping = segment.map(self.offset - skip as u64, skip + len).ok()?;
        VIEWS.fetch_add(1, Ordering::Relaxed);
        Some(View { mapping, skip })
    }
}

/// Another rank's memory, mapped here.
pub(super) struct View {
    mapping: Mapping,
    skip: usize,
}

impl View {
    pub fn base(&self) -> usize {
        self.mapping.base() as usize + self.skip
    }
}

impl Drop for View {
    fn drop(&mut self) {
        VIEWS.fetch_sub(1, Ordering::Relaxed);
    }
}

/// The heap, locked for a fork, and a private copy of each chunk that could be had.
struct Fork(MutexGuard<'static, Heap>, Vec<Option<*mut libc::c_void>>);

thread_local! {
    static FORK: cell::Cell<Option<Fork>> = const { cell::Cell::new(None) };
}

extern "C" fn before_fork() {
    let heap = heap();
    let Some((segment, _)) = &heap.segment else { return };
    let copies =
        heap.chunks.values().map(|chunk| copy_of(chunk, segment.as_fd().as_raw_fd())).collect();
    let _ = FORK.try_with(|fork| fork.set(Some(Fork(heap, copies))));
}

/// Holes are skipped, since touching one would give it memory.
fn copy_of(chunk: &Chunk, segment: RawFd) -> Option<*mut libc::c_void> {
    let (access, flags) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the kernel picks an unused address.
    let copy = unsafe { libc::mmap(ptr::null_mut(), chunk.len, access, flags, -1, 0) };
    let copy = (copy != libc::MAP_FAILED).then_some(copy)?;
    // SAFETY: the mapping is new, and has this length.
    let bytes = unsafe { slice::from_raw_parts_mut(copy.cast::<u8>(), chunk.len) };
    let next = |from: usize, kind| {
        // SAFETY: the call takes no pointer.
        let found = unsafe { libc::lseek(segment, (chunk.offset + from as u64) as _, kind) };
        u64::try_from(found)
            .map_or(chunk.len, |found| chunk.len.min((found - chunk.offset) as usize))
    };
    let mut start = next(0, libc::SEEK_DATA);
    while start < chunk.len {
        let data = &mut bytes[start..next(start, libc::SEEK_HOLE)];
        // SAFETY: these bytes lie in the chunk, which the lock keeps mapped.
        unsafe {
            data.as_mut_ptr().copy_from_nonoverlapping(chunk.mapping.base().add(start), data.len())
        };
        start = next(start + data.len(), libc::SEEK_DATA);
    }
    Some(copy)
}

extern "C" fn in_parent() {
    let Ok(Some(Fork(heap, copies))) = FORK.try_with(cell::Cell::take) else { return };
    for (chunk, copy) in heap.chunks.values().zip(copies) {
        // SAFETY: only the child uses the copy.
        copy.inspect(|&copy| _ = unsafe { libc::munmap(copy, chunk.len) });
    }
}

extern "C" fn in_child() {
    let Ok(Some(Fork(mut heap, copies))) = FORK.try_with(cell::Cell::take) else { return };
    let Heap { segment: Some((segment, _)), chunks, .. } =
        std::mem::replace(&mut *heap, Heap::EMPTY)
    else {
        return;
    };
    for (Chunk { mapping, offset, len }, copy) in chunks.into_values().zip(copies) {
        let place = mapping.base().cast::<libc::c_void>();
        // The program goes on using these addresses.
        std::mem::forget(mapping);
        // SAFETY: both calls replace the chunk by private memory with the same contents.
        unsafe {
            match copy {
                Some(copy) => {
                    libc::mremap(copy, len, len, libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED, place)
                }
                // Without address space for a copy, at least the child's writes stay its own.
                None => {
                    let (access, flags) =
                        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_FIXED);
                    libc::mmap(place, len, access, flags, segment.as_fd().as_raw_fd(), offset as _)
                }
            }
        };
    }
}
