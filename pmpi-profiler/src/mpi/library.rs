//! Finds the real MPI, whether it was linked or opened later, and tells which ABI it has.

use std::ffi::{CStr, CString, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

use pmrt_stacks::objects;

use crate::function::{COUNT, FUNCTIONS};

/// Every MPI has it, and the profiler does not.
const LANDMARK: &CStr = c"PMPI_Get_library_version";
/// `MPI_ERR_OTHER` of MPICH, and an error in every ABI.
const FAILURE: c_int = 15;

/// The constants that the profiler needs.
pub struct Abi {
    /// Handles are `int`s, and not pointers.
    pub narrow_handles: bool,
    pub world: usize,
    pub comm_null: usize,
    pub byte: usize,
    pub in_place: usize,
    pub status_ignore: usize,
    pub proc_null: c_int,
    pub cartesian: c_int,
    pub graph: c_int,
    /// What `MPI_Query_thread` answers for `MPI_THREAD_SERIALIZED`.
    pub serialized: c_int,
}

const MPICH: Abi = Abi {
    narrow_handles: true,
    world: 0x4400_0000,
    comm_null: 0x0400_0000,
    byte: 0x4c00_010d,
    in_place: usize::MAX,
    status_ignore: 1,
    proc_null: -1,
    cartesian: 2,
    graph: 1,
    serialized: 2,
};

const STANDARD: Abi = Abi {
    narrow_handles: false,
    world: 0x101,
    comm_null: 0x100,
    byte: 0x247,
    in_place: 1,
    status_ignore: 0,
    proc_null: -3,
    cartesian: 211,
    graph: 212,
    serialized: 2048,
};

pub struct Library {
    /// From `dlopen`, and never closed.
    handle: usize,
    is_standard: bool,
}

fn look_up(handle: *mut c_void, name: &CStr) -> Option<usize> {
    // SAFETY: the handle is open, or one of the loader's special ones.
    let address = unsafe { libc::dlsym(handle, name.as_ptr()) }.expose_provenance();
    if address == 0 {
        // SAFETY: no precondition. It keeps our failure from the program's next `dlerror`.
        unsafe { libc::dlerror() };
    }
    (address != 0).then_some(address)
}

fn open(name: &CStr) -> Option<*mut c_void> {
    // SAFETY: with RTLD_NOLOAD nothing is loaded or run.
    let handle = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
    (!handle.is_null()).then_some(handle)
}

impl Library {
    /// The MPI of this process, once it has one.
    pub fn get() -> Option<&'static Library> {
        static LIBRARY: OnceLock<Library> = OnceLock::new();
        LIBRARY.get().or_else(|| Library::find().map(|found| LIBRARY.get_or_init(|| found)))
    }

    fn find() -> Option<Library> {
        // What was opened with RTLD_LOCAL, as Python's modules are, is seen only through a handle.
        let through_handle = |object: objects::Object| {
            let handle = open(&object.name)?;
            let landmark = look_up(handle, LANDMARK);
            // SAFETY: it was opened just above, and stays loaded for whoever loaded it.
            unsafe { libc::dlclose(handle) };
            landmark
        };
        let landmark = look_up(libc::RTLD_DEFAULT, LANDMARK)
            .or_else(|| objects::loaded().into_iter().find_map(through_handle))?;
        let object = objects::around(landmark)?;
        // The standard prescribes this name.
        let is_standard = object.file_name().starts_with(b"libmpi_abi");
        Some(Library { handle: open(&object.name)?.expose_provenance(), is_standard })
    }

    /// The library's own definition, never the profiler's.
    pub fn symbol(&self, name: &CStr) -> Option<usize> {
        look_up(std::ptr::with_exposed_provenance_mut(self.handle), name)
    }

    pub fn abi(&self) -> Option<Abi> {
        // An executable holds its own copy of the data that it names, and that copy is the one in use.
        let data = |name| look_up(libc::RTLD_DEFAULT, name).or_else(|| self.symbol(name));
        if self.is_standard {
            Some(STANDARD)
        } else if self.symbol(c"ompi_mpi_comm_world").is_some() {
            Some(Abi {
                world: data(c"ompi_mpi_comm_world")?,
                comm_null: data(c"ompi_mpi_comm_null")?,
                byte: data(c"ompi_mpi_byte")?,
                proc_null: -2,
                cartesian: 1,
                graph: 2,
                serialized: 2,
                ..STANDARD
            })
        } else {
            // Only in MPICH's family is this constant a variable.
            self.symbol(c"MPI_UNWEIGHTED").map(|_| MPICH)
        }
    }
}

static TARGETS: [AtomicUsize; 2 * COUNT] = [const { AtomicUsize::new(0) }; 2 * COUNT];

/// Where a call to this slot would have gone without the profiler: to another tool, or to the MPI.
#[inline]
pub fn target(slot: usize) -> Option<usize> {
    match TARGETS[slot].load(Acquire) {
        0 => resolve(slot),
        known => Some(known),
    }
}

fn name(slot: usize) -> Option<CString> {
    CString::new(["", "P"][slot % 2].to_owned() + FUNCTIONS[slot / 2].name).ok()
}

/// Where the loader finds the functions that the MPI lacks.
pub fn absent_entries() -> Vec<usize> {
    let absent = (0..TARGETS.len()).filter(|&slot| target(slot).is_none());
    absent.filter_map(|slot| look_up(libc::RTLD_DEFAULT, &name(slot)?)).collect()
}

#[cold]
fn resolve(slot: usize) -> Option<usize> {
    let name = name(slot)?;
    let target = look_up(libc::RTLD_NEXT, &name).or_else(|| Library::get()?.symbol(&name))?;
    TARGETS[slot].store(target, Release);
    Some(target)
}

/// The answer to a call of a function that only the profiler has.
#[cold]
pub fn absent(name: &str) -> c_int {
    crate::warn(&format!("{name} was called, but no library of this process has it"));
    FAILURE
}
