//! The committed files are what the table gives now.

use std::fs;
use std::path::{Path, PathBuf};

use pmrt_bindings::bodies::Bodies;
use pmrt_bindings::emit;

fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../..").join(path)
}

fn assert_current(path: &str, derived: &str) {
    let committed = fs::read_to_string(in_project(path)).unwrap();
    assert!(committed == derived, "{path} is out of date: run `make headers`");
}

#[test]
fn the_header_is_current() {
    assert_current("include/mpi.h", &emit::header::header());
}

#[test]
fn the_list_of_functions_is_current() {
    let bodies = Bodies::find(&in_project("libpmrt/src/calls")).unwrap();
    assert_current("docs/mpi-functions.md", &emit::listing::markdown(&bodies));
}
