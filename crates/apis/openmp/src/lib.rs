//! `libpmrt-openmp.so`, which `pmrun --balance` preloads over libgomp or libomp.
//!
//! Every function by which compiled code starts a parallel region is an [`entry`] here. Where the
//! region names no number of threads, [`team`] chooses one, and the call goes on to the real
//! [`runtime`] as if it had a `num_threads` clause. Nothing is left on the stack, and no setting of
//! the runtime is changed, so `omp_get_max_threads` reports what it would anyway.

mod entry;
mod loan;
mod runtime;
mod team;

use std::cell::Cell;
use std::panic::catch_unwind;

use entry::{ENTRIES, Frame, Kind};
use runtime::Runtime;

thread_local! {
    /// The next region of this thread has a `num_threads` clause.
    static HAS_CLAUSE: Cell<bool> = const { Cell::new(false) };
}

/// Returns the function that the call goes on to.
extern "C" fn intercept(frame: &mut Frame, slot: usize) -> usize {
    if slot == entry::BODY {
        return loan::settle();
    }
    // The outlined body, or the description of the source line: either lies in the caller's object.
    let site = frame.registers[0];
    let runtime = Runtime::of(slot, site, frame.return_address);
    let choose = |body: &mut usize, has_clause| {
        let team =
            catch_unwind(|| team::choose(runtime.queries.as_ref()?, *body, has_clause)).ok()??;
        if team.must_settle {
            *body = (entry::body as *const ()).expose_provenance();
        }
        team.threads
    };
    match (ENTRIES[slot].1, &mut frame.registers) {
        (Kind::Region, [body, _, threads, ..]) => {
            *threads = choose(body, *threads as u32 != 0).unwrap_or(*threads)
        }
        (Kind::Fork, [_, _, body, ..]) => {
            let threads = choose(body, HAS_CLAUSE.replace(false));
            threads.into_iter().for_each(|threads| runtime.push_threads(site, threads));
        }
        (Kind::Clause, _) => HAS_CLAUSE.set(true),
        (Kind::Serial, _) => HAS_CLAUSE.set(false),
    }
    runtime.target
}
