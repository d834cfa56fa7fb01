//! How the ranks of a job reach each other over a network: one table, the same on all its hosts.
//!
//! Each host reserves a port for each of its ranks before they start, so the launcher gathers one
//! card from each host and spreads one table, and no rank ever asks another for its address.

use crate::block::MAX_RANKS;
use crate::peer::JobId;
use std::io::{self, Read};
use std::net::{IpAddr, Ipv6Addr};
use std::{fmt, fs};

/// The most addresses by which a host is known.
pub const MAX_ADDRESSES: usize = 8;
/// Changes with the encoding.
const FORMAT: u8 = 1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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
#[derive(Clone, PartialEq, Eq)]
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

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostAddresses {
    /// What messages call the host. It is never resolved.
    pub name: String,
    /// From 1 to [`MAX_ADDRESSES`].
    pub addresses: Vec<IpAddr>,
}

/// Where one rank is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RankAddress {
    /// An index into [`AddressTable::hosts`].
    pub host: usize,
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq, Eq)]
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
        let mut out = vec![FORMAT, self.transport as u8, self.forced.into(), self.crowded.into()];
        out.extend(self.job.0.to_le_bytes());
        out.extend(self.key.0);
        out.extend((self.hosts.len() as u32).to_le_bytes());
        for host in &self.hosts {
            out.extend((host.name.len() as u32).to_le_bytes());
            out.extend(host.name.as_bytes());
            out.extend((host.addresses.len() as u32).to_le_bytes());
            out.extend(host.addresses.iter().flat_map(|address| match address {
                IpAddr::V4(address) => address.to_ipv6_mapped().octets(),
                IpAddr::V6(address) => address.octets(),
            }));
        }
        out.extend((self.ranks.len() as u32).to_le_bytes());
        for place in &self.ranks {
            out.extend((place.host as u32).to_le_bytes());
            out.extend(place.port.to_le_bytes());
        }
        out
    }

    pub fn decode(bytes: &[u8]) -> io::Result<AddressTable> {
        let cause = match bytes.first() {
            Some(&FORMAT) | None => "the table of the job's hosts is damaged",
            Some(_) => "the job's hosts run different versions of pmrt",
        };
        Reader(bytes)
            .address_table()
            .ok_or_else(|| io::Error::new(io::ErrorKind::InvalidData, cause))
    }
}

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn address_table(&mut self) -> Option<AddressTable> {
        let [FORMAT, transport, forced @ ..=1, crowded @ ..=1] = self.array()? else { return None };
        let transport = *[Transport::Udp, Transport::Tcp].get(usize::from(transport))?;
        let (job, key) = (JobId(u32::from_le_bytes(self.array()?)), JobKey(self.array()?));
        let hosts = self.list(MAX_RANKS, Reader::host)?;
        let ranks = self.list(MAX_RANKS, |reader| {
            let host = reader.number().filter(|&host| host < hosts.len())?;
            Some(RankAddress { host, port: u16::from_le_bytes(reader.array()?) })
        })?;
        let (forced, crowded) = (forced == 1, crowded == 1);
        self.0.is_empty().then_some(AddressTable {
            job,
            key,
            transport,
            forced,
            crowded,
            hosts,
            ranks,
        })
    }

    fn host(&mut self) -> Option<HostAddresses> {
        let len = self.number()?;
        let name = String::from_utf8(self.0.split_off(..len)?.to_vec()).ok()?;
        let address = |reader: &mut Self| Some(Ipv6Addr::from(reader.array()?).to_canonical());
        Some(HostAddresses { name, addresses: self.list(MAX_ADDRESSES, address)? })
    }

    fn list<T>(&mut self, most: usize, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let count = self.number().filter(|count| (1..=most).contains(count))?;
        (0..count).map(|_| item(self)).collect()
    }

    fn number(&mut self) -> Option<usize> {
        Some(u32::from_le_bytes(self.array()?) as usize)
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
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
                assert_eq!(address_table.encode(), damaged);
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
