//! Redirects what the loaded objects import from the C library to [`super::wrappers`].
//!
//! It rewrites their offset tables, and only once the page protocol runs. Exporting such names from
//! the library instead would put a detour into every MPI program.

use super::wrappers::{REAL, SIGACTION, WRAPPED};
use libc::{Elf64_Phdr, Elf64_Sym, c_int, c_void, dl_phdr_info};
use std::ffi::CStr;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

const DT_PLTRELSZ: u64 = 2;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_RELA: u64 = 7;
const DT_RELASZ: u64 = 8;
const DT_JMPREL: u64 = 23;
/// The relocations that fill a slot with a function's address: GLOB_DAT and JUMP_SLOT.
const SLOTS: [u32; 2] = if cfg!(target_arch = "x86_64") { [6, 7] } else { [1025, 1026] };

/// How many objects the loader had ever loaded when we last looked.
static LOADED: AtomicU64 = AtomicU64::new(0);

#[repr(C)]
struct Relocation {
    offset: u64,
    info: u64,
    addend: i64,
}

struct Slot {
    address: usize,
    wrapped: usize,
    is_read_only: bool,
    /// The stub that stands for the function where a fixed-address program has taken its address.
    stub: usize,
}

/// Covers the objects that were loaded since the last call.
pub fn redirect(page_size: usize) {
    let mut slots = Vec::<Slot>::new();
    // SAFETY: the callback gets the vector that it expects.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut slots).cast()) };
    for slot in &slots {
        let (name, wrapper) = WRAPPED[slot.wrapped];
        let real = &REAL[slot.wrapped];
        if real.load(Ordering::Relaxed) == 0 {
            real.store(resolve(name, &slots), Ordering::Release);
        }
        // SAFETY: the slot is an aligned word of a loaded object, and its page gets back what it had.
        unsafe {
            let word = AtomicUsize::from_ptr(slot.address as *mut usize);
            let page = (slot.address & !(page_size - 1)) as *mut c_void;
            let protect =
                |access| !slot.is_read_only || libc::mprotect(page, page_size, access) == 0;
            if real.load(Ordering::Relaxed) != 0
                && word.load(Ordering::Relaxed) != wrapper.0 as usize
                && protect(libc::PROT_READ | libc::PROT_WRITE)
            {
                word.store(wrapper.0 as usize, Ordering::Release);
                protect(libc::PROT_READ);
            }
        }
    }
}

/// What calls of `name` have reached so far: a sanitizer's or a preloaded tool's version, if any.
fn resolve(name: &CStr, slots: &[Slot]) -> usize {
    // SAFETY: the names are C strings.
    unsafe {
        let first = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) as usize;
        if slots.iter().all(|slot| slot.stub != first) {
            return first;
        }
        let library = libc::dlopen(c"libc.so.6".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        if library.is_null() { 0 } else { libc::dlsym(library, name.as_ptr()) as usize }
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

unsafe extern "C" fn visit(object: *mut dl_phdr_info, _: usize, slots: *mut c_void) -> c_int {
    // SAFETY: the loader describes an object that stays loaded during the call, and `redirect` gave the rest.
    unsafe {
        let (object, slots) = (&*object, &mut *slots.cast::<Vec<Slot>>());
        let is_program = object.dlpi_phdr.addr() == libc::getauxval(libc::AT_PHDR) as usize;
        if is_program && LOADED.swap(object.dlpi_adds, Ordering::Relaxed) == object.dlpi_adds {
            return 1;
        }
        find_slots(object, slots);
    }
    0
}

unsafe fn find_slots(object: &dl_phdr_info, slots: &mut Vec<Slot>) {
    let bias = object.dlpi_addr as usize;
    // SAFETY: the loader has mapped and checked the headers and all the tables that they name.
    unsafe {
        let headers = std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into());
        let segment = |kind| headers.iter().find(|header: &&Elf64_Phdr| header.p_type == kind);
        let Some(dynamic) = segment(libc::PT_DYNAMIC) else { return };
        let entries = std::slice::from_raw_parts(
            (bias + dynamic.p_vaddr as usize) as *const [u64; 2],
            dynamic.p_memsz as usize / size_of::<[u64; 2]>(),
        );
        let entries = || entries.iter().take_while(|entry| entry[0] != 0);
        let value = |tag| entries().find(|entry| entry[0] == tag).map(|entry| entry[1] as usize);
        // The loader adds the bias to the entries that it can write.
        let table =
            |tag| value(tag).map(|address| if address < bias { bias + address } else { address });
        let (Some(names), Some(symbols)) = (table(DT_STRTAB), table(DT_SYMTAB)) else { return };
        // Only whole pages of this segment are made read-only.
        let page_mask = !(libc::getauxval(libc::AT_PAGESZ) as usize - 1);
        let read_only = segment(libc::PT_GNU_RELRO).map_or(0..0, |header| {
            let start = bias + header.p_vaddr as usize;
            start & page_mask..(start + header.p_memsz as usize) & page_mask
        });
        for (start, len) in [(DT_RELA, DT_RELASZ), (DT_JMPREL, DT_PLTRELSZ)] {
            let (Some(start), Some(len)) = (table(start), value(len)) else { continue };
            let all = std::slice::from_raw_parts(
                start as *const Relocation,
                len / size_of::<Relocation>(),
            );
            for relocation in all.iter().filter(|one| SLOTS.contains(&(one.info as u32))) {
                let symbol = &*(symbols as *const Elf64_Sym).add((relocation.info >> 32) as usize);
                let name = CStr::from_ptr((names + symbol.st_name as usize) as _);
                if symbol.st_shndx == 0
                    && let Some(wrapped) = WRAPPED.iter().position(|&(known, _)| known == name)
                {
                    let (address, stub) =
                        (bias + relocation.offset as usize, bias + symbol.st_value as usize);
                    slots.push(Slot {
                        address,
                        wrapped,
                        is_read_only: read_only.contains(&address),
                        stub,
                    });
                }
            }
        }
    }
}
