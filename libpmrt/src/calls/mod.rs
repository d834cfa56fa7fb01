//! The bodies of MPI's functions.
//!
//! A top-level `pub fn` here is the body of the rows of `crates/mpi/bindings/table` that have its name
//! in lower case. It takes the [`Call`], then the row's parameters in the types that
//! [`crate::args`] lists, and serves all ABIs and both count widths. Helpers are `pub(super)` or
//! private.

// The standard chooses the parameters.
#![allow(clippy::too_many_arguments)]

pub mod buffered;
pub mod caching;
pub mod collectives;
pub mod completion;
pub mod constructors;
pub mod datatype;
pub mod dynamic;
pub mod environment;
pub mod errors;
pub mod extensions;
pub mod fault_tolerance;
pub mod file;
pub mod groups;
pub mod info;
pub mod languages;
pub mod one_sided;
pub mod operators;
pub mod partitioned;
pub mod point_to_point;
pub mod requests;
pub mod sessions;
pub mod tools;
pub mod topologies;
pub mod world;

/// What most bodies need.
#[allow(unused_imports)]
mod prelude {
    pub(crate) use std::ffi::CStr;
    pub(crate) use std::sync::Arc;

    pub(crate) use pmrt_datatype::Buffer;
    pub(crate) use pmrt_mpi::info::Info;
    pub(crate) use pmrt_mpi::{Comm, ErrorClass, Result, error};

    pub(crate) use crate::abi::status::Status;
    pub(crate) use crate::abi::{self, Face, Handle, Kind, Word};
    pub(crate) use crate::args::{
        Address, Arg, Array, Data, Form, InOut, Out, OutArray, Party, Text,
    };
    pub(crate) use crate::call::Call;
    pub(crate) use crate::objects::comm::CommArg;
    pub(crate) use crate::objects::{self, Common, Object};
}
