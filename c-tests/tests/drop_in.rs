//! Binaries that were built for MPICH run on pmrt unchanged. They would pass on MPICH too, so each
//! test also shows which library they got.

use std::fs;
use std::path::{Path, PathBuf};

use pmrt_c_tests::{Job, Outcome, Source, Toolchain, installed, repository, scalapack_tests, tree};

fn peers() -> impl Iterator<Item = Toolchain> {
    let all = [Toolchain::Mpich, Toolchain::Mpich5, Toolchain::Mpich5Abi];
    all.into_iter().filter(|peer| installed(peer.compiler()).is_some())
}

fn library_using(peer: Toolchain) -> PathBuf {
    Source::new("drop_in/identify").flags(["-shared", "-fPIC"]).build(peer)
}

/// For a program that does not print its library's version: runs it with the loader's log on, and
/// requires that every rank started pmrt, and none a library of MPICH's.
#[track_caller]
fn run_on_pmrt(ranks: usize, program: &Path, arguments: &[&str]) -> Outcome {
    let logged = Job::pmrun(ranks, "env").args(["LD_DEBUG=libs", "LD_DEBUG_OUTPUT=loader"]);
    let outcome = logged.arg(program).args(arguments).run();
    let files =
        fs::read_dir(outcome.sandbox.directory()).unwrap().map(|entry| entry.unwrap().path());
    let logs: String = files
        .filter(|path| path.file_stem().is_some_and(|stem| stem == "loader"))
        .map(|path| fs::read_to_string(path).unwrap())
        .collect();
    let started = || logs.lines().filter_map(|line| Some(line.split_once("calling init: ")?.1));
    let foreign = |path: &str| path.contains("/libmpi") && !Path::new(path).starts_with(tree());
    let ours = started().filter(|path| path.ends_with("/libpmrt.so")).count();
    outcome.succeeds().require(ours == ranks, "pmrt in every rank");
    outcome.require(!started().any(foreign), "no other MPI");
    outcome
}

#[test]
fn linked_directly_with_or_without_an_rpath() {
    let program =
        Source::new("drop_in/identify").flags([repository("c-tests/programs/drop_in/linked.c")]);
    for peer in peers() {
        Job::pmrun(3, program.build(peer)).run().succeeds().stdout_has("3 ranks on pmrt");
    }
}

#[test]
fn linked_through_a_library() {
    for peer in peers() {
        let program =
            Source::new("drop_in/linked").flags([library_using(peer)]).build(Toolchain::Plain);
        Job::pmrun(3, program).run().succeeds().stdout_has("3 ranks on pmrt");
    }
}

#[test]
fn the_loader_module_takes_no_thread_local_storage_away() {
    let source = || Source::new("drop_in/storage");
    // Either the library or the program asks for static storage.
    for (model, read) in [("initial-exec", "last_byte()"), ("global-dynamic", "storage[BYTES-1]")] {
        let library = source().flags(["-shared", "-fPIC", &format!("-ftls-model={model}")]);
        let program = source().flags([library.build(Toolchain::Plain)]);
        let program = program.flags([format!("-DPROGRAM={read}")]).build(Toolchain::Pmrt);
        let job = Job::pmrun(2, program).arg("a b").env("GLIBC_TUNABLES", "glibc.malloc.check=0");
        job.run().succeeds().stdout_is("42 a b\n42 a b\n");
    }
}

#[test]
fn opened_at_run_time() {
    let program = Source::new("drop_in/opened").flags(["-ldl"]).build(Toolchain::Plain);
    for peer in peers() {
        Job::pmrun(3, &program)
            .arg(library_using(peer))
            .run()
            .succeeds()
            .stdout_has("3 ranks on pmrt");
    }
}

/// Constants and layouts then come from MPICH's headers, not from ours.
#[test]
fn our_programs_built_with_the_headers_of_mpich_5() {
    for peer in peers().filter(|&peer| peer != Toolchain::Mpich) {
        for name in [
            "p2p/modes",
            "p2p/requests",
            "collectives/reductions",
            "environment/attributes",
            "errors/handlers",
        ] {
            run_on_pmrt(2, &Source::new(name).build(peer), &[]).stdout_has("ok ");
        }
    }
}

#[test]
fn netpipe() {
    let Some(program) = installed("NPmpich2") else { return };
    run_on_pmrt(2, &program, &["-n", "10", "-u", "1048576"]).stderr_has("1048576 bytes");
    let checked = run_on_pmrt(2, &program, &["-i", "-n", "10"]);
    checked.stderr_has("Integrity check passed").never_says("failed");
}

#[test]
fn scalapack_factorizations() {
    if installed(scalapack_tests("mpich")).is_some() {
        let job = Job::command(repository("suites/scalapack")).args(["xdlu", "xdqr", "xdllt"]);
        job.limit(300).run().succeeds().stdout_has("3 passed, 0 failed");
    }
}
