//! Ports, interfaces and the sockets that carry a job's datagrams.

mod choice;
pub mod interfaces;
pub mod ports;

pub use choice::Choice;
pub use ports::{PortRange, Reservation};
