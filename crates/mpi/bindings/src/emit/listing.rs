//! `docs/mpi-functions.md`: which functions are built.

use crate::bodies::Bodies;
use crate::function::{Chapter, Function, Variant, chapters};

const INTRODUCTION: &str = "\
# MPI functions

`make headers` writes this page from the table in `crates/mpi/bindings`. Every function is exported,
with its `PMPI_` twin. A missing one raises `MPI_ERR_UNSUPPORTED_OPERATION` and names itself.
A name that ends in `[_c]` stands for the function and its large-count twin.
";

pub fn markdown(bodies: &Bodies) -> String {
    let mut summary = format!("{INTRODUCTION}\n| Chapter | Built | Missing |\n|---|---|---|\n");
    let mut lists = String::new();
    for Chapter { title, functions } in chapters() {
        let (built, missing): (Vec<_>, Vec<_>) = (functions.iter().flat_map(Function::variants))
            .partition(|variant| bodies.path(variant.function).is_some());
        put!(summary, "| {title} | {} | {} |", built.len(), missing.len());
        put!(lists, "\n## {title}\n\n| Function | State |\n|---|---|");
        for (variants, state) in [(built, "built"), (missing, "missing")] {
            for variant in variants.iter().filter(|variant| !variant.large) {
                put!(lists, "| `{}` | {state} |", label(variant));
            }
        }
    }
    summary + &lists
}

fn label(variant: &Variant) -> String {
    format!("{}{}", variant.name, if variant.function.large { "[_c]" } else { "" })
}
