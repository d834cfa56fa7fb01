//! A reliable, ordered, sealed byte stream over datagrams.
//!
//! A [`Connection`] owns no socket, clock or thread: it is given datagrams and the time, and is asked
//! for datagrams and its next deadline. Nothing in it depends on the way that a datagram takes, so one
//! may be forwarded by anybody who reads its [`Header`].

#![deny(unsafe_code)]

mod bare;
mod batch;
#[allow(unsafe_code)]
mod cipher;
mod congestion;
mod connection;
mod flight;
mod fragments;
mod incoming;
mod outgoing;
mod pacing;
mod paths;
mod reader;
mod retained;
mod round_trip;
mod seal;
mod wire;

pub use bare::Bare;
pub use batch::{Batch, BatchBuffer, LARGEST_BATCH, LONGEST_BATCH};
pub use connection::{Carriage, Connection, Rejection};
pub use fragments::packets;
pub use reader::Reader;
pub use seal::job_id;
pub use wire::{Ends, Header, VERSION};
