//! The exported names. Each loads its slot and jumps to code that describes the call as a [`Frame`].
//!
//! All intercepted functions take only integers and pointers, which both architectures pass as
//! words, so one path serves every function in every ABI. A function has an even slot for its `MPI_`
//! name and the next for `PMPI_`, which is the name that some Fortran layers call.

#![allow(non_snake_case)]

use std::arch::naked_asm;
use std::ffi::c_int;
use std::mem::transmute;

use pmrt_stacks::own::Caller;

use crate::intercept::intercept;

/// Those of `MPI_Rget_accumulate`.
const MOST_ARGUMENTS: usize = 13;
const IN_REGISTERS: usize = if cfg!(target_arch = "x86_64") { 6 } else { 8 };

/// A call in progress. Only the code below makes one, so its arguments are those of a real call.
#[repr(C)]
pub struct Frame {
    registers: [usize; IN_REGISTERS],
    /// The caller's stack pointer, where further arguments lie.
    stack: *mut usize,
    return_address: usize,
    frame_pointer: usize,
}

impl Frame {
    /// The argument at `place`, which the function must have. Beyond an `int` its bits are arbitrary.
    pub fn word(&self, place: u8) -> usize {
        match self.registers.get(usize::from(place)) {
            Some(&word) => word,
            // SAFETY: the caller put the arguments that its registers do not hold there.
            None => unsafe { *self.stack.add(usize::from(place) - IN_REGISTERS) },
        }
    }

    pub fn int(&self, place: u8) -> c_int {
        self.word(place) as c_int
    }

    /// Replaces an argument, which the function must have.
    pub fn set(&mut self, place: u8, word: usize) {
        match self.registers.get_mut(usize::from(place)) {
            Some(register) => *register = word,
            // SAFETY: as in `word`; a callee owns the arguments on the stack.
            None => unsafe { *self.stack.add(usize::from(place) - IN_REGISTERS) = word },
        }
    }

    pub fn caller(&self) -> Caller<'_> {
        let (return_address, stack) = (self.return_address, self.stack.expose_provenance());
        Caller { return_address, stack, frame: &self.frame_pointer }
    }

    /// Makes the same call to another address.
    ///
    /// # Safety
    /// `target` is the function that was called, which has `arity` arguments.
    #[inline]
    pub unsafe fn forward(&self, target: usize, arity: u8) -> c_int {
        type W = usize;
        type Short = unsafe extern "C-unwind" fn(W, W, W, W, W, W) -> c_int;
        type Long = unsafe extern "C-unwind" fn(W, W, W, W, W, W, W, W, W, W, W, W, W) -> c_int;
        let [a, b, c, d, e, f, ..] = self.registers;
        if arity <= 6 {
            // SAFETY: the caller's promise; a C function ignores surplus arguments.
            return unsafe { transmute::<usize, Short>(target)(a, b, c, d, e, f) };
        }
        let [g, h, i, j, k, l, m]: [usize; MOST_ARGUMENTS - 6] = std::array::from_fn(|nth| {
            let place = 6 + nth as u8;
            if place < arity { self.word(place) } else { 0 }
        });
        // SAFETY: as above.
        unsafe { transmute::<usize, Long>(target)(a, b, c, d, e, f, g, h, i, j, k, l, m) }
    }
}

#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
unsafe extern "C" fn enter() {
    naked_asm!(
        ".cfi_startproc",
        "sub rsp, 72",
        ".cfi_adjust_cfa_offset 72",
        "mov [rsp], rdi",
        "mov [rsp + 8], rsi",
        "mov [rsp + 16], rdx",
        "mov [rsp + 24], rcx",
        "mov [rsp + 32], r8",
        "mov [rsp + 40], r9",
        "lea rax, [rsp + 80]",
        "mov [rsp + 48], rax",
        "mov rax, [rsp + 72]",
        "mov [rsp + 56], rax",
        "mov [rsp + 64], rbp",
        "mov rdi, rsp",
        "mov esi, r11d",
        "call {}",
        "add rsp, 72",
        ".cfi_adjust_cfa_offset -72",
        "ret",
        ".cfi_endproc",
        sym intercept,
    )
}

#[cfg(target_arch = "aarch64")]
#[unsafe(naked)]
unsafe extern "C" fn enter() {
    naked_asm!(
        ".cfi_startproc",
        "stp x29, x30, [sp, #-112]!",
        ".cfi_def_cfa_offset 112",
        ".cfi_offset x29, -112",
        ".cfi_offset x30, -104",
        "str x29, [sp, #96]",
        "mov x29, sp",
        "stp x0, x1, [sp, #16]",
        "stp x2, x3, [sp, #32]",
        "stp x4, x5, [sp, #48]",
        "stp x6, x7, [sp, #64]",
        "add x0, sp, #112",
        "stp x0, x30, [sp, #80]",
        "add x0, sp, #16",
        "mov w1, w9",
        "bl {}",
        "ldp x29, x30, [sp], #112",
        ".cfi_def_cfa_offset 0",
        ".cfi_restore x29",
        ".cfi_restore x30",
        "ret",
        ".cfi_endproc",
        sym intercept,
    )
}

macro_rules! entry {
    ($name:ident, $slot:literal) => {
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            #[cfg(target_arch = "x86_64")]
            naked_asm!("mov r11d, {}", "jmp {}", const $slot, sym enter);
            #[cfg(target_arch = "aarch64")]
            naked_asm!("mov w9, #{}", "b {}", const $slot, sym enter);
        }
    };
}

include!(concat!(env!("OUT_DIR"), "/entries.rs"));
