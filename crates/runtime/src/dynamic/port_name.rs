//! A port's name: where it listens, and the secret that admits a peer.
//!
//! It is `pmrt-` and hexadecimal digits, so that it survives a shell, and ends in a checksum, so that
//! a garbled name leads nowhere.

use super::digest;
use std::fmt;
use std::net::IpAddr;

const PREFIX: &str = "pmrt-";
/// With its terminator a name fits the smallest `MPI_MAX_PORT_NAME`.
pub const LONGEST: usize = 255;
const CHECKSUM: usize = 4;
const FIXED: usize = 16 + 8 + 8 + 2;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PortName {
    pub secret: [u8; 16],
    /// Names the local socket, which anybody on the host can list.
    pub id: u64,
    pub machine: u64,
    pub tcp_port: u16,
    /// Empty for a port that only its own host can reach.
    pub addresses: Vec<IpAddr>,
}

impl PortName {
    /// Blanks around the name are ignored.
    pub fn parse(text: &[u8]) -> Option<PortName> {
        let (pairs, []) = text.trim_ascii().strip_prefix(PREFIX.as_bytes())?.as_chunks::<2>()
        else {
            return None;
        };
        let digit = |digit: u8| char::from(digit).to_digit(16).map(|value| value as u8);
        let bytes = pairs.iter().map(|&[high, low]| Some(digit(high)? << 4 | digit(low)?));
        let bytes: Vec<u8> = bytes.collect::<Option<_>>()?;
        let (mut rest, sum) = bytes.split_last_chunk()?;
        if *sum != checksum(rest) {
            return None;
        }
        let mut name = PortName {
            secret: take(&mut rest)?,
            id: u64::from_le_bytes(take(&mut rest)?),
            machine: u64::from_le_bytes(take(&mut rest)?),
            tcp_port: u16::from_le_bytes(take(&mut rest)?),
            addresses: Vec::new(),
        };
        while let Some([family]) = take(&mut rest) {
            name.addresses.push(match family {
                4 => take::<4>(&mut rest)?.into(),
                6 => take::<16>(&mut rest)?.into(),
                _ => return None,
            });
        }
        Some(name)
    }
}

/// Addresses that do not fit are left out.
impl fmt::Display for PortName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut bytes = Vec::with_capacity(FIXED);
        bytes.extend(self.secret);
        bytes.extend([self.id, self.machine].map(u64::to_le_bytes).as_flattened());
        bytes.extend(self.tcp_port.to_le_bytes());
        for address in &self.addresses {
            let entry = match address {
                IpAddr::V4(address) => [&[4][..], &address.octets()].concat(),
                IpAddr::V6(address) => [&[6][..], &address.octets()].concat(),
            };
            if PREFIX.len() + 2 * (bytes.len() + entry.len() + CHECKSUM) <= LONGEST {
                bytes.extend(entry);
            }
        }
        bytes.extend(checksum(&bytes));
        out.write_str(PREFIX)?;
        bytes.iter().try_for_each(|byte| write!(out, "{byte:02x}"))
    }
}

fn checksum(bytes: &[u8]) -> [u8; CHECKSUM] {
    let digest = digest(bytes);
    ((digest ^ digest >> 32) as u32).to_le_bytes()
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (first, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*first)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_fits_and_is_read_back_and_a_garbled_one_is_refused() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let count = random.usize(..=8);
            let mut address = |_| match random.bool() {
                true => IpAddr::from(random.u32(..).to_le_bytes()),
                false => IpAddr::from(random.u128(..).to_le_bytes()),
            };
            let name = PortName {
                addresses: (0..count).map(&mut address).collect(),
                secret: random.u128(..).to_le_bytes(),
                id: random.u64(..),
                machine: random.u64(..),
                tcp_port: random.u16(..),
            };
            let mut text = name.to_string().into_bytes();
            let read = PortName::parse(&[b" ", &text[..], b"\r\n"].concat()).unwrap();
            assert!(text.len() <= LONGEST && read.addresses.len() >= count.min(5));
            assert!(read.addresses.iter().all(|address| name.addresses.contains(address)));
            assert_eq!(read, PortName { addresses: read.addresses.clone(), ..name });

            let at = random.usize(..text.len());
            assert_eq!(PortName::parse(&text[..at]), None);
            let (before, garbage) = (text[at], random.u8(..));
            text[at] = garbage;
            assert!(PortName::parse(&text).is_none() || before.eq_ignore_ascii_case(&garbage));
        }
    }
}
