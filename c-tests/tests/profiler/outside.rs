//! What needs more outside software than `make test` has. `make test-profiler` runs these.

use std::path::PathBuf;

use pmrt_c_tests::{Job, cache, installed, repository, staged};

use super::{Profile, line_of_sum};

#[test]
#[ignore = "needs conda-forge's Open MPI"]
fn open_mpi_5_is_profiled() {
    let profile = Profile::new();
    let build = Job::command(cache("openmpi5/bin/mpicc")).env("OMPI_CC", "cc").args(["-g", "-o"]);
    let source = repository("c-tests/programs/profiler/loops.c");
    build.args([profile.path("loops"), source]).run().succeeds();
    let job = profile.around(&cache("openmpi5/bin/mpiexec"), 2);
    job.arg(profile.path("loops")).arg("steps").run().succeeds();
    profile.has_loop_of(4);
}

#[test]
#[ignore = "needs gfortran"]
fn fortran_calls_count_once_and_at_their_own_lines() {
    for mpi in ["mpich", "openmpi"] {
        for binding in ["mpi", "mpi_f08"] {
            let profile = Profile::new();
            let build = Job::command(format!("mpifort.{mpi}")).arg(format!("-DBINDING={binding}"));
            let source = repository("c-tests/programs/profiler/steps.F90");
            build.args(["-g", "-o"]).args([profile.path("steps"), source]).run().succeeds();
            let job = profile.around(format!("mpiexec.{mpi}").as_ref(), 2);
            job.arg(profile.path("steps")).run().succeeds();
            let report = profile.has_loop_of(2);
            assert_eq!(line_of_sum(&report, "steps.F90"), 10, "{mpi} {binding}");
            assert_eq!(report["ranks"][0]["nests"][0][0]["place"]["line"], 9, "{mpi} {binding}");
        }
    }
}

#[test]
#[ignore = "needs mpi4py"]
fn python_is_profiled() {
    const SCRIPT: &str = "
from array import array
from mpi4py import MPI
for step in range(20):
    MPI.COMM_WORLD.Allreduce(array('d', [1]), array('d', [0]))
    MPI.COMM_WORLD.Barrier()
";
    let launchers = [(staged("bin/pmrun"), "mpich"), (PathBuf::from("mpiexec.openmpi"), "openmpi")];
    for (launcher, abi) in launchers {
        let profile = Profile::new();
        let job = profile.around(&launcher, 2).env("MPI4PY_MPIABI", abi);
        job.arg(cache("mpi4py/bin/python")).args(["-c", SCRIPT]).run().succeeds();
        profile.has_loop_of(2);
    }
}

#[test]
#[ignore = "needs Chromium"]
fn chromium_reads_the_page_of_2_ranks_and_of_64() {
    const OFFLINE: &str = "--headless --disable-gpu --disable-quic --no-first-run \
        --disable-background-networking --disable-component-update --disable-sync --dump-dom";
    let Some(chromium) = installed("chromium") else { return };
    for ranks in [2, 64] {
        let profile = Profile::new();
        profile.run(ranks, "uneven").succeeds();
        // SAFETY: no precondition.
        let is_root = unsafe { libc::geteuid() } == 0;
        let browser = (Job::command(&chromium).args(OFFLINE.split_whitespace()))
            .args(is_root.then_some("--no-sandbox"))
            .arg(format!("--user-data-dir={}", profile.path("browser").display()));
        let page = browser.arg(profile.path("run.html")).run().succeeds().stdout.clone();
        assert_eq!((page.matches("</svg>").count(), page.matches(" → ").count()), (5, ranks));
    }
}
