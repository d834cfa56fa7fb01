//! Lets the scribe write before a signal ends the process, and then lets the signal take its course.

use std::ffi::{CStr, c_int, c_void};
use std::sync::OnceLock;
use std::{mem, ptr};

use libc::{SIG_DFL, SIG_IGN, sigaction, siginfo_t};
use pmrt_stacks::objects;

use crate::scribe::Cause;
use crate::session;

/// These are watched only if they would end the process. A program that handles one goes on.
const REQUESTS: [(c_int, &str); 5] = [
    (libc::SIGTERM, "SIGTERM"),
    (libc::SIGINT, "SIGINT"),
    (libc::SIGHUP, "SIGHUP"),
    (libc::SIGQUIT, "SIGQUIT"),
    (libc::SIGXCPU, "SIGXCPU"),
];
/// These are watched also if one of the [`BACKTRACERS`] handles them. Any other handler may mend the
/// fault and go on, as those of SMS and of garbage collectors do.
const CRASHES: [(c_int, &str); 5] = [
    (libc::SIGABRT, "SIGABRT"),
    (libc::SIGSEGV, "SIGSEGV"),
    (libc::SIGBUS, "SIGBUS"),
    (libc::SIGFPE, "SIGFPE"),
    (libc::SIGILL, "SIGILL"),
];
/// Libraries that handle a crash only to print a backtrace.
const BACKTRACERS: [&[u8]; 6] =
    [b"libucs", b"libopen-pal", b"libgfortran", b"libpsm", b"libinfinipath", b"libfabric"];

static PREVIOUS: OnceLock<Vec<(c_int, sigaction)>> = OnceLock::new();

pub fn name(signal: c_int) -> &'static str {
    REQUESTS
        .iter()
        .chain(&CRASHES)
        .find(|known| known.0 == signal)
        .map_or("a signal", |known| known.1)
}

fn is_crash(signal: c_int) -> bool {
    CRASHES.iter().any(|crash| crash.0 == signal)
}

/// pmrt has another handler, for SMS, which mends faults.
fn is_pmrts_reporter(handler: usize) -> bool {
    // SAFETY: the loader fills the structure, whose symbol is then null or a C string.
    unsafe {
        let mut found: libc::Dl_info = mem::zeroed();
        libc::dladdr(handler as *const c_void, &mut found) != 0
            && !found.dli_sname.is_null()
            && CStr::from_ptr(found.dli_sname) == c"pmrt_debug_crashed"
    }
}

fn only_prints(handler: usize) -> bool {
    is_pmrts_reporter(handler)
        || objects::around(handler).is_some_and(|object| {
            BACKTRACERS.iter().any(|name| object.file_name().starts_with(name))
        })
}

pub fn action(signal: c_int) -> sigaction {
    // SAFETY: all zeros is a valid action, and the call only writes to it.
    unsafe {
        let mut action = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action
    }
}

pub fn install(signal: c_int, action: &sigaction) {
    // SAFETY: the action is ours, or one that the process had before.
    unsafe { libc::sigaction(signal, action, ptr::null_mut()) };
}

pub fn watch() {
    let all = REQUESTS.iter().chain(&CRASHES).map(|&(signal, _)| (signal, action(signal)));
    let watched = all.filter(|(signal, previous)| match previous.sa_sigaction {
        SIG_DFL => true,
        SIG_IGN => false,
        handler => is_crash(*signal) && only_prints(handler),
    });
    for &(signal, mut action) in PREVIOUS.get_or_init(|| watched.collect()) {
        action.sa_sigaction = handle as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK;
        install(signal, &action);
    }
}

/// Ends the process as the signal would have, from any thread.
pub fn die_of(signal: c_int) {
    install(signal, &sigaction { sa_sigaction: SIG_DFL, ..action(signal) });
    // SAFETY: no precondition.
    unsafe { libc::kill(libc::getpid(), signal) };
}

extern "C" fn handle(signal: c_int, info: &siginfo_t, _context: *mut c_void) {
    // A later handler of the program's may call the one that it replaced.
    if !is_crash(signal) && action(signal).sa_sigaction != handle as *const () as usize {
        return;
    }
    if let Some(session) = session::current() {
        // This may be the thread that holds the figures, and then it must let go of them first.
        if !is_crash(signal) && session.is_recording_now() {
            return session.scribe.conclude_and_die(signal);
        }
        session.scribe.conclude(Cause::Signal(signal));
    }
    let previous = PREVIOUS.get().into_iter().flatten().find(|previous| previous.0 == signal);
    previous.inspect(|(_, action)| install(signal, action));
    // A fault happens again by itself, with its details.
    if !is_crash(signal) || info.si_code <= 0 {
        // SAFETY: no precondition.
        unsafe { libc::raise(signal) };
    }
}
