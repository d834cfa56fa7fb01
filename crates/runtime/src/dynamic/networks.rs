//! Setting up the network of a meeting whose jobs are on several hosts, and keeping all of those.

use super::connections::Card;
use crate::Process;
use crate::thread::spawn_quiet;
use crate::wait::Progress;
use parking_lot::Mutex;
use pmrt_base::settings;
use pmrt_job::JobId;
use pmrt_job::addresses::{
    AddressTable, HostAddresses, JobKey, MAX_ADDRESSES, RankAddress, Transport,
};
use pmrt_job::block::MAX_RANKS;
use pmrt_net::interfaces::LOOPBACK;
use pmrt_net::{Choice, Reservation};
use pmrt_transport::connected::Connected;
use pmrt_transport::net::joint::JointNetwork;
use std::io;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::{Arc, Weak};
use std::time::Duration;

const LONGEST_NAME: usize = 60;

static NETWORKS: Mutex<Vec<Weak<JointNetwork>>> = Mutex::new(Vec::new());

/// Where a process listens in such a network. It is plain data.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Address {
    /// Its part of the key.
    secret: [u8; 32],
    /// Zeros follow the last of these, and the host's name.
    addresses: [[u8; 16]; MAX_ADDRESSES],
    host: [u8; LONGEST_NAME],
    port: [u8; 2],
    is_tcp: u8,
    is_missing: u8,
}

impl Default for Address {
    fn default() -> Address {
        let (secret, addresses, port) = Default::default();
        Address { secret, addresses, host: [0; LONGEST_NAME], port, is_tcp: 0, is_missing: 1 }
    }
}

impl Address {
    /// Reserves a port for a meeting of the processes with these `cards`. TCP is used if any wants it.
    pub fn reserve(cards: &[Card]) -> io::Result<(Address, Reservation)> {
        let mut choice = Choice::from_settings()?;
        let is_tcp = cards.iter().any(Card::wants_tcp);
        choice.transport = if is_tcp { Transport::Tcp } else { Transport::Udp };
        let is_one_machine = cards.iter().all(Card::is_on_this_machine);
        let addresses = if is_one_machine { vec![LOOPBACK] } else { choice.addresses()? };
        let reservation = choice.reserve(1)?;
        let mut address = Address {
            secret: JobKey::random()?.0,
            port: reservation.ports().next().unwrap_or(0).to_le_bytes(),
            is_tcp: is_tcp.into(),
            is_missing: 0,
            ..Address::default()
        };
        for (place, ip) in address.addresses.iter_mut().zip(addresses) {
            *place = match ip {
                IpAddr::V4(ip) => ip.to_ipv6_mapped().octets(),
                IpAddr::V6(ip) => ip.octets(),
            };
        }
        // SAFETY: the call writes at most that many bytes.
        unsafe { libc::gethostname(address.host.as_mut_ptr().cast(), LONGEST_NAME) };
        Ok((address, reservation))
    }

    pub fn is_missing(&self) -> bool {
        self.is_missing != 0
    }

    fn host(&self) -> HostAddresses {
        let name = self.host.split(|&byte| byte == 0).next().unwrap_or_default();
        let addresses = self.addresses.iter().map(|&octets| Ipv6Addr::from(octets));
        HostAddresses {
            name: String::from_utf8_lossy(name).into(),
            addresses: addresses
                .filter(|ip| !ip.is_unspecified())
                .map(|ip| ip.to_canonical())
                .collect(),
        }
    }
}

/// Opens the network of these `members`. It is `None` in a process that reaches nobody through it.
pub fn open(
    process: &'static Process,
    mut members: Vec<(Card, Address)>,
) -> io::Result<Option<Arc<JointNetwork>>> {
    if members.len() > MAX_RANKS {
        return Err(io::Error::other(format!(
            "at most {MAX_RANKS} processes can meet across hosts"
        )));
    }
    members.sort_by_key(|(card, _)| card.peer());
    let (endpoints, mut place) = (process.endpoints(), 0);
    let mut far = Vec::new();
    for (card, _) in &members {
        let endpoint = endpoints.find(card.peer());
        place = if endpoint == Some(process.endpoint()) { far.len() } else { place };
        far.push(endpoint.and_then(|it| endpoints.connected(it)).filter(|it| it.near.is_none()));
    }
    if far.iter().all(Option::is_none) {
        return Ok(None);
    }
    let network = JointNetwork::open(&table(&members), place, far, process.bell(), Process::fail)?;
    let served = network.clone();
    spawn_quiet("pmrt-network", move || served.serve()).map_err(pmrt_base::limits::named)?;
    let mut networks = NETWORKS.lock();
    networks.retain(|network| network.strong_count() > 0);
    networks.push(Arc::downgrade(&network));
    Ok(Some(network))
}

fn table(members: &[(Card, Address)]) -> AddressTable {
    let (mut key, mut hosts, mut ranks) = ([0; 32], Vec::new(), Vec::new());
    for (_, address) in members {
        key.iter_mut().zip(address.secret).for_each(|(byte, part)| *byte ^= part);
        let own = address.host();
        let host = hosts.iter().rposition(|known| *known == own).unwrap_or(hosts.len());
        hosts.extend((host == hosts.len()).then_some(own));
        ranks.push(RankAddress { host, port: u16::from_le_bytes(address.port) });
    }
    let transport = if members[0].1.is_tcp != 0 { Transport::Tcp } else { Transport::Udp };
    let job = JobId(super::digest(format!("{ranks:?}").as_bytes()) as u32);
    AddressTable { job, key: JobKey(key), transport, forced: true, crowded: false, hosts, ranks }
}

fn all() -> Vec<Arc<JointNetwork>> {
    NETWORKS.lock().iter().filter_map(Weak::upgrade).collect()
}

pub(super) fn have_traffic() -> bool {
    all().iter().any(|network| network.has_traffic())
}

pub(super) fn ask_for_life() {
    all().iter().for_each(|network| network.ask_for_life());
}

/// Notes which processes on other hosts have left or died.
pub fn survey(process: &Process) {
    // The hosts of a spawned job and of its parent are watched by their pmruns, which can tell a
    // stopped rank from a lost host. Where failures are tolerated those end no job, and tell no other.
    let is_watched = !settings::FAULT_TOLERANCE.is_on();
    let is_spawned = process.block().family().is_spawned();
    let patience = |other: &Connected| match is_watched && (is_spawned || other.site.is_spawned) {
        true => Duration::MAX,
        false => settings::HOST_TIMEOUT.duration(),
    };
    if all().iter().filter(|network| network.survey(patience)).count() > 0 {
        super::wake();
    }
}

/// Returns when all that this process has sent has arrived, or never can.
pub(super) fn say_goodbye(process: &Process) {
    let networks = all();
    networks.iter().for_each(|network| network.say_goodbye());
    for network in networks {
        process.wait(&mut || if network.is_drained() { Progress::Done } else { Progress::Stuck });
    }
}
