//! The cheapest steady clock of the machine. Its rate is measured over the run itself.

use std::time::Instant;

#[derive(Clone, Copy)]
pub struct Clock {
    /// Whether the processor's counter is the clock. If not, a tick is a nanosecond.
    counts: bool,
    origin: Instant,
    origin_ticks: u64,
}

#[cfg(target_arch = "x86_64")]
#[inline]
fn counter() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { std::arch::x86_64::_rdtsc() }
}

#[cfg(target_arch = "aarch64")]
#[inline]
fn counter() -> u64 {
    let ticks;
    // SAFETY: Linux lets programs read the virtual counter.
    unsafe { std::arch::asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nomem, nostack)) };
    ticks
}

/// The kernel uses the counter only if it is steady and the same on all CPUs.
fn is_counter_trusted() -> bool {
    let source = std::fs::read("/sys/devices/system/clocksource/clocksource0/current_clocksource");
    matches!(source.as_deref(), Ok(b"tsc\n" | b"arch_sys_counter\n"))
}

/// Nanoseconds, on a clock that all processes of a host share.
pub fn monotonic() -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes to `now`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

impl Clock {
    pub fn new() -> Clock {
        Clock { counts: is_counter_trusted(), origin: Instant::now(), origin_ticks: counter() }
    }

    /// Ticks since the clock was made.
    #[inline]
    pub fn now(&self) -> u64 {
        match self.counts {
            true => counter().saturating_sub(self.origin_ticks),
            false => self.origin.elapsed().as_nanos() as u64,
        }
    }

    pub fn seconds_per_tick(&self) -> f64 {
        self.origin.elapsed().as_secs_f64() / self.now().max(1) as f64
    }
}
