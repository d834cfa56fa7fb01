//! What the lock needs of the machine and the kernel.

use parking_lot::RawMutex;
use parking_lot::lock_api::RawMutex as _;
use std::sync::OnceLock;
pub use std::sync::atomic::{AtomicU8, AtomicUsize};
use std::sync::atomic::{Ordering, compiler_fence};
use std::time::Duration;

/// Far longer than a store takes to reach the other cores.
const SETTLED: Duration = Duration::from_millis(10);

pub struct Mutex(RawMutex);

impl Mutex {
    pub const fn new() -> Mutex {
        Mutex(RawMutex::INIT)
    }

    #[inline]
    pub fn lock(&self) {
        self.0.lock();
    }

    /// # Safety
    /// The caller holds it.
    #[inline]
    pub unsafe fn unlock(&self) {
        // SAFETY: the caller's promise.
        unsafe { self.0.unlock() };
    }

    pub fn is_locked(&self) -> bool {
        self.0.is_locked()
    }
}

/// The thread pointer: even, not zero, and no other live thread's.
#[inline(always)]
pub fn this_thread() -> usize {
    let pointer: usize;
    // SAFETY: each reads only what the ABI keeps constant for the life of a thread.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("mov {}, fs:0", out(reg) pointer, options(pure, nomem, nostack, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("mrs {}, tpidr_el0", out(reg) pointer, options(pure, nomem, nostack, preserves_flags));
    }
    pointer
}

/// Acts as a full fence against a [`heavy_fence`], and is no instruction.
#[inline(always)]
pub fn light_fence() {
    compiler_fence(Ordering::SeqCst);
}

pub fn has_heavy_fence() -> bool {
    static COMMANDS: OnceLock<libc::c_long> = OnceLock::new();
    let commands = *COMMANDS.get_or_init(|| membarrier(libc::MEMBARRIER_CMD_QUERY));
    commands > 0 && commands & libc::c_long::from(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED) != 0
}

/// The first call in a process with threads takes milliseconds, so it is made only when needed.
pub fn prepare_heavy_fence() {
    membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
}

pub fn heavy_fence() {
    if membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED) != 0 {
        // The program has forbidden the call since the bias was granted.
        std::thread::sleep(SETTLED);
    }
}

pub fn pause() {
    std::thread::sleep(Duration::from_micros(50));
}

fn membarrier(command: libc::c_int) -> libc::c_long {
    // SAFETY: the call takes no pointer.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) }
}
