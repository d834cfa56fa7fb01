//! The assembly of `libmpi_abi.so.1` and `libmpi.so.40`, which hold the names of their ABIs. Each
//! function jumps to its entry point in `libpmrt.so`.

use std::collections::BTreeSet;

use crate::Face;
use crate::constant::{Family, sections};
use crate::function::{Form, Function, functions};

/// `FAST` spares the jump through the PLT, at the price of binding its target at every start.
const PREAMBLE: &str = r#"#if defined(__x86_64__)
#define LAZY(target) jmp target@PLT
#define FAST(target) jmp *target@GOTPCREL(%rip)
#elif defined(__aarch64__)
#define LAZY(target) b target
#define FAST(target) b target
#else
#error "pmrt runs on x86-64 and aarch64"
#endif
#define FORWARD(name, jump) .balign 8; .globl name; .type name, %function; name: jump; .size name, . - name
#define OBJECT(name, bytes) .balign 32; .globl name; .type name, %object; name: .zero bytes; .size name, bytes
.section .note.GNU-stack, "", %progbits
.text
"#;

/// Assembly, for the C preprocessor.
pub fn assembly(face: Face) -> String {
    let mut out = PREAMBLE.to_owned();
    for variant in functions().iter().filter(|f| f.is_in(face)).flat_map(Function::variants) {
        let is_hot = variant.function.hot && !variant.large && variant.form == Form::Blocking;
        let jump = format!("{}({})", if is_hot { "FAST" } else { "LAZY" }, variant.symbol(face));
        let mut names = vec![variant.name.clone()];
        // Open MPI 4 has the persistent collectives as an extension.
        if face == Face::OpenMpi && variant.form == Form::Persistent && !variant.large {
            names.push(variant.name.replacen("MPI_", "MPIX_", 1));
        }
        for name in names {
            put!(out, "FORWARD({name}, {jump})");
            if variant.is_profiled() {
                put!(out, "FORWARD(P{name}, {jump})");
            }
        }
    }
    if face == Face::OpenMpi {
        out += &objects();
    }
    out
}

/// The size of a predefined object of Open MPI's. An executable that names one has reserved as much.
pub fn object_size(kind: &str) -> usize {
    match kind {
        "group" | "info" | "message" | "request" => 256,
        "errhandler" => 1024,
        "file" => 1536,
        "op" => 2048,
        _ => 512,
    }
}

/// The objects, and a list of their addresses and of the handles that they stand for in libpmrt.
fn objects() -> String {
    let (mut objects, mut list, mut seen) = (String::new(), String::new(), BTreeSet::new());
    for section in sections() {
        let Family::Handles(kind) = section.family else { continue };
        for constant in &section.constants {
            for name in constant.objects().filter(|name| seen.insert(name.clone())) {
                put!(objects, "OBJECT({name}, {})", object_size(kind.name));
                put!(list, ".quad {name}, {:#x}", constant.number(Face::Standard));
            }
        }
    }
    format!(
        ".bss\n{objects}.section .data.rel.ro, \"aw\"\n.balign 8\n\
         .globl predefined_objects\n.hidden predefined_objects\npredefined_objects:\n{list}.quad 0, 0\n"
    )
}
