//! Whether the job has its CPUs to itself.
//!
//! A slow yield may have fed a stranger, or a rank of the job that had much to do. If the job's
//! ranks have used all the time of their CPUs, there was none left for a stranger.

use crate::process::Process;
use std::sync::atomic::Ordering::Relaxed;

/// Nanoseconds between two samples. The kernel books the time of a running process once a tick.
const WINDOW: u64 = 32_000_000;
/// The job may lack one part in so many of one CPU.
const SLACK: u64 = 4;

/// The verdict on the time since the last sample, which stands until that is a window old.
pub(crate) fn job_fills_its_cpus(process: &Process, now: u64) -> bool {
    let (block, record) = (process.block(), process.block().yields());
    let then = record.sampled_at.load(Relaxed);
    let window = now.saturating_sub(then);
    if window >= WINDOW && record.sampled_at.compare_exchange(then, now, Relaxed, Relaxed).is_ok() {
        let ranks = block.local_ranks();
        let total = ranks.iter().filter_map(|&rank| cpu_time(block.rank(rank).pid()?)).sum::<u64>();
        let used = total.saturating_sub(record.cpu_time.swap(total, Relaxed));
        let offered = window.saturating_mul(block.cpus().min(ranks.len()) as u64);
        record.fills_its_cpus.store((used + window / SLACK >= offered).into(), Relaxed);
    }
    record.fills_its_cpus.load(Relaxed) != 0
}

fn cpu_time(pid: u32) -> Option<u64> {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: each call fills its last argument.
    let is_read = unsafe {
        libc::clock_getcpuclockid(pid as i32, &mut clock) == 0
            && libc::clock_gettime(clock, &mut time) == 0
    };
    is_read.then(|| time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}
