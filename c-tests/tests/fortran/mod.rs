//! Fortran programs, built with our `mpifort` and with MPICH's.

mod building;
mod completeness;
mod openmpi;

use std::path::PathBuf;

use pmrt_c_tests::{Job, Source, Toolchain, installed, repository};

/// The flags that make a program use `mpif.h`, `mpi` and `mpi_f08`.
const INTERFACES: [&str; 3] = ["-DHEADER", "-DMODULE", "-DF08"];

fn has_gfortran() -> bool {
    installed("gfortran").is_some()
}

fn source(name: &str) -> Source {
    Source::new(&format!("fortran/{name}"))
}

#[track_caller]
fn output(program: PathBuf) -> String {
    Job::pmrun(3, program).run().succeeds().stdout.clone()
}

/// MPICH's builds, as far as they are installed and gfortran can read their modules.
fn peers(interface: &str) -> impl Iterator<Item = Toolchain> {
    let conda = (interface == "-DHEADER").then_some(Toolchain::Mpich5);
    conda
        .into_iter()
        .chain([Toolchain::Mpich])
        .filter(|peer| installed(peer.fortran_compiler()).is_some())
}

#[track_caller]
fn prints_the_same_with_every_wrapper(source: Source, interface: &str, last_words: &str) {
    let source = source.flags([interface]);
    let ours = output(source.build(Toolchain::Pmrt));
    assert!(ours.ends_with(last_words), "{ours}");
    for peer in peers(interface) {
        let (mut theirs, mut expected) =
            (source.clone().flags(["-fallow-argument-mismatch"]), ours.clone());
        // The Fortran library of MPICH 4.0 numbers requests wrongly, on MPICH too.
        if peer == Toolchain::Mpich {
            theirs = theirs.flags(["-DWITHOUT_INDICES"]);
            expected = expected.replace("ok indices\n", "");
        }
        assert_eq!(output(theirs.build(peer)), expected, "{peer:?} with {interface}");
    }
}

#[test]
fn buffers_statuses_and_datatypes() {
    for interface in INTERFACES.into_iter().filter(|_| has_gfortran()) {
        prints_the_same_with_every_wrapper(source("messages.F90"), interface, "ok files\n");
    }
}

#[test]
fn strings_attributes_and_callbacks() {
    for interface in INTERFACES.into_iter().filter(|_| has_gfortran()) {
        prints_the_same_with_every_wrapper(source("callbacks.F90"), interface, "requests\n");
    }
}

#[test]
fn spawning_and_published_names() {
    for interface in INTERFACES.into_iter().filter(|_| has_gfortran()) {
        let program = source("spawn.F90").flags([interface]).build(Toolchain::Pmrt);
        assert_eq!(output(program), "ok spawn\n");
    }
}

#[test]
fn arrays_of_handles() {
    for interface in INTERFACES.into_iter().filter(|_| has_gfortran()) {
        let program = source("handles.F90").flags([interface]).build(Toolchain::Pmrt);
        assert!(output(program).ends_with("ok handlers\n"));
    }
}

#[test]
fn an_mpi_1_program_in_fixed_form() {
    if has_gfortran() {
        prints_the_same_with_every_wrapper(source("fixed_form.f"), "-DHEADER", "ok MPI 1\n");
    }
}

#[test]
fn handles_pass_between_c_and_fortran() {
    if has_gfortran() {
        let both = source("mixed.F90").flags([repository("c-tests/programs/fortran/mixed.c")]);
        prints_the_same_with_every_wrapper(both, "-DHEADER", "on pmrt\nok mixed\n");
    }
}

#[test]
fn short_strings_sessions_and_data_representations() {
    for interface in INTERFACES.into_iter().filter(|_| has_gfortran()) {
        let program = source("edges.F90").flags([interface]).build(Toolchain::Pmrt);
        assert!(output(program).ends_with("ok newer calls\n"));
    }
}

#[test]
fn array_sections_in_every_kind_of_call() {
    for interface in ["-DMODULE", "-DF08"].into_iter().filter(|_| has_gfortran()) {
        let both =
            source("sections.F90").flags([repository("c-tests/programs/fortran/sections.c")]);
        let program = both.flags([interface, "-O2"]).build(Toolchain::Pmrt);
        assert!(output(program).ends_with("ok refusals\n"));
    }
}

#[test]
fn flags_that_change_names_and_addresses() {
    for flag in ["-fno-underscoring", "-fsecond-underscore"].into_iter().filter(|_| has_gfortran())
    {
        let program = source("edges.F90").flags([flag, "-fno-pie", "-no-pie"]);
        assert!(output(program.build(Toolchain::Pmrt)).ends_with("ok newer calls\n"));
    }
}

#[test]
fn libraries_opened_apart_share_the_constants_and_a_c_tool_sees_their_calls() {
    if has_gfortran() {
        let plugin = |number| source("plugin.F90").flags([number, "-shared", "-fPIC"]);
        let plugins = ["-DNUMBER=1", "-DNUMBER=10"].map(|n| plugin(n).build(Toolchain::Pmrt));
        let host = source("plugins").flags(["-ldl", "-rdynamic"]).build(Toolchain::Pmrt);
        Job::pmrun(2, host)
            .args(plugins)
            .run()
            .succeeds()
            .stdout_is(&"2 20 in 2 calls\n".repeat(2));
    }
}

#[test]
fn an_object_compiled_against_mpichs_header_links_with_our_library() {
    if has_gfortran() && installed(Toolchain::Mpich.fortran_compiler()).is_some() {
        let object = source("messages.F90").flags(["-DHEADER", "-c"]).build(Toolchain::Mpich);
        let linked = Job::tool("mpifort").arg(object).run();
        assert!(
            output(linked.succeeds().sandbox.directory().join("a.out")).ends_with("ok files\n")
        );
    }
}

#[test]
fn a_deadlock_is_placed_in_the_program_and_not_in_the_layer() {
    if has_gfortran() {
        for (flag, place) in [("-g", "stuck.f90:6"), ("-g0", "(stuck)")] {
            let program = source("stuck.f90").flags([flag]).build(Toolchain::Pmrt);
            Job::pmrun(2, program).run().fails().stderr_has("MPI_Recv").stderr_has(place);
        }
    }
}
