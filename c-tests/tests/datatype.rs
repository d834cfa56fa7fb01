//! Derived datatypes, packing and reduction operators.

use pmrt_c_tests::*;

#[test]
fn constructors_select_and_decode() {
    passes("datatype/constructors", &[1]);
}

#[test]
fn values_pack_convert_and_reduce() {
    passes("datatype/values", &[1]);
}

#[test]
fn misuse_has_its_error_class() {
    passes_on_pmrt("datatype/misuse", &[1]);
}

#[test]
fn nesting_works_up_to_its_limit() {
    passes_on_pmrt("datatype/deep", &[1, 2]);
}
