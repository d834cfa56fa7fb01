//! Programs built with Open MPI's wrappers, on our Fortran and C++ libraries of that ABI.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use pmrt_c_tests::{Job, Sandbox, Source, Toolchain, cache, installed, repository, staged};

use super::completeness::{calls_of, exports};
use super::{INTERFACES, has_gfortran, output, source};

fn versions() -> impl Iterator<Item = Toolchain> {
    let both = [Toolchain::OpenMpi, Toolchain::OpenMpi5].into_iter();
    both.filter(|version| has_gfortran() && installed(version.fortran_compiler()).is_some())
}

fn their_library(version: Toolchain, name: &str) -> PathBuf {
    let file = format!("libmpi_{name}.so.40");
    match version {
        Toolchain::OpenMpi5 => cache("openmpi5/lib").join(file),
        _ => format!("/usr/lib/{}-linux-gnu/{file}", std::env::consts::ARCH).into(),
    }
}

fn our_exports(name: &str) -> BTreeSet<String> {
    exports(&staged(&format!("lib/pmrt/openmpi/lib{name}.so.40")))
}

#[track_caller]
fn passes_with_every_interface(name: &str, last_words: &str) {
    for (version, interface) in versions().flat_map(|v| INTERFACES.map(|i| (v, i))) {
        let program = source(name).flags([interface, "-fallow-argument-mismatch"]).build(version);
        let said = output(program);
        let is_right = said.starts_with("on pmrt\n") && said.ends_with(last_words);
        assert!(is_right, "{version:?} with {interface}: {said}");
    }
}

#[test]
fn buffers_statuses_and_datatypes() {
    passes_with_every_interface("messages.F90", "ok files\n");
}

#[test]
fn strings_attributes_and_callbacks() {
    passes_with_every_interface("callbacks.F90", "requests\n");
}

#[test]
fn arrays_of_handles() {
    passes_with_every_interface("handles.F90", "ok handlers\n");
}

#[test]
fn mpi_1_and_handles_that_pass_to_c() {
    for version in versions() {
        let lenient = ["-DHEADER", "-fallow-argument-mismatch"];
        let old = source("fixed_form.f").flags(lenient).build(version);
        assert!(output(old).ends_with("ok MPI 1\n"));
        let both = source("mixed.F90").flags([repository("c-tests/programs/fortran/mixed.c")]);
        assert!(output(both.flags(lenient).build(version)).ends_with("on pmrt\nok mixed\n"));
    }
}

#[test]
fn sessions_and_data_representations_of_version_5() {
    if versions().any(|version| version == Toolchain::OpenMpi5) {
        for interface in ["-DHEADER", "-DMODULE"] {
            let program =
                source("edges.F90").flags([interface, "-fallow-argument-mismatch", "-DMPI_4_0"]);
            assert!(output(program.build(Toolchain::OpenMpi5)).ends_with("ok newer calls\n"));
        }
    }
}

#[test]
fn a_deadlock_is_placed_in_the_program() {
    for version in versions() {
        let program = source("stuck.f90").build(version);
        Job::pmrun(2, program).run().fails().stderr_has("MPI_Recv").stderr_has("stuck.f90:6");
    }
}

#[test]
fn every_symbol_that_gfortran_can_ask_for_is_there() {
    let ours: BTreeSet<_> = our_exports("mpi_mpifh").union(&our_exports("mpi")).cloned().collect();
    for version in versions() {
        for library in ["mpifh", "usempi_ignore_tkr", "usempif08"] {
            let mut wanted = exports(&their_library(version, library));
            let prefixes = ["mpi_", "pmpi_", "mpix_", "pmpix_", "__mpi_", "ompi_f08_"];
            wanted.retain(|name| prefixes.iter().any(|prefix| name.starts_with(prefix)));
            assert!(wanted.len() > 300);
            let missing: Vec<_> = wanted.difference(&ours).collect();
            assert!(missing.is_empty(), "{version:?}, {library}: {missing:?}");
        }
    }
}

/// Every predefined handle of the installed `mpi_f08` has three forms: the number in the module,
/// our object behind it, and the handle in C. Statuses have two.
#[test]
fn handles_and_statuses_are_those_of_the_installed_headers() {
    for version in versions() {
        let names = exports(&their_library(version, "usempif08"));
        let names = names.iter().filter_map(|name| name.strip_prefix("__mpi_f08_types_MOD_mpi_"));
        let names: Vec<_> = names.map(|name| format!("MPI_{}", name.to_uppercase())).collect();
        assert!(names.len() > 90);
        let (mut in_fortran, mut in_c) = (String::new(), String::new());
        for name in names {
            in_fortran += &format!("call check_{name}({name}, {name}%MPI_VAL)\n");
            let lower = name.to_lowercase();
            in_c += &format!(
                "void check_{lower}_(int *object, int *number) {{\n\
                 assert(*object == *number);\n\
                 #ifdef {name}\n\
                 CHECK_HANDLE({name}, *number);\n\
                 #endif\n}}\n"
            );
        }
        let sandbox = Sandbox::new();
        for (file, text) in [("handles.inc", in_fortran), ("handles.h", in_c)] {
            fs::write(sandbox.directory().join(file), text).unwrap();
        }
        let both = source("openmpi_values.F90")
            .flags([repository("c-tests/programs/fortran/openmpi_values.c")])
            .flags((version == Toolchain::OpenMpi5).then_some("-DPARTITIONED"))
            .flags([PathBuf::from("-I"), sandbox.directory()]);
        assert!(output(both.build(version)).ends_with("ok values\n"));
    }
}

#[test]
fn the_installed_modules_take_the_arguments_that_our_procedures_do() {
    for version in versions() {
        for (module, library) in [("mpi", "mpifh"), ("mpi_f08", "usempif08")] {
            let theirs = exports(&their_library(version, library));
            // These lack `info` there. openmpi_values.F90 calls them.
            let is_odd =
                |name: &str| name.ends_with("Psend_init_f08") || name.ends_with("Precv_init_f08");
            let exists = |name: &str| theirs.contains(&format!("{name}_").to_lowercase());
            let calls = calls_of(module, |name| exists(name) && !is_odd(name));
            assert!(calls.matches("\ncall ").count() > 600);
            let sandbox = Sandbox::new();
            // Only types and ranks reach the library, and version 5 has a wrong intent.
            let calls = calls.replace(", intent(in)", "");
            fs::write(sandbox.directory().join("calls.f90"), calls).unwrap();
            let compile =
                Job::command(version.fortran_compiler()).args(["-fsyntax-only", "calls.f90"]);
            compile.env("OMPI_FC", "gfortran").within(&sandbox).run().succeeds();
        }
    }
}

#[test]
fn the_cxx_classes() {
    let Some(theirs) = installed(their_library(Toolchain::OpenMpi, "cxx")) else { return };
    if installed(Toolchain::OpenMpi.cxx_compiler()).is_none() {
        return;
    }
    let program = Source::new("fortran/openmpi_cxx.cc").flags(["-Wno-cast-function-type"]);
    assert_eq!(output(program.build(Toolchain::OpenMpi)), "ok\n");

    // Its weak symbols are inline, and so in every program that needs them.
    let listing = Job::command("nm").args(["-D", "--defined-only"]).arg(theirs).run();
    let strong = listing.succeeds().stdout.lines().filter(|line| !line.contains(" W "));
    let wanted: BTreeSet<_> = (strong.filter_map(|line| line.split(' ').next_back()))
        .filter(|name| name.starts_with("_ZN3MPI"))
        .map(String::from)
        .collect();
    assert!(wanted.len() > 90);
    assert_eq!(wanted.difference(&our_exports("mpi_cxx")).collect::<Vec<_>>(), [""; 0]);
}
