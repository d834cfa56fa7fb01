//! Threads of the runtime's own, which the application must not notice.

use pmrt_base::checkers::valgrind;
use std::io;
use std::mem::MaybeUninit;
use std::thread::{Builder, JoinHandle};

/// Starts a thread with all signals blocked, so that the application's go to its own threads. Only
/// SIGSEGV is left open, since the thread may touch a page of distributed shared memory.
pub fn spawn_quiet(name: &str, body: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is filled before it is read. A new thread inherits its maker's mask.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::sigdelset(all.as_mut_ptr(), libc::SIGSEGV);
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let spawned = Builder::new().name(name.into()).spawn(|| {
            valgrind::adopt_this_thread();
            body();
        });
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut());
        spawned
    }
}

/// The kernel's id of the calling thread.
pub fn id() -> u32 {
    // SAFETY: the call takes nothing.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}
