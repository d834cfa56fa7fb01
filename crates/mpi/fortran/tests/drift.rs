//! The committed header is what the table gives now.

#[test]
fn the_header_is_current() {
    let committed = include_str!("../../../../include/mpif.h");
    let derived = pmrt_fortran::constants::header();
    assert!(committed == derived, "include/mpif.h is out of date: run `make headers`");
}
