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

/// The queues as hexadecimal text, which is empty if they could not be read.
#[unsafe(no_mangle)]
static pmrt_debug_answer: AtomicPtr<c_char> = AtomicPtr::new(null_mut());

/// Sets [`pmrt_debug_answer`].
///
/// On a processor with AMX, gdb 13 cannot write the vector registers, as it would after any call. It
/// writes none that it has read and found unchanged. So this function keeps them all, and gdb calls it
/// as one that returns a `double`, which makes it read them.
#[cfg(target_arch = "x86_64")]
#[unsafe(no_mangle)]
#[unsafe(naked)]
unsafe extern "C" fn pmrt_debug_queues() {
    std::arch::naked_asm!(
        "push rbx",
        "mov eax, 1",
        "cpuid",
        "pop rbx",
        // OSXSAVE.
        "bt ecx, 27",
        "jnc {answer}",
        "push rbp",
        "mov rbp, rsp",
        "sub rsp, 4096",
        "and rsp, -64",
        // The area's header has to be zero.
        "lea rdi, [rsp + 512]",
        "xor eax, eax",
        "mov ecx, 8",
        "rep stosq",
        // All state up to that of AVX-512.
        "mov eax, 0xff",
        "xor edx, edx",
        "xsave64 [rsp]",
        "call {answer}",
        "mov eax, 0xff",
        "xor edx, edx",
        "xrstor64 [rsp]",
        "leave",
        "ret",
        answer = sym answer,
    );
}

#[cfg(not(target_arch = "x86_64"))]
#[unsafe(no_mangle)]
extern "C" fn pmrt_debug_queues() {
    answer();
}

extern "C" fn answer() {
    pmrt_debug_answer.store(read().cast_mut(), Ordering::Relaxed);
}

fn read() -> *const c_char {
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
