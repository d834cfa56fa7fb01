//! MPI-IO.

use pmrt_c_tests::*;

#[test]
fn every_form_of_access_works() {
    passes("io/access", &[1, 2, 5]);
}

#[test]
fn random_views_match_a_model() {
    passes("io/patterns", &[1, 2, 6]);
}

#[test]
fn representations_limits_and_errors_follow_the_standard() {
    passes_on_pmrt("io/strict", &[1, 3]);
}

#[test]
fn an_unmatched_collective_write_is_a_deadlock() {
    let outcome = Job::pmrun(2, Source::new("io/unmatched").build(Toolchain::Pmrt)).run();
    outcome.fails().stderr_has("pmrun: deadlock").stderr_has("rank 0: MPI_File_write_all");
}
