//! Parking at the job's gate, and finding a CPU of one's own afterwards.
//!
//! A gang is woken while the last one still runs, so the kernel sees no idle CPU. It often puts two
//! ranks on one, and takes many milliseconds to part them. A rank that wakes on another's CPU
//! therefore moves itself. It stays pinned only for the length of that move.

use crate::node::Node;
use pmrt_control::sync::Ordering;
use pmrt_control::{Phase, RankCell};

#[cold]
pub(crate) fn park(node: &Node) {
    if let Some(network) = node.network() {
        network.drain();
    }
    let (cell, gate) = (node.cell(), node.block().gate());
    let home = current_cpu();
    cell.door.set_cpu(home);
    cell.parked.fetch_add(1, Ordering::SeqCst);
    gate.pass();
    cell.parked.fetch_sub(1, Ordering::SeqCst);
    if node.is_crowded() || gate.is_confined() {
        return;
    }
    let here = current_cpu();
    if here.is_some_and(|cpu| is_claimed(node, cpu)) {
        move_away(node, home);
    } else {
        cell.door.set_cpu(here);
        if neighbours(node).any(|other| other.parked.load(Ordering::Relaxed) > 0) {
            // That one may have been woken onto this CPU, and must run to find it out.
            std::thread::yield_now();
        }
    }
}

/// Goes to a CPU that no other rank of the job claims, `home` if possible.
fn move_away(node: &Node, home: Option<u32>) {
    const SIZE: usize = size_of::<libc::cpu_set_t>();
    // SAFETY: a zeroed cpu_set_t is the empty set, and every call stays within its size.
    unsafe {
        let (mut allowed, mut only) = std::mem::zeroed::<(libc::cpu_set_t, libc::cpu_set_t)>();
        // A mask that the scheduler has narrowed meanwhile is not ours to put back.
        if libc::sched_getaffinity(0, SIZE, &mut allowed) != 0 || node.block().gate().is_confined()
        {
            return;
        }
        let all = 0..libc::CPU_SETSIZE as u32;
        let is_free = |cpu: &u32| {
            all.contains(cpu) && libc::CPU_ISSET(*cpu as usize, &allowed) && !is_claimed(node, *cpu)
        };
        let Some(cpu) = home.into_iter().chain(all.clone()).find(is_free) else { return };
        node.cell().door.set_cpu(Some(cpu));
        libc::CPU_SET(cpu as usize, &mut only);
        libc::sched_setaffinity(0, SIZE, &only);
        libc::sched_setaffinity(0, SIZE, &allowed);
    }
}

fn is_claimed(node: &Node, cpu: u32) -> bool {
    neighbours(node).any(|other| {
        other.door.cpu() == Some(cpu) && !other.door.bell.is_armed() && other.phase() != Phase::Left
    })
}

/// The job's other ranks on this host.
fn neighbours(node: &Node) -> impl Iterator<Item = &RankCell> {
    let others = node.block().local_ranks().iter().filter(|&&rank| rank != node.rank());
    others.map(|&rank| node.block().rank(rank))
}

fn current_cpu() -> Option<u32> {
    // SAFETY: the call takes nothing.
    u32::try_from(unsafe { libc::sched_getcpu() }).ok()
}
