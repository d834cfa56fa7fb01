//! What is particular to pmrt's C boundary: its exports, handles, messages and tool interface.

use std::collections::BTreeSet;
use std::path::Path;

use pmrt_c_tests::*;

#[test]
fn bad_handles_are_caught_and_errors_name_their_cause() {
    passes_on_pmrt("bindings/handles", &[1]);
}

#[test]
fn running_out_of_memory_is_an_error_that_names_the_limit() {
    let program = Source::new("bindings/memory").build(Toolchain::Pmrt);
    Job::pmrun(1, program).run().succeeds().stdout_has("ok objects");
}

#[test]
fn the_tool_interface_shows_the_settings() {
    passes_on_pmrt("bindings/tools", &[2]);
}

#[test]
fn mpichs_extensions() {
    let program = Source::new("bindings/extensions").build(Toolchain::Pmrt);
    Job::pmrun(3, program).run().succeeds().stdout_has("ok ");
}

/// The dynamic symbols that `nm` lists under this flag, as far as they are MPI's or MPICH's.
fn symbols(library: &Path, flag: &str) -> BTreeSet<String> {
    let listing = Job::command("nm").args(["-D", flag]).arg(library).run();
    let names = listing.succeeds().stdout.lines().filter_map(|line| line.split(' ').next_back());
    names
        .filter(|name| name.starts_with("MPI") || name.starts_with("PMPI"))
        .map(String::from)
        .collect()
}

#[test]
fn what_binaries_bind_in_mpich_is_exported() {
    let ours = symbols(&staged("lib/libpmrt.so"), "--defined-only");
    let debian =
        |name| format!("/usr/lib/{}-linux-gnu/{name}.so.12", std::env::consts::ARCH).into();
    let conda = |name| cache(&format!("mpich5/lib/{name}.so.12"));
    let mut wanted = BTreeSet::new();
    for library in [debian("libmpich"), conda("libmpi")].into_iter().filter_map(installed) {
        let is_public = |name: &String| {
            name.contains("MPI_") && !name.starts_with("MPIR_") || name.contains("MPIX_")
        };
        wanted.extend(symbols(&library, "--defined-only").into_iter().filter(is_public));
    }
    let layers =
        [debian("libmpichfort"), debian("libmpichcxx"), conda("libmpifort"), conda("libmpicxx")];
    for library in layers.into_iter().filter_map(installed) {
        wanted.extend(symbols(&library, "--undefined-only"));
    }
    assert_eq!(wanted.difference(&ours).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn the_standard_library_has_every_function_of_mpichs() {
    let Some(theirs) = installed(cache("mpich5/lib/libmpi_abi.so.1")) else { return };
    let ours = symbols(&staged("lib/libmpi_abi.so.1"), "--defined-only");
    let header = std::fs::read_to_string(cache("mpich5/include/mpi_abi.h")).unwrap();
    let mut absent = symbols(&theirs, "--defined-only");
    absent.retain(|name| !ours.contains(name) && header.contains(&format!(" {name}(")));
    assert_eq!(absent, BTreeSet::new());
}

#[test]
fn mpichs_cxx_library_works_on_top() {
    for peer in [Toolchain::Mpich, Toolchain::Mpich5] {
        if installed(peer.cxx_compiler()).is_some() {
            let source = Source::new("bindings/cxx_layer.cc").flags(["-w"]);
            Job::pmrun(2, source.build(peer))
                .run()
                .succeeds()
                .stdout_is(&"pmrt 1 1 2 2\n".repeat(2));
        }
    }
}

#[test]
fn the_ranks_of_a_job_may_use_either_abi() {
    let [native, standard] = Toolchain::FACES.map(|face| Source::new("p2p/modes").build(face));
    Job::pmrun(1, native).args([":", "-n", "1"]).arg(standard).run().succeeds().stdout_has("ok ");
}
