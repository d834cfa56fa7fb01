//! `libpmrt.so`: pmrt's C interfaces. They check arguments, convert handles, stop panics and call
//! the crates that do the work.
//!
//! An MPI call passes through [`exports`] (derived from the binding table), [`call`] (the panic and
//! error boundary) and [`args`] (checks and conversions) to its body in [`calls`].

mod abi;
mod args;
mod call;
mod calls;
mod codes;
mod debug;
mod exports;
mod intel;
mod memory;
mod objects;
mod pm;
mod raise;
mod rm;
mod sms;
mod staging;
mod system;
