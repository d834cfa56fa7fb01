//! Holds a thread that crashes or aborts until the launcher has read its stack.
//!
//! The launcher does the reading, so a broken heap or stack here does no harm. A handler of the
//! program's own is left alone, since it may mend the fault.

use crate::process::Process;
use libc::{c_int, c_void, sigaction, siginfo_t};
use pmrt_base::checkers::valgrind;
use pmrt_job::stack::Crash;
use std::ffi::CStr;
use std::mem::zeroed;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

/// They recur when their handler returns, unless somebody has sent them.
const FAULTS: [c_int; 4] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL];
const SIGNALS: [c_int; 5] = [FAULTS[0], FAULTS[1], FAULTS[2], FAULTS[3], libc::SIGABRT];
/// The handlers of these print a backtrace and end the process, so ours may come before them.
const BACKTRACERS: [&str; 3] = ["libgfortran", "libpython", "python"];
/// For handlers that run when the stack has overflowed. Only the pages that are used cost memory.
const SPARE_STACK: usize = 1 << 20;

static PREVIOUS: OnceLock<[sigaction; SIGNALS.len()]> = OnceLock::new();

pub(crate) fn watch(process: &Process) {
    // Valgrind and a debugger show the place themselves.
    if process.block().maker() == std::process::id()
        || valgrind::is_active()
        || std::env::var_os(pmrt_job::debug::DUTY_VARIABLE).is_some()
    {
        return;
    }
    for (signal, previous) in
        SIGNALS.into_iter().zip(PREVIOUS.get_or_init(|| SIGNALS.map(action_of)))
    {
        if previous.sa_sigaction == libc::SIG_DFL || only_prints(previous.sa_sigaction) {
            let sa_sigaction = pmrt_debug_crashed as *const () as usize;
            let sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
            // SAFETY: the handler has the signature that the flags say.
            unsafe {
                sigaction(signal, &sigaction { sa_sigaction, sa_flags, ..*previous }, null_mut())
            };
        }
    }
    provide_spare_stack();
}

/// For a thread that is about to end the job on purpose.
#[inline(never)]
pub(crate) fn report_abort() {
    // SAFETY: the structure is plain data, and the call fills it. Nothing ever returns to it.
    unsafe {
        let mut context: libc::ucontext_t = zeroed();
        libc::getcontext(&mut context);
        report(0, None, (&raw mut context).cast());
    }
}

/// The profiler knows it by this name.
#[unsafe(no_mangle)]
extern "C" fn pmrt_debug_crashed(signal: c_int, info: &siginfo_t, context: *mut c_void) {
    let is_fault = FAULTS.contains(&signal) && info.si_code > 0;
    // SAFETY: the kernel gives a fault's address, or null if the processor has none.
    let address = (is_fault && info.si_code != libc::SI_KERNEL).then(|| unsafe { info.si_addr() });
    report(signal, address.map(|address| address.addr() as u64), context);
    let nth = SIGNALS.iter().position(|&known| known == signal);
    let Some((previous, nth)) = PREVIOUS.get().zip(nth) else { return };
    // SAFETY: the action is the one that the process had. The signal comes again after we return.
    unsafe {
        sigaction(signal, &previous[nth], null_mut());
        if !is_fault {
            libc::raise(signal);
        }
    }
}

fn report(signal: c_int, address: Option<u64>, context: *mut c_void) {
    // The child of a `vfork` runs no fork handler.
    if let Some(process) = Process::get()
        && process.cell().pid() == Some(std::process::id())
        && process.block().announcements().are_crashes_read()
    {
        let thread = crate::thread::id();
        let crash = Crash { thread, signal, address, context: context.addr() as u64 };
        process.cell().wait_state.crash.post(crash, || crate::reporter::wake_launcher(process));
    }
}

fn only_prints(handler: usize) -> bool {
    // SAFETY: the loader fills the structure, whose name is then a C string.
    let path = unsafe {
        let mut found: libc::Dl_info = zeroed();
        if libc::dladdr(handler as *const c_void, &mut found) == 0 || found.dli_fname.is_null() {
            return false;
        }
        CStr::from_ptr(found.dli_fname).to_string_lossy()
    };
    BACKTRACERS
        .iter()
        .any(|name| path.rsplit('/').next().is_some_and(|file| file.starts_with(name)))
}

pub fn action_of(signal: c_int) -> sigaction {
    // SAFETY: an action of zeroes is valid, and without a new one the call only fills it in.
    unsafe {
        let mut action = zeroed();
        sigaction(signal, null(), &mut action);
        action
    }
}

/// Gives this thread a stack for signal handlers, unless it has one.
pub fn provide_spare_stack() {
    // SAFETY: the calls take pointers to locals, and the new stack is never unmapped.
    unsafe {
        let mut present: libc::stack_t = zeroed();
        if libc::sigaltstack(null(), &mut present) == 0 && present.ss_flags == libc::SS_DISABLE {
            let (access, kind) =
                (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
            let ss_sp = libc::mmap(null_mut(), SPARE_STACK, access, kind, -1, 0);
            if ss_sp != libc::MAP_FAILED {
                let stack = libc::stack_t { ss_sp, ss_flags: 0, ss_size: SPARE_STACK };
                libc::sigaltstack(&stack, null_mut());
            }
        }
    }
}
