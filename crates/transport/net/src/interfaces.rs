//! The addresses by which a host offers itself. Nothing here asks a resolver or sends a packet.

use pmrt_job::addresses::MAX_ADDRESSES;
use std::cmp::Reverse;
use std::io;
use std::net::{IpAddr, Ipv4Addr};

/// The one address of a job that uses a network transport without leaving its host.
pub const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

/// This host's addresses. `wanted` is the value of `--iface`: names, addresses or subnets, with commas
/// between them. Without it they are all but loopback's, unless the host has no others.
pub fn addresses(wanted: Option<&str>) -> io::Result<Vec<IpAddr>> {
    let present = if_addrs::get_if_addrs()?.into_iter().map(|found| (found.ip(), found.name));
    choose(&present.collect::<Vec<_>>(), wanted)
}

fn choose(present: &[(IpAddr, String)], wanted: Option<&str>) -> io::Result<Vec<IpAddr>> {
    let matching = |test: &dyn Fn(IpAddr, &str) -> bool| -> Vec<IpAddr> {
        present.iter().filter(|(address, name)| test(*address, name)).map(|found| found.0).collect()
    };
    let mut chosen = match wanted {
        Some(list) => matching(&|address, name| {
            list.split(',').map(str::trim).any(|word| word == name || covers(word, address))
        }),
        None => Some(matching(&|address, _| !address.is_loopback()))
            .filter(|outward| !outward.is_empty())
            .unwrap_or_else(|| vec![LOOPBACK]),
    };
    if chosen.is_empty() {
        let known: Vec<_> = present.iter().map(|(ip, name)| format!("{name} ({ip})")).collect();
        let (wanted, known) = (wanted.unwrap_or_default(), known.join(", "));
        let cause = format!("no interface with an address matches {wanted:?}; there are {known}");
        return Err(io::Error::new(io::ErrorKind::NotFound, cause));
    }
    chosen.sort_by_key(IpAddr::is_ipv6);
    chosen.truncate(MAX_ADDRESSES);
    Ok(chosen)
}

/// Whether `subnet`, as in `10.0.0.0/8` or a single address, holds `address`.
fn covers(subnet: &str, address: IpAddr) -> bool {
    match subnet.split_once('/') {
        None => subnet.parse() == Ok(address),
        Some((base, bits)) => match (base.parse(), bits.parse()) {
            (Ok(base), Ok(bits)) => common_prefix(base, address) >= Some(bits),
            _ => false,
        },
    }
}

/// Orders a peer's addresses: IPv4 for its shorter header, and those that look like neighbours of ours,
/// come first. An address that another host has too, such as a container bridge's, leads back to us.
pub fn best_first(ours: &[IpAddr], theirs: &[IpAddr]) -> Vec<IpAddr> {
    let mut order = theirs.to_vec();
    if order.iter().any(|address| !ours.contains(address)) {
        order.retain(|address| !ours.contains(address));
    }
    order.sort_by_key(|&address| {
        let nearness = ours.iter().filter_map(|&own| common_prefix(own, address)).max();
        let subnet = if address.is_ipv4() { 24 } else { 64 };
        (Reverse(nearness >= Some(subnet)), address.is_ipv6())
    });
    order
}

/// Where the processes of a host with these `addresses` reach each other's ports.
pub fn inward(addresses: &[IpAddr]) -> IpAddr {
    sole(addresses).unwrap_or(LOOPBACK)
}

/// A host with one address listens only there, and any other on all that it has.
pub(crate) fn sole(addresses: &[IpAddr]) -> Option<IpAddr> {
    match addresses {
        [address] => Some(*address),
        _ => None,
    }
}

/// How many leading bits two addresses share, if they are of one family.
fn common_prefix(one: IpAddr, other: IpAddr) -> Option<u32> {
    match (one, other) {
        (IpAddr::V4(one), IpAddr::V4(other)) => {
            Some((one.to_bits() ^ other.to_bits()).leading_zeros())
        }
        (IpAddr::V6(one), IpAddr::V6(other)) => {
            Some((one.to_bits() ^ other.to_bits()).leading_zeros())
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(wanted: Option<&str>) -> Result<String, String> {
        let present =
            [("127.0.0.1", "lo"), ("fd00::5", "eth0"), ("10.1.2.3", "eth0"), ("10.9.0.1", "ib0")]
                .map(|(address, name)| (address.parse().unwrap(), name.to_owned()));
        let found = choose(&present, wanted).map_err(|error| error.to_string())?;
        Ok(found.iter().map(IpAddr::to_string).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn interfaces_are_chosen_by_name_address_or_subnet() {
        assert_eq!(chosen(None).unwrap(), "10.1.2.3 10.9.0.1 fd00::5");
        assert_eq!(chosen(Some("ib0, lo")).unwrap(), "127.0.0.1 10.9.0.1");
        assert_eq!(chosen(Some("10.1.0.0/16")).unwrap(), "10.1.2.3");
        assert_eq!(chosen(Some("::/0")).unwrap(), "fd00::5");
        assert_eq!(chosen(Some("fd00::5")).unwrap(), "fd00::5");
    }

    #[test]
    fn neighbouring_addresses_come_first_and_our_own_not_at_all() {
        let list = |text: &str| Vec::from_iter(text.split(' ').map(|word| word.parse().unwrap()));
        let ours = list("172.17.0.1 10.0.1.1 fd00::1");
        let theirs = list("172.17.0.1 192.168.0.2 10.0.1.2 fd00::2");
        assert_eq!(best_first(&ours, &theirs), list("10.0.1.2 fd00::2 192.168.0.2"));
        assert_eq!(best_first(&ours, &ours), ours);
    }

    #[test]
    fn a_miss_names_what_there_is() {
        for wanted in ["eth1", "", "10.0.0.0/33", "10.0.0.0/x", "/"] {
            assert!(chosen(Some(wanted)).unwrap_err().contains("ib0 (10.9.0.1)"), "{wanted}");
        }
    }
}
