//! The handler of SIGSEGV. A fault that is not on an allocated page goes where it would have gone.

use super::{Dsm, fail};
use crate::failure;
use crate::protocol::Access;
use libc::{c_int, c_void, sigaction, siginfo_t, ucontext_t};
use parking_lot::Mutex;
use std::cell::Cell;
use std::io;
use std::mem::zeroed;
use std::sync::atomic::{AtomicUsize, Ordering};

/// What a fault is served on when it arrives on an alternate stack, which may be tiny.
const ROOMY_STACK: usize = 256 << 10;
const SEGV_ACCERR: c_int = 2;

/// For debuggers: faults between these two addresses are served, and are no errors.
#[unsafe(export_name = "pmrt_sms_range")]
static RANGE: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];

/// For debuggers: it is called once the handler is in place.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn pmrt_sms_watching() {
    std::hint::black_box(1);
}

/// For debuggers: it is called just before a real fault is passed on.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn pmrt_sms_stray_fault() {
    std::hint::black_box(2);
}

/// What the program has asked for.
// SAFETY: all zero is the default action.
static THEIRS: Mutex<sigaction> = Mutex::new(unsafe { zeroed() });

pub fn watch(start: usize, end: usize) -> io::Result<()> {
    RANGE[0].store(start, Ordering::Relaxed);
    RANGE[1].store(end, Ordering::Relaxed);
    // SAFETY: the calls fill or read structures of ours.
    unsafe {
        let (mut before, mut ours) = (zeroed(), zeroed());
        libc::sigaction(libc::SIGSEGV, std::ptr::null(), &mut before);
        exchange(Some(before))?;
        libc::sigaddset(&mut ours, libc::SIGSEGV);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &ours, std::ptr::null_mut());
    }
    pmrt_sms_watching();
    Ok(())
}

/// Whether `address` lies in the shared range, and faults there are served.
#[inline]
pub fn is_watched(address: usize) -> bool {
    (RANGE[0].load(Ordering::Relaxed)..RANGE[1].load(Ordering::Relaxed)).contains(&address)
}

/// Stands for the program's `sigaction` on SIGSEGV: our handler stays in front of the new one.
pub fn exchange(new: Option<sigaction>) -> io::Result<sigaction> {
    let mut theirs = THEIRS.lock();
    let Some(new) = new else { return Ok(*theirs) };
    // SAFETY: the structure is ours, and the handler has the signature that the flags say.
    unsafe {
        let mut ours: sigaction = zeroed();
        ours.sa_sigaction = handle as *const () as usize;
        ours.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | new.sa_flags & libc::SA_ONSTACK;
        // A handler of another signal could touch shared memory while we hold the engine.
        libc::sigfillset(&mut ours.sa_mask);
        if super::imports::real_sigaction(libc::SIGSEGV, &ours) != 0 {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(std::mem::replace(&mut theirs, new))
}

unsafe extern "C-unwind" fn handle(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel gives valid structures, and `errno` is this thread's.
    unsafe {
        let errno = *libc::__errno_location();
        let (address, state) = ((*info).si_addr() as usize, &*context.cast::<ucontext_t>());
        let is_ours = (*info).si_code == SEGV_ACCERR && is_watched(address);
        let (access, instruction) = attempt(state);
        let mut served = false;
        if is_ours && !is_watched(instruction) {
            let mut serve = || {
                let outcome = std::panic::catch_unwind(|| Dsm::serve_fault(address, access));
                served = outcome.unwrap_or_else(|_| fail(&failure!("an internal error in SMS")));
            };
            let stack = state.uc_stack;
            let depth = (&raw const errno).addr().wrapping_sub(stack.ss_sp.addr());
            if depth < stack.ss_size { on_roomy_stack(&mut serve) } else { serve() }
        }
        *libc::__errno_location() = errno;
        if !served {
            pass_on(signal, info, context);
        }
    }
}

/// What the faulting instruction tried, if the processor says, and where it is.
#[cfg(target_arch = "x86_64")]
fn attempt(state: &ucontext_t) -> (Option<Access>, usize) {
    let register = |which: c_int| state.uc_mcontext.gregs[which as usize];
    // Emulators leave the error code zero.
    let access = match register(libc::REG_ERR) {
        0 => None,
        code if code & 2 != 0 => Some(Access::Write),
        _ => Some(Access::Read),
    };
    (access, register(libc::REG_RIP) as usize)
}

#[cfg(target_arch = "aarch64")]
fn attempt(state: &ucontext_t) -> (Option<Access>, usize) {
    (None, state.uc_mcontext.pc as usize)
}

fn on_roomy_stack(mut work: &mut dyn FnMut()) {
    thread_local!(static WORK: Cell<*mut c_void> = const { Cell::new(std::ptr::null_mut()) });
    extern "C" fn run() {
        // SAFETY: the caller below has put it there, and waits for us.
        unsafe { (*WORK.get().cast::<&mut dyn FnMut()>())() }
    }
    WORK.set((&raw mut work).cast());
    let mut stack = Vec::<u8>::with_capacity(ROOMY_STACK);
    // SAFETY: both contexts and the stack outlive the switch, which comes back through the link.
    unsafe {
        let [mut here, mut there] = [(); 2].map(|()| Box::<ucontext_t>::new(zeroed()));
        libc::getcontext(&mut *there);
        (there.uc_stack.ss_sp, there.uc_stack.ss_size) = (stack.as_mut_ptr().cast(), ROOMY_STACK);
        there.uc_link = &mut *here;
        libc::makecontext(&mut *there, run, 0);
        libc::swapcontext(&mut *here, &*there);
    }
}

/// Does what the kernel would have done without us.
unsafe fn pass_on(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    pmrt_sms_stray_fault();
    let theirs = {
        let mut theirs = THEIRS.lock();
        let now = *theirs;
        if now.sa_flags & libc::SA_RESETHAND != 0 {
            theirs.sa_sigaction = libc::SIG_DFL;
        }
        now
    };
    // SAFETY: the structures are the kernel's or ours, and the handler is called as it was installed.
    unsafe {
        let was_sent = (*info).si_code <= 0;
        match theirs.sa_sigaction {
            libc::SIG_IGN if was_sent => {}
            libc::SIG_DFL | libc::SIG_IGN => {
                RANGE[1].store(0, Ordering::Relaxed);
                super::imports::real_sigaction(signal, &zeroed());
                // A real fault happens again when we return.
                if was_sent {
                    libc::raise(signal);
                }
            }
            handler => {
                let mut mask = (*context.cast::<ucontext_t>()).uc_sigmask;
                for other in (1..=libc::SIGRTMAX()).filter(|&other| other != signal) {
                    if libc::sigismember(&theirs.sa_mask, other) == 1 {
                        libc::sigaddset(&mut mask, other);
                    }
                }
                libc::pthread_sigmask(libc::SIG_SETMASK, &mask, std::ptr::null_mut());
                type Handler = extern "C-unwind" fn(c_int, *mut siginfo_t, *mut c_void);
                std::mem::transmute::<usize, Handler>(handler)(signal, info, context);
            }
        }
    }
}
