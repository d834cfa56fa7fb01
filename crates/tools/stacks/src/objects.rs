//! The executable and the libraries of this process.

use std::ffi::{CStr, CString, c_int, c_void};
use std::ops::{ControlFlow, Range};
use std::sync::Once;

#[derive(Clone)]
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

/// An object as the loader describes it. It stays loaded while this lives.
pub(crate) struct Segments<'a> {
    name: &'a CStr,
    bias: usize,
    headers: &'a [libc::Elf64_Phdr],
}

impl Segments<'_> {
    /// The flags and addresses of those of one type.
    fn of_type(&self, kind: u32) -> impl Iterator<Item = (u32, Range<usize>)> {
        self.headers.iter().filter(move |header| header.p_type == kind).map(|header| {
            let start = self.bias.wrapping_add(header.p_vaddr as usize);
            (header.p_flags, start..start + header.p_memsz as usize)
        })
    }

    fn loaded_with(&self, flag: u32) -> impl Iterator<Item = Range<usize>> {
        self.of_type(libc::PT_LOAD).filter(move |(flags, _)| flags & flag != 0).map(|(_, all)| all)
    }

    /// The memory from `address` to the end of its segment.
    pub fn bytes_from(&self, address: usize) -> Option<&[u8]> {
        let end = self.loaded_with(libc::PF_R).find(|all| all.contains(&address))?.end;
        // SAFETY: the segment is mapped and readable.
        Some(unsafe { std::slice::from_raw_parts(address as *const u8, end - address) })
    }

    /// The address of `.eh_frame_hdr`.
    pub fn frame_index(&self) -> Option<usize> {
        Some(self.of_type(libc::PT_GNU_EH_FRAME).next()?.1.start)
    }

    fn object(&self) -> Object {
        // Some linkers pad it beyond what is mapped, so it is cut to the segment that it starts in.
        let relocated = self.of_type(libc::PT_GNU_RELRO).find_map(|(_, table)| {
            let mapped = self.loaded_with(libc::PF_R).find(|all| all.contains(&table.start))?;
            let word = size_of::<usize>();
            Some(table.start.next_multiple_of(word)..table.end.min(mapped.end) / word * word)
        });
        let code = self.loaded_with(libc::PF_X).collect();
        Object { name: self.name.to_owned(), bias: self.bias, relocated, code }
    }
}

/// Held around the loader's lock, and by `fork`, whose child would find that lock taken for ever.
static mut FORK_GUARD: libc::pthread_mutex_t = libc::PTHREAD_MUTEX_INITIALIZER;

extern "C" fn hold_off_forks() {
    // SAFETY: the mutex is static, and only these two functions use it.
    unsafe { libc::pthread_mutex_lock(&raw mut FORK_GUARD) };
}

extern "C" fn allow_forks() {
    // SAFETY: the same, and this thread has locked it.
    unsafe { libc::pthread_mutex_unlock(&raw mut FORK_GUARD) };
}

fn visit(mut each: &mut dyn FnMut(&Segments) -> ControlFlow<()>) {
    unsafe extern "C" fn one(info: *mut libc::dl_phdr_info, _: usize, each: *mut c_void) -> c_int {
        type Each<'a> = &'a mut dyn FnMut(&Segments) -> ControlFlow<()>;
        // SAFETY: the loader describes one object, and hands on the closure that it was given.
        let (segments, each) = unsafe {
            let info = &*info;
            let headers = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            let (name, bias) = (CStr::from_ptr(info.dlpi_name), info.dlpi_addr as usize);
            (Segments { name, bias, headers }, &mut *each.cast::<Each>())
        };
        each(&segments).is_break().into()
    }
    static REGISTER: Once = Once::new();
    // SAFETY: glibc drops the handlers if their library is unloaded.
    REGISTER.call_once(|| unsafe {
        libc::pthread_atfork(Some(hold_off_forks), Some(allow_forks), Some(allow_forks));
    });
    hold_off_forks();
    // SAFETY: `one` takes the closure as what it is.
    unsafe { libc::dl_iterate_phdr(Some(one), (&raw mut each).cast()) };
    allow_forks();
}

/// In the order in which they were loaded.
pub fn loaded() -> Vec<Object> {
    let mut list = Vec::new();
    visit(&mut |segments| {
        list.push(segments.object());
        ControlFlow::Continue(())
    });
    list
}

/// Reads the object whose code holds `address`.
pub(crate) fn read_around<T>(address: usize, read: impl Fn(&Segments) -> Option<T>) -> Option<T> {
    let mut found = None;
    visit(&mut |segments| {
        if !segments.loaded_with(libc::PF_X).any(|code| code.contains(&address)) {
            return ControlFlow::Continue(());
        }
        found = read(segments);
        ControlFlow::Break(())
    });
    found
}

/// The object whose code holds `address`.
pub fn around(address: usize) -> Option<Object> {
    read_around(address, |segments| Some(segments.object()))
}
