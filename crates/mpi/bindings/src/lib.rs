//! The table of MPI's functions and constants, and everything that is derived from it.
//!
//! `table/` states each fact once. [`function`] and [`constant`] read it, and the modules of
//! [`emit`] write libpmrt's entry points, `mpi.h`, the libraries of the other ABIs and the list of
//! functions. This crate runs at build time only.

pub mod bodies;
pub mod constant;
pub mod emit;
mod face;
pub mod function;
pub mod kind;

pub use face::Face;

/// `recv_tag` or `RECV_TAG` as `RecvTag`.
fn camel_case(name: &str) -> String {
    let words = name.split('_').filter(|word| !word.is_empty());
    words.map(|word| word[..1].to_uppercase() + &word[1..].to_lowercase()).collect()
}

/// The lines of a table that hold rows.
fn rows(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}
