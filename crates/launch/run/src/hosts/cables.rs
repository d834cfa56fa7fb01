//! The links that `--topology` gives a job's hosts, and the order in which those start each other.

use std::collections::VecDeque;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use pmrt_switch::{MAX_LINKS, MAX_SWITCHES, Topology};

use super::list::{self, Entry};
use super::{HOME, HostName, Layout};
use pmrt_system::{suggest, text};

const LONGEST_FILE_IN_MIB: u64 = 16;

pub fn read_topology(path: &Path) -> Result<Topology> {
    let text = text::read(path, "topology file", LONGEST_FILE_IN_MIB)?;
    pmrt_switch::file::parse(&text).with_context(|| path.display().to_string())
}

/// A topology whose names are those of hosts.
pub(super) struct File {
    path: String,
    topology: Topology,
    /// One for each switch.
    pub hosts: Vec<Entry>,
}

#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Cables {
    /// Of each host. They join all hosts.
    neighbours: Vec<Vec<usize>>,
    /// Hosts, each with a neighbour that it has failed to start.
    shunned: Vec<[usize; 2]>,
}

impl File {
    pub fn read(path: &Path) -> Result<File> {
        let (topology, path) = (read_topology(path)?, path.display().to_string());
        let hosts = topology.switches().map(|switch| list::parse_host(topology.name(switch)));
        let hosts = hosts.collect::<Result<_>>().with_context(|| path.clone())?;
        Ok(File { path, topology, hosts })
    }

    /// `numbers` says which of the job's `hosts` each switch is.
    pub fn lay(&self, numbers: &[usize], hosts: &[HostName]) -> Result<Cables> {
        let path = &self.path;
        if let Some(stray) = (1..hosts.len()).find(|host| !numbers.contains(host)) {
            let name = &hosts[stray].name;
            match suggest::closest(name, self.hosts.iter().map(|entry| &*entry.name)) {
                Some(meant) => {
                    bail!("{path} has no link to host '{name}'; did you mean '{meant}'?")
                }
                None => bail!("{path} has no link to host '{name}'"),
            }
        }
        let links = self.topology.links().map(|(a, b)| (numbers[a.index()], numbers[b.index()]));
        // From outside the cabling, pmrun enters it at the first host that has a rank.
        let entrance = (!numbers.contains(&HOME)).then_some((HOME, HOME + 1));
        let mut neighbours = vec![Vec::new(); hosts.len()];
        for (a, b) in links.chain(entrance) {
            if a != b && !neighbours[a].contains(&b) {
                neighbours[a].push(b);
                neighbours[b].push(a);
            }
        }
        ensure!(
            hosts.len() <= MAX_SWITCHES,
            "{path}: with pmrun's, that is over {MAX_SWITCHES} hosts"
        );
        match neighbours.iter().position(|links| links.len() > MAX_LINKS) {
            Some(host) => bail!("{path}: '{}' has over {MAX_LINKS} links", hosts[host].name),
            None => Ok(Cables { neighbours, shunned: Vec::new() }),
        }
    }
}

impl Cables {
    pub fn of(&self, host: usize) -> &[usize] {
        &self.neighbours[host]
    }

    /// The neighbours that `host` starts.
    pub fn started_by(&self, host: usize) -> impl Iterator<Item = usize> {
        let starters = self.starters();
        self.of(host).iter().copied().filter(move |&next| starters[next] == Some(host))
    }

    /// Who starts each host, along a shortest way from pmrun.
    fn starters(&self) -> Vec<Option<usize>> {
        let (mut starters, mut frontier) =
            (vec![None; self.neighbours.len()], VecDeque::from([HOME]));
        while let Some(here) = frontier.pop_front() {
            for &next in self.of(here) {
                if next != HOME && starters[next].is_none() && !self.shunned.contains(&[here, next])
                {
                    starters[next] = Some(here);
                    frontier.push_back(next);
                }
            }
        }
        starters
    }
}

impl Layout {
    /// The same job for another attempt, after one host could not start the other. Hosts that only
    /// forward are left out if nobody else can start them. `None` if one with ranks is out of reach.
    pub fn avoiding(self, link: [usize; 2]) -> Option<Layout> {
        let mut cables = self.cables?;
        cables.shunned.push(link);
        let (workers, starters) = (self.hosts.len() - self.forwarders, cables.starters());
        let Cables { neighbours, shunned } = cables;
        let kept: Vec<_> =
            (0..starters.len()).filter(|&host| host == HOME || starters[host].is_some()).collect();
        let number = |host: &usize| kept.binary_search(host).ok();
        (number(&(workers - 1)) == Some(workers - 1)).then(|| Layout {
            universe: self.universe.clone(),
            hosts: kept.iter().map(|&host| self.hosts[host].clone()).collect(),
            forwarders: kept.len() - workers,
            cables: Some(Cables {
                neighbours: kept
                    .iter()
                    .map(|&host| neighbours[host].iter().filter_map(number).collect())
                    .collect(),
                shunned: shunned
                    .iter()
                    .filter_map(|[from, to]| Some([number(from)?, number(to)?]))
                    .collect(),
            }),
            programs: self.programs,
            cpus: self.cpus,
        })
    }
}
