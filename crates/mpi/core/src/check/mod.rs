//! Finds mistakes in the program.
//!
//! That ranks agree on their [`collectives`] is always checked. All else runs only with `--check`,
//! under which every message is offered and comes with a note from its sender.
//!
//! The checker's locks are taken after the engine's, and nothing here waits while it holds one.

mod buffers;
mod clock;
pub(crate) mod collectives;
mod elements;
pub mod leaks;
pub(crate) mod messages;
pub(crate) mod one_sided;
pub mod place;
pub(crate) mod requests;
pub(crate) mod signature;

use std::sync::atomic::{AtomicBool, Ordering};

use pmrt_base::settings;
use pmrt_job::mistake::{Involved, Mistake, Severity};

use crate::engine::engine;
use crate::{progress, runtime};
pub use collectives::latest_was_made_from;
pub use requests::handed_out;

static IS_ON: AtomicBool = AtomicBool::new(false);
static IS_FINALIZING: AtomicBool = AtomicBool::new(false);

/// Whether this is a run with `--check`.
#[inline(always)]
pub fn is_on() -> bool {
    IS_ON.load(Ordering::Relaxed)
}

/// Whether all members of `comm` are checked, and so take part in the checker's own exchanges. A
/// connected job need not be.
#[inline(always)]
pub(crate) fn covers(comm: &crate::Comm) -> bool {
    let is_ours = |peer| runtime::process().endpoints().own_rank(peer).is_some();
    is_on() && comm.group().peers().all(is_ours)
}

pub(crate) fn start() {
    IS_ON.store(settings::CHECK.is_on(), Ordering::Relaxed);
}

/// One call of the program's under `--check`, for as long as it lasts.
pub struct Visit {
    _entered: place::Entered,
}

impl Visit {
    /// `name` is the function's.
    pub fn begin(name: &'static str) -> Visit {
        let visit = Visit { _entered: place::Entered::new(name) };
        requests::program_has_run();
        visit
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        requests::program_will_run();
    }
}

/// The rank is in `MPI_Finalize`, and will receive no more.
pub(crate) fn begin_finalize() {
    IS_FINALIZING.store(true, Ordering::Relaxed);
    if is_on() {
        requests::report_open();
    }
}

/// The rank is blocked, and so are others. What it has not received in `MPI_Finalize` may be why.
pub(crate) fn at_standstill() {
    if is_on() && IS_FINALIZING.load(Ordering::Relaxed) {
        let engine = engine();
        messages::report_unreceived(&engine, Severity::Fatal);
        collectives::report_unjoined(&engine, Severity::Fatal);
    }
}

/// All ranks have come to `MPI_Finalize`.
pub(crate) fn finalize() {
    while progress::step() {}
    let engine = engine();
    collectives::report_unjoined(&engine, Severity::Error);
    if is_on() {
        messages::report_unreceived(&engine, Severity::Error);
        leaks::report_all();
    }
}

fn report(severity: Severity, headline: impl Into<String>, calls: Vec<Involved>) {
    let mistake = Mistake { severity, headline: headline.into(), is_said_once: false, calls };
    pmrt_runtime::mistakes::report(runtime::process(), mistake);
}

fn own_rank() -> u32 {
    runtime::process().rank() as u32
}
