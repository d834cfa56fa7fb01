//! How the ranks of a job reach each other over a network: one table, the same on all its hosts.
//!
//! Each host reserves a port for each of its ranks before they start, so the launcher gathers
//! the addresses of each host and spreads one table, and no rank ever asks another for its address.

use crate::block::MAX_RANKS;
use crate::peer::JobId;
use serde::{Deserialize, Serialize};
use std::io::{self, Read};
use std::net::IpAddr;
use std::{fmt, fs};

/// The most addresses by which a host is known.
pub const MAX_ADDRESSES: usize = 8;
/// Changes with the encoding.
const FORMAT: u8 = 2;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Transport {
    #[default]
    Udp,
    Tcp,
}

impl fmt::Display for Transport {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Transport::Udp => "UDP",
            Transport::Tcp => "TCP",
        })
    }
}

/// The secret from which all keys of a job are derived.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobKey(pub [u8; 32]);

impl JobKey {
    pub fn random() -> io::Result<JobKey> {
        let mut key = [0; 32];
        fs::File::open("/dev/urandom")?.read_exact(&mut key)?;
        Ok(JobKey(key))
    }
}

impl fmt::Debug for JobKey {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("JobKey(..)")
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostAddresses {
    /// What messages call the host. It is never resolved.
    pub name: String,
    /// From 1 to [`MAX_ADDRESSES`].
    pub addresses: Vec<IpAddr>,
}

/// Where one rank is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RankAddress {
    /// An index into [`AddressTable::hosts`].
    pub host: usize,
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AddressTable {
    pub job: JobId,
    pub key: JobKey,
    pub transport: Transport,
    /// Whether ranks of one host use the transport too, and so share no data through memory.
    pub forced: bool,
    /// Whether any host has more ranks than CPUs.
    pub crowded: bool,
    pub hosts: Vec<HostAddresses>,
    /// One for each rank of the job.
    pub ranks: Vec<RankAddress>,
}

impl AddressTable {
    /// The bytes hold the key: they are for the launch channel and the job block only.
    pub fn encode(&self) -> Vec<u8> {
        postcard::to_extend(self, vec![FORMAT]).expect("every list has a length")
    }

    pub fn decode(bytes: &[u8]) -> io::Result<AddressTable> {
        let invalid = |cause| io::Error::new(io::ErrorKind::InvalidData, cause);
        if bytes.first().is_some_and(|&format| format != FORMAT) {
            return Err(invalid("the job's hosts run different versions of pmrt"));
        }
        match postcard::take_from_bytes::<AddressTable>(bytes.get(1..).unwrap_or_default()) {
            Ok((table, [])) if table.is_valid() => Ok(table),
            _ => Err(invalid("the table of the job's hosts is damaged")),
        }
    }

    fn is_valid(&self) -> bool {
        (1..=MAX_RANKS).contains(&self.ranks.len())
            && self.ranks.iter().all(|rank| rank.host < self.hosts.len())
            && self.hosts.iter().all(|host| (1..=MAX_ADDRESSES).contains(&host.addresses.len()))
    }
}

#[cfg(all(test, not(loom)))]
pub(crate) mod tests {
    use super::*;

    /// Ranks 0 and 2 are on the first host, and rank 1 is on the second.
    pub fn example() -> AddressTable {
        let host = |name: &str, addresses: &[&str]| HostAddresses {
            name: name.into(),
            addresses: addresses.iter().map(|address| address.parse().unwrap()).collect(),
        };
        AddressTable {
            job: JobId(77),
            key: JobKey([9; 32]),
            transport: Transport::Tcp,
            forced: false,
            crowded: true,
            hosts: vec![host("café", &["10.0.0.1", "fd00::1"]), host("b", &["10.0.0.2"])],
            ranks: [0, 1, 0].map(|host| RankAddress { host, port: 4000 }).into(),
        }
    }

    #[test]
    fn a_damaged_table_is_refused_or_read_as_it_stands() {
        let bytes = example().encode();
        assert_eq!(AddressTable::decode(&bytes).unwrap(), example());
        assert!((0..bytes.len()).all(|len| AddressTable::decode(&bytes[..len]).is_err()));
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let mut damaged = bytes.clone();
            for _ in 0..random.usize(1..4) {
                damaged[random.usize(..bytes.len())] = random.u8(..) >> random.u8(..8);
            }
            if let Ok(address_table) = AddressTable::decode(&damaged) {
                assert_eq!(AddressTable::decode(&address_table.encode()).unwrap(), address_table);
                assert!(
                    address_table.ranks.iter().all(|place| place.host < address_table.hosts.len())
                );
            }
        }
    }

    #[test]
    fn another_format_is_named_as_another_version() {
        let mut bytes = example().encode();
        bytes[0] += 1;
        assert!(
            AddressTable::decode(&bytes).unwrap_err().to_string().contains("different versions")
        );
    }
}
