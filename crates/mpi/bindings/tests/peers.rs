//! Proves our constants, layouts and prototypes against the installed headers of MPICH.
//!
//! The C compiler evaluates the same expressions under our `mpi.h` and under theirs. A peer that is
//! not installed is skipped.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{env, fs};

use pmrt_bindings::Face;
use pmrt_bindings::constant::sections;
use pmrt_bindings::function::{Function, functions};
use pmrt_c_tests::{Job, Sandbox, cache, installed};

const OURS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../include");

const LAYOUTS: &str = "sizeof(MPI_Status) _Alignof(MPI_Status) offsetof(MPI_Status,MPI_SOURCE) \
    offsetof(MPI_Status,MPI_TAG) offsetof(MPI_Status,MPI_ERROR) sizeof(MPI_Aint) sizeof(MPI_Count) \
    sizeof(MPI_Offset) sizeof(MPI_Comm) sizeof(MPI_Datatype) sizeof(MPI_Errhandler) sizeof(MPI_File) \
    sizeof(MPI_Group) sizeof(MPI_Info) sizeof(MPI_Message) sizeof(MPI_Op) sizeof(MPI_Request) \
    sizeof(MPI_Session) sizeof(MPI_Win) sizeof(MPI_T_cb_safety) sizeof(MPI_T_cvar_handle) \
    MPI_COMM_NULL_COPY_FN MPI_COMM_NULL_DELETE_FN MPI_CONVERSION_FN_NULL";
const STANDARD_ONLY: &str = "MPI_UNWEIGHTED MPI_WEIGHTS_EMPTY MPI_T_PVAR_ALL_HANDLES MPI_COMM_DUP_FN \
    MPI_ABI_VERSION MPI_ABI_SUBVERSION";

/// These were removed from MPI before its input arrays became `const`, which they are in our header.
const CONST_HERE: [&str; 2] = ["MPI_Type_hindexed", "MPI_Type_struct"];

/// Compiles `declarations` and the body of `main` after `mpi.h`, and returns what the program prints.
fn output(include: &Path, face: Face, declarations: &str, body: &str) -> String {
    let sandbox = Sandbox::new();
    let headers = "#include <stddef.h>\n#include <stdio.h>\n#include <mpi.h>";
    let source = format!("{headers}\n{declarations}\nint main(void) {{\n{body}}}\n");
    fs::write(sandbox.directory().join("probe.c"), source).unwrap();
    let abi = if face == Face::Standard { "-DMPI_ABI" } else { "-UMPI_ABI" };
    let script = Job::command("sh").args(["-c", r#"cc "$1" -I "$0" probe.c && ./a.out"#]);
    script.arg(include).arg(abi).within(&sandbox).run().succeeds().stdout.clone()
}

fn evaluate(include: &Path, face: Face, expressions: &[String]) -> BTreeMap<String, i64> {
    let print = |text| format!("printf(\"%ld\\n\", (long)({text}));\n");
    let printed = output(include, face, "", &expressions.iter().map(print).collect::<String>());
    assert_eq!(printed.lines().count(), expressions.len());
    expressions.iter().cloned().zip(printed.lines().map(|line| line.parse().unwrap())).collect()
}

/// The identifiers in the headers, which tell what an older version has.
fn identifiers(include: &Path) -> BTreeSet<String> {
    let read = |name| fs::read_to_string(include.join(name)).unwrap_or_default();
    let text = ["mpi.h", "mpi_proto.h", "mpio.h", "mpi_abi.h"].map(read).concat();
    text.split(|c: char| !c.is_alphanumeric() && c != '_').map(String::from).collect()
}

/// `exceptions` are names on which this peer is known to differ.
fn agrees_with(include: PathBuf, face: Face, exceptions: &[&str]) {
    let Some(_) = installed(include.join("mpi.h")) else { return };
    let known = identifiers(&include);
    let compared =
        |name: &String| known.contains(name) && !exceptions.iter().any(|e| name.starts_with(e));

    let constants = sections().into_iter().flat_map(|section| section.constants);
    let mut expressions: Vec<_> = constants
        .filter(|c| c.value(face).is_some())
        .map(|c| c.c_name())
        .filter(compared)
        .collect();
    assert!(expressions.len() > 300, "only {} constants are compared", expressions.len());
    expressions.extend(LAYOUTS.split(' ').map(String::from));
    expressions
        .extend(STANDARD_ONLY.split(' ').filter(|_| face == Face::Standard).map(String::from));
    let theirs = evaluate(&include, face, &expressions);
    for (expression, ours) in evaluate(Path::new(OURS), face, &expressions) {
        assert_eq!(ours, theirs[&expression], "{expression}");
    }

    // C rejects a second declaration of a function with another type.
    let mut prototypes = String::new();
    let functions = functions();
    let declared = functions.iter().filter(|function| function.is_in(face) && !function.hidden);
    for variant in declared.flat_map(Function::variants).filter(|variant| compared(&variant.name)) {
        let (returns, parameters) = (variant.c_return_type(), variant.c_parameters().join(", "));
        prototypes += &format!("{returns} ({})({parameters});\n", variant.name);
    }
    assert!(prototypes.lines().count() > 550, "too few prototypes are compared");
    output(&include, face, &prototypes, "");
}

#[test]
fn debians_mpich() {
    let include = format!("/usr/include/{}-linux-gnu/mpich", env::consts::ARCH);
    // It was built without a 16-byte Fortran integer, and lacks a `const` that MPI 4.0 has.
    let exceptions = [&CONST_HERE[..], &["MPI_INTEGER16", "MPI_Pready_list"]].concat();
    agrees_with(include.into(), Face::Mpich, &exceptions);
}

#[test]
fn mpich_5() {
    agrees_with(cache("mpich5/include"), Face::Mpich, &CONST_HERE);
}

#[test]
fn the_standard_abi_of_mpich_5() {
    agrees_with(cache("mpich5/include"), Face::Standard, &[]);
}
