//! Tells which mentions of hosts mean the same one.
//!
//! Names alone decide, since a job on one host must not wait for a resolver.

use std::collections::HashMap;
use std::net::IpAddr;

use pmrt_job::block::MAX_RANKS;

use super::list::Entry;
use super::mapping::Share;
use super::{HOME, HostName, slurm};

/// The distinct hosts among all that were mentioned.
pub struct KnownHosts {
    pub hosts: Vec<HostName>,
    /// How many more ranks each takes.
    pub room: Vec<usize>,
    limited: Vec<bool>,
    /// By the first label of a name, in lower case: the rest of the name, and the host.
    names: HashMap<String, Vec<(String, usize)>>,
}

impl KnownHosts {
    /// `alias` is one more name of this host.
    pub fn new(alias: Option<&str>) -> KnownHosts {
        let own = nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned();
        let aliases = [own.clone(), "localhost".into()].into_iter().chain(slurm::own_name());
        let aliases = aliases.chain(alias.map(String::from));
        let mut names: HashMap<_, Vec<_>> = HashMap::new();
        for (label, domain) in aliases.map(|alias| split(&alias)) {
            names.entry(label).or_default().push((domain, HOME));
        }
        let hosts =
            vec![HostName { name: slurm::own_name().unwrap_or(own), user: None, binding: None }];
        KnownHosts { hosts, room: vec![MAX_RANKS], limited: vec![false], names }
    }

    /// An entry that states no slots has those that `pool` gives its host, or else one.
    pub fn shares(&mut self, entries: &[Entry], pool: &[Share]) -> Vec<Share> {
        let mut pooled: HashMap<usize, usize> = HashMap::new();
        pool.iter().for_each(|share| *pooled.entry(share.host).or_default() += share.slots);
        let mut share = |entry: &Entry| {
            let host = self.number(entry);
            if let Some(most) = entry.max_slots {
                let earlier = std::mem::replace(&mut self.limited[host], true);
                self.room[host] = (most + if earlier { self.room[host] } else { 0 }).min(MAX_RANKS);
            }
            let slots = entry.slots.or(entry.max_slots).or_else(|| pooled.remove(&host));
            Share { host, slots: slots.unwrap_or(1) }
        };
        entries.iter().map(&mut share).collect()
    }

    pub fn number(&mut self, entry: &Entry) -> usize {
        let host = self.find_or_add(entry);
        if entry.binding.is_some() {
            self.hosts[host].binding = entry.binding.clone();
        }
        host
    }

    /// `b` is the same host as `B.example.org`, but that is not `b.example.com`.
    fn find_or_add(&mut self, entry: &Entry) -> usize {
        if entry.name.parse().is_ok_and(is_own_address) {
            return HOME;
        }
        let (label, domain) = split(&entry.name);
        let namesakes = self.names.entry(label).or_default();
        let is_same = |known: &String| *known == domain || known.is_empty() || domain.is_empty();
        if let Some((known, host)) = namesakes.iter_mut().find(|(known, _)| is_same(known)) {
            if known.is_empty() {
                *known = domain;
            }
            return *host;
        }
        namesakes.push((domain, self.hosts.len()));
        self.hosts.push(HostName {
            name: entry.name.clone(),
            user: entry.user.clone(),
            binding: None,
        });
        self.room.push(MAX_RANKS);
        self.limited.push(false);
        self.hosts.len() - 1
    }
}

/// The first label and the domain. An address is all label.
fn split(name: &str) -> (String, String) {
    let name = name.to_ascii_lowercase();
    match name.split_once('.').filter(|_| name.parse::<IpAddr>().is_err()) {
        Some((label, domain)) => (label.into(), domain.into()),
        None => (name, String::new()),
    }
}

/// Other loopback addresses than these count as hosts of their own, which is handy for trying things out.
fn is_own_address(address: IpAddr) -> bool {
    let of = |interface: nix::ifaddrs::InterfaceAddress| {
        let own = interface.address?;
        let v4 = own.as_sockaddr_in().map(|own| IpAddr::from(own.ip()));
        v4.or(own.as_sockaddr_in6().map(|own| IpAddr::from(own.ip())))
    };
    // Debian gives a host's own name the second.
    [IpAddr::from([127, 0, 0, 1]), IpAddr::from([127, 0, 1, 1])].contains(&address)
        || nix::ifaddrs::getifaddrs().is_ok_and(|all| all.filter_map(of).any(|own| own == address))
}
