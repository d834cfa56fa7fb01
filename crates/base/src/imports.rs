//! The slots through which loaded objects call the functions that they import, and their rewriting.

use libc::{Elf64_Phdr, Elf64_Sym, c_int, c_void, dl_phdr_info};
use object::NativeEndian;
use object::elf::{self, Rela64};
use std::ffi::CStr;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering};

/// The relocations that fill a slot with a function's address.
const SLOTS: [u32; 2] = if cfg!(target_arch = "x86_64") {
    [elf::R_X86_64_GLOB_DAT, elf::R_X86_64_JUMP_SLOT]
} else {
    [elf::R_AARCH64_GLOB_DAT, elf::R_AARCH64_JUMP_SLOT]
};

/// An executable or library, while the loader keeps it from being unloaded.
pub struct Object<'a>(&'a dl_phdr_info);

#[derive(Clone, Copy)]
pub struct Slot {
    address: usize,
    is_read_only: bool,
    /// The stub that stands for the function where a fixed-address program has taken its address.
    pub stub: usize,
}

/// Starts with the executable. `visit` must not call the loader.
pub fn for_each_object(mut visit: impl FnMut(&Object) -> ControlFlow<()>) {
    type Visit<'a> = &'a mut dyn FnMut(&Object) -> ControlFlow<()>;
    unsafe extern "C" fn pass_on(object: *mut dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: the loader describes an object, and hands on the pointer that it was given.
        unsafe { (*visit.cast::<Visit>())(&Object(&*object)).is_break().into() }
    }
    let mut visit: Visit = &mut visit;
    // SAFETY: the callback gets the closure that it expects.
    unsafe { libc::dl_iterate_phdr(Some(pass_on), (&raw mut visit).cast()) };
}

/// The C library's own `name`, whatever a sanitizer or a preloaded tool has put before it.
pub fn in_libc(name: &CStr) -> Option<usize> {
    // Before glibc 2.34, the second has some of the functions.
    [c"libc.so.6", c"libpthread.so.0"].into_iter().find_map(|file| {
        // SAFETY: the names are C strings.
        unsafe {
            let library = libc::dlopen(file.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            let function = (!library.is_null()).then(|| libc::dlsym(library, name.as_ptr()).addr());
            function.filter(|&address| address != 0)
        }
    })
}

fn page_size() -> usize {
    // SAFETY: the call takes no pointer.
    unsafe { libc::getauxval(libc::AT_PAGESZ) as usize }
}

impl Object<'_> {
    /// How many objects the loader has ever loaded.
    pub fn loads(&self) -> u64 {
        self.0.dlpi_adds
    }

    pub fn contains(&self, address: usize) -> bool {
        self.segments(elf::PT_LOAD).any(|segment| segment.contains(&address))
    }

    pub fn for_each_import(&self, mut found: impl FnMut(&CStr, Slot)) {
        let bias = self.0.dlpi_addr as usize;
        let Some(dynamic) = self.segments(elf::PT_DYNAMIC).next() else { return };
        // Only whole pages of this segment are made read-only.
        let page = |address: usize| address & !(page_size() - 1);
        let read_only = self.segments(elf::PT_GNU_RELRO).next().unwrap_or_default();
        let read_only = page(read_only.start)..page(read_only.end);
        // SAFETY: the loader has mapped and checked the dynamic section and the tables that it names.
        unsafe {
            let entries = table::<[usize; 2]>(dynamic.start, dynamic.len());
            let entries = || entries.iter().take_while(|entry| entry[0] != 0);
            let value =
                |tag: u32| entries().find(|entry| entry[0] == tag as usize).map(|entry| entry[1]);
            // The loader adds the bias to the entries that it can write.
            let start =
                |tag| value(tag).map(|start| if start < bias { bias + start } else { start });
            let (Some(names), Some(symbols)) = (start(elf::DT_STRTAB), start(elf::DT_SYMTAB))
            else {
                return;
            };
            let relocations = [(elf::DT_RELA, elf::DT_RELASZ), (elf::DT_JMPREL, elf::DT_PLTRELSZ)]
                .into_iter()
                .filter_map(|(at, len)| {
                    Some(table::<Rela64<NativeEndian>>(start(at)?, value(len)?))
                })
                .flatten();
            for one in relocations.filter(|one| SLOTS.contains(&one.r_type(NativeEndian, false))) {
                let symbol =
                    &*(symbols as *const Elf64_Sym).add(one.r_sym(NativeEndian, false) as usize);
                if symbol.st_shndx == elf::SHN_UNDEF {
                    let address = bias + one.r_offset.get(NativeEndian) as usize;
                    let (is_read_only, stub) =
                        (read_only.contains(&address), bias + symbol.st_value as usize);
                    let name = CStr::from_ptr((names + symbol.st_name as usize) as _);
                    found(name, Slot { address, is_read_only, stub });
                }
            }
        }
    }

    fn segments(&self, kind: u32) -> impl Iterator<Item = std::ops::Range<usize>> {
        // SAFETY: the loader has mapped so many headers there.
        let headers: &[Elf64_Phdr] =
            unsafe { std::slice::from_raw_parts(self.0.dlpi_phdr, self.0.dlpi_phnum.into()) };
        headers.iter().filter(move |header| header.p_type == kind).map(|header| {
            let start = self.0.dlpi_addr.wrapping_add(header.p_vaddr) as usize;
            start..start + header.p_memsz as usize
        })
    }
}

/// # Safety
/// The `bytes` at `start` are values of `T`, and stay so while the result is used.
unsafe fn table<'a, T>(start: usize, bytes: usize) -> &'a [T] {
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(start as *const T, bytes / size_of::<T>()) }
}

impl Slot {
    /// # Safety
    /// The object is still loaded, and `function` can stand for the one that it imports here.
    pub unsafe fn redirect(self, function: usize) {
        let page = (self.address & !(page_size() - 1)) as *mut c_void;
        // SAFETY: the slot is an aligned word of a loaded object, and its page gets back what it had.
        unsafe {
            let word = AtomicUsize::from_ptr(self.address as *mut usize);
            let protect =
                |access| !self.is_read_only || libc::mprotect(page, page_size(), access) == 0;
            if word.load(Ordering::Relaxed) != function
                && protect(libc::PROT_READ | libc::PROT_WRITE)
            {
                word.store(function, Ordering::Release);
                protect(libc::PROT_READ);
            }
        }
    }
}
