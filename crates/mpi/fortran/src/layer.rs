//! The C source of the procedures in `libpmrt-fortran.so`.
//!
//! `mpi_send_` calls `MPI_Send` and `pmpi_send_` calls `PMPI_Send`, so a tool that is written in C
//! sees a Fortran program's calls. A handle of `mpi_f08` is a structure of one integer, so both
//! dialects share nearly all functions.

use pmrt_bindings::Face;
use pmrt_bindings::function::functions;

use crate::procedure::{Procedure, procedures};
use crate::wrapper::{Convention, Wrapper};
use crate::{COMPARISONS, Dialect, comparison_name, handle_types};

pub fn source() -> String {
    let mut out = String::from("#include \"pmrt/sections.h\"\n");
    for procedure in procedures(&functions()) {
        for prefix in ["", "P"] {
            for dialects in procedure.sharing_dialects(Face::Mpich) {
                let wrapper =
                    Wrapper::new(&procedure, Face::Mpich, Convention::Addresses(dialects[0]));
                let names = procedure.linker_names(&dialects, prefix);
                out += &wrapper.procedure(prefix, &names);
            }
            if procedure.takes_descriptors(Dialect::Types) {
                out += &with_descriptors(&procedure, prefix);
            }
        }
    }
    for handle in handle_types() {
        for (_, operator, comparison) in COMPARISONS {
            let name = comparison_name(comparison, handle);
            put!(out, "int {name}_(int *a, int *b) {{ return *a {operator} *b; }}");
            put!(out, "SPELLINGS({name})");
        }
    }
    out
}

fn with_descriptors(procedure: &Procedure, prefix: &str) -> String {
    let name = |dialect| format!("{prefix}{}", procedure.descriptor_name(dialect));
    let wrapper = Wrapper::new(procedure, Face::Mpich, Convention::Descriptors);
    let mut out = wrapper.function(prefix, &name(Dialect::Types));
    if procedure.takes_descriptors(Dialect::Integers) {
        put!(out, "ALIAS({}, {})", name(Dialect::Integers), name(Dialect::Types));
    }
    out
}
