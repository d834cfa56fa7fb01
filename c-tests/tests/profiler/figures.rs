//! What is measured, on every ABI.

use pmrt_c_tests::Toolchain::{Mpich, Mpich5, Mpich5Abi, OpenMpi, Plain, Pmrt, PmrtAbi};
use pmrt_c_tests::{Job, Source, staged};
use serde_json::json;

use super::{Profile, available, launcher, line_of_sum, loops};

#[test]
fn the_loop_and_its_lines_are_found_on_every_mpi() {
    let source = include_str!("../../programs/profiler/loops.c");
    let line = source.lines().position(|line| line.contains("the sum")).expect("it is marked") + 1;
    for toolchain in available([Pmrt, PmrtAbi, Mpich, Mpich5, Mpich5Abi, OpenMpi]) {
        let profile = Profile::new();
        let outcome = profile.job(toolchain, 2, "steps").run();
        outcome.succeeds().stderr_has("A loop of 4 calls at loops.c:").never_says("warning");
        let report = profile.has_loop_of(4);
        assert_eq!(line_of_sum(&report, "loops.c"), line);
        assert_eq!((&report["format_version"], &report["complete"]), (&json!(1), &json!(true)));
        let sizes = json!([{"min_bytes": 513, "max_bytes": 1024, "messages": 40}]);
        assert_eq!(report["message_sizes"], sizes);
    }
}

#[test]
fn bytes_and_receivers_are_read_in_every_abi() {
    for toolchain in available([Pmrt, PmrtAbi, OpenMpi]) {
        let profile = Profile::new();
        profile.job(toolchain, 2, "volumes").run().succeeds().stderr_has("No steady loop");
        let report = profile.json();
        for (rank, call, bytes) in [
            (0, "MPI_Send", 12),
            (1, "MPI_Recv", 12),
            (0, "MPI_Ssend", 0),
            (0, "MPI_Startall", 40),
            (0, "MPI_Bcast", 20),
            (0, "MPI_Gather", 28),
            (1, "MPI_Gather", 28),
            (1, "MPI_Alltoallv", 20),
            (1, "MPI_Sendrecv", 4),
        ] {
            assert_eq!(
                report["ranks"][rank]["calls"][call]["bytes"], bytes,
                "{toolchain:?} {call}"
            );
        }
        assert!(report["ranks"][0]["period_calls"].is_null());
        let traffic = json!([
            {"from": 0, "to": 1, "messages": 3, "bytes": 36},
            {"from": 1, "to": 0, "messages": 2, "bytes": 24},
        ]);
        assert_eq!(report["traffic"], traffic, "{toolchain:?}");
    }
}

#[test]
fn an_mpi_that_arrives_by_dlopen_is_found() {
    let opener = Source::new("profiler/opener").flags(["-ldl"]).build(Plain);
    for toolchain in available([Pmrt, PmrtAbi, OpenMpi]) {
        let (profile, library) = (Profile::new(), loops().flags(["-shared", "-fPIC"]));
        let job = profile.around(&launcher(toolchain), 2).arg(&opener);
        job.arg(library.build(toolchain)).arg("steps").run().succeeds();
        profile.has_loop_of(4);
    }
}

#[test]
fn the_late_rank_is_named() {
    let profile = Profile::new();
    profile.run(3, "uneven").succeeds().stderr_has("The others wait for rank 2");
    let report = profile.json();
    let share = |rank: usize| report["ranks"][rank]["mpi_fraction"].as_f64();
    assert!(share(0) > share(2) && report["waited_for_rank"] == 2, "{report}");
}

#[test]
fn pcontrol_leaves_calls_out() {
    let profile = Profile::new();
    profile.run(2, "paused").succeeds();
    assert!(profile.has_loop_of(4)["ranks"][0]["calls"]["MPI_Barrier"].is_null());
}

#[test]
fn no_call_of_concurrent_threads_is_lost() {
    let profile = Profile::new();
    profile.run(1, "threads").succeeds();
    assert_eq!(profile.json()["ranks"][0]["calls"]["MPI_Iprobe"]["count"], 20_000);
}

#[test]
fn without_mpi_or_without_a_prefix_it_does_nothing() {
    let (profile, library) = (Profile::new(), staged("lib/libpmrt-profiler.so"));
    let shell =
        Job::command("sh").args(["-c", "echo plain"]).env("PMRT_PROFILE", profile.path("run"));
    for job in [shell, Job::pmrun(2, loops().build(Pmrt)).arg("steps")] {
        assert_eq!(job.env("LD_PRELOAD", &library).run().succeeds().stderr, "");
    }
    assert!(!profile.path("run.json").exists());
}
