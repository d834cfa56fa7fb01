//! "Send to host H": all control traffic of a running job passes through here, output and exit
//! statuses included. Messages between two hosts arrive once and in order, or the link falls silent.
//!
//! Only neighbours in the hierarchy have a link, and they forward for the rest. Such a link goes through
//! the fabric where it has to. Nothing above this module knows which way a message takes.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::Ordering;
use std::time::Instant;

use pmrt_job::addresses::{AddressTable, RankAddress};
use pmrt_job::memory::Segment;
use pmrt_job::traffic::Traffic;
use pmrt_job::{JobBlock, JobId};
use pmrt_net::{Exchange, Reservation};
use pmrt_router::{Cabling, Router, Site};
use pmrt_sched::tree::HostId;

use super::envelope::{self, Envelope, Reader};
use super::hierarchy::Hierarchy;
use crate::message::Message;

/// Set in the job id of control traffic and in no process id, so that its keys differ from the ranks'.
const CONTROL: u32 = 1 << 31;

pub struct Links {
    host: HostId,
    hierarchy: Hierarchy,
    /// One place for each host.
    address_table: &'static AddressTable,
    exchange: Exchange<'static>,
    traffic: &'static Traffic,
    switch: Option<Router>,
    ports: Vec<Reservation>,
    incoming: BTreeMap<HostId, Reader>,
}

impl Links {
    /// `ports` has each host's port, and `own` holds this one's.
    pub fn open(
        address_table: &AddressTable,
        ports: &[u16],
        hierarchy: Hierarchy,
        host: HostId,
        own: Reservation,
    ) -> io::Result<Links> {
        let ranks =
            ports.iter().enumerate().map(|(host, &port)| RankAddress { host, port }).collect();
        let address_table = AddressTable {
            job: JobId(address_table.job.0 | CONTROL),
            ranks,
            ..address_table.clone()
        };
        // A process has one set of links, for all its life.
        let (address_table, traffic) = &*Box::leak(Box::new((address_table, Traffic::default())));
        let exchange = Exchange::open(address_table, host.0, traffic)?.sparing();
        let (switch, incoming) = Default::default();
        Ok(Links {
            host,
            hierarchy,
            address_table,
            exchange,
            traffic,
            switch,
            ports: vec![own],
            incoming,
        })
    }

    /// Opens the switch that serves these links and the ranks of `block`. `ports` has that of each host's.
    pub fn add_switch(
        &mut self,
        block: &JobBlock,
        cabling: Cabling,
        ports: Vec<u16>,
        own: Reservation,
    ) -> io::Result<()> {
        let block = JobBlock::attach(Segment::adopt(block.fd().try_clone_to_owned()?)?)?;
        let post = (self.address_table, self.traffic);
        self.switch = Some(Router::open(Site { block, host: self.host.0, cabling, ports, post })?);
        self.ports.push(own);
        Ok(())
    }

    /// `None` if the job has no fabric.
    pub fn switch(&self) -> Option<&Router> {
        self.switch.as_ref()
    }

    pub fn host(&self) -> HostId {
        self.host
    }

    pub fn hierarchy(&self) -> Hierarchy {
        self.hierarchy
    }

    /// A number that all hosts of the job agree on, and that no other job is likely to have.
    pub fn job(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        let home = &self.address_table.hosts[HostId::HOME.0];
        (self.address_table.job.0, &home.name, &home.addresses).hash(&mut hasher);
        hasher.finish()
    }

    pub fn name(&self, host: HostId) -> &str {
        self.address_table.hosts.get(host.0).map_or("?", |card| &card.name)
    }

    /// It leaves with the next `transmit`.
    pub fn send(&mut self, to: HostId, message: &Message) {
        if let Some(neighbour) = self.hierarchy.next_hop(self.host, to) {
            self.exchange.connection(neighbour.0).write(&envelope::seal(self.host, to, message));
        }
    }

    /// The messages that have come for this host, each with its sender.
    pub fn receive(&mut self) -> Vec<(HostId, Message)> {
        let mut feed =
            |from, bytes: &[u8]| self.incoming.entry(HostId(from)).or_default().feed(bytes);
        self.exchange.receive(Instant::now(), &mut feed);
        let mut messages = Vec::new();
        for reader in self.incoming.values_mut() {
            while let Some(envelope @ Envelope { from, to, .. }) = reader.next() {
                match self.hierarchy.next_hop(self.host, to) {
                    Some(neighbour) => self.exchange.connection(neighbour.0).write(envelope.bytes),
                    None => messages.extend(envelope.open().map(|message| (from, message))),
                }
            }
        }
        messages
    }

    pub fn transmit(&mut self) {
        self.exchange.flush_all(Instant::now());
    }

    /// When `transmit` is due, if no message comes before.
    pub fn deadline(&self) -> Option<Instant> {
        self.exchange.deadline(Instant::now())
    }

    /// Whether a neighbour has all that was sent its way.
    pub fn is_settled(&self, neighbour: HostId) -> bool {
        self.exchange.existing(neighbour.0).is_none_or(|link| link.is_drained())
    }

    /// For how many bytes a neighbour's stream has been heard, which grows as long as it lives.
    pub fn heard_from(&self, neighbour: HostId) -> u64 {
        self.incoming.get(&neighbour).map_or(0, Reader::fed)
    }

    /// How many datagrams were dropped as malformed, forged or another job's.
    pub fn strangers(&self) -> u64 {
        self.traffic.strangers.load(Ordering::Relaxed) + self.switch().map_or(0, Router::strangers)
    }

    /// Names the two sides, if the fabric does not reach `host`.
    pub fn partition_from(&self, host: HostId) -> Option<String> {
        const NAMED: usize = 16;
        let reachable = self.switch()?.reachable();
        let side = |is_near: bool| {
            let hosts =
                self.hierarchy.hosts().filter(|host| reachable.contains(&host.0) == is_near);
            let names: Vec<_> = hosts.map(|host| self.name(host)).collect();
            match names.split_at_checked(NAMED) {
                Some((first, rest @ [_, ..])) => {
                    format!("{} and {} more", first.join(", "), rest.len())
                }
                _ => names.join(", "),
            }
        };
        (!reachable.contains(&host.0)).then(|| {
            format!(
                "the network is partitioned: {{{}}} cannot reach {{{}}}",
                side(true),
                side(false)
            )
        })
    }

    /// Says where a neighbour was looked for.
    pub fn attempts(&self, neighbour: HostId) -> String {
        let AddressTable { transport, hosts, ranks, .. } = self.address_table;
        let place = |&address| SocketAddr::new(address, ranks[neighbour.0].port).to_string();
        let places: Vec<_> = hosts[neighbour.0].addresses.iter().map(place).collect();
        format!("tried {transport} at {}; see --iface, --ports and --transport", places.join(", "))
    }
}

/// It stays readable until `receive` has taken all there is.
impl AsRawFd for Links {
    fn as_raw_fd(&self) -> RawFd {
        self.exchange.as_raw_fd()
    }
}
