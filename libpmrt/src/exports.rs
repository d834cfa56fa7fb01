//! The exported names: functions derived from the binding table, and the data of MPICH's ABI.
//!
//! An entry point is unsafe because it trusts its caller's pointers as far as MPI lets it. That is
//! the promise behind every [`Arg`](crate::args::Arg).

#![allow(non_snake_case, unused_variables, clippy::unnecessary_cast, clippy::redundant_closure)]

use crate::abi::{self, Face, Kind};
use crate::args::Form;
use crate::call::{Entry, enter, enter_inline, missing};

/// Exports `$name` as a jump to `$target`. An assembler alias would not be exported.
macro_rules! alias {
    ($name:ident, $target:ident) => {
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            #[cfg(target_arch = "x86_64")]
            std::arch::naked_asm!("jmp {}", sym $target);
            #[cfg(target_arch = "aarch64")]
            std::arch::naked_asm!("b {}", sym $target);
        }
    };
}

/// Exports `$name` as a jump to `$target`, which gets the caller's return address as a last argument.
/// That is of a floating-point type, whose first register is free in all these functions.
macro_rules! sited {
    ($name:ident, $target:ident) => {
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            #[cfg(target_arch = "x86_64")]
            std::arch::naked_asm!("movq xmm0, [rsp]", "jmp {}", sym $target);
            #[cfg(target_arch = "aarch64")]
            std::arch::naked_asm!("fmov d0, x30", "b {}", sym $target);
        }
    };
}

/// For the Fortran libraries, right after a collective call: where the program has made it.
#[unsafe(no_mangle)]
extern "C" fn pmrt_called_from(site: usize) {
    pmrt_mpi::check::latest_was_made_from(site);
}

include!(concat!(env!("OUT_DIR"), "/exports.rs"));

mod glue {
    use crate::abi::{Kind, Word};
    use crate::args::shape::*;
    use crate::args::{Data, Form};
    use crate::call::Call;
    use pmrt_mpi::Result;

    #[cold]
    fn wrong_arity() -> ! {
        unreachable!("an entry point and its glue come from one row")
    }

    include!(concat!(env!("OUT_DIR"), "/glue.rs"));
}

#[unsafe(no_mangle)]
static MPI_UNWEIGHTED: abi::Word = abi::UNWEIGHTED.of(Face::Mpich);
#[unsafe(no_mangle)]
static MPI_WEIGHTS_EMPTY: abi::Word = abi::WEIGHTS_EMPTY.of(Face::Mpich);
#[unsafe(no_mangle)]
static MPI_T_PVAR_ALL_HANDLES: abi::Word = abi::T_PVAR_ALL_HANDLES.of(Face::Mpich);

/// Variables that MPICH's Fortran library sets, or whose addresses it takes.
macro_rules! fortran_variables {
    ($($name:ident: $type:ty = $value:expr;)*) => {
        $(#[unsafe(no_mangle)] static mut $name: $type = $value;)*
    };
}

fortran_variables! {
    MPI_F_STATUS_IGNORE: usize = 0;
    MPI_F_STATUSES_IGNORE: usize = 0;
    MPI_F08_STATUS_IGNORE: *mut [i32; 5] = &raw mut MPIR_F08_MPI_STATUS_IGNORE_OBJ;
    MPI_F08_STATUSES_IGNORE: *mut [i32; 5] = &raw mut MPIR_F08_MPI_STATUSES_IGNORE_OBJ;
    MPIR_F08_MPI_STATUS_IGNORE_OBJ: [i32; 5] = [0; 5];
    MPIR_F08_MPI_STATUSES_IGNORE_OBJ: [i32; 5] = [0; 5];
    MPIR_C_MPI_UNWEIGHTED: abi::Word = 0;
    MPIR_C_MPI_WEIGHTS_EMPTY: abi::Word = 0;
    MPIR_fortran_true: i32 = 1;
    MPIR_fortran_false: i32 = 0;
}

/// MPICH 4's `mpi_f08` defines these two itself, which hides our definitions, and expects the C
/// library to fill them in.
#[used]
#[unsafe(link_section = ".init_array")]
static FILL_IN_WEIGHTS: extern "C" fn() = {
    extern "C" fn fill_in() {
        // SAFETY: nothing else runs while a library is being initialized.
        unsafe {
            (&raw mut MPIR_C_MPI_UNWEIGHTED).write_volatile(abi::UNWEIGHTED.of(Face::Mpich));
            (&raw mut MPIR_C_MPI_WEIGHTS_EMPTY).write_volatile(abi::WEIGHTS_EMPTY.of(Face::Mpich));
        }
    }
    fill_in
};
