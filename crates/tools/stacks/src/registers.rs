//! A thread's registers, and the ways to get them.

use std::time::{Duration, Instant};
use std::{fs, thread};

use addr2line::gimli::Register;

/// How long a thread may take to come to a stop. One that waits for a disk does not.
const STOPPING: Duration = Duration::from_millis(200);

#[cfg(target_arch = "x86_64")]
mod machine {
    use libc::*;

    pub const COUNT: usize = 17;
    pub const STACK_POINTER: u16 = 7;
    pub const RETURN_ADDRESS: u16 = 16;
    /// Where the registers are in a signal's context, and in the set that `ptrace` gives. The
    /// program counter comes last.
    pub const CONTEXT_START: usize = std::mem::offset_of!(ucontext_t, uc_mcontext.gregs);
    pub const IN_CONTEXT: [c_int; COUNT] = [
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8, REG_R9,
        REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP,
    ];
    pub const IN_SET: [c_int; COUNT] =
        [RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, R8, R9, R10, R11, R12, R13, R14, R15, RIP];
    pub const OLDER_CALLS: &[c_long] = &[SYS_poll, SYS_select, SYS_pause];
}

#[cfg(target_arch = "aarch64")]
mod machine {
    use libc::*;

    pub const COUNT: usize = 33;
    pub const STACK_POINTER: u16 = 31;
    pub const RETURN_ADDRESS: u16 = 30;
    pub const CONTEXT_START: usize = std::mem::offset_of!(ucontext_t, uc_mcontext.regs);
    pub const IN_CONTEXT: [c_int; COUNT] = [
        0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24,
        25, 26, 27, 28, 29, 30, 31, 32,
    ];
    pub const IN_SET: [c_int; COUNT] = IN_CONTEXT;
    pub const OLDER_CALLS: &[c_long] = &[];
}

pub const STACK_POINTER: Register = Register(machine::STACK_POINTER);
pub const RETURN_ADDRESS: Register = Register(machine::RETURN_ADDRESS);
pub const PROGRAM_COUNTER: Register = Register(machine::COUNT as u16 - 1);

/// A thread that sleeps in one of these goes on after a stop as if there had been none.
const RESTARTED: [libc::c_long; 9] = [
    libc::SYS_futex,
    libc::SYS_nanosleep,
    libc::SYS_clock_nanosleep,
    libc::SYS_restart_syscall,
    libc::SYS_wait4,
    libc::SYS_waitid,
    libc::SYS_ppoll,
    libc::SYS_pselect6,
    libc::SYS_rt_sigsuspend,
];

/// By their numbers in DWARF, as far as they are known.
#[derive(Clone, Copy)]
pub struct Registers([Option<u64>; machine::COUNT]);

impl Registers {
    pub fn get(&self, register: Register) -> Option<u64> {
        *self.0.get(usize::from(register.0))?
    }

    pub fn set(&mut self, register: Register, value: Option<u64>) {
        self.0.get_mut(usize::from(register.0)).into_iter().for_each(|known| *known = value);
    }

    /// `word` reads at an offset into a `ucontext_t`.
    pub fn in_context(word: impl Fn(u64) -> Option<u64>) -> Registers {
        Registers(machine::IN_CONTEXT.map(|at| word(machine::CONTEXT_START as u64 + 8 * at as u64)))
    }

    /// Calls `read` while the thread stands still. It is stopped for that, unless it sleeps in a call
    /// that a stop would interrupt: then the two registers that the kernel shows have to do.
    pub fn of_thread<T>(pid: u32, id: u32, read: impl FnOnce(Registers) -> T) -> Option<T> {
        let call = fs::read_to_string(format!("/proc/{pid}/task/{id}/syscall")).unwrap_or_default();
        let words: Vec<_> = call.split_ascii_whitespace().collect();
        let may_stop = words.first().and_then(|word| word.parse().ok()).is_none_or(|call| {
            call < 0 || RESTARTED.contains(&call) || machine::OLDER_CALLS.contains(&call)
        });
        let shown = || {
            let [.., stack, code] = words[..] else { return None };
            let mut registers = Registers([None; machine::COUNT]);
            for (register, word) in [(STACK_POINTER, stack), (PROGRAM_COUNTER, code)] {
                registers.set(register, u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
            }
            Some(registers)
        };
        thread::scope(|scope| {
            let (report, reported) = std::sync::mpsc::channel();
            let (_release, released) = std::sync::mpsc::channel::<()>();
            // When a tracer ends, the kernel lets the thread go on, with any signal that has come.
            let tracer = move || {
                let _ = report.send(may_stop.then(|| Registers::by_stopping(id)).flatten());
                let _ = released.recv();
            };
            thread::Builder::new().spawn_scoped(scope, tracer).ok()?;
            reported.recv().ok()?.or_else(shown).map(read)
        })
    }

    fn by_stopping(id: u32) -> Option<Registers> {
        let mut set = [0u64; size_of::<libc::user_regs_struct>() / 8];
        let mut room =
            libc::iovec { iov_base: set.as_mut_ptr().cast(), iov_len: size_of_val(&set) };
        let ask = |request, kind: libc::c_int, data: *mut libc::iovec| {
            // SAFETY: only one request writes, and no more than the vector has room for.
            unsafe { libc::ptrace(request, id, kind as usize, data) == 0 }
        };
        let none = std::ptr::null_mut();
        if !(ask(libc::PTRACE_SEIZE, 0, none) && ask(libc::PTRACE_INTERRUPT, 0, none)) {
            return None;
        }
        let start = Instant::now();
        while !ask(libc::PTRACE_GETREGSET, libc::NT_PRSTATUS, &raw mut room) {
            if start.elapsed() > STOPPING {
                return None;
            }
            thread::sleep(Duration::from_micros(100));
        }
        Some(Registers(machine::IN_SET.map(|at| Some(set[at as usize]))))
    }
}
