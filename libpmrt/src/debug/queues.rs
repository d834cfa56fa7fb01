//! The function that the debugger calls in a stopped rank.
//!
//! The rank may be stopped anywhere, inside `malloc` or with the engine half changed. So a copy of the
//! process does the looking, and whatever befalls the copy leaves the rank as it was.

use std::ffi::{c_char, c_long};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};

const ROOM: usize = 256 << 10;
/// Seconds after which the copy is taken to wait for a lock of a thread that it lacks.
const PATIENCE: u32 = 3;

/// Returns the queues as hexadecimal text, which is empty if they cannot be read now.
#[unsafe(no_mangle)]
extern "C" fn pmrt_debug_queues() -> *const c_char {
    static ANSWER: AtomicPtr<u8> = AtomicPtr::new(null_mut());
    // SAFETY: these are system calls on values of our own, and the copy never returns.
    unsafe {
        let errno = *libc::__errno_location();
        if ANSWER.load(Ordering::Relaxed).is_null() {
            let (access, kind) =
                (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS);
            match libc::mmap(null_mut(), ROOM, access, kind, -1, 0) {
                libc::MAP_FAILED => return c"".as_ptr(),
                room => ANSWER.store(room.cast(), Ordering::Relaxed),
            }
        }
        let answer = ANSWER.load(Ordering::Relaxed);
        answer.write(0);
        // Unlike `fork`, this runs no handler, sends no SIGCHLD and is not seen by the debugger.
        let (flags, none) = (c_long::from(libc::CLONE_UNTRACED), 0 as c_long);
        match libc::syscall(libc::SYS_clone, flags, none, none, none, none) {
            0 => look(answer),
            -1 => {}
            copy => {
                while libc::waitpid(copy as libc::pid_t, null_mut(), libc::__WALL) < 0
                    && *libc::__errno_location() == libc::EINTR
                {}
            }
        }
        *libc::__errno_location() = errno;
        answer.cast()
    }
}

/// # Safety
/// This is the copy, and `answer` has [`ROOM`].
unsafe fn look(answer: *mut u8) -> ! {
    // SAFETY: the set is filled before it is read, and the text is measured against the room.
    unsafe {
        // A fault now ends the copy, with no handler, message or core.
        let mut blocked = std::mem::zeroed();
        libc::sigfillset(&mut blocked);
        libc::sigdelset(&mut blocked, libc::SIGALRM);
        libc::sigprocmask(libc::SIG_SETMASK, &blocked, null_mut());
        libc::prctl(libc::PR_SET_DUMPABLE, 0 as c_long);
        libc::close(libc::STDERR_FILENO);
        libc::signal(libc::SIGALRM, libc::SIG_DFL);
        libc::alarm(PATIENCE);
        let text = std::panic::catch_unwind(|| pmrt_mpi::inquiry::snapshot::queues().to_hex());
        if let Some(text) = text.ok().filter(|text| text.len() < ROOM) {
            answer.copy_from_nonoverlapping(text.as_ptr(), text.len());
            answer.add(text.len()).write(0);
        }
        libc::_exit(0)
    }
}
