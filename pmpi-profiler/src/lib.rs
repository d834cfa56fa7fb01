//! `libpmrt-profiler.so`, which is preloaded over an MPI that it first meets at run time.
//!
//! Every intercepted function is a two-instruction [`entry`] into the one [`intercept`], which reads
//! the arguments as a row of [`function`] describes them. [`mpi`] finds the real library, [`record`]
//! keeps a rank's figures in bounded space, [`sampler`] those of its computing, and [`report`] joins
//! the ranks' figures. [`session`] and [`scribe`] see to it that this happens however the run ends.

mod entry;
mod feed;
mod function;
mod intercept;
mod mpi;
mod record;
mod report;
mod sampler;
mod scribe;
mod session;
mod signals;

use std::io::Write;

/// One write, so that the lines of ranks do not mix. A closed stream is no reason to stop the job.
fn say(text: &str) {
    let _ = std::io::stderr().write_all(text.as_bytes());
}

fn warn(text: &str) {
    say(&format!("pmrt profile: warning: {}\n", pmrt_profile::printable(text)));
}
