//! ThreadSanitizer cannot see atomic instructions in code that it has not compiled, so it would take
//! any memory that pmrt's threads share for a race. It is shown none of pmrt's accesses, and is told
//! of the order that a lock gives to the program's own.

use crate::imports::{self, Slot};
use libc::{c_char, c_int, c_void};
use std::ffi::{CStr, CString};
use std::sync::OnceLock;

/// Imports whose interceptors record accesses to buffers and descriptors, by the start of their names.
const RECORDING: [&str; 27] = [
    "mem",
    "bcmp",
    "str",
    "read",
    "write",
    "pread",
    "pwrite",
    "recv",
    "send",
    "poll",
    "ppoll",
    "epoll_",
    "open",
    "close",
    "dup",
    "pipe",
    "socket",
    "accept",
    "connect",
    "bind",
    "listen",
    "eventfd",
    "ioctl",
    "fstat",
    "getsock",
    "setsock",
    "process_vm_",
];

type Order = unsafe extern "C" fn(*const c_void);
type Switch = unsafe extern "C" fn(*const c_char, c_int);

struct Runtime {
    acquire: Order,
    release: Order,
    ignore: Switch,
    heed: Switch,
}

static RUNTIME: OnceLock<Runtime> = OnceLock::new();

pub(super) fn detect() -> bool {
    let find = || {
        // SAFETY: these are the types that the sanitizer's interface declares.
        unsafe {
            Some(Runtime {
                acquire: function(c"__tsan_acquire")?,
                release: function(c"__tsan_release")?,
                // In spite of the names, these cover reads too.
                ignore: function(c"AnnotateIgnoreWritesBegin")?,
                heed: function(c"AnnotateIgnoreWritesEnd")?,
            })
        }
    };
    find().is_some_and(|runtime| RUNTIME.set(runtime).is_ok())
}

/// # Safety
/// `F` is a pointer to a function of the type that `name` has.
unsafe fn function<F>(name: &CStr) -> Option<F> {
    // SAFETY: the name is a C string, and the caller vouches for the type.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        if address.is_null() {
            // The first call takes the message from the program's sight, and the second frees it.
            libc::dlerror();
            libc::dlerror();
            return None;
        }
        Some(std::mem::transmute_copy(&address))
    }
}

pub(super) fn bypass_interceptors(slots: &[(CString, Slot)]) {
    for (name, slot) in slots {
        if RECORDING.iter().any(|start| name.to_bytes().starts_with(start.as_bytes()))
            && let Some(function) = imports::in_libc(name)
        {
            // SAFETY: the slot is our own, and gets the function that its interceptor would call.
            unsafe { slot.redirect(function) };
        }
    }
}

#[inline]
pub fn is_active() -> bool {
    RUNTIME.get().is_some()
}

/// What this thread does from now on comes after each earlier [`release`] of `object`.
#[inline]
pub fn acquire<T>(object: &T) {
    if let Some(runtime) = RUNTIME.get() {
        // SAFETY: the address serves only as a key.
        unsafe { (runtime.acquire)(std::ptr::from_ref(object).cast()) };
    }
}

#[inline]
pub fn release<T>(object: &T) {
    if let Some(runtime) = RUNTIME.get() {
        // SAFETY: the address serves only as a key.
        unsafe { (runtime.release)(std::ptr::from_ref(object).cast()) };
    }
}

/// No access that `action` makes is recorded.
pub(super) fn unrecorded<R>(action: impl FnOnce() -> R) -> R {
    let Some(runtime) = RUNTIME.get() else { return action() };
    // SAFETY: both take the name of a source file and a line, and they come as a pair.
    unsafe { (runtime.ignore)(c"".as_ptr(), 0) };
    let result = action();
    // SAFETY: as above.
    unsafe { (runtime.heed)(c"".as_ptr(), 0) };
    result
}
