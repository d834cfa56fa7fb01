//! The named constants, and `mpif.h`.
//!
//! Every line suits both source forms: it starts in column 7, ends by column 72 and is not
//! continued. Kinds are explicit, so that they hold under `mpifort --explicit-kinds`.

use pmrt_bindings::Face;
use pmrt_bindings::constant::{Constant, Family, sections};

use crate::Dialect;

pub fn header() -> String {
    include_str!("../templates/mpif.h.in")
        .replace("@CONSTANTS@\n", &declarations(Dialect::Integers))
        .replace("@SECTIONS@", ".FALSE.")
}

/// The constants, and the variables that stand for C's special addresses.
pub(crate) fn declarations(dialect: Dialect) -> String {
    let mut out = String::new();
    for section in sections() {
        for constant in section.constants.iter().filter(|constant| is_in_fortran(constant)) {
            let Some(value) = value(section.family, constant) else { continue };
            let name = constant.c_name();
            match section.family {
                Family::Handles(kind) if dialect == Dialect::Types => {
                    let handle = kind.c_type(false);
                    put!(out, "      TYPE({handle}), PARAMETER :: {name} = {handle}({value})");
                }
                Family::Cast("MPI_Offset") => {
                    put!(out, "      INTEGER(8), PARAMETER :: {name} = {value}");
                }
                Family::Cast(_) => {}
                _ => put!(out, "      INTEGER(4), PARAMETER :: {name} = {value}"),
            }
        }
    }
    // mpi_f08 has ignored statuses of its own type, and only keeps the places of these.
    let prefix = if dialect == Dialect::Types { "PMRT" } else { "MPI" };
    out + &include_str!("../templates/specials.in")
        .replace("@STATUS@", &format!("{prefix}_STATUS_IGNORE"))
        .replace("@STATUSES@", &format!("{prefix}_STATUSES_IGNORE"))
}

fn is_in_fortran(constant: &Constant) -> bool {
    !["T_", "F_", "MPIR_"].iter().any(|prefix| constant.name.starts_with(prefix))
}

fn value(family: Family, constant: &Constant) -> Option<i32> {
    let in_c = constant.value(Face::Mpich)? as i32;
    Some(match family {
        // MPICH's ABI gives a predefined key the next number in Fortran.
        Family::Enum { name: "Builtin", .. } => in_c + 1,
        // No room is needed for a terminator.
        Family::Integers if constant.name.starts_with("MAX_") => in_c - 1,
        _ => in_c,
    })
}
