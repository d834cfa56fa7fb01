//! Ports, interfaces and the sockets that carry a job's datagrams.
//!
//! A launcher makes a [`Choice`] and holds a [`Reservation`]; a rank opens an [`Exchange`], and a
//! switch a [`Trunk`].

mod carrier;
mod census;
mod choice;
mod contacts;
mod exchange;
pub mod interfaces;
pub mod ports;
mod system;
mod tcp;
mod trunk;
mod udp;

pub use choice::Choice;
pub use contacts::Trouble;
pub use exchange::Exchange;
pub use pmrt_datagram::Reader;
pub use ports::{PortRange, Reservation};
pub use system::Alarm;
pub use trunk::Trunk;

/// A number that names the job with this table, on all its hosts.
pub fn job_id(table: &pmrt_job::addresses::AddressTable) -> u64 {
    pmrt_datagram::job_id(&table.key.0)
}
