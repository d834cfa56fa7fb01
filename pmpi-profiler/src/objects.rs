//! The executable and the libraries of this process.

use std::ffi::{CStr, CString, c_int, c_void};
use std::ops::Range;

pub struct Object {
    /// Empty for the executable.
    pub name: CString,
    /// What the loader added to the addresses in the file.
    pub bias: usize,
    code: Vec<Range<usize>>,
}

impl Object {
    pub fn file_name(&self) -> &[u8] {
        self.name.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default()
    }

    pub fn has_code_at(&self, address: usize) -> bool {
        self.code.iter().any(|code| code.contains(&address))
    }
}

/// In the order in which they were loaded.
pub fn loaded() -> Vec<Object> {
    unsafe extern "C" fn add(info: *mut libc::dl_phdr_info, _: usize, list: *mut c_void) -> c_int {
        // SAFETY: the loader describes one object, and hands on the list that it was given.
        let (info, name, segments, list) = unsafe {
            let info = &*info;
            let segments = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            (info, CStr::from_ptr(info.dlpi_name), segments, &mut *list.cast::<Vec<Object>>())
        };
        let bias = info.dlpi_addr as usize;
        let code = (segments.iter())
            .filter(|segment| segment.p_type == libc::PT_LOAD && segment.p_flags & libc::PF_X != 0)
            .map(|segment| (bias.wrapping_add(segment.p_vaddr as usize), segment.p_memsz as usize))
            .map(|(start, length)| start..start + length);
        list.push(Object { name: name.to_owned(), bias, code: code.collect() });
        0
    }
    let mut list = Vec::new();
    // SAFETY: `add` takes the list as what it is.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut list).cast()) };
    list
}

/// The object whose code holds `address`.
pub fn around(address: usize) -> Option<Object> {
    loaded().into_iter().find(|object| object.has_code_at(address))
}
