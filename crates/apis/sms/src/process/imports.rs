//! Redirects what the loaded objects import from the C library to [`super::wrappers`].
//!
//! It rewrites their offset tables, and only once the page protocol runs. Exporting such names from
//! the library instead would put a detour into every MPI program.

use super::wrappers::{REAL, SIGACTION, WRAPPED};
use libc::c_int;
use pmrt_base::imports::{self, Slot};
use std::ffi::CStr;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicU64, Ordering};

/// How many objects the loader had ever loaded when we last looked.
static LOADED: AtomicU64 = AtomicU64::new(0);

/// Covers the objects that were loaded since the last call.
pub fn redirect() {
    let (mut slots, mut is_first) = (Vec::new(), true);
    imports::for_each_object(|object| {
        if std::mem::take(&mut is_first)
            && LOADED.swap(object.loads(), Ordering::Relaxed) == object.loads()
        {
            return ControlFlow::Break(());
        }
        object.for_each_import(|name, slot| {
            let wrapped = WRAPPED.iter().position(|&(known, _)| known == name);
            slots.extend(wrapped.map(|wrapped| (wrapped, slot)));
        });
        ControlFlow::Continue(())
    });
    for &(wrapped, slot) in &slots {
        let ((name, wrapper), real) = (WRAPPED[wrapped], &REAL[wrapped]);
        if real.load(Ordering::Relaxed) == 0 {
            real.store(resolve(name, &slots), Ordering::Release);
        }
        if real.load(Ordering::Relaxed) != 0 {
            // SAFETY: the wrapper passes its arguments on to the function that it stands for.
            unsafe { slot.redirect(wrapper.0 as usize) };
        }
    }
}

/// What calls of `name` have reached so far: a sanitizer's or a preloaded tool's version, if any.
fn resolve(name: &CStr, slots: &[(usize, Slot)]) -> usize {
    // SAFETY: the name is a C string.
    let first = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) } as usize;
    match slots.iter().any(|(_, slot)| slot.stub == first) {
        true => imports::in_libc(name).unwrap_or(0),
        false => first,
    }
}

/// Sets an action, past the wrapper that this library's own calls reach too.
pub fn real_sigaction(signal: c_int, action: &libc::sigaction) -> c_int {
    type Call = unsafe extern "C" fn(c_int, *const libc::sigaction, *mut libc::sigaction) -> c_int;
    // SAFETY: the table holds that function's address, or none.
    unsafe {
        let real =
            std::mem::transmute::<usize, Option<Call>>(REAL[SIGACTION].load(Ordering::Acquire));
        real.unwrap_or(libc::sigaction)(signal, action, std::ptr::null_mut())
    }
}
