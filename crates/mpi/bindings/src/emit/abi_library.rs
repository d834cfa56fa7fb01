//! The source of `libmpi_abi.so.1`: each name jumps to its entry point in `libpmrt.so`.

use crate::Face;
use crate::function::{Function, functions};

const PREAMBLE: &str = r#"#if defined(__x86_64__)
#define JUMP(target) jmp target@PLT
#elif defined(__aarch64__)
#define JUMP(target) b target
#else
#error "pmrt runs on x86-64 and aarch64"
#endif
#define LABEL(name) .globl name; .type name, %function; name:
#define FORWARD(name, twin, target) \
    .balign 8; LABEL(name) LABEL(twin) JUMP(target); .size name, . - name; .size twin, . - twin
.section .note.GNU-stack, "", %progbits
.text
"#;

/// Assembly, for the C preprocessor.
pub fn assembly() -> String {
    let mut out = PREAMBLE.to_owned();
    for variant in
        functions().iter().filter(|f| f.is_in(Face::Standard)).flat_map(Function::variants)
    {
        put!(out, "FORWARD({0}, P{0}, {1})", variant.name, variant.standard_symbol());
    }
    out
}
