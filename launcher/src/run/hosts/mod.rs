//! Which hosts a job has, and which of them gets each rank.
//!
//! Hosts are told apart by their names alone, since a job on one host must not wait for a resolver.

mod cables;
pub mod list;
mod mapping;
pub mod slurm;

use std::collections::HashMap;
use std::net::IpAddr;

use anyhow::{Result, ensure};
use pmrt_job::block::MAX_RANKS;

use super::options::Options;
use super::topology;
pub use cables::Cables;
use list::Entry;
use mapping::{Order, Share};

/// As many as a job can have ranks.
pub const MAX_HOSTS: usize = MAX_RANKS;
/// The number of pmrun's own host.
pub const HOME: usize = 0;

#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Layout {
    /// The first is pmrun's own, which may be without a rank. Those that only forward come last.
    pub hosts: Vec<Named>,
    /// How many only forward.
    pub forwarders: usize,
    /// Present if the hosts reach each other only over given links.
    pub cables: Option<Cables>,
    /// The host of each rank, for each program.
    pub programs: Vec<Vec<usize>>,
}

#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Named {
    /// As the user first wrote it.
    pub name: String,
    pub user: Option<String>,
}

impl Layout {
    pub fn new(options: &Options) -> Result<Layout> {
        let mut pool = Vec::new();
        for path in &options.host_files {
            pool.extend(list::read_file(path)?);
        }
        if pool.is_empty() {
            pool = slurm::allocation()?;
        }
        let cabled = options.topology.as_deref().map(cables::File::read).transpose()?;
        if pool.is_empty() && options.programs[0].hosts.is_empty() {
            pool.extend(cabled.iter().flat_map(|file| file.hosts.clone()));
        }
        let mut register = Register::new();
        let listed = register.shares(&pool, &[]);
        let order = if options.placement.is_by_node() { Order::ByNode } else { Order::BySlot };
        let per_host = options.ranks_per_host.or(options.placement.ranks(topology::groups));

        let (mut programs, mut round, mut next, mut size) = (Vec::new(), Vec::new(), 0, 0);
        for (index, program) in options.programs.iter().enumerate() {
            // A program without hosts of its own goes on where the last one stopped.
            if index == 0 || !program.hosts.is_empty() {
                let shares = match &program.hosts[..] {
                    [] if pool.is_empty() => {
                        vec![Share { host: HOME, slots: topology::usable_cpus() }]
                    }
                    [] => listed.clone(),
                    chosen => register.shares(chosen, &listed),
                };
                (round, next) = (mapping::round(&evened(shares, per_host), order), 0);
                ensure!(!round.is_empty(), "none of the hosts has a slot");
            }
            let ranks =
                program.ranks.unwrap_or(if options.programs.len() == 1 { round.len() } else { 1 });
            size += ranks;
            ensure!(
                size <= MAX_RANKS,
                "{size} ranks are more than the {MAX_RANKS} that a job can have"
            );
            programs.push(mapping::deal(&round, &mut next, ranks, &mut register.room)?);
        }
        let switches = cabled.iter().flat_map(|file| &file.hosts);
        let switches: Vec<_> = switches.map(|entry| register.number(entry)).collect();
        Layout::of_used(&register.hosts, programs, switches, cabled)
    }

    /// Numbers the hosts in the order of their ranks, and leaves out those that neither got one nor are
    /// among the `switches` of the topology.
    fn of_used(
        known: &[Named],
        mut programs: Vec<Vec<usize>>,
        mut switches: Vec<usize>,
        cabled: Option<cables::File>,
    ) -> Result<Layout> {
        let (mut hosts, mut numbers) = (vec![known[HOME].clone()], HashMap::from([(HOME, HOME)]));
        let mut renumber = |host: &mut usize| {
            *host = *numbers.entry(*host).or_insert_with(|| {
                hosts.push(known[*host].clone());
                hosts.len() - 1
            });
            *host
        };
        let workers = 1 + programs.iter_mut().flatten().map(&mut renumber).max().unwrap_or(HOME);
        // A job that stays at home has nothing to forward.
        let cabled = cabled.filter(|_| workers > 1);
        if cabled.is_some() {
            switches.iter_mut().for_each(|host| _ = renumber(host));
        }
        ensure!(hosts.len() <= MAX_HOSTS, "a job has {MAX_HOSTS} hosts at most");
        let cables = cabled.map(|file| file.lay(&switches, &hosts)).transpose()?;
        Ok(Layout { forwarders: hosts.len() - workers, hosts, cables, programs })
    }
}

/// With `-ppn`, each host that has slots gets that many.
fn evened(mut shares: Vec<Share>, per_host: Option<usize>) -> Vec<Share> {
    if let Some(slots) = per_host {
        let mut seen = std::collections::HashSet::new();
        shares.retain(|share| share.slots > 0 && seen.insert(share.host));
        shares.iter_mut().for_each(|share| share.slots = slots.min(MAX_RANKS + 1));
    }
    shares
}

/// The distinct hosts among all that were mentioned.
struct Register {
    hosts: Vec<Named>,
    /// How many more ranks each takes.
    room: Vec<usize>,
    limited: Vec<bool>,
    /// By the first label of a name, in lower case: the rest of the name, and the host.
    names: HashMap<String, Vec<(String, usize)>>,
}

impl Register {
    fn new() -> Register {
        let own = nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned();
        let aliases = [own.clone(), "localhost".into()].into_iter().chain(slurm::own_name());
        let mut names: HashMap<_, Vec<_>> = HashMap::new();
        for (label, domain) in aliases.map(|alias| split(&alias)) {
            names.entry(label).or_default().push((domain, HOME));
        }
        let hosts = vec![Named { name: slurm::own_name().unwrap_or(own), user: None }];
        Register { hosts, room: vec![MAX_RANKS], limited: vec![false], names }
    }

    /// An entry that states no slots has those that `pool` gives its host, or else one.
    fn shares(&mut self, entries: &[Entry], pool: &[Share]) -> Vec<Share> {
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

    /// `b` is the same host as `B.example.org`, but that is not `b.example.com`.
    fn number(&mut self, entry: &Entry) -> usize {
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
        self.hosts.push(Named { name: entry.name.clone(), user: entry.user.clone() });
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

#[cfg(test)]
mod tests {
    use super::super::options::{Request, parse};
    use super::*;

    /// The host of each rank.
    fn mapped(line: &str) -> String {
        let words = line.split(' ').map(Into::into).collect();
        let Ok(Request::Run(options)) = parse(words) else { panic!("{line}") };
        let layout = Layout::new(&options).unwrap();
        let name = |&host: &usize| if host == HOME { "home" } else { &layout.hosts[host].name };
        layout.programs.iter().flatten().map(name).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn ranks_fill_slots_in_order_and_then_start_over() {
        assert_eq!(mapped("-H p:2,q x"), "p p q");
        assert_eq!(mapped("-H p,q,p -n 5 x"), "p q p p q");
        assert_eq!(mapped("-H p:3,q:0,r:1 --map-by node -n 5 x"), "p r p p p");
        assert_eq!(mapped("-H p,q:7,p -ppn 2 x"), "p p q q");
        assert_eq!(mapped("-H p,q --map-by ppr:2:node x"), "p p q q");
        assert_eq!(mapped("-H p,q -N 2 --map-by node x"), "p q p q");
    }

    #[test]
    fn a_program_takes_its_own_hosts_or_the_next_slots() {
        assert_eq!(mapped("-H p,q,r x : -n 3 y"), "p q r p");
        assert_eq!(mapped("-n 2 -host p x : -host q y"), "p p q");
    }

    #[test]
    fn spellings_of_one_host_are_one_host() {
        assert_eq!(mapped("-H Pp,pp.one.org,PP.two.org,pp x"), "Pp Pp PP.two.org Pp");
        assert_eq!(mapped("-H LocalHost,127.0.0.1,127.0.0.2 x"), "home home 127.0.0.2");
    }

    #[test]
    fn max_slots_bounds_what_a_host_takes() {
        let mut room = [2, 1];
        assert_eq!(mapping::deal(&[1, 0], &mut 0, 3, &mut room).unwrap(), [1, 0, 0]);
        assert!(mapping::deal(&[1, 0], &mut 0, 1, &mut room).is_err());
    }
}
