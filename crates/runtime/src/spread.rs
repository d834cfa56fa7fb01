//! Spreading a job's ranks evenly over its CPUs, without pinning any.
//!
//! Ranks that hand a CPU to each other look busy and cache-hot to the kernel, which then takes tens
//! of milliseconds to notice that another CPU has fewer of them. A rank that notices steps over by
//! itself: it narrows its affinity to that CPU and at once widens it again.

use crate::pace::cpus_of_the_awake;
use crate::process::Process;
use libc::cpu_set_t;
use std::sync::atomic::Ordering::Relaxed;

/// Nanoseconds between two looks, for the whole job, so that one rank moves at a time.
const INTERVAL: u64 = 2_000_000;

/// Returns whether this thread has moved to another CPU.
pub(crate) fn move_if_uneven(process: &Process, now: u64) -> bool {
    take_turn(process, now) && step_over(process)
}

/// Moves away from somebody who is not of this host's ranks, to a CPU with none of those.
pub(crate) fn move_from_unseen(process: &Process, now: u64) {
    if let Some(here) = process.cell().door.cpu().filter(|_| take_turn(process, now)) {
        leave(process, here as usize, 1);
    }
}

fn take_turn(process: &Process, now: u64) -> bool {
    let next_look = &process.block().yields().next_spread;
    let due = next_look.load(Relaxed);
    now >= due && next_look.compare_exchange(due, now + INTERVAL, Relaxed, Relaxed).is_ok()
}

/// Tells the other ranks which CPU this one is on.
pub(crate) fn note_cpu(process: &Process) -> Option<u32> {
    // SAFETY: the call takes nothing.
    let cpu = u32::try_from(unsafe { libc::sched_getcpu() }).ok();
    process.cell().door.set_cpu(cpu);
    cpu
}

/// Moves from the CPU that was last noted to one with fewer of the job's ranks, if there is one.
pub(crate) fn step_over(process: &Process) -> bool {
    let here = process.cell().door.cpu();
    let is_shared = cpus_of_the_awake(process).any(|cpu| cpu == here);
    is_shared && here.and_then(|here| leave(process, here as usize, 0)).is_some()
}

fn leave(process: &Process, here: usize, unseen: u16) -> Option<()> {
    // A mask that the scheduler has narrowed is not ours to put back.
    let allowed = affinity().filter(|_| !process.block().gate().is_confined())?;
    let mut ranks_on = [0u16; libc::CPU_SETSIZE as usize];
    *ranks_on.get_mut(here)? = unseen;
    for cpu in cpus_of_the_awake(process).flatten() {
        *ranks_on.get_mut(cpu as usize)? += 1;
    }
    let after_here = |cpu: usize| cpu.wrapping_sub(here);
    let emptiest = cpus_in(&allowed).min_by_key(|&cpu| (ranks_on[cpu], after_here(cpu)))?;
    if ranks_on[emptiest] >= ranks_on[here] {
        return None;
    }
    move_to(process, emptiest, &allowed)
}

fn move_to(process: &Process, cpu: usize, allowed: &cpu_set_t) -> Option<()> {
    let mut only = *allowed;
    // SAFETY: the index is within the set.
    unsafe {
        libc::CPU_ZERO(&mut only);
        libc::CPU_SET(cpu, &mut only);
    }
    process.cell().door.set_cpu(Some(cpu as u32));
    set_affinity(&only)?;
    // The scheduler may have given the job other CPUs meanwhile.
    // SAFETY: both are whole sets.
    affinity()
        .filter(|now| unsafe { libc::CPU_EQUAL(now, &only) })
        .and_then(|_| set_affinity(allowed))
}

fn cpus_in(set: &cpu_set_t) -> impl Iterator<Item = usize> {
    // SAFETY: every index is within the set.
    unsafe {
        (0..libc::CPU_SETSIZE as usize)
            .filter(|&cpu| libc::CPU_ISSET(cpu, set))
            .take(libc::CPU_COUNT(set) as usize)
    }
}

fn affinity() -> Option<cpu_set_t> {
    // SAFETY: zeros are the empty set, which the call fills.
    unsafe {
        let mut set = std::mem::zeroed();
        (libc::sched_getaffinity(0, size_of::<cpu_set_t>(), &mut set) == 0).then_some(set)
    }
}

fn set_affinity(set: &cpu_set_t) -> Option<()> {
    // SAFETY: the call reads one whole set.
    (unsafe { libc::sched_setaffinity(0, size_of::<cpu_set_t>(), set) } == 0).then_some(())
}
