//! Parking at the job's gate, and finding a CPU of one's own afterwards.
//!
//! A gang is woken while the last one still runs, so the kernel sees no idle CPU. It often puts two
//! ranks on one, and takes many milliseconds to part them. A rank that wakes on another's CPU
//! therefore moves itself. It stays pinned only for the length of that move.

use crate::node::Node;
use crate::pace::others;
use crate::spread;
use pmrt_control::sync::Ordering;

#[cold]
pub(crate) fn park(node: &Node) {
    if let Some(network) = node.network() {
        network.drain();
    }
    let (cell, gate) = (node.cell(), node.block().gate());
    spread::note_cpu(node);
    cell.parked.fetch_add(1, Ordering::SeqCst);
    gate.pass();
    cell.parked.fetch_sub(1, Ordering::SeqCst);
    if node.is_crowded() {
        return;
    }
    spread::note_cpu(node);
    if !spread::step_over(node)
        && others(node).any(|other| other.parked.load(Ordering::Relaxed) > 0)
    {
        // That one may have been woken onto this CPU, and must run to find it out.
        std::thread::yield_now();
    }
}
