//! Collectives in their blocking, non-blocking and persistent forms.

use pmrt_c_tests::{passes, passes_on_pmrt};

#[test]
fn data_movement() {
    passes("collectives/movement", &[1, 2, 3, 8]);
}

#[test]
fn reductions() {
    passes("collectives/reductions", &[1, 2, 3, 8]);
}

#[test]
fn sums_have_the_same_bits_everywhere() {
    passes_on_pmrt("collectives/same_bits", &[3, 6, 17]);
}

#[test]
fn overlapping_and_out_of_step() {
    passes("collectives/overlap", &[1, 2, 5]);
}

#[test]
fn neighbourhoods() {
    passes("collectives/neighbors", &[1, 2, 6]);
}

#[test]
fn bad_input() {
    passes_on_pmrt("collectives/bad_input", &[1, 3]);
}
