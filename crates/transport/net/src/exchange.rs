//! A rank's connections to all other ranks, over one carrier. Each is made when it is first used.
//!
//! A datagram is judged by its seal alone, never by the address that it came from, and answers go
//! only to addresses in the job's address table, or to this host's switch where its route table says so.

use crate::carrier::{Carrier, Notice, Verdict};
use crate::census::Census;
use crate::contacts::{Contact, Contacts, Trouble};
use crate::tcp::Tcp;
use crate::udp::Udp;
use pmrt_base::limits;
use pmrt_datagram::{Batch, BatchBuffer, Connection, Reader};
use pmrt_job::addresses::{AddressTable, RankAddress, Transport};
use pmrt_job::traffic::Traffic;
use std::io;
use std::net::SocketAddr;
use std::ops::Range;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// The silence after which the user hears of it.
const WORRYING: Duration = Duration::from_secs(15);
/// The silence after which a peer that has never given any sign counts as out of reach.
const HOPELESS: Duration = Duration::from_secs(60);
/// The silence after which a peer that has left counts as ended.
const FAREWELL: Duration = Duration::from_millis(100);
/// The same for one that did not say so, and whose port is closed. A firewall can close it for a time.
const VANISHED: Duration = Duration::from_secs(30);
/// How soon a full send buffer is tried again.
const STALL: Duration = Duration::from_micros(100);

/// The silence in which a sparing exchange has the switch watch a peer's host.
const SUSPICIOUS: Range<Duration> = Duration::from_millis(20)..Duration::from_secs(5);

pub struct Exchange<'a> {
    carrier: Box<dyn Carrier>,
    contacts: Contacts<'a>,
    outbox: BatchBuffer,
    /// What lies in the outbox because the carrier had no room.
    stalled: Option<(usize, Batch)>,
    /// Of the route table, when it was last read.
    edition: u32,
    is_sparing: bool,
}

impl<'a> Exchange<'a> {
    /// Takes the port that was reserved for `rank`.
    pub fn open(
        address_table: &'a AddressTable,
        rank: usize,
        traffic: &'a Traffic,
    ) -> io::Result<Exchange<'a>> {
        let (transport, port) = (address_table.transport, address_table.ranks[rank].port);
        let carrier =
            open_carrier(address_table, rank).map_err(limits::named).map_err(|cause| {
                io::Error::new(
                    cause.kind(),
                    format!("cannot open {transport} port {port}: {cause}"),
                )
            })?;
        let all = address_table.ranks.iter().map(|_| None).collect();
        let (busy, troubles) = Default::default();
        let senders = Census::new();
        let contacts = Contacts {
            address_table,
            rank,
            traffic,
            all,
            busy,
            senders,
            trusts_network: false,
            troubles,
        };
        let outbox = BatchBuffer::default();
        Ok(Exchange { carrier, contacts, outbox, stalled: None, edition: 0, is_sparing: false })
    }

    /// For traffic that is in no hurry: the switch watches a peer's host only once that seems silent.
    pub fn sparing(self) -> Self {
        Exchange { is_sparing: true, ..self }
    }

    /// For a network that the user trusts: nothing is encrypted.
    pub fn in_the_clear(mut self) -> Self {
        self.contacts.trusts_network = true;
        self
    }

    /// The connection to `peer`, for writing to it.
    pub fn connection(&mut self, peer: usize) -> &mut Connection {
        if self.contacts.all[peer].is_none() {
            self.contacts.introduce(peer);
            self.measure_paths(peer);
        }
        &mut self.contacts.list(peer).connection
    }

    /// The connection to `peer`, if there is one.
    pub fn existing(&self, peer: usize) -> Option<&Connection> {
        self.contacts.all[peer].as_ref().map(|contact| &contact.connection)
    }

    /// Whether `peer`'s port was found closed since it was last heard.
    pub fn is_refused(&self, peer: usize) -> bool {
        self.contacts.all[peer].as_ref().is_some_and(|contact| contact.refused)
    }

    /// The ranks whose connections are not at rest.
    pub fn busy(&self) -> &[usize] {
        &self.contacts.busy
    }

    /// Whether nothing that was written to `peer` can still arrive. `has_left` says whether the peer is
    /// known to have left the job.
    pub fn is_settled(&self, peer: usize, has_left: impl FnOnce() -> bool) -> bool {
        self.contacts.all[peer].as_deref().is_none_or(|Contact { connection, refused, .. }| {
            connection.is_drained()
                || (*refused && connection.has_met() && connection.silence() > VANISHED)
                || ((*refused || connection.silence() > FAREWELL) && has_left())
        })
    }

    /// Takes some of what has arrived, and gives `deliver` the next bytes of each sender's stream.
    /// Returns whether anything genuine came.
    pub fn receive(&mut self, now: Instant, mut deliver: impl FnMut(usize, &[u8])) -> bool {
        self.receive_into(now, &mut deliver)
    }

    /// The same for a reader that may have bytes decrypted into place.
    pub fn receive_into(&mut self, now: Instant, reader: &mut impl Reader) -> bool {
        let (mut heard, mut newcomers) = (false, Vec::new());
        let contacts = &mut self.contacts;
        self.carrier.receive(&mut |datagram| {
            let verdict = contacts.judge(now, datagram, &mut newcomers, reader);
            match verdict {
                Verdict::From(_) => heard = true,
                Verdict::Fragment => {}
                Verdict::Repeat => _ = contacts.traffic.repeats.fetch_add(1, Relaxed),
                Verdict::Stranger => _ = contacts.traffic.strangers.fetch_add(1, Relaxed),
            }
            verdict
        });
        newcomers.into_iter().for_each(|peer| self.measure_paths(peer));
        while let Some(notice) = self.carrier.take_notice() {
            self.heed(notice);
        }
        heard
    }

    /// Writes to `peer`. The bytes are copied only if they cannot leave at once. A flush has to follow.
    pub fn write_through(&mut self, peer: usize, bytes: &[u8], now: Instant) {
        self.connection(peer);
        self.prepare(peer, now);
        let Exchange { carrier, contacts, outbox, stalled, .. } = self;
        let Contact { connection, addresses, gateway, .. } = contacts.list(peer);
        if stalled.is_some() {
            connection.write(bytes);
        } else {
            connection.write_through(now, bytes, |batch, datagrams| {
                let address = gateway.unwrap_or(addresses[batch.path]);
                if !carrier.send(peer, address, datagrams, batch.stride) {
                    outbox[..batch.len].copy_from_slice(datagrams);
                    *stalled = Some((peer, batch));
                }
                stalled.is_none()
            });
            self.note_talk(peer);
        }
    }

    /// Sends what `peer`'s connection has to send by now.
    pub fn flush(&mut self, peer: usize, now: Instant) {
        while let Some((to, batch)) = self.stalled.take().or_else(|| self.next_batch(peer, now)) {
            let contact = self.contacts.all[to].as_ref().expect("it has made a batch");
            let address = contact.gateway.unwrap_or(contact.addresses[batch.path]);
            if !self.carrier.send(to, address, &self.outbox[..batch.len], batch.stride) {
                self.stalled = Some((to, batch));
                return;
            }
            self.note_talk(to);
        }
    }

    /// Sends what any connection has to send by now.
    pub fn flush_all(&mut self, now: Instant) {
        let mut place = 0;
        while let Some(&peer) = self.contacts.busy.get(place) {
            self.flush(peer, now);
            let contact = self.contacts.all[peer].as_mut().expect("it is listed");
            contact.listed = !contact.connection.is_drained()
                || contact.connection.deadline().is_some()
                || self.stalled.is_some();
            if contact.listed {
                place += 1;
            } else {
                self.contacts.busy.swap_remove(place);
            }
        }
    }

    /// When [`Exchange::flush_all`] has more to do, even if nothing arrives.
    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        if self.stalled.is_some() {
            return Some(now + STALL);
        }
        self.busy().iter().filter_map(|&peer| self.existing(peer)?.deadline()).min()
    }

    /// Something that has gone wrong and has not been told. Peers that `has_left` may well be silent.
    pub fn take_trouble(&mut self, has_left: impl Fn(usize) -> bool) -> Option<Trouble> {
        let Contacts { address_table, all, busy, troubles, .. } = &mut self.contacts;
        troubles.pop().or_else(|| {
            busy.iter().find_map(|&peer| {
                let contact = all[peer].as_mut()?;
                let silence = contact.connection.silence();
                let fatal = silence > HOPELESS && !contact.connection.has_met();
                let silent = silence > WORRYING && !contact.refused && !has_left(peer);
                let warned = std::mem::replace(&mut contact.warned, silent);
                (silent && (fatal || !warned)).then(|| contact.complain(address_table, peer, fatal))
            })
        })
    }

    fn next_batch(&mut self, peer: usize, now: Instant) -> Option<(usize, Batch)> {
        self.prepare(peer, now);
        let connection = &mut self.contacts.all[peer].as_mut()?.connection;
        Some((peer, connection.transmit(now, &mut self.outbox)?))
    }

    /// Tells `peer`'s connection what it has to know before it sends.
    fn prepare(&mut self, peer: usize, now: Instant) {
        if self.contacts.traffic.route_table.edition() != self.edition {
            self.follow_route_table();
        }
        if let Some(contact) = &mut self.contacts.all[peer] {
            contact.connection.set_window(self.carrier.window(self.contacts.senders.result()));
            contact.connection.weigh_queue(now, || self.carrier.queued());
        }
    }

    /// Has the switch watch the host of `peer`, to which something was sent.
    fn note_talk(&mut self, peer: usize) {
        let contact = self.contacts.all[peer].as_ref().expect("it was introduced");
        if contact.host != self.contacts.host()
            && (!self.is_sparing || SUSPICIOUS.contains(&contact.connection.silence()))
            && let Some(port) = self.contacts.traffic.route_table.note_talk(contact.host)
        {
            self.carrier.nudge(SocketAddr::new(self.contacts.inward(), port));
        }
    }

    #[cold]
    fn follow_route_table(&mut self) {
        let route_table = &self.contacts.traffic.route_table;
        self.edition = route_table.edition();
        for peer in 0..self.contacts.all.len() {
            if let Some(contact) = &mut self.contacts.all[peer]
                && (contact.gateway.is_some() || route_table.gateway_to(contact.host).is_some())
            {
                contact.connection.reroute();
                self.measure_paths(peer);
            }
        }
    }

    /// Settles whether `peer` is reached through the switch, and how large its datagrams may be.
    fn measure_paths(&mut self, peer: usize) {
        let here = self.contacts.inward();
        let Contacts { traffic, all, .. } = &mut self.contacts;
        let contact = all[peer].as_mut().expect("it was introduced");
        let gateway = traffic.route_table.gateway_to(contact.host);
        contact.gateway = gateway.map(|gateway| SocketAddr::new(here, gateway.port));
        if let Some(switch) = contact.gateway {
            log::debug!(target: "transport", "peer {peer}: a detour through the switch at {switch}");
        }
        for (path, &address) in contact.addresses.iter().enumerate() {
            let size = match gateway {
                Some(gateway) => gateway.datagram_size,
                None => self.carrier.datagram_size(address),
            };
            contact.connection.set_datagram_size(path, size);
        }
    }

    fn heed(&mut self, notice: Notice) {
        let address = match notice {
            Notice::Refused(address) | Notice::TooLarge(address) => address,
            Notice::Exhausted(errno) => {
                let cause = limits::named(io::Error::from_raw_os_error(errno));
                let text = format!("cannot open a TCP stream to another rank: {cause}");
                return self.contacts.troubles.push(Trouble::fatal(text));
            }
        };
        let is_direct = |contact: &&mut Box<Contact>| contact.gateway.is_none();
        for contact in self.contacts.all.iter_mut().flatten().filter(is_direct) {
            let Some(path) = contact.addresses.iter().position(|&known| known == address) else {
                continue;
            };
            let connection = &mut contact.connection;
            match notice {
                Notice::Refused(_) => {
                    contact.refused |= connection.path().is_none_or(|used| used == path)
                }
                _ => connection.set_datagram_size(path, self.carrier.datagram_size(address)),
            }
        }
    }
}

/// It is readable when [`Exchange::receive`] has something to do.
impl AsRawFd for Exchange<'_> {
    fn as_raw_fd(&self) -> RawFd {
        self.carrier.as_raw_fd()
    }
}

fn open_carrier(address_table: &AddressTable, rank: usize) -> io::Result<Box<dyn Carrier>> {
    let RankAddress { host, port } = address_table.ranks[rank];
    let socket =
        crate::ports::take(address_table.transport, &address_table.hosts[host].addresses, port)?;
    Ok(match address_table.transport {
        Transport::Udp => Box::new(Udp::new(socket)?),
        Transport::Tcp => Box::new(Tcp::new(socket, rank, address_table.ranks.len())?),
    })
}
