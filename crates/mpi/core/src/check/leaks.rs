//! The handles that the program has made and not freed.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use pmrt_job::mistake::Severity;

use super::place::{Place, call_name, here};
use super::report;

/// By handle: what it is, and who has made it.
static HELD: Mutex<BTreeMap<u32, (&'static str, Place)>> = Mutex::new(BTreeMap::new());

/// `noun` is as in "a communicator".
#[cold]
pub fn made(handle: u32, noun: &'static str) {
    // What these give is not the program's to free.
    const LENDERS: [&str; 3] = ["MPI_Type_create_f90", "MPI_Comm_get_parent", "MPI_Init"];
    if !call_name().is_empty() && !LENDERS.iter().any(|start| call_name().starts_with(start)) {
        let place = here();
        HELD.lock().insert(handle, (noun, place));
    }
}

#[cold]
pub fn freed(handle: u32) {
    HELD.lock().remove(&handle);
}

/// For the end of MPI in this process.
pub(crate) fn report_all() {
    let mut leaks = BTreeMap::<_, usize>::new();
    for (noun, place) in std::mem::take(&mut *HELD.lock()).into_values() {
        *leaks.entry((noun, place.0)).or_default() += 1;
    }
    for ((noun, place), count) in leaks {
        let calls = vec![Place(place).involved(&times(count))];
        report(Severity::Error, format!("{noun} was never freed"), calls);
    }
}

pub(super) fn times(count: usize) -> String {
    if count > 1 { format!(", {count} times") } else { String::new() }
}
