//! Point-to-point communication.

use pmrt_c_tests::{Job, Source, Toolchain, passes, passes_on_pmrt};

#[test]
fn every_send_mode() {
    passes("p2p/modes", &[1, 2, 3]);
}

#[test]
fn matching_and_probes() {
    passes("p2p/matching", &[1, 2, 5]);
}

#[test]
fn requests() {
    passes("p2p/requests", &[1, 2]);
}

#[test]
fn lengths_layouts_and_truncation() {
    passes("p2p/sizes", &[1, 2, 3]);
}

#[test]
fn random_traffic() {
    passes("p2p/traffic", &[2, 7]);
}

#[test]
fn partitioned() {
    passes("p2p/partitioned", &[1, 2, 3]);
}

#[test]
fn threads() {
    passes("p2p/threads", &[1, 2, 3]);
}

#[test]
fn a_message_over_two_gibibytes() {
    passes("p2p/huge", &[2]);
}

#[test]
fn floods_and_long_queues() {
    passes_on_pmrt("p2p/pressure", &[2, 3]);
}

#[test]
fn long_messages_are_pulled_from_a_busy_sender() {
    let program = Source::new("p2p/pulling").build(Toolchain::Pmrt);
    let job = || Job::pmrun(2, &program).env("PMRT_TRANSPORT", "shm");
    job()
        .run()
        .succeeds()
        .stdout_is("ok a_sender_that_returns_and_scribbles\nok a_sender_that_stays_away\n");
    job()
        .arg("a_sender_that_returns_and_scribbles")
        .env("PMRT_SINGLE_COPY", "off")
        .run()
        .succeeds();
}
