//! `libpmrt.so`, which exports the C symbols of the crate above and of those below it.
//!
//! Cargo starts a crate that links only when all others are done, and link-time optimization takes
//! one core. With the entry points in a crate apart, those are compiled beside the rest.

extern crate pmrt;
