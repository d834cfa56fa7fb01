//! Wrappers around a library's own calls of the allocator, which stays the checker's.

use super::{tsan, valgrind};
use crate::imports::Slot;
use libc::{c_int, c_void};
use std::ffi::CString;
use std::sync::OnceLock;

type Block = *mut c_void;

struct Allocator {
    malloc: unsafe extern "C" fn(usize) -> Block,
    calloc: unsafe extern "C" fn(usize, usize) -> Block,
    realloc: unsafe extern "C" fn(Block, usize) -> Block,
    posix_memalign: unsafe extern "C" fn(*mut Block, usize, usize) -> c_int,
    free: unsafe extern "C" fn(Block),
}

static REAL: OnceLock<Allocator> = OnceLock::new();

pub(super) fn wrap(slots: &[(CString, Slot)]) {
    // The addresses have to be read from the slots before those change.
    REAL.get_or_init(|| {
        std::hint::black_box(Allocator {
            malloc: libc::malloc,
            calloc: libc::calloc,
            realloc: libc::realloc,
            posix_memalign: libc::posix_memalign,
            free: libc::free,
        })
    });
    for (name, slot) in slots {
        let wrapper = match name.to_bytes() {
            b"malloc" => malloc as *const (),
            b"calloc" => calloc as *const (),
            b"realloc" => realloc as *const (),
            b"posix_memalign" => posix_memalign as *const (),
            b"free" => free as *const (),
            _ => continue,
        };
        // SAFETY: the slot is our own, and each wrapper has its function's type and meaning.
        unsafe { slot.redirect(wrapper.addr()) };
    }
}

fn call<R>(function: impl FnOnce(&Allocator) -> R) -> R {
    tsan::unrecorded(|| function(REAL.wait()))
}

fn note(block: Block, is_live: bool) -> Block {
    if !tsan::is_active() {
        valgrind::set_reachable(block.addr(), is_live);
    }
    block
}

unsafe extern "C" fn malloc(size: usize) -> Block {
    // SAFETY: the caller's arguments are passed on.
    note(call(|real| unsafe { (real.malloc)(size) }), true)
}

unsafe extern "C" fn calloc(count: usize, size: usize) -> Block {
    // SAFETY: the caller's arguments are passed on.
    note(call(|real| unsafe { (real.calloc)(count, size) }), true)
}

unsafe extern "C" fn realloc(block: Block, size: usize) -> Block {
    note(block, false);
    // SAFETY: the caller's arguments are passed on.
    let moved = call(|real| unsafe { (real.realloc)(block, size) });
    note(if moved.is_null() && size != 0 { block } else { moved }, true);
    moved
}

unsafe extern "C" fn posix_memalign(block: *mut Block, alignment: usize, size: usize) -> c_int {
    // SAFETY: the caller's arguments are passed on.
    let error = call(|real| unsafe { (real.posix_memalign)(block, alignment, size) });
    if error == 0 {
        // SAFETY: the call has just written it.
        note(unsafe { *block }, true);
    }
    error
}

unsafe extern "C" fn free(block: Block) {
    note(block, false);
    // SAFETY: the caller's argument is passed on.
    call(|real| unsafe { (real.free)(block) });
}
