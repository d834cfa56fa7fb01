//! The exported names. Each saves the argument registers, calls [`intercept`], and jumps on with the
//! stack as it found it, which also serves functions with any number of arguments.

#![allow(non_snake_case)]

use std::arch::naked_asm;

use crate::intercept;

#[derive(Clone, Copy)]
pub enum Kind {
    /// GCC's start of a region. Its third argument is the number of threads, or 0.
    Region,
    /// LLVM's start of a region.
    Fork,
    /// LLVM's `num_threads`, which comes before that.
    Clause,
    /// LLVM's start of a region whose `if` is false. It uses up a clause.
    Serial,
}

#[repr(C)]
pub struct Frame {
    /// On x86-64: six arguments, then `rax` for variadic functions.
    pub registers: [usize; 8],
    pub return_address: usize,
}

#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
unsafe extern "C" fn enter() {
    naked_asm!(
        ".cfi_startproc",
        "sub rsp, 64",
        ".cfi_adjust_cfa_offset 64",
        "mov [rsp], rdi",
        "mov [rsp + 8], rsi",
        "mov [rsp + 16], rdx",
        "mov [rsp + 24], rcx",
        "mov [rsp + 32], r8",
        "mov [rsp + 40], r9",
        "mov [rsp + 48], rax",
        "mov rdi, rsp",
        "mov esi, r11d",
        "push rax",
        ".cfi_adjust_cfa_offset 8",
        "call {}",
        "mov r11, rax",
        "pop rax",
        ".cfi_adjust_cfa_offset -8",
        "mov rdi, [rsp]",
        "mov rsi, [rsp + 8]",
        "mov rdx, [rsp + 16]",
        "mov rcx, [rsp + 24]",
        "mov r8, [rsp + 32]",
        "mov r9, [rsp + 40]",
        "add rsp, 64",
        ".cfi_adjust_cfa_offset -64",
        "jmp r11",
        ".cfi_endproc",
        sym intercept,
    )
}

#[cfg(target_arch = "aarch64")]
#[unsafe(naked)]
unsafe extern "C" fn enter() {
    naked_asm!(
        ".cfi_startproc",
        "stp x0, x1, [sp, #-80]!",
        ".cfi_def_cfa_offset 80",
        "stp x2, x3, [sp, #16]",
        "stp x4, x5, [sp, #32]",
        "stp x6, x7, [sp, #48]",
        "str x30, [sp, #64]",
        ".cfi_offset x30, -16",
        "mov x0, sp",
        "mov w1, w9",
        "bl {}",
        "mov x16, x0",
        "ldr x30, [sp, #64]",
        ".cfi_restore x30",
        "ldp x6, x7, [sp, #48]",
        "ldp x4, x5, [sp, #32]",
        "ldp x2, x3, [sp, #16]",
        "ldp x0, x1, [sp], #80",
        ".cfi_def_cfa_offset 0",
        "br x16",
        ".cfi_endproc",
        sym intercept,
    )
}

/// The slot of [`body`].
pub const BODY: usize = COUNT;

macro_rules! jump_from {
    ($slot:expr) => {
        #[cfg(target_arch = "x86_64")]
        naked_asm!("mov r11d, {}", "jmp {}", const $slot, sym enter);
        #[cfg(target_arch = "aarch64")]
        naked_asm!("mov w9, #{}", "b {}", const $slot, sym enter);
    };
}

/// Stands for the outlined body of a region, whatever arguments that has.
#[unsafe(naked)]
pub unsafe extern "C" fn body() {
    jump_from!(BODY);
}

macro_rules! entries {
    ($($kind:ident: $($name:ident),*;)*) => {
        #[allow(non_camel_case_types)]
        enum Slot { $($($name,)*)* }

        pub const COUNT: usize = [$($(Slot::$name,)*)*].len();
        pub static ENTRIES: [(&str, Kind); COUNT] = [$($((stringify!($name), Kind::$kind),)*)*];

        $($(
            #[unsafe(no_mangle)]
            #[unsafe(naked)]
            unsafe extern "C" fn $name() {
                jump_from!(Slot::$name as u32);
            }
        )*)*
    };
}

entries! {
    Region: GOMP_parallel, GOMP_parallel_reductions, GOMP_parallel_sections;
    Region: GOMP_parallel_loop_static, GOMP_parallel_loop_dynamic, GOMP_parallel_loop_guided;
    Region: GOMP_parallel_loop_runtime, GOMP_parallel_loop_maybe_nonmonotonic_runtime;
    Region: GOMP_parallel_loop_nonmonotonic_dynamic, GOMP_parallel_loop_nonmonotonic_guided;
    Region: GOMP_parallel_loop_nonmonotonic_runtime;
    Region: GOMP_parallel_start, GOMP_parallel_sections_start, GOMP_parallel_loop_static_start;
    Region: GOMP_parallel_loop_dynamic_start, GOMP_parallel_loop_guided_start;
    Region: GOMP_parallel_loop_runtime_start;
    Fork: __kmpc_fork_call, __kmpc_fork_call_if;
    Clause: __kmpc_push_num_threads, __kmpc_push_num_threads_list;
    Clause: __kmpc_push_num_threads_strict, __kmpc_push_num_threads_list_strict;
    Serial: __kmpc_serialized_parallel;
}
