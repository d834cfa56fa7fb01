//! What the C interfaces ask of the operating system.

use std::ffi::CStr;
use std::mem::MaybeUninit;

pub fn host_name() -> Vec<u8> {
    let mut names = MaybeUninit::<libc::utsname>::zeroed();
    // SAFETY: the structure is ours, and its strings are terminated whether or not the call fails.
    unsafe {
        libc::uname(names.as_mut_ptr());
        CStr::from_ptr(names.assume_init_ref().nodename.as_ptr()).to_bytes().to_vec()
    }
}

/// Nanoseconds on the monotonic clock, which all ranks of a host share.
pub fn now() -> i64 {
    read_clock(libc::clock_gettime)
}

/// Nanoseconds between two ticks of that clock.
pub fn tick() -> i64 {
    read_clock(libc::clock_getres)
}

fn read_clock(read: unsafe extern "C" fn(libc::clockid_t, *mut libc::timespec) -> i32) -> i64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the structure is ours.
    unsafe { read(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec * 1_000_000_000 + time.tv_nsec
}
