//! Valgrind's leak check calls a block "possibly lost" if only pointers into its middle remain. Hash
//! tables are such blocks, and so is the table of thread-local storage that glibc gives each thread.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

/// The client request RUNNING_ON_VALGRIND.
const IS_RUNNING: usize = 0x1001;
/// More than the 40 MiB of stacks that glibc keeps for later threads.
const OVERSIZE_STACK: usize = 48 << 20;

/// Where pmrt's blocks start. The leak check finds these words, and calls the blocks reachable.
static BLOCKS: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());

pub fn is_active() -> bool {
    let (request, mut answer) = ([IS_RUNNING, 0, 0, 0, 0, 0], 0usize);
    // SAFETY: the rotations add up to whole turns, so a processor does nothing here. Valgrind
    // recognizes them, reads the request and sets the answer.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!(
            "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
            in("rax") request.as_ptr(), inout("rdx") answer, options(nostack),
        );
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!(
            "ror x12, x12, #3", "ror x12, x12, #13", "ror x12, x12, #51", "ror x12, x12, #61",
            "orr x10, x10, x10",
            in("x4") request.as_ptr(), inout("x3") answer, options(nostack),
        );
    }
    answer != 0
}

pub(super) fn set_reachable(block: usize, is_reachable: bool) {
    thread_local!(static IS_NOTING: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
    // The set's own blocks come through here too.
    if block != 0 && !IS_NOTING.replace(true) {
        let mut blocks = BLOCKS.lock().unwrap_or_else(PoisonError::into_inner);
        _ = if is_reachable { blocks.insert(block) } else { blocks.remove(&block) };
        IS_NOTING.set(false);
    }
}

/// For a thread of pmrt's, which may still be there when the process exits.
pub fn adopt_this_thread() {
    if is_active() {
        let control_block = crate::lock::this_thread() as *const usize;
        // SAFETY: the ABI puts the pointer to the table there. It points at the table's second entry.
        let table = unsafe { *control_block.add(usize::from(cfg!(target_arch = "x86_64"))) };
        set_reachable(table - 2 * size_of::<usize>(), true);
    }
}

/// Glibc keeps the stacks and tables of threads that were joined. Its own clean-up at exit cannot run
/// beside a loader module, but it also drops them all to make room for one that is too big to keep.
pub(super) fn free_thread_stacks_at_exit() {
    extern "C" fn free() {
        let thread = std::thread::Builder::new().stack_size(OVERSIZE_STACK).spawn(|| ());
        drop(thread.map(std::thread::JoinHandle::join));
    }
    // SAFETY: glibc runs the function no later than it unloads this library.
    unsafe { libc::atexit(free) };
}
