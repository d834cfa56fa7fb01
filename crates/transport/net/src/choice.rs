//! What the user has chosen about the network, and what a host makes of that before its ranks start.

use crate::interfaces::{self, LOOPBACK};
use crate::ports::{PortRange, Reservation};
use pmrt_base::settings;
use pmrt_job::JobId;
use pmrt_job::addresses::{AddressTable, HostAddresses, JobKey, RankAddress, Transport};
use std::io;
use std::net::IpAddr;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Choice {
    pub transport: Transport,
    /// Whether ranks of one host use the transport too.
    pub forced: bool,
    pub interfaces: Option<String>,
    pub ports: Option<PortRange>,
}

impl Choice {
    /// Reads `PMRT_TRANSPORT`, `PMRT_IFACE` and `PMRT_PORTS`.
    pub fn from_settings() -> io::Result<Choice> {
        let (transport, forced) = match settings::TRANSPORT.text().as_str() {
            // Beside libfabric, UDP carries control traffic and introduces ranks to each other.
            "udp" | "ofi" => (Transport::Udp, true),
            "tcp" => (Transport::Tcp, true),
            "shm+tcp" => (Transport::Tcp, false),
            _ => (Transport::Udp, false),
        };
        let given = |text: String| Some(text).filter(|text| !text.is_empty());
        let ports = given(settings::PORTS.text()).map(|text| text.parse::<PortRange>()).transpose();
        let ports = ports.map_err(|cause| io::Error::new(io::ErrorKind::InvalidInput, cause))?;
        Ok(Choice { transport, forced, interfaces: given(settings::IFACE.text()), ports })
    }

    /// The addresses for this host's card in a job of several hosts.
    pub fn addresses(&self) -> io::Result<Vec<IpAddr>> {
        interfaces::addresses(self.interfaces.as_deref())
    }

    pub fn reserve(&self, ranks: usize) -> io::Result<Reservation> {
        Reservation::new(self.transport, self.ports, ranks)
    }

    /// The address table of a job that stays on this host. It has none unless a transport is forced.
    pub fn wire_one_host(
        &self,
        ranks: usize,
        cpus: usize,
    ) -> io::Result<Option<(AddressTable, Reservation)>> {
        if !self.forced {
            return Ok(None);
        }
        let addresses = if self.interfaces.is_some() { self.addresses()? } else { vec![LOOPBACK] };
        let reservation = self.reserve(ranks)?;
        let address_table = AddressTable {
            job: JobId(std::process::id()),
            key: JobKey::random()?,
            transport: self.transport,
            forced: true,
            crowded: ranks > cpus,
            hosts: vec![HostAddresses { name: "localhost".into(), addresses }],
            ranks: reservation.ports().map(|port| RankAddress { host: 0, port }).collect(),
        };
        Ok(Some((address_table, reservation)))
    }
}
