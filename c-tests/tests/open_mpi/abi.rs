//! Proves our values, layouts, prototypes and symbols against the installed Open MPIs.
//!
//! `build/openmpi/mpi.h` is what the binding table says of that ABI.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use pmrt_c_tests::{Job, Sandbox, Source, Toolchain, cache, staged};

use super::{on_open_mpi, versions};

const LAYOUTS: &str = "sizeof(MPI_Status) _Alignof(MPI_Status) offsetof(MPI_Status,MPI_SOURCE) \
    offsetof(MPI_Status,MPI_TAG) offsetof(MPI_Status,MPI_ERROR) offsetof(MPI_Status,_cancelled) \
    offsetof(MPI_Status,_ucount) sizeof(MPI_Aint) sizeof(MPI_Count) sizeof(MPI_Offset) \
    sizeof(MPI_Fint) sizeof(MPI_Comm)";

/// Two macros, and a function whose array lacks its `const` there.
const UNLIKE: [&str; 3] = ["MPI_Aint_add", "MPI_Aint_diff", "MPI_Pready_list"];

/// The names that their header lets a program use.
fn names_in(version: Toolchain) -> BTreeSet<String> {
    let sandbox = Sandbox::new();
    fs::write(sandbox.directory().join("all.c"), "#include <mpi.h>\n#include <mpi-ext.h>\n")
        .unwrap();
    let job = Job::command(version.compiler()).env("OMPI_CC", "cc").args(["-E", "-dD", "all.c"]);
    let outcome = job.within(&sandbox).run();
    let usable = outcome.succeeds().stdout.lines().filter(|line| !line.contains("WAS_REMOVED"));
    let words = usable.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '_'));
    words.map(String::from).collect()
}

/// Our constants, as their names and what they are defined as.
fn constants(header: &str) -> impl Iterator<Item = (&str, &str)> {
    let all = header.lines().filter_map(|line| line.strip_prefix("#define ")?.split_once(' '));
    // The predefined callbacks are functions there. We take null for them as well.
    all.filter(|(name, _)| !name.ends_with("_FN"))
}

/// A statement that prints a constant. Of a handle, that is its object and its value in Fortran.
fn printing((name, definition): (&str, &str)) -> String {
    let handle = definition.strip_prefix("((MPI_").and_then(|rest| rest.split_once(")(void *)"));
    match handle.map(|(kind, _)| kind.replace("Datatype", "Type")) {
        Some(kind) => format!("handle(\"{name}\", {name}, MPI_{kind}_c2f({name}));\n"),
        None => format!("printf(\"{name} %ld\\n\", (long)({name}));\n"),
    }
}

#[test]
fn values_layouts_and_prototypes_are_those_of_its_headers() {
    let header = fs::read_to_string(staged("openmpi/mpi.h")).unwrap();
    for version in versions() {
        let known = names_in(version);
        let compared = constants(&header).filter(|(name, _)| known.contains(*name));
        let layouts = LAYOUTS.split(' ').map(|expression| (expression, ""));
        let statements: String = compared.chain(layouts).map(printing).collect();
        assert!(statements.lines().count() > 300, "too few constants are compared");
        // C rejects a second declaration of a function with another type.
        let prototypes: String = (header.split_inclusive(";\n"))
            .filter(|text| {
                let name = text.split_once('(').and_then(|(start, _)| start.split_once(" PMPI_"));
                let name = name.map(|(_, name)| format!("MPI_{name}"));
                name.is_some_and(|name| known.contains(&name) && !UNLIKE.contains(&&*name))
            })
            .collect();
        assert!(prototypes.matches(';').count() > 380, "too few prototypes are compared");

        let sandbox = Sandbox::new();
        let path = sandbox.directory().join("values.c");
        let text = include_str!("../../programs/open_mpi/values.c.in");
        fs::write(
            &path,
            text.replace("@PROTOTYPES@", &prototypes).replace("@CONSTANTS@", &statements),
        )
        .unwrap();
        let source = Source::at(path).flags(["-w", "-ldl"]);
        let theirs = on_open_mpi(version, 1, source.build(version)).run();
        let source = source.flags([staged("lib/pmrt/openmpi/libmpi.so.40")]);
        let ours = source.flags(["-I"]).flags([staged("openmpi")]).build(Toolchain::Plain);
        Job::pmrun(1, ours).run().succeeds().stdout_is(&theirs.succeeds().stdout);
    }
}

/// The symbols that a library defines, with their sizes.
fn exports(library: &Path) -> BTreeMap<String, String> {
    let listing = Job::command("nm").args(["-DP", "--defined-only"]).arg(library).run();
    let symbol = |line: &str| {
        let (name, rest) = line.split_once(' ')?;
        Some((name.to_owned(), rest.rsplit(' ').next()?.to_owned()))
    };
    listing.succeeds().stdout.lines().filter_map(symbol).collect()
}

fn library_of(version: Toolchain) -> PathBuf {
    match version {
        Toolchain::OpenMpi => {
            format!("/usr/lib/{}-linux-gnu/libmpi.so.40", std::env::consts::ARCH).into()
        }
        _ => cache("openmpi5/lib/libmpi.so.40"),
    }
}

#[test]
fn what_its_headers_declare_is_exported_with_the_same_size() {
    let ours = exports(&staged("lib/pmrt/openmpi/libmpi.so.40"));
    for version in versions() {
        let (known, theirs) = (names_in(version), exports(&library_of(version)));
        // Names in capitals are macros in C, and procedures of the Fortran library.
        let is_fortrans = |name: &str| name.starts_with("MPI_") && name.contains("_FN");
        let declared =
            theirs.iter().filter(|(name, _)| known.contains(*name) && !is_fortrans(name));
        let wrong = declared.filter(|&(name, size)| match ours.get(name) {
            Some(own) => name.starts_with("ompi_") && own != size,
            None => true,
        });
        assert_eq!(wrong.collect::<Vec<_>>(), []);
    }
}

/// `libmpi.so.40` needs `libpmrt.so`, where a program that probes for a function would find MPICH's.
#[test]
fn no_function_of_the_standard_falls_through_to_another_abi() {
    let ours = exports(&staged("lib/pmrt/openmpi/libmpi.so.40"));
    let is_function = |name: &String| name.contains("MPI_") && name.contains(char::is_lowercase);
    let mut others = exports(&staged("lib/libpmrt.so"));
    others.retain(|name, _| {
        is_function(name) && !name.starts_with("pmrt_") && !ours.contains_key(name)
    });
    assert_eq!(others, BTreeMap::new());
}
