//! Point-to-point communication.

use pmrt_c_tests::{Job, Source, Toolchain, passes, passes_on_pmrt, staged};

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

fn crowd(ranks: usize, case: &str) -> Job {
    Job::pmrun(ranks, Source::new("p2p/crowd").build(Toolchain::Pmrt)).arg(case)
}

#[test]
fn all_pairs_among_more_ranks_than_rings() {
    crowd(48, "all_pairs_keep_their_order").run().succeeds();
}

#[test]
fn many_ranks_need_little_address_space() {
    let program = Source::new("p2p/crowd").build(Toolchain::Pmrt);
    let script = r#"ulimit -v 1000000; exec "$0" -n 160 "$1" everybody_adds_up"#;
    Job::command("sh").args(["-c", script]).arg(staged("bin/pmrun")).arg(program).run().succeeds();
}

#[test]
fn many_requests_are_cancelled_in_any_order() {
    crowd(2, "cancelling_in_any_order").run().succeeds();
}

#[test]
fn a_pile_of_unmatched_messages_is_named_once() {
    let outcome = crowd(2, "a_pile_of_envelopes").run();
    outcome.succeeds().stderr_has("from rank 1, with tag 77");
    assert_eq!(outcome.stderr.lines().count(), 1);
}
