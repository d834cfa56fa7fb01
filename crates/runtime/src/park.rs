//! Parking at the job's gate, and finding a CPU of one's own afterwards.
//!
//! A gang is woken while the last one still runs, so the kernel sees no idle CPU. It often puts two
//! ranks on one, and takes many milliseconds to part them. A rank that wakes on another's CPU
//! therefore moves itself. It stays pinned only for the length of that move.

use crate::pace::others;
use crate::process::Process;
use crate::spread;
use pmrt_job::sync::Ordering;

#[cold]
pub(crate) fn park(process: &Process) {
    if let Some(network) = process.network() {
        network.drain();
    }
    let (cell, gate) = (process.cell(), process.block().gate());
    spread::note_cpu(process);
    cell.parked.fetch_add(1, Ordering::SeqCst);
    gate.pass();
    cell.parked.fetch_sub(1, Ordering::SeqCst);
    if process.is_crowded() {
        return;
    }
    spread::note_cpu(process);
    if !spread::step_over(process)
        && others(process).any(|other| other.parked.load(Ordering::Relaxed) > 0)
    {
        // That one may have been woken onto this CPU, and must run to find it out.
        std::thread::yield_now();
    }
}
