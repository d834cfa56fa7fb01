//! Whether the job has its CPUs to itself.
//!
//! A slow yield may have fed a stranger, or a rank of the job that had much to do. If the job's
//! ranks have used all the time of their CPUs, there was none left for a stranger.

use crate::process::Process;
use pmrt_base::process::cpu_time;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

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
        let times = ranks.iter().filter_map(|&rank| cpu_time(block.rank(rank).pid()?));
        let total = times.sum::<Duration>().as_nanos() as u64;
        let used = total.saturating_sub(record.cpu_time.swap(total, Relaxed));
        let offered = window.saturating_mul(block.cpus().min(ranks.len()) as u64);
        record.fills_its_cpus.store((used + window / SLACK >= offered).into(), Relaxed);
    }
    record.fills_its_cpus.load(Relaxed) != 0
}
