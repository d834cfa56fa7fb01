//! Binaries that were built for Open MPI run on pmrt unchanged.

mod abi;
mod mixing;
mod tools;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use pmrt_c_tests::{Job, Source, Toolchain, cache, installed, repository, staged};

const ON_PMRT: &str = "ranks on pmrt";

/// The versions that are installed.
fn versions() -> impl Iterator<Item = Toolchain> {
    let all = [Toolchain::OpenMpi, Toolchain::OpenMpi5];
    all.into_iter().filter(|version| installed(version.compiler()).is_some())
}

/// A job of the real Open MPI, through shared memory alone.
fn mpirun(version: Toolchain, ranks: usize) -> Vec<String> {
    let launcher = match version {
        Toolchain::OpenMpi => "mpirun.openmpi".into(),
        _ => cache("openmpi5/bin/mpirun").display().to_string(),
    };
    let flags = "--allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 \
        --mca btl self,vader --mca mpi_yield_when_idle 1 -n";
    let flags = flags.split(' ').map(String::from);
    [launcher].into_iter().chain(flags).chain([ranks.to_string()]).collect()
}

fn on_open_mpi(version: Toolchain, ranks: usize, program: impl AsRef<OsStr>) -> Job {
    let words = mpirun(version, ranks);
    Job::command(&words[0]).args(&words[1..]).arg(program)
}

/// A program that prints the size of its job and whose MPI it has.
fn identifying(version: Toolchain, flags: &[&str]) -> PathBuf {
    let main = repository("c-tests/programs/drop_in/linked.c");
    Source::new("drop_in/identify").flags([main]).flags(flags).build(version)
}

#[test]
fn linked_directly_through_a_library_or_opened() {
    for version in versions() {
        let library = Source::new("drop_in/identify").flags(["-shared", "-fPIC"]).build(version);
        for program in [
            identifying(version, &[]),
            identifying(version, &["-no-pie", "-fno-pie", "-Wl,-z,now"]),
            Source::new("drop_in/linked").flags([&library]).build(Toolchain::Plain),
            Source::new("drop_in/opened").flags(["-ldl"]).build(Toolchain::Plain),
        ] {
            Job::pmrun(3, program).arg(&library).run().succeeds().stdout_has("3 ranks on pmrt");
        }
    }
}

/// Constants and layouts then come from Open MPI's headers, not from ours.
#[test]
fn our_programs_built_with_its_wrappers() {
    let both = "p2p/matching p2p/threads \
        environment/attributes environment/profiled one_sided/access \
        one_sided/epochs io/patterns open_mpi/extensions";
    let newer = "p2p/partitioned collectives/reductions collectives/overlap \
        collectives/neighbors communicators/inter environment/info";
    for version in versions() {
        let newer = newer.split(' ').filter(|_| version == Toolchain::OpenMpi5);
        for name in both.split(' ').chain(newer) {
            let program = Source::new(name).flags(["-w"]).build(version);
            Job::pmrun(2, program).run().succeeds().stdout_has("ok ");
        }
    }
}

/// These use functions that Open MPI does not have yet. [`abi`] proves the header.
#[test]
fn our_other_programs_built_for_its_abi() {
    let (header, library) = (staged("openmpi"), staged("lib/pmrt/openmpi/libmpi.so.40"));
    let names = "p2p/modes p2p/requests collectives/movement datatype/constructors \
        datatype/values io/access";
    for name in names.split(' ') {
        let source = Source::new(name).flags([OsStr::new("-I"), header.as_ref(), library.as_ref()]);
        let source = source.flags(["-w", "-DMPI_BUFFER_AUTOMATIC=((void *)4)"]);
        Job::pmrun(2, source.build(Toolchain::Plain)).run().succeeds().stdout_has("ok ");
    }
}

#[test]
fn where_the_standard_leaves_a_choice_it_is_open_mpis() {
    for version in versions() {
        let program = Source::new("open_mpi/choices").build(version);
        let theirs = on_open_mpi(version, 2, &program).run();
        Job::pmrun(2, &program).run().succeeds().stdout_is(&theirs.succeeds().stdout);
    }
}

#[test]
fn wild_handles_are_errors() {
    for version in versions() {
        let program = Source::new("open_mpi/wild").build(version);
        Job::pmrun(1, program).run().succeeds().stdout_has("ok the_message");
    }
}

#[test]
fn its_own_mpirun_inside_a_rank_starts_a_job_of_its_own() {
    for version in versions() {
        let inner = Job::tool("pmrun").args(["-n", "1"]).args(mpirun(version, 2));
        let outcome = inner.arg(identifying(version, &[])).run();
        outcome.succeeds().stdout_has("2 ranks on Open MPI").never_says(ON_PMRT);
    }
}

#[test]
fn pmrun_inside_its_mpirun_swaps_pmrt_in() {
    let Some(version) = versions().next() else { return };
    let job = on_open_mpi(version, 1, staged("bin/pmrun")).args(["-n", "2"]);
    job.arg(identifying(version, &[])).run().succeeds().stdout_has("2 ranks on pmrt");
}

#[test]
fn keeping_it_says_once_that_the_ranks_are_alone() {
    let Some(version) = versions().next() else { return };
    let job = Job::tool("pmrun").args(["--keep-mpi", "-n", "2"]).arg(identifying(version, &[]));
    let outcome = job.env("OMPI_MCA_pml", "ob1").env("OMPI_MCA_btl", "self").run();
    outcome.succeeds().stdout_has("1 ranks on Open MPI");
    outcome.require(outcome.stderr.matches("keeps Open MPI").count() == 1, "one warning");
}

#[test]
fn the_directory_of_our_libraries_hides_no_open_mpi() {
    let Some(version) = versions().next() else { return };
    let job = on_open_mpi(version, 1, identifying(version, &[]));
    job.env("LD_LIBRARY_PATH", staged("lib")).run().succeeds().stdout_has("1 ranks on Open MPI");
}

#[test]
fn the_name_without_a_version_is_open_mpis_where_its_path_says_so() {
    let opener = Source::new("open_mpi/opener").flags(["-ldl"]).build(Toolchain::Plain);
    let opening = |path: &Path| Job::pmrun(1, &opener).arg(path).run();
    opening(Path::new("libmpi.so")).succeeds().stdout_has("pmrt").never_says("Open MPI");
    if let Some(path) = installed(cache("openmpi5/lib/libmpi.so")) {
        opening(&path).succeeds().stdout_has("pmrt").stdout_has("ABI of Open MPI");
    }
}

#[test]
fn open_mpi_2_is_refused() {
    let library =
        Source::new("open_mpi/opener").flags(["-shared", "-fPIC", "-Wl,-soname,libmpi.so.20"]);
    let program = Source::new("open_mpi/opener").flags(["-ldl", "-Wl,--no-as-needed"]);
    let program = program.flags([library.build(Toolchain::Plain)]).build(Toolchain::Plain);
    Job::pmrun(1, program).run().exits_with(126).stderr_has("is linked to Open MPI 2");
}
