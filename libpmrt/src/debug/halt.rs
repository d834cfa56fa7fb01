//! Waiting for the debugger: when the library is loaded, or at a fatal signal.
//!
//! The rank calls at its launcher's socket and reads until the launcher hangs up. That takes system
//! calls only, and ends by itself if there is no debugger after all. Without the launcher's variable
//! nothing here has any effect.

use std::ffi::{c_int, c_void};
use std::mem::zeroed;
use std::ptr::null_mut;
use std::sync::OnceLock;

use pmrt_job::block::RANK_VARIABLE;
use pmrt_job::debug::{DUTY_VARIABLE, Duty, Halt};
use pmrt_runtime::crash::{action_of, provide_spare_stack};

/// They recur when their handler returns, unless somebody has sent them.
const FAULTS: [c_int; 4] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL];
const FATAL: [c_int; 7] =
    [FAULTS[0], FAULTS[1], FAULTS[2], FAULTS[3], libc::SIGABRT, libc::SIGTRAP, libc::SIGSYS];

type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

struct Caller {
    duty: Duty,
    rank: u16,
    pid: u32,
}

static CALLER: OnceLock<Caller> = OnceLock::new();
/// What the program had installed for each fatal signal when it joined its job.
static GUARDED: OnceLock<[libc::sigaction; FATAL.len()]> = OnceLock::new();

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = at_load;

extern "C" fn at_load() {
    let read = || {
        let duty = Duty::parse(&std::env::var(DUTY_VARIABLE).ok()?)?;
        let rank = std::env::var(RANK_VARIABLE).ok()?.parse().ok()?;
        Some(Caller { duty, rank, pid: std::process::id() })
    };
    let Some(caller) = read() else { return };
    let caller = CALLER.get_or_init(|| caller);
    if caller.duty.at_crash {
        provide_spare_stack();
        for signal in FATAL.into_iter().filter(|&s| action_of(s).sa_sigaction == libc::SIG_DFL) {
            install(signal, last_resort, action_of(signal));
        }
    }
    if caller.duty.at_start {
        call_and_wait(0);
    }
}

/// Watches over the handlers that the program has installed by now. Those of Fortran runtimes print
/// a backtrace and then leave the signal to its default, which would get past [`last_resort`].
pub fn guard_handlers() {
    if CALLER.get().is_some_and(|caller| caller.duty.at_crash) && GUARDED.get().is_none() {
        let ours = last_resort as Handler as usize;
        for (signal, action) in FATAL.into_iter().zip(GUARDED.get_or_init(|| FATAL.map(action_of)))
        {
            let is_the_programs =
                ![libc::SIG_DFL, libc::SIG_IGN, ours].contains(&action.sa_sigaction);
            if is_the_programs {
                install(signal, after_the_program, *action);
            }
        }
    }
}

extern "C" fn last_resort(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    call_and_wait(signal);
    // SAFETY: no handler is installed, and the kernel has filled in `info`. The debugger meets the
    // signal when it comes again, in the program's own frame.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        if !FAULTS.contains(&signal) || info.as_ref().is_none_or(|info| info.si_code <= 0) {
            libc::raise(signal);
        }
    }
}

extern "C" fn after_the_program(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let nth = FATAL.iter().position(|&fatal| fatal == signal);
    let Some(action) = GUARDED.get().zip(nth).map(|(actions, nth)| actions[nth]) else { return };
    // SAFETY: the program has installed this function for this signal. One that takes only the number
    // ignores the other arguments, which the kernel passes to it too.
    let handler = unsafe { std::mem::transmute::<usize, Handler>(action.sa_sigaction) };
    handler(signal, info, context);
    if action_of(signal).sa_sigaction == libc::SIG_DFL {
        call_and_wait(signal);
    }
}

fn call_and_wait(signal: c_int) {
    // A forked child is no rank.
    let Some(caller) = CALLER.get().filter(|caller| caller.pid == std::process::id()) else {
        return;
    };
    let (name, halt) =
        (caller.duty.socket.as_bytes(), Halt { rank: caller.rank, signal: signal as u8 });
    // SAFETY: these are system calls on locals. An address of zeroes is valid, and its length is
    // checked by the kernel.
    unsafe {
        let errno = *libc::__errno_location();
        let mut address: libc::sockaddr_un = zeroed();
        address.sun_family = libc::AF_UNIX as libc::sa_family_t;
        address.sun_path[1..].iter_mut().zip(name).for_each(|(to, &byte)| *to = byte as _);
        let length = (size_of::<libc::sa_family_t>() + 1 + name.len()).min(size_of_val(&address));
        let socket = libc::socket(libc::AF_UNIX, libc::SOCK_STREAM | libc::SOCK_CLOEXEC, 0);
        let mut bytes = halt.encode();
        if libc::connect(socket, (&raw const address).cast(), length as libc::socklen_t) == 0 {
            admit_tracers_from(socket);
            libc::send(socket, bytes.as_ptr().cast(), bytes.len(), libc::MSG_NOSIGNAL);
            while libc::read(socket, bytes.as_mut_ptr().cast(), 1) < 0
                && *libc::__errno_location() == libc::EINTR
            {}
        }
        libc::close(socket);
        *libc::__errno_location() = errno;
    }
}

/// Under Yama only a named process and its descendants may attach, and gdb is the launcher's child.
fn admit_tracers_from(socket: c_int) {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut length = size_of_val(&peer) as libc::socklen_t;
    let (level, name) = (libc::SOL_SOCKET, libc::SO_PEERCRED);
    // SAFETY: the pointers are to locals of the sizes that the calls expect.
    unsafe {
        if libc::getsockopt(socket, level, name, (&raw mut peer).cast(), &mut length) == 0
            && peer.uid == libc::geteuid()
        {
            libc::prctl(libc::PR_SET_PTRACER, peer.pid as libc::c_ulong);
        }
    }
}

/// With the mask and the flags of `like`.
fn install(signal: c_int, handler: Handler, like: libc::sigaction) {
    let sa_flags = like.sa_flags | libc::SA_SIGINFO | libc::SA_ONSTACK;
    let action = libc::sigaction { sa_sigaction: handler as usize, sa_flags, ..like };
    // SAFETY: both handlers are sound in a signal, as far as the program's own is.
    unsafe { libc::sigaction(signal, &action, null_mut()) };
}
