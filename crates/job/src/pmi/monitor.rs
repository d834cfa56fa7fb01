//! What the lowest rank of a host tells the *monitor* that it starts under another launcher.
//!
//! The monitor is a deputy that has not started its ranks. It reads this from its standard input,
//! makes the job block, and answers with that block's locator.

use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::io;

/// The arguments of `pmrt`.
pub const ARGUMENTS: [&str; 2] = ["deputy", "monitor"];

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub command: Vec<OsString>,
    /// The ranks of this host, each with its process id.
    pub processes: Vec<(usize, u32)>,
    pub cpus: usize,
    /// Encoded, if the job uses a network.
    pub address_table: Option<Vec<u8>>,
    pub host: usize,
    /// Of each host's monitor, if there are several: for control traffic, and for its switch.
    pub ports: Vec<[u16; 2]>,
}

impl Request {
    pub fn encode(&self) -> Vec<u8> {
        postcard::to_allocvec(self).expect("every list has a length")
    }

    pub fn decode(bytes: &[u8]) -> io::Result<Request> {
        postcard::from_bytes(bytes).map_err(|_| io::Error::other("the request is not this pmrt's"))
    }
}
