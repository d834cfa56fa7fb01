//! Groups, communicators and topologies.

use pmrt_c_tests::passes;

#[test]
fn groups() {
    passes("communicators/groups", &[6]);
}

#[test]
fn constructors() {
    passes("communicators/constructors", &[1, 2, 5]);
}

#[test]
fn intercommunicators() {
    passes("communicators/inter", &[2, 5]);
}

#[test]
fn topologies() {
    passes("communicators/topologies", &[7]);
}
