//! Compiles C programs and runs them under the launcher of the tree that `make` staged in `build/`.
//!
//! Every run has a time limit, a scratch directory and a `PMRT_INSTANCE` of its own, and leaves no
//! process behind, so tests may run side by side.
//!
//! ```ignore
//! passes("p2p/modes", &[2, 3]);
//! let program = Source::new("errors/fatal").build(Toolchain::Pmrt);
//! Job::pmrun(2, &program).arg("bad_rank").run().fails().stderr_has("MPI_Send");
//! ```

mod compile;
mod job;
mod needs;
mod network;
mod outcome;
mod places;
mod sandbox;

pub use compile::{Source, Toolchain};
pub use job::{Job, Overdue, Running, wait_until};
pub use needs::{compiles_with, installed, skipped};
pub use network::Network;
pub use outcome::Outcome;
pub use places::{cache, locate, repository, scalapack_tests, staged, tree, with_tree};
pub use sandbox::Sandbox;

/// Runs a self-checking program on both faces of pmrt at each job size, and requires success and
/// the same output. With `TEST_ON_MPICH` set it runs on MPICH 5 as well.
#[track_caller]
pub fn passes(program: &str, sizes: &[usize]) {
    let on_mpich = std::env::var_os("TEST_ON_MPICH").is_some();
    compare(&Source::new(program), sizes, on_mpich);
}

/// Like [`passes`], for a program that relies on more than the standard promises.
#[track_caller]
pub fn passes_on_pmrt(program: &str, sizes: &[usize]) {
    compare(&Source::new(program), sizes, false);
}

#[track_caller]
fn compare(source: &Source, sizes: &[usize], on_mpich: bool) {
    let [native, standard] = Toolchain::FACES.map(|face| source.build(face));
    if std::env::var_os("TEST_UNDER_VALGRIND").is_some() {
        let size = sizes.iter().copied().find(|&size| size > 1).unwrap_or(1);
        let checker = ["--quiet", "--error-exitcode=99", "--fair-sched=yes"];
        Job::pmrun(size, "valgrind").args(checker).arg(native).limit(900).run().succeeds();
        return;
    }
    for &size in sizes {
        let expected = Job::pmrun(size, &native).run();
        expected.succeeds();
        Job::pmrun(size, &standard).run().succeeds().stdout_is(&expected.stdout);
        if on_mpich {
            let program = source.build(Toolchain::Mpich5);
            Job::mpich5(size, program).run().succeeds().stdout_is(&expected.stdout);
        }
    }
}
