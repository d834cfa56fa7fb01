//! The C source of the Fortran library for programs that were built with Open MPI 4 or 5.
//!
//! As in Open MPI, `mpi_send_` and `pmpi_send_` both call `PMPI_Send`: tools for that ABI wrap
//! Fortran's names themselves, and would otherwise see each call twice.

use pmrt_bindings::Face;
use pmrt_bindings::constant::{Family, sections};
use pmrt_bindings::function::{Form, functions};

use crate::procedure::{Procedure, procedures};
use crate::wrapper::{Convention, Wrapper};
use crate::{Dialect, handle_types};

/// Where versions 4 and 5 declare the types of handles.
const TYPE_MODULES: [&str; 2] = ["mpi_f08_types", "mpi_types"];

/// The types of `MPI_SIZEOF`'s specific procedures, and their sizes.
const SIZES: [(&str, usize); 14] = [
    ("character", 1),
    ("logical", 4),
    ("int8", 1),
    ("int16", 2),
    ("int32", 4),
    ("int64", 8),
    ("real16", 2),
    ("real32", 4),
    ("real64", 8),
    ("real128", 16),
    ("complex16", 4),
    ("complex32", 8),
    ("complex64", 16),
    ("complex128", 32),
];

pub fn source() -> String {
    let functions = functions();
    let mut out = String::from("#include \"openmpi/procedures.h\"\n");
    for procedure in procedures(&functions).iter().filter(|procedure| !procedure.variant.large) {
        out += &definitions(procedure);
    }
    out + &sizes() + &types() + &handles()
}

fn definitions(procedure: &Procedure) -> String {
    let define = |dialects: Vec<Dialect>| {
        let mut names = ["", "P"].map(|prefix| procedure.linker_names(&dialects, prefix)).concat();
        // Version 4 has persistent collectives as an extension.
        if procedure.variant.form == Form::Persistent {
            names.extend(names.clone().iter().map(|name| name.replacen("mpi_", "mpix_", 1)));
        }
        // A misspelling in version 5.
        if procedure.variant.name == "MPI_Neighbor_alltoallv_init" {
            names.push("pmpi_ineighbor_alltoallv_init_f08".into());
        }
        let wrapper = Wrapper::new(procedure, Face::OpenMpi, Convention::Addresses(dialects[0]));
        wrapper.procedure("P", &names)
    };
    procedure.sharing_dialects(Face::OpenMpi).into_iter().map(define).collect()
}

fn sizes() -> String {
    let mut out = String::new();
    for (name, size) in SIZES {
        put!(out, "SIZEOF({name}, {size})");
        for rank in 1..=15 {
            put!(out, "SIZEOF_ARRAY({name}, {rank})");
        }
    }
    out
}

/// What gfortran emits for the derived types of a module, and their operators.
fn types() -> String {
    let mut out = String::new();
    for module in TYPE_MODULES {
        for c_type in handle_types().chain(["MPI_Status"]) {
            let object = c_type.trim_start_matches("MPI_").to_lowercase();
            let name = format!("{module}_Mpi_{object}");
            put!(out, "DERIVED_TYPE({module}, {name}, {}, {})", type_hash(&name), size_of(c_type));
            if c_type != "MPI_Status" {
                put!(out, "OPERATORS({module}, {object})");
            }
        }
    }
    for name in ["__iso_c_binding_C_ptr", "__iso_c_binding_C_funptr"] {
        put!(out, "DERIVED_TYPE(mpi_f08_types, {name}, {}, sizeof(void *))", type_hash(name));
    }
    out
}

fn size_of(c_type: &str) -> &'static str {
    if c_type == "MPI_Status" { "sizeof(MPI_Status)" } else { "sizeof(MPI_Fint)" }
}

/// The number by which gfortran tells types apart: the sdbm hash, in eight digits.
fn type_hash(name: &str) -> u32 {
    let step = |hash: u32, byte: u8| hash.wrapping_mul(65599).wrapping_add(byte.into());
    name.bytes().fold(0, step) % 100_000_000
}

/// A predefined handle of `mpi_f08` is an object: a variable of C's in older modules, and a
/// constant of the module in newer ones.
fn handles() -> String {
    let mut out = String::new();
    let sections = sections().into_iter().filter(|s| matches!(s.family, Family::Handles(_)));
    for constant in sections.flat_map(|section| section.constants) {
        let Some(value) = constant.value(Face::OpenMpi) else { continue };
        let name = constant.c_name().to_lowercase();
        put!(out, "const int __mpi_f08_types_MOD_{name} = {value};");
        put!(out, "int ompi_f08_{} = {value};", name.trim_end_matches("_t"));
    }
    out
}
