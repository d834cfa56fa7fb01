//! Keeps ThreadSanitizer and valgrind from blaming a correct program for what pmrt does.
//!
//! Both see pmrt's libraries only through their calls to the C library, and draw wrong conclusions
//! from that part of the picture. So a library that finds itself under one of them rewrites its own
//! imports as it is loaded. Otherwise nothing changes, and no call pays for this.

mod heap;
pub mod tsan;
pub mod valgrind;

use crate::imports::{self, Slot};
use std::ffi::CString;
use std::ops::ControlFlow;

#[used]
#[unsafe(link_section = ".init_array")]
static ADAPT: extern "C" fn() = adapt;

extern "C" fn adapt() {
    if tsan::detect() {
        let slots = own_imports();
        heap::wrap(&slots);
        tsan::bypass_interceptors(&slots);
    } else if valgrind::is_active() {
        heap::wrap(&own_imports());
        valgrind::free_thread_stacks_at_exit();
    }
}

fn own_imports() -> Vec<(CString, Slot)> {
    let mut slots = Vec::new();
    imports::for_each_object(|object| {
        if object.contains(adapt as *const () as usize) {
            object.for_each_import(|name, slot| slots.push((name.into(), slot)));
        }
        ControlFlow::Continue(())
    });
    slots
}
