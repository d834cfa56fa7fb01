//! Several ABIs in one job, and in one process.

use std::path::PathBuf;

use pmrt_c_tests::{Job, Source, Toolchain};

use super::versions;

#[test]
fn the_ranks_of_a_job_may_use_any_abi() {
    for version in versions() {
        let source = Source::new("p2p/matching").flags(["-w"]);
        let mut job = Job::pmrun(1, source.build(version));
        for face in Toolchain::FACES {
            job = job.args([":", "-n", "1"]).arg(source.build(face));
        }
        job.run().succeeds().stdout_has("ok ");
    }
}

fn part(function: &str, toolchain: Toolchain) -> PathBuf {
    // conda's libraries make their calls without the PLT.
    let calls = if toolchain == Toolchain::OpenMpi5 { "-fno-plt" } else { "-fplt" };
    let flags = ["-shared", "-fPIC", calls, &format!("-DPART={function}")];
    Source::new("open_mpi/part").flags(flags).build(toolchain)
}

#[test]
fn so_may_two_libraries_of_a_process_however_they_are_loaded() {
    let (mpich, abi) = ((Toolchain::Pmrt, "mpich"), (Toolchain::PmrtAbi, "abi"));
    let mut pairs = vec![(mpich, abi), (abi, mpich)];
    pairs.extend(
        versions().map(|version| (version, "open")).flat_map(|open| [(mpich, open), (open, mpich)]),
    );
    pairs.extend(versions().take(1).map(|version| (abi, (version, "open"))));
    for ((one, one_says), (other, other_says)) in pairs {
        let libraries = [part("first", one), part("second", other)];
        let expected = format!("2 {one_says}\n2 {other_says}\n2 {one_says}\n");
        for (linked, scopes) in
            [(2, &[][..]), (1, &["LOCAL"]), (0, &["GLOBAL", "LOCAL"]), (0, &["LOCAL", "GLOBAL"])]
        {
            let source = Source::new("open_mpi/parts").flags(["-ldl", "-Wl,--no-as-needed"]);
            let mut job = Job::pmrun(2, source.flags(&libraries[..linked]).build(Toolchain::Plain));
            for (scope, library) in scopes.iter().zip(&libraries[linked..]) {
                job = job.arg(scope).arg(library);
            }
            job.run().succeeds().stdout_is(&expected);
        }
    }
}
