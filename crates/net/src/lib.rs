//! Ports, interfaces and the sockets that carry a job's datagrams.
//!
//! A launcher makes a [`Choice`] and holds a [`Reservation`]; a rank opens an [`Exchange`].

mod carrier;
mod choice;
mod exchange;
pub mod interfaces;
pub mod ports;
mod system;
mod tcp;
mod udp;

pub use choice::Choice;
pub use exchange::{Exchange, Trouble};
pub use ports::{PortRange, Reservation};
pub use system::Alarm;
