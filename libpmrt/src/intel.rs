//! What Intel MPI's Fortran library, `libmpifort.so.12`, expects of the C library beyond MPICH's ABI.
//!
//! MPICH keeps the same variables in its Fortran library. Whichever definition a process finds
//! first serves both.

#![allow(non_upper_case_globals, non_snake_case)]

use std::ffi::{c_char, c_void};

use crate::abi::{Face, Handle};

unsafe extern "C" {
    static mut MPI_F_STATUS_IGNORE: *mut i32;
    static mut MPI_F_STATUSES_IGNORE: *mut i32;
    safe fn PMPI_Comm_call_errhandler(comm: i32, code: i32) -> i32;
}

macro_rules! variables {
    ($($name:ident: $type:ty = $value:expr;)*) => {
        $(#[unsafe(no_mangle)] static mut $name: $type = $value;)*
    };
}

/// The address of an integer in a common block.
const fn member<const N: usize>(block: *mut [i32; N], index: usize) -> *mut i32 {
    block.cast::<i32>().wrapping_add(index)
}

variables! {
    // The common blocks of mpif.h. A program's own take their place, in the addresses below too.
    mpipriv1_: [i32; 7] = [0; 7];
    mpipriv2_: [i32; 6] = [0; 6];
    mpiprivc_: [u8; 2] = [0; 2];
    mpifcmb5_: [i32; 1] = [0];
    mpifcmb9_: [i32; 1] = [0];
    mpifcmba_: [i32; 1] = [0];

    MPIR_F_MPI_BOTTOM: *mut i32 = member(&raw mut mpipriv1_, 0);
    MPIR_F_MPI_IN_PLACE: *mut i32 = member(&raw mut mpipriv1_, 1);
    MPI_F_ERRCODES_IGNORE: *mut i32 = member(&raw mut mpipriv2_, 5);
    MPI_F_ARGVS_NULL: *mut [u8; 2] = &raw mut mpiprivc_;
    MPIR_F_MPI_UNWEIGHTED: *mut i32 = member(&raw mut mpifcmb5_, 0);
    MPIR_F_MPI_WEIGHTS_EMPTY: *mut i32 = member(&raw mut mpifcmb9_, 0);
    MPIR_F_MPI_BUFFER_AUTOMATIC: *mut i32 = member(&raw mut mpifcmba_, 0);

    MPII_F_TRUE: i32 = 1;
    MPII_F_FALSE: i32 = 0;
}

/// A program that starts MPI in C never calls [`mpirinitf_`].
#[used]
#[unsafe(link_section = ".init_array")]
static FILL_IN_STATUSES: extern "C" fn() = {
    extern "C" fn fill_in() {
        // SAFETY: nothing else runs while a library is being initialized.
        unsafe {
            // Open MPI's ABI has variables of the same names, which are set from the start.
            if (&raw const MPI_F_STATUS_IGNORE).read_volatile().is_null() {
                (&raw mut MPI_F_STATUS_IGNORE).write_volatile(member(&raw mut mpipriv1_, 2));
                (&raw mut MPI_F_STATUSES_IGNORE).write_volatile(member(&raw mut mpipriv2_, 0));
            }
        }
    }
    fill_in
};

/// Intel's `MPI_INIT` calls this to have the variables filled in, which they are. If it hides the
/// function of MPICH's Fortran library, that one still has its own to fill in.
#[unsafe(no_mangle)]
extern "C" fn mpirinitf_() {
    // SAFETY: the name is terminated, and wherever it is defined it is such a function.
    unsafe {
        let next = libc::dlsym(libc::RTLD_NEXT, c"mpirinitf_".as_ptr());
        if let Some(next) = std::mem::transmute::<*mut c_void, Option<extern "C" fn()>>(next) {
            next();
        }
    }
}

/// The code for an error that the Fortran library has found. More arguments follow, with a text.
#[unsafe(no_mangle)]
extern "C" fn MPIR_Err_create_code(
    cause: i32,
    _fatal: i32,
    _function: *const c_char,
    _line: i32,
    class: i32,
) -> i32 {
    if cause == 0 { class } else { cause }
}

/// Raises that code. The Fortran library has no communicator to give.
#[unsafe(no_mangle)]
extern "C" fn MPIR_Err_return_comm(_comm: *mut c_void, _function: *const c_char, code: i32) -> i32 {
    PMPI_Comm_call_errhandler(Handle::COMM_WORLD.encode(Face::Mpich) as i32, code);
    code
}

/// An operator of `mpi_f08` takes the same arguments as one in C.
#[unsafe(no_mangle)]
extern "C" fn MPII_Op_set_f08(_op: i32) {}

#[unsafe(no_mangle)]
extern "C" fn impi_malloc(size: usize) -> *mut c_void {
    // SAFETY: any size may be asked for.
    unsafe { libc::malloc(size) }
}

/// # Safety
/// As for `realloc`.
#[unsafe(no_mangle)]
unsafe extern "C" fn impi_realloc(memory: *mut c_void, size: usize) -> *mut c_void {
    // SAFETY: the caller's promise.
    unsafe { libc::realloc(memory, size) }
}

/// # Safety
/// As for `free`.
#[unsafe(no_mangle)]
unsafe extern "C" fn impi_free(memory: *mut c_void) {
    // SAFETY: the caller's promise.
    unsafe { libc::free(memory) }
}
