//! What a process and its observers both need to know of it.

use std::time::Duration;

/// The names of the runtime's own threads begin so. A new thread bears its maker's name until it first runs.
pub const OWN_THREADS: &str = "pmrt-";

/// What all its threads have used.
pub fn cpu_time(pid: u32) -> Option<Duration> {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: each call fills its last argument.
    let is_read = unsafe {
        libc::clock_getcpuclockid(pid as i32, &mut clock) == 0
            && libc::clock_gettime(clock, &mut time) == 0
    };
    is_read.then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}
