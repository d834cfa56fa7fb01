//! PM channels.

use pmrt_c_tests::{Job, Source, Toolchain};

#[test]
fn channels_keep_their_promises() {
    let program = Source::new("pm/channels").build(Toolchain::Pmrt);
    Job::command(&program).run().succeeds().stdout_is("1 ranks\n");
    for size in [2, 3, 9] {
        Job::pmrun(size, &program).run().succeeds().stdout_is(&format!("{size} ranks\n"));
    }
}

#[test]
fn pm_and_mpi_share_a_process() {
    Job::pmrun(3, Source::new("pm/beside_mpi").build(Toolchain::Pmrt)).run().succeeds();
}

#[test]
fn pm_abort_ends_the_job() {
    let program = Source::new("pm/beside_mpi").build(Toolchain::Pmrt);
    Job::pmrun(3, program).arg("9").run().exits_with(9).stderr_has("rank 1: pm_abort");
}
