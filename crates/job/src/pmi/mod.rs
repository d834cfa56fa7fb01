//! The PMI-1 wire protocol, by which an MPI library and a launcher that is not its own find each other.
//!
//! A rank inherits a socket, or connects to a port. Over it go lines of `key=value` words, one reply to each request. Ranks
//! put values into a store that all of them can read after a barrier.

mod client;
mod line;
pub mod mapping;
pub mod monitor;
mod server;

pub use client::Client;
pub use server::{Entry, Outcome, Server};

/// The variable that holds the number of the socket.
pub const SOCKET_VARIABLE: &str = "PMI_FD";
/// The variable that holds `HOST:PORT`, where a launcher listens instead.
pub const PORT_VARIABLE: &str = "PMI_PORT";
/// Neither side takes a longer line.
pub const LONGEST_LINE: usize = 1 << 16;
