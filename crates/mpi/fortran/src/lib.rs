//! MPI's Fortran interfaces, derived from the binding table. This crate runs at build time only.
//!
//! [`procedure`] says what each C function looks like from Fortran. From that, [`layer`] writes the
//! C source of `libpmrt-fortran.so`, and [`modules`] the source of `mpi` and `mpi_f08`. The modules
//! hold declarations only, so nothing that is linked was made by a Fortran compiler. [`openmpi`]
//! writes the library for programs that were built with Open MPI's wrappers.
//!
//! Constants and common blocks are MPICH's, so objects compiled against either `mpif.h` mix.

/// Appends a formatted line to a `String`.
macro_rules! put {
    ($out:expr, $($text:tt)+) => {{
        $out.push_str(&format!($($text)+));
        $out.push('\n');
    }};
}

pub mod constants;
pub mod layer;
pub mod modules;
pub mod openmpi;
pub mod procedure;
mod wrapper;

/// How Fortran spells handles and statuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// As integers: `mpif.h` and `use mpi`.
    Integers,
    /// As derived types: `use mpi_f08`.
    Types,
}

/// `MPI_Comm` and its like.
fn handle_types() -> impl Iterator<Item = &'static str> {
    let handles = pmrt_bindings::kind::KINDS.iter().filter(|kind| kind.is_handle());
    handles.map(|kind| kind.c_type(false))
}

/// The operators on handles: how Fortran and C write each, and its part of a function's name.
const COMPARISONS: [(&str, &str, &str); 2] = [("==", "==", "same"), ("/=", "!=", "other")];

/// The function behind a comparison of two handles.
fn comparison_name(comparison: &str, handle_type: &str) -> String {
    format!("pmrt_{comparison}_{handle_type}").to_lowercase()
}
