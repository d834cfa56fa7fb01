//! What a process can ask about its surroundings, and memory for communication.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use parking_lot::Mutex;
use pmrt_mpi::window::heap;

use super::prelude::*;
use crate::{memory, system};

/// The addresses that `MPI_Alloc_mem` has given out in private memory.
static ALLOCATED: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());

pub fn get_version(call: &Call, version: Out, subversion: Out) -> Result<()> {
    let (major, minor) = call.face.descriptor().version;
    version.set(major)?;
    subversion.set(minor)
}

pub fn get_library_version(call: &Call, version: Text, len: Out) -> Result<()> {
    let text = format!("pmrt {}{}", env!("CARGO_PKG_VERSION"), call.face.descriptor().label);
    len.set(version.write(text.as_bytes(), abi::MAX_LIBRARY_VERSION_STRING)?)
}

pub fn get_processor_name(_: &Call, name: Text, len: Out) -> Result<()> {
    len.set(name.write(&system::host_name(), abi::MAX_PROCESSOR_NAME)?)
}

/// A rank is confined to its host and, for all that it can count on, to nothing smaller.
pub fn get_hw_resource_info(_: &Call, info: Out) -> Result<()> {
    info.create_info(Info::new().with("pmrt://host", true))
}

pub fn wtime(face: Face) -> f64 {
    static FIRST_CALL: LazyLock<i64> = LazyLock::new(system::now);
    let origin = if face.descriptor().clock_starts_at_zero { *FIRST_CALL } else { 0 };
    (system::now() - origin) as f64 * 1e-9
}

pub fn wtick(face: Face) -> f64 {
    // Far from zero, the doubles are the coarser of the two.
    let now = wtime(face);
    (system::tick() as f64 * 1e-9).max(now.next_up() - now)
}

pub fn aint_add(_: Face, base: Word, displacement: Word) -> Word {
    base.wrapping_add(displacement)
}

pub fn aint_diff(_: Face, first: Word, second: Word) -> Word {
    first.wrapping_sub(second)
}

/// The call exists to be intercepted by profilers.
pub fn pcontrol(_: &Call, _level: i32) -> Result<()> {
    Ok(())
}

pub fn gpu_support(_: Face) -> bool {
    false
}

pub fn gpu_query_support(call: &Call, _gpu_type: i32, supported: Out) -> Result<()> {
    supported.set(gpu_support(call.face))
}

pub fn alloc_mem(_: &Call, size: usize, info: Info, base: Out) -> Result<()> {
    let asked = info.hint("mpi_minimum_memory_alignment").and_then(|text| text.parse().ok());
    let alignment =
        asked.filter(|bytes: &usize| bytes.is_power_of_two()).unwrap_or(1).max(heap::UNIT);
    if let Some(shared) = heap::allocate(size, alignment) {
        return base.set(shared);
    }
    let mut memory = std::ptr::null_mut();
    // SAFETY: the alignment is a power of two, and a multiple of a pointer's size.
    if unsafe { libc::posix_memalign(&mut memory, alignment, size.max(1)) } != 0 {
        return Err(memory::exhausted(size));
    }
    ALLOCATED.lock().insert(memory.addr());
    base.set(memory.cast::<u8>())
}

pub fn free_mem(_: &Call, base: Address) -> Result<()> {
    // SAFETY: the program has finished with it.
    if unsafe { heap::free(base.value()) } {
        return Ok(());
    }
    if base.value() != 0 && !ALLOCATED.lock().remove(&base.value()) {
        return Err(error!(Base, "base = {:p} is not memory from MPI_Alloc_mem", base.pointer()));
    }
    // SAFETY: it is null, or came from `posix_memalign` and has not been freed.
    unsafe { libc::free(base.pointer().cast()) };
    Ok(())
}
