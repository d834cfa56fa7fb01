//! The MPI programs in `examples-c/` give their known answers.

use pmrt_c_tests::{Job, Source, Toolchain};

#[track_caller]
fn prints(example: &str, answer: &str) {
    let program = Source::example(example).build(Toolchain::Pmrt);
    for ranks in [1, 4] {
        Job::pmrun(ranks, &program).run().succeeds().stdout_has(answer);
    }
}

#[test]
fn hello() {
    prints("hello", "Hello from rank 0 of ");
}

#[test]
fn pi() {
    prints("pi", "pi is about 3.1415926536\n");
}

#[test]
fn life() {
    prints("life", "5 cells live after 200 generations\n");
}

#[test]
fn primes() {
    prints("primes", "78498 primes below 1000000\n");
}
