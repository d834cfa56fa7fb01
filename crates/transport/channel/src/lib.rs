//! Reliable, ordered frames between processes.
//!
//! A process knows each peer as an [`Endpoint`], and opens a [`Channel`] for each [`Port`] that it
//! uses. The channel sends through the [`Transport`] that the endpoint's entry names: [`shm`] within
//! a host, and [`net`] over UDP, TCP or libfabric. Nothing here waits, and nothing knows what a frame means.

mod channel;
pub mod connected;
pub mod endpoint;
mod interconnect;
mod interface;
pub mod net;
pub mod shm;

pub use channel::{Channel, Source};
pub use endpoint::{Endpoint, Endpoints, Peer, PerEndpoint, State};
pub use interconnect::Interconnect;
pub use interface::{Body, Frame, HEAD, LINE, Landing, Port, Queue, Space, Transport};

/// Ends the job for a cause that no caller could handle, such as a peer that cannot be reached.
pub type Fatal = fn(&dyn std::fmt::Display) -> !;
