//! Keeps a program from believing that its MPI has a function that only the profiler has.
//!
//! mpi4py, for one, refers to newer functions weakly and calls those whose address is not null. The
//! loader has bound such references to the profiler, so they are set to null again.

use std::ops::Range;

use pmrt_stacks::objects::{self, Object};

use super::library;

pub fn unbind_absent_functions() {
    let is_ours = |object: &Object| object.has_code_at(unbind as *const () as usize);
    let (ours, others): (Vec<_>, Vec<_>) = objects::loaded().into_iter().partition(is_ours);
    let mut absent = library::absent_entries();
    absent.retain(|&entry| ours.iter().any(|object| object.has_code_at(entry)));
    absent.sort_unstable();
    let (Some(&first), Some(&last)) = (absent.first(), absent.last()) else { return };
    for table in others.iter().filter_map(|object| object.relocated.as_ref()) {
        for place in table.clone().step_by(size_of::<usize>()) {
            // SAFETY: the word is in a segment that is mapped and readable.
            let word = unsafe { (place as *const usize).read() };
            if (first..=last).contains(&word) && absent.binary_search(&word).is_ok() {
                unbind(place, table);
            }
        }
    }
}

fn unbind(place: usize, table: &Range<usize>) {
    // SAFETY: the word is a binding in `table`, whose page gets back the protection that it had.
    unsafe {
        let size = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let page = place - place % size;
        if libc::mprotect(page as *mut _, size, libc::PROT_READ | libc::PROT_WRITE) == 0 {
            (place as *mut usize).write(0);
            // The loader leaves a last, partial page writable.
            if page + size <= table.end {
                libc::mprotect(page as *mut _, size, libc::PROT_READ);
            }
        }
    }
}
