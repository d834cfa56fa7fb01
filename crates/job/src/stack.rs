//! A thread's stack before its frames have names, and how a dying rank has the launcher read one.

use crate::sync::{AtomicU32, AtomicU64, Futex, Ordering};
use serde::{Deserialize, Serialize};
use std::time::{Duration, Instant};

/// A launcher that is stopped or gone must not keep a rank from dying.
const PATIENCE: Duration = Duration::from_secs(3);

const EMPTY: u32 = 0;
const CLAIMED: u32 = 1;
const POSTED: u32 = 2;
const READ: u32 = 3;

/// Both lists start with the innermost frame.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stack {
    /// The kernel's id.
    pub thread: u32,
    pub native: Vec<Frame>,
    pub python: Vec<PythonFrame>,
    /// The test that pytest is running.
    pub test: Option<String>,
}

/// An address in a call, or of the instruction that the thread is at.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    /// The executable or library.
    pub object: String,
    /// As that file's headers count addresses.
    pub address: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PythonFrame {
    pub file: String,
    pub line: u32,
    pub function: String,
}

/// `MPI_Recv` for any of the library's entry points to it.
pub fn public_name(symbol: &str) -> Option<&str> {
    let is_plain = symbol.starts_with("pm_") || symbol.starts_with("sms_");
    let name = symbol.find("MPI").map(|start| &symbol[start..]).or(is_plain.then_some(symbol));
    name.filter(|_| !symbol.contains("::") && !symbol.starts_with("_R"))
}

/// Why a thread is about to end its process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Crash {
    pub thread: u32,
    /// 0 for an abort through the runtime.
    pub signal: i32,
    /// Where the fault was, if the signal is for one.
    pub address: Option<u64>,
    /// The address of the thread's `ucontext_t`.
    pub context: u64,
}

/// Holds a rank's first crash. The rank's side is safe in a signal handler.
#[repr(C)]
#[derive(Default)]
pub struct CrashRecord {
    state: Futex,
    thread: AtomicU32,
    signal: AtomicU32,
    has_address: AtomicU32,
    address: AtomicU64,
    context: AtomicU64,
}

impl CrashRecord {
    /// Returns when the launcher has read the stack, this thread's or that of one that crashed before.
    pub fn post(&self, crash: Crash, wake_launcher: impl FnOnce()) {
        if self.state.compare_exchange(EMPTY, CLAIMED, Ordering::AcqRel, Ordering::Relaxed).is_ok()
        {
            self.thread.store(crash.thread, Ordering::Relaxed);
            self.signal.store(crash.signal as u32, Ordering::Relaxed);
            self.has_address.store(crash.address.is_some().into(), Ordering::Relaxed);
            self.address.store(crash.address.unwrap_or(0), Ordering::Relaxed);
            self.context.store(crash.context, Ordering::Relaxed);
            self.state.store(POSTED, Ordering::Release);
            wake_launcher();
        }
        let start = Instant::now();
        while let state @ (CLAIMED | POSTED) = self.state.load(Ordering::Acquire)
            && let Some(left) = PATIENCE.checked_sub(start.elapsed())
        {
            self.state.wait(state, Some(left));
        }
    }

    /// Calls `read` if a thread waits for that, and then lets it go.
    pub fn take(&self, read: impl FnOnce(Crash)) {
        if self.state.load(Ordering::Acquire) == POSTED {
            let has_address = self.has_address.load(Ordering::Relaxed) != 0;
            read(Crash {
                thread: self.thread.load(Ordering::Relaxed),
                signal: self.signal.load(Ordering::Relaxed) as i32,
                address: has_address.then(|| self.address.load(Ordering::Relaxed)),
                context: self.context.load(Ordering::Relaxed),
            });
            self.state.store(READ, Ordering::Release);
            self.state.wake_all();
        }
    }
}
