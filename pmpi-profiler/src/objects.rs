//! The executable and the libraries of this process.

use std::ffi::{CStr, CString, c_int, c_void};
use std::ops::Range;

pub struct Object {
    /// Empty for the executable.
    pub name: CString,
    /// What the loader added to the addresses in the file.
    pub bias: usize,
    /// What the loader filled in and then made read-only, such as the addresses of functions.
    pub relocated: Option<Range<usize>>,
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
        let range = |segment: &libc::Elf64_Phdr| {
            let start = bias.wrapping_add(segment.p_vaddr as usize);
            start..start + segment.p_memsz as usize
        };
        let of_type = |kind| segments.iter().filter(move |segment| segment.p_type == kind);
        let code = of_type(libc::PT_LOAD).filter(|segment| segment.p_flags & libc::PF_X != 0);
        // Some linkers pad it beyond what is mapped, so it is cut to the segment that it starts in.
        let relocated = of_type(libc::PT_GNU_RELRO).map(range).find_map(|table| {
            let mapped =
                of_type(libc::PT_LOAD).map(range).find(|all| all.contains(&table.start))?;
            let word = size_of::<usize>();
            Some(table.start.next_multiple_of(word)..table.end.min(mapped.end) / word * word)
        });
        let (name, code) = (name.to_owned(), code.map(range).collect());
        list.push(Object { name, bias, relocated, code });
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
