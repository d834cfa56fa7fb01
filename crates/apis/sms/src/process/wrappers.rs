//! The C library's calls that would fail on shared memory, or would keep its faults from us.
//!
//! The kernel answers a protected page with EFAULT and no signal. So a call on shared memory is made
//! on a private buffer, and the copy to or from that takes its faults like any other access.

use super::fault::{exchange, is_watched};
use libc::{c_int, iovec, msghdr, sigaction, sigset_t};
use std::alloc::{Layout, alloc, dealloc};
use std::ffi::CStr;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Every wrapped function takes at most six integers, and may be left by a cancellation.
type Arguments = [usize; 6];
type Function = unsafe extern "C-unwind" fn(usize, usize, usize, usize, usize, usize) -> isize;

#[derive(Clone, Copy)]
pub struct Wrapper(pub Function);

/// As strict as `O_DIRECT` can be.
const ALIGNMENT: usize = 4096;
/// The most that one read or write moves.
const LONGEST_CALL: usize = 0x7fff_f000;
/// Streams are copied in pieces of this.
const PIECE: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Flow {
    /// Into the program's memory.
    In,
    Out,
}

macro_rules! wrapped {
    ($($name:literal => $body:ident($($detail:expr),*),)*) => {
        const NAMES: &[&CStr] = &[$($name),*];
        pub static WRAPPED: [(&CStr, Wrapper); NAMES.len()] = [$({
            unsafe extern "C-unwind" fn wrapper(
                a: usize, b: usize, c: usize, d: usize, e: usize, f: usize,
            ) -> isize {
                let real = REAL[const { place_of($name) }].load(Ordering::Acquire);
                // SAFETY: the function was resolved before any call came here, and the body passes on
                // the caller's arguments, or buffers that can stand for the caller's.
                unsafe {
                    let real = std::mem::transmute::<usize, Function>(real);
                    $body(|[a, b, c, d, e, f]| real(a, b, c, d, e, f), [a, b, c, d, e, f], $($detail),*)
                }
            }
            ($name, Wrapper(wrapper))
        }),*];
    };
}

wrapped! {
    c"read" => plain(Flow::In, 1),
    c"__read_chk" => plain(Flow::In, 1),
    c"pread" => plain(Flow::In, 1),
    c"pread64" => plain(Flow::In, 1),
    c"__pread_chk" => plain(Flow::In, 1),
    c"__pread64_chk" => plain(Flow::In, 1),
    c"recv" => plain(Flow::In, 1),
    c"__recv_chk" => plain(Flow::In, 1),
    c"recvfrom" => plain(Flow::In, 1),
    c"__recvfrom_chk" => plain(Flow::In, 1),
    c"getrandom" => plain(Flow::In, 0),
    c"write" => plain(Flow::Out, 1),
    c"pwrite" => plain(Flow::Out, 1),
    c"pwrite64" => plain(Flow::Out, 1),
    c"send" => plain(Flow::Out, 1),
    c"sendto" => plain(Flow::Out, 1),
    c"readv" => vectored(Flow::In),
    c"preadv" => vectored(Flow::In),
    c"preadv64" => vectored(Flow::In),
    c"preadv2" => vectored(Flow::In),
    c"preadv64v2" => vectored(Flow::In),
    c"writev" => vectored(Flow::Out),
    c"pwritev" => vectored(Flow::Out),
    c"pwritev64" => vectored(Flow::Out),
    c"pwritev2" => vectored(Flow::Out),
    c"pwritev64v2" => vectored(Flow::Out),
    c"recvmsg" => message(Flow::In),
    c"sendmsg" => message(Flow::Out),
    c"fread" => stream(Flow::In, 1),
    c"fread_unlocked" => stream(Flow::In, 1),
    c"__fread_chk" => stream(Flow::In, 2),
    c"__fread_unlocked_chk" => stream(Flow::In, 2),
    c"fwrite" => stream(Flow::Out, 1),
    c"fwrite_unlocked" => stream(Flow::Out, 1),
    c"sigaction" => set_action(),
    c"signal" => set_handler(libc::SA_RESTART),
    c"__sysv_signal" => set_handler(libc::SA_RESETHAND),
    c"sigprocmask" => set_mask(),
    c"pthread_sigmask" => set_mask(),
}

/// The function behind each wrapper.
pub static REAL: [AtomicUsize; NAMES.len()] = [const { AtomicUsize::new(0) }; NAMES.len()];
pub const SIGACTION: usize = place_of(c"sigaction");

const fn place_of(name: &CStr) -> usize {
    let (name, mut place, mut at) = (name.to_bytes_with_nul(), 0, 0);
    while at < name.len() {
        let matches = NAMES[place].to_bytes_with_nul()[at] == name[at];
        (place, at) = if matches { (place, at + 1) } else { (place + 1, 0) };
    }
    place
}

/// Private memory that stands for a shared buffer.
struct Double(*mut u8, Layout);

impl Double {
    fn new(len: usize) -> Option<Double> {
        let layout = Layout::from_size_align(len.max(1), ALIGNMENT).ok()?;
        // SAFETY: the size is not zero.
        let start = unsafe { alloc(layout) };
        (!start.is_null()).then(|| Double(start, layout))
    }

    /// Copies if the data goes the way `when`.
    unsafe fn copy(&self, when: Flow, flow: Flow, shared: usize, len: usize) {
        // SAFETY: the caller's buffer and this one both hold `len` bytes.
        unsafe {
            match when {
                _ if when != flow => {}
                Flow::In => self.0.copy_to_nonoverlapping(shared as *mut u8, len),
                Flow::Out => self.0.copy_from_nonoverlapping(shared as *const u8, len),
            }
        }
    }
}

impl Drop for Double {
    fn drop(&mut self) {
        // SAFETY: it was allocated so.
        unsafe { dealloc(self.0, self.1) };
    }
}

fn no_memory() -> isize {
    // SAFETY: the variable is this thread's.
    unsafe { *libc::__errno_location() = libc::ENOMEM };
    -1
}

/// Whether a buffer starts on an allocated page. Any other gets from the kernel what it deserves.
#[inline]
fn is_shared(address: usize) -> bool {
    is_watched(address) && super::Dsm::is_allocated(address)
}

/// The buffer is argument `at`, and its length the next.
unsafe fn plain(
    real: impl Fn(Arguments) -> isize,
    mut arguments: Arguments,
    flow: Flow,
    at: usize,
) -> isize {
    let (shared, len) = (arguments[at], arguments[at + 1].min(LONGEST_CALL));
    if !is_shared(shared) {
        return real(arguments);
    }
    let Some(double) = Double::new(len) else { return no_memory() };
    (arguments[at], arguments[at + 1]) = (double.0 as usize, len);
    // SAFETY: the caller's buffer is that long.
    unsafe {
        double.copy(Flow::Out, flow, shared, len);
        let count = real(arguments);
        double.copy(Flow::In, flow, shared, len.min(count.max(0) as usize));
        count
    }
}

unsafe fn vectored(real: impl Fn(Arguments) -> isize, arguments: Arguments, flow: Flow) -> isize {
    let [fd, parts, count, d, e, f] = arguments;
    // SAFETY: the caller's promise.
    unsafe {
        gathered(parts, count as c_int as usize, flow, |parts| real([fd, parts, count, d, e, f]))
    }
}

unsafe fn message(
    real: impl Fn(Arguments) -> isize,
    mut arguments: Arguments,
    flow: Flow,
) -> isize {
    let theirs = arguments[1] as *mut msghdr;
    // SAFETY: the caller gives a header or null. Only a receive's can be written.
    unsafe {
        let Some(mut header) = theirs.as_ref().copied() else { return real(arguments) };
        let parts = header.msg_iov;
        gathered(parts as usize, header.msg_iovlen, flow, |doubles| {
            header.msg_iov = doubles as *mut iovec;
            arguments[1] = &raw mut header as usize;
            let count = real(arguments);
            if flow == Flow::In {
                *theirs = msghdr { msg_iov: parts, ..header };
            }
            count
        })
    }
}

/// Gives `real` a vector of `count` parts in which doubles stand for the shared ones.
unsafe fn gathered(
    vector: usize,
    count: usize,
    flow: Flow,
    real: impl FnOnce(usize) -> isize,
) -> isize {
    if vector == 0 || count > libc::UIO_MAXIOV as usize {
        return real(vector);
    }
    // SAFETY: the caller's vector has so many parts, and each is as long as it says.
    unsafe {
        let theirs = std::slice::from_raw_parts(vector as *const iovec, count);
        if !is_watched(vector) && !theirs.iter().any(|part| is_watched(part.iov_base as usize)) {
            return real(vector);
        }
        let (mut ours, mut doubles) = (theirs.to_vec(), Vec::new());
        let mut offset = 0usize;
        for part in &mut ours {
            if is_shared(part.iov_base as usize) {
                let Some(double) = Double::new(part.iov_len) else { return no_memory() };
                double.copy(Flow::Out, flow, part.iov_base as usize, part.iov_len);
                let shared = std::mem::replace(&mut part.iov_base, double.0.cast());
                doubles.push((double, shared as usize, offset, part.iov_len));
            }
            offset = offset.saturating_add(part.iov_len);
        }
        let moved = real(ours.as_ptr() as usize);
        for (double, shared, offset, len) in doubles {
            double.copy(
                Flow::In,
                flow,
                shared,
                len.min((moved.max(0) as usize).saturating_sub(offset)),
            );
        }
        moved
    }
}

/// The buffer comes first; the size of an item is argument `at`, and their number and the stream follow.
unsafe fn stream(
    real: impl Fn(Arguments) -> isize,
    mut arguments: Arguments,
    flow: Flow,
    at: usize,
) -> isize {
    unsafe extern "C" {
        fn flockfile(file: usize);
        fn funlockfile(file: usize);
    }
    struct Locked(usize);
    impl Drop for Locked {
        fn drop(&mut self) {
            // SAFETY: this thread has locked the stream.
            unsafe { funlockfile(self.0) };
        }
    }

    let (shared, item, file) = (arguments[0], arguments[at], arguments[at + 2]);
    // A fortified call that is too long for its buffer has to end the program as it would have.
    let total =
        item.checked_mul(arguments[at + 1]).filter(|&total| at == 1 || total <= arguments[1]);
    let Some(total @ 1..) = total.filter(|_| is_shared(shared)) else { return real(arguments) };
    let Some(double) = Double::new(total.min(PIECE)) else { return no_memory().max(0) };
    let mut done = 0;
    // SAFETY: the caller gives a stream, and a buffer of `total` bytes.
    unsafe {
        flockfile(file);
        let _locked = Locked(file);
        while let len @ 1.. = PIECE.min(total - done) {
            (arguments[0], arguments[at], arguments[at + 1]) = (double.0 as usize, 1, len);
            double.copy(Flow::Out, flow, shared + done, len);
            let count = real(arguments) as usize;
            double.copy(Flow::In, flow, shared + done, count);
            done += count;
            if count < len {
                break;
            }
        }
    }
    (done / item) as isize
}

unsafe fn set_action(real: impl Fn(Arguments) -> isize, mut arguments: Arguments) -> isize {
    let [signal, new, old, ..] = arguments;
    // SAFETY: the caller gives structures or nulls.
    unsafe {
        let mut new = (new as *const sigaction).as_ref().copied();
        if signal as c_int != libc::SIGSEGV {
            if let Some(new) = &mut new {
                libc::sigdelset(&mut new.sa_mask, libc::SIGSEGV);
                arguments[1] = std::ptr::from_ref(new) as usize;
            }
            return real(arguments);
        }
        let Ok(before) = exchange(new) else { return -1 };
        if let Some(old) = (old as *mut sigaction).as_mut() {
            *old = before;
        }
    }
    0
}

unsafe fn set_handler(
    real: impl Fn(Arguments) -> isize,
    arguments: Arguments,
    flags: c_int,
) -> isize {
    if arguments[0] as c_int != libc::SIGSEGV {
        return real(arguments);
    }
    // SAFETY: all zero is an action.
    let mut action: sigaction = unsafe { std::mem::zeroed() };
    (action.sa_sigaction, action.sa_flags) = (arguments[1], flags);
    exchange(Some(action)).map_or(-1, |before| before.sa_sigaction as isize)
}

/// The kernel kills a thread that faults with SIGSEGV blocked.
unsafe fn set_mask(real: impl Fn(Arguments) -> isize, mut arguments: Arguments) -> isize {
    // SAFETY: the caller gives a set or null.
    let mut set = unsafe { (arguments[1] as *const sigset_t).as_ref().copied() };
    if let Some(set) = set.as_mut().filter(|_| arguments[0] as c_int != libc::SIG_UNBLOCK) {
        // SAFETY: the set is ours.
        unsafe { libc::sigdelset(set, libc::SIGSEGV) };
        arguments[1] = std::ptr::from_ref(set) as usize;
    }
    real(arguments)
}
