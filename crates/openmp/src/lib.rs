//! `libpmrt-openmp.so`, which `pmrun --balance` preloads over libgomp or libomp.
//!
//! Every function by which compiled code starts a parallel region is an [`entry`] here. Where the
//! region names no number of threads, [`team`] chooses one, and the call goes on to the real
//! [`runtime`] as if it had a `num_threads` clause. Nothing is left on the stack, and no setting of
//! the runtime is changed, so `omp_get_max_threads` reports what it would anyway.

mod entry;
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
    // The outlined body, or the description of the source line: either lies in the caller's object.
    let [site, _, threads, ..] = frame.registers;
    let runtime = Runtime::of(slot, site, frame.return_address);
    let choose = || catch_unwind(|| team::choose(runtime.queries.as_ref()?)).ok().flatten();
    match ENTRIES[slot].1 {
        Kind::Region if threads as u32 == 0 => frame.registers[2] = choose().unwrap_or(0),
        Kind::Region => {}
        Kind::Clause => HAS_CLAUSE.set(true),
        Kind::Serial => HAS_CLAUSE.set(false),
        Kind::Fork if HAS_CLAUSE.replace(false) => {}
        Kind::Fork => choose().into_iter().for_each(|threads| runtime.push_threads(site, threads)),
    }
    runtime.target
}
