//! The lists' priorities: batch above gang above sequential work, for users who may raise them.
//!
//! For everybody else these calls fail, and nothing depends on them. A job that its user made
//! nicer than usual stays so.

use nix::sys::resource::{Resource, getrlimit};
use pmrt_sched_protocol::List;

use super::process::Stat;

/// Above every job, so that a slot ends on time.
const DAEMON: i32 = -16;

fn nice_of(list: List) -> i32 {
    match list {
        List::Batch => -15,
        List::Gang => -5,
        List::Local => 0,
    }
}

/// For `pmrun`, before it starts the processes that are to inherit this.
pub fn raise_own(list: List) {
    // SAFETY: the call takes no pointer, and cannot fail for the caller itself.
    let nice = unsafe { libc::getpriority(libc::PRIO_PROCESS, 0) };
    if nice <= 0 && nice_of(list) < nice {
        approach(0, nice_of(list));
    }
}

pub fn move_thread(pid: u32, thread: u32, list: List) {
    if Stat::of_thread(pid, thread).is_some_and(|stat| stat.nice <= 0) {
        approach(thread, nice_of(list));
    }
}

pub fn raise_daemon() {
    approach(0, DAEMON);
    // Since Linux 6.12 anybody may ask for short time slices, and then preempts others on waking.
    // SAFETY: zeroes are valid in this plain structure, which the call only reads.
    unsafe {
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        attributes.size = size_of::<libc::sched_attr>() as u32;
        attributes.sched_nice = libc::getpriority(libc::PRIO_PROCESS, 0);
        attributes.sched_runtime = 100_000;
        libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
    }
}

/// Sets a thread's nice value, or the nearest that `ulimit -e` allows.
fn approach(thread: u32, nice: i32) {
    // SAFETY: the call takes no pointer.
    let set = |nice| unsafe { libc::setpriority(libc::PRIO_PROCESS, thread, nice) } == 0;
    if !set(nice)
        && let Ok((limit @ 21..=40, _)) = getrlimit(Resource::RLIMIT_NICE)
    {
        set(20 - limit as i32);
    }
}
