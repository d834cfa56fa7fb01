//! What a rank knows of each peer that it has been in touch with, and whose a datagram is.

use crate::carrier::Verdict;
use crate::census::Census;
use crate::interfaces::{best_first, inward};
use pmrt_datagram::{Carriage, Connection, Ends, Header, Reader, Rejection, VERSION};
use pmrt_job::addresses::{AddressTable, Transport};
use pmrt_job::traffic::Traffic;
use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

const LONG_DATAGRAM: usize = 512;

/// Something that the user has to be told.
#[derive(Debug)]
pub struct Trouble {
    pub fatal: bool,
    text: String,
}

impl Trouble {
    pub fn fatal(text: String) -> Trouble {
        Trouble { fatal: true, text }
    }

    pub fn warning(text: String) -> Trouble {
        Trouble { fatal: false, text }
    }
}

impl fmt::Display for Trouble {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.text)
    }
}

pub(crate) struct Contact {
    pub connection: Connection,
    /// One for each of the connection's paths.
    pub addresses: Vec<SocketAddr>,
    pub host: usize,
    /// This host's switch, while that stands in for all paths.
    pub gateway: Option<SocketAddr>,
    /// Whether its port was found closed since it was last heard.
    pub refused: bool,
    pub warned: bool,
    pub listed: bool,
    /// The last census that has counted it.
    pub counted: u64,
}

pub(crate) struct Contacts<'a> {
    pub address_table: &'a AddressTable,
    pub rank: usize,
    pub traffic: &'a Traffic,
    pub all: Vec<Option<Box<Contact>>>,
    /// Ranks whose connections have something to send or to wait for.
    pub busy: Vec<usize>,
    pub senders: Census,
    pub trusts_network: bool,
    pub troubles: Vec<Trouble>,
}

impl Contacts<'_> {
    pub fn host(&self) -> usize {
        self.address_table.ranks[self.rank].host
    }

    /// The address of this host's switch.
    pub fn inward(&self) -> IpAddr {
        inward(&self.address_table.hosts[self.host()].addresses)
    }

    pub fn introduce(&mut self, peer: usize) {
        let AddressTable { job, key, transport, hosts, ranks, .. } = self.address_table;
        let [ours, theirs] = [self.rank, peer].map(|rank| &hosts[ranks[rank].host].addresses[..]);
        let addresses = best_first(ours, theirs).into_iter();
        let addresses: Vec<_> = addresses.map(|ip| SocketAddr::new(ip, ranks[peer].port)).collect();
        let ends = Ends { job: job.0, source: self.rank as u32, destination: peer as u32 };
        // The carrier gives sizes and window before anything is sent.
        let (paths, lossless) = (vec![0; addresses.len()], *transport == Transport::Tcp);
        let carriage = Carriage { paths, window: 0, lossless, trusted: self.trusts_network };
        let connection = Connection::new(&key.0, ends, carriage);
        let host = &hosts[ranks[peer].host].name;
        log::debug!(target: "transport", "peer {peer} on {host}: {transport} to {addresses:?}");
        let contact = Contact {
            connection,
            addresses,
            host: ranks[peer].host,
            gateway: None,
            refused: false,
            warned: false,
            listed: false,
            counted: 0,
        };
        self.all[peer] = Some(Box::new(contact));
    }

    #[inline]
    pub fn list(&mut self, peer: usize) -> &mut Contact {
        let contact = self.all[peer].as_mut().expect("it was introduced");
        if !std::mem::replace(&mut contact.listed, true) {
            self.busy.push(peer);
        }
        contact
    }

    #[inline]
    pub fn judge(
        &mut self,
        now: Instant,
        datagram: &mut [u8],
        newcomers: &mut Vec<usize>,
        reader: &mut impl Reader,
    ) -> Verdict {
        let Some(Header { ends, .. }) = Header::read(datagram) else { return Verdict::Stranger };
        let peer = ends.source as usize;
        let is_ours = (ends.job, ends.destination) == (self.address_table.job.0, self.rank as u32);
        if !is_ours || peer >= self.all.len() || peer == self.rank {
            return Verdict::Stranger;
        }
        if self.all[peer].is_none() {
            self.introduce(peer);
            newcomers.push(peer);
        }
        self.list(peer);
        let Contact { connection, refused, counted, .. } =
            self.all[peer].as_deref_mut().expect("it was introduced");
        let was_lost = connection.lost();
        match connection.receive(now, datagram, reader) {
            Ok(()) => {
                *refused = false;
                if let lost @ 1.. = connection.lost() - was_lost {
                    self.traffic.lost.fetch_add(lost, Relaxed);
                }
                if datagram.len() >= LONG_DATAGRAM {
                    self.senders.count(counted, now);
                }
                Verdict::From(peer)
            }
            Err(Rejection::Incomplete) => Verdict::Fragment,
            Err(Rejection::Repeat) => Verdict::Repeat,
            Err(Rejection::Stranger) => Verdict::Stranger,
            Err(mismatch) => {
                let host = &self.address_table.hosts[self.address_table.ranks[peer].host].name;
                let what = match mismatch {
                    Rejection::Version(theirs) => {
                        format!("version of pmrt (protocols {theirs} and {VERSION})")
                    }
                    _ => "value of PMRT_ENCRYPTION".into(),
                };
                let text = format!("rank {peer} on {host} uses another {what}");
                self.troubles.push(Trouble::fatal(text));
                Verdict::Stranger
            }
        }
    }
}

impl Contact {
    pub fn complain(&self, address_table: &AddressTable, peer: usize, fatal: bool) -> Trouble {
        let (host, transport) =
            (&address_table.hosts[address_table.ranks[peer].host].name, address_table.transport);
        let tried = Vec::from_iter(self.addresses.iter().map(SocketAddr::to_string)).join(", ");
        let seconds = self.connection.silence().as_secs();
        let outlook = if fatal { "see --iface, --ports and --transport" } else { "still trying" };
        let text = format!(
            "no answer from rank {peer} on {host} for {seconds} s over {transport} at {tried}; {outlook}"
        );
        Trouble { fatal, text }
    }
}
