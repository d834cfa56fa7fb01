//! Runs that never reach `MPI_Finalize`, and reports that cannot be written.

use pmrt_c_tests::Toolchain::{Mpich, OpenMpi, Pmrt};
use pmrt_c_tests::{Job, wait_until};

use super::{Profile, available, loops};

#[test]
fn an_abort_leaves_the_figures_of_all_ranks() {
    for toolchain in available([Pmrt, Mpich, OpenMpi]) {
        let profile = Profile::new();
        profile.job(toolchain, 2, "abort").run().exits_with(7);
        let report = profile.has_loop_of(4);
        assert_eq!(report["complete"], false);
        assert_eq!(report["ending"], "rank 1 called MPI_Abort with code 7");
        assert_eq!(report["ranks"][0]["unfinished_call"], "MPI_Barrier");
    }
}

#[test]
fn an_exit_or_a_crash_keeps_its_status() {
    for (way, status, ending) in
        [("exit", 7, "rank 1 exited without MPI_Finalize"), ("crash", 139, "rank 1 got SIGSEGV")]
    {
        let profile = Profile::new();
        profile.run(2, way).exits_with(status).stderr_has(ending);
        profile.has_loop_of(4);
    }
}

#[test]
fn a_fault_that_the_program_mends_is_no_ending() {
    let profile = Profile::new();
    profile.run(2, "mended").succeeds();
    assert_eq!(profile.has_loop_of(4)["complete"], true);
}

#[test]
fn saving_on_the_way_loses_no_call() {
    let profile = Profile::new();
    profile.run(1, "saved").succeeds();
    assert_eq!(profile.json()["ranks"][0]["calls"]["MPI_Iprobe"]["count"], 1_000_000);
}

#[test]
fn a_fatal_error_leaves_the_call_that_raised_it() {
    let profile = Profile::new();
    profile.run(2, "error").fails();
    assert_eq!(profile.has_loop_of(4)["ranks"][1]["unfinished_call"], "MPI_Send");
}

#[test]
fn a_hung_job_has_a_report_while_it_runs_and_after_it_is_terminated() {
    let profile = Profile::new();
    let running = profile.job(Pmrt, 2, "hang").spawn();
    running.await_output("hanging");
    wait_until("the first report", || profile.path("run.json").exists());
    assert_eq!(profile.json()["ranks"][0]["iterations"], 20);
    running.signal(libc::SIGTERM);
    running.wait().fails().stderr_has("got SIGTERM");
    profile.has_loop_of(4);
}

#[test]
fn a_report_that_cannot_be_written_costs_a_warning() {
    let job = Job::tool("pmrun").args(["--profile", "-n", "2"]).arg(loops().build(Pmrt));
    let outcome = job.arg("steps").env("PMRT_PROFILE", "/dev/null/run").run();
    outcome.succeeds().stderr_has("A loop of 4").stderr_has("cannot write /dev/null/run.json");
}
