//! The integration tests, one module to an area. They use the tree that `make` staged.

mod bindings;
mod collectives;
mod communicators;
mod datatype;
mod deadlock;
mod drop_in;
mod environment;
mod errors;
mod examples;
mod fabric;
mod fortran;
mod harness;
mod hosts;
mod installing;
mod io;
mod launch;
mod one_sided;
mod p2p;
mod pm;
mod profiler;
mod released;
mod scheduling;
mod sms;
mod soak;
mod transports;
mod weather;
