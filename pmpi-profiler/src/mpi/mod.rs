//! The questions that the profiler asks of the real MPI, in any of the three ABIs.
//!
//! Every handle given here has just served in a call that succeeded, so none raises an error.

mod library;
mod meetings;
mod memo;
pub mod partners;
pub mod transfer;
mod weak;

use std::ffi::{CStr, c_int};
use std::mem::{MaybeUninit, transmute};

pub use library::{Abi, Library, absent, target};
pub use memo::forget_handles;
pub use weak::unbind_absent_functions;

pub const SUCCESS: c_int = 0;
/// `MPI_MAX_LIBRARY_VERSION_STRING` is no more than this in any ABI.
const LONGEST_VERSION: usize = 8192;

/// Room for an `MPI_Status` of any ABI.
pub type StatusRoom = MaybeUninit<[u64; 4]>;

/// A handle as a word. In memory a narrow one fills its low half, both architectures being
/// little-endian.
pub type Handle = usize;

macro_rules! real_functions {
    ($($field:ident: $name:literal ($($argument:ty),*);)*) => {
        struct Real {
            $($field: unsafe extern "C" fn($($argument),*) -> c_int,)*
        }

        impl Real {
            fn find(library: &Library) -> Option<Real> {
                type Any = unsafe extern "C" fn();
                // SAFETY: the symbol is a function.
                let find = |name| Some(unsafe { transmute::<usize, Any>(library.symbol(name)?) });
                Some(Real {$(
                    // SAFETY: this is its signature, with handles as words.
                    $field: unsafe {
                        transmute::<Any, unsafe extern "C" fn($($argument),*) -> c_int>(find($name)?)
                    },
                )*})
            }
        }
    };
}

real_functions! {
    barrier: c"PMPI_Barrier"(Handle);
    bcast: c"PMPI_Bcast"(*mut u8, c_int, Handle, c_int, Handle);
    cartdim_get: c"PMPI_Cartdim_get"(Handle, &mut c_int);
    comm_dup: c"PMPI_Comm_dup"(Handle, &mut Handle);
    comm_free: c"PMPI_Comm_free"(&mut Handle);
    comm_get_parent: c"PMPI_Comm_get_parent"(&mut Handle);
    comm_group: c"PMPI_Comm_group"(Handle, &mut Handle);
    comm_rank: c"PMPI_Comm_rank"(Handle, &mut c_int);
    comm_remote_group: c"PMPI_Comm_remote_group"(Handle, &mut Handle);
    comm_remote_size: c"PMPI_Comm_remote_size"(Handle, &mut c_int);
    comm_size: c"PMPI_Comm_size"(Handle, &mut c_int);
    comm_test_inter: c"PMPI_Comm_test_inter"(Handle, &mut c_int);
    dist_graph_count: c"PMPI_Dist_graph_neighbors_count"(Handle, &mut c_int, &mut c_int, &mut c_int);
    get_count: c"PMPI_Get_count"(usize, Handle, &mut c_int);
    get_library_version: c"PMPI_Get_library_version"(*mut u8, &mut c_int);
    graph_count: c"PMPI_Graph_neighbors_count"(Handle, c_int, &mut c_int);
    group_free: c"PMPI_Group_free"(&mut Handle);
    group_translate: c"PMPI_Group_translate_ranks"(Handle, c_int, *const c_int, Handle, *mut c_int);
    query_thread: c"PMPI_Query_thread"(&mut c_int);
    recv: c"PMPI_Recv"(*mut u8, c_int, Handle, c_int, c_int, Handle, usize);
    send: c"PMPI_Send"(*const u8, c_int, Handle, c_int, c_int, Handle);
    ssend: c"PMPI_Ssend"(*const u8, c_int, Handle, c_int, c_int, Handle);
    topo_test: c"PMPI_Topo_test"(Handle, &mut c_int);
    type_size: c"PMPI_Type_size_x"(Handle, &mut i64);
    win_get_group: c"PMPI_Win_get_group"(Handle, &mut Handle);
}

pub struct Mpi {
    pub abi: Abi,
    real: Real,
}

/// What a function writes to its one output argument.
macro_rules! ask {
    ($mpi:ident.$function:ident($($argument:expr),*)) => {{
        let mut answer = 0;
        // SAFETY: the handles are valid, as the module says, and the answer has room.
        unsafe { ($mpi.real.$function)($($argument,)* &mut answer) };
        answer
    }};
}

impl Mpi {
    /// `None` if its ABI is unknown.
    pub fn of(library: &Library) -> Option<Mpi> {
        Some(Mpi { abi: library.abi()?, real: Real::find(library)? })
    }

    /// An argument as a handle, without the bits that a narrow one leaves undefined.
    pub fn handle(&self, word: usize) -> Handle {
        if self.abi.narrow_handles { word as u32 as usize } else { word }
    }

    /// # Safety
    /// `array` is the address of more than `index` handles.
    pub unsafe fn handle_at(&self, array: usize, index: usize) -> Handle {
        // SAFETY: the caller's promise.
        unsafe {
            match self.abi.narrow_handles {
                true => (array as *const u32).add(index).read() as usize,
                false => (array as *const usize).add(index).read(),
            }
        }
    }

    pub fn rank(&self, comm: Handle) -> usize {
        ask!(self.comm_rank(comm)) as usize
    }

    pub fn size(&self, comm: Handle) -> usize {
        ask!(self.comm_size(comm)) as usize
    }

    pub fn was_spawned(&self) -> bool {
        ask!(self.comm_get_parent()) != self.abi.comm_null
    }

    pub fn admits_concurrent_calls(&self) -> bool {
        ask!(self.query_thread()) > self.abi.serialized
    }

    /// The first line of the library's description of itself.
    pub fn version(&self) -> String {
        let mut text = vec![0; LONGEST_VERSION + 1];
        let _length = ask!(self.get_library_version(text.as_mut_ptr()));
        let text = CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy();
        let title = text.split(['\n', ',']).next().unwrap_or_default();
        title.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    fn type_size(&self, datatype: Handle) -> u64 {
        ask!(self.type_size(datatype)).max(0) as u64
    }

    /// The bytes that a status tells of, if an `int` holds them.
    fn received(&self, status: usize) -> Option<u64> {
        ask!(self.get_count(status, self.abi.byte)).try_into().ok()
    }

    fn is_inter(&self, comm: Handle) -> bool {
        ask!(self.comm_test_inter(comm)) != 0
    }

    /// To how many processes a collective sends.
    fn peers(&self, comm: Handle) -> usize {
        if self.is_inter(comm) {
            ask!(self.comm_remote_size(comm)) as usize
        } else {
            self.size(comm)
        }
    }

    /// To how many a neighbourhood collective sends.
    fn neighbours(&self, comm: Handle) -> usize {
        let count = match ask!(self.topo_test(comm)) {
            kind if kind == self.abi.cartesian => 2 * ask!(self.cartdim_get(comm)),
            kind if kind == self.abi.graph => {
                let rank = self.rank(comm) as c_int;
                ask!(self.graph_count(comm, rank))
            }
            _ => {
                let mut destinations = 0;
                let _weighted = ask!(self.dist_graph_count(comm, &mut 0, &mut destinations));
                destinations
            }
        };
        count as usize
    }

    /// Negative for a process of another job.
    fn world_ranks(&self, scope: Handle, is_window: bool, ranks: &[c_int]) -> Vec<c_int> {
        let group = match is_window {
            true => ask!(self.win_get_group(scope)),
            false if self.is_inter(scope) => ask!(self.comm_remote_group(scope)),
            false => ask!(self.comm_group(scope)),
        };
        let world = ask!(self.comm_group(self.abi.world));
        let (count, mut translated) = (ranks.len() as c_int, vec![-1; ranks.len()]);
        // SAFETY: both arrays have that many entries.
        unsafe {
            (self.real.group_translate)(
                group,
                count,
                ranks.as_ptr(),
                world,
                translated.as_mut_ptr(),
            )
        };
        for mut group in [group, world] {
            // SAFETY: both groups were made above.
            unsafe { (self.real.group_free)(&mut group) };
        }
        translated
    }
}
