//! The links that `--topology` gives a job's hosts, and the order in which those start each other.

use std::collections::VecDeque;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use pmrt_fabric::{MAX_LINKS, MAX_SWITCHES, Topology};

use super::list::{self, Entry};
use super::{HOME, Named};
use crate::suggest;

/// A topology whose names are those of hosts.
pub(super) struct File {
    path: String,
    topology: Topology,
    /// One for each switch.
    pub hosts: Vec<Entry>,
}

/// Each host's neighbours. They join all hosts.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Cables(Vec<Vec<usize>>);

impl File {
    pub fn read(path: &Path) -> Result<File> {
        let (topology, path) = (crate::fabric::read_topology(path)?, path.display().to_string());
        let hosts = topology.switches().map(|switch| list::parse_host(topology.name(switch)));
        let hosts = hosts.collect::<Result<_>>().with_context(|| path.clone())?;
        Ok(File { path, topology, hosts })
    }

    /// `numbers` says which of the job's `hosts` each switch is.
    pub fn lay(&self, numbers: &[usize], hosts: &[Named]) -> Result<Cables> {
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
            None => Ok(Cables(neighbours)),
        }
    }
}

impl Cables {
    pub fn of(&self, host: usize) -> &[usize] {
        &self.0[host]
    }

    /// The neighbours that `host` starts: each is started along a shortest way from pmrun.
    pub fn started_by(&self, host: usize) -> impl Iterator<Item = usize> {
        let (mut starters, mut frontier) = (vec![None; self.0.len()], VecDeque::from([HOME]));
        while let Some(here) = frontier.pop_front() {
            for &next in self.of(here) {
                if next != HOME && starters[next].is_none() {
                    starters[next] = Some(here);
                    frontier.push_back(next);
                }
            }
        }
        self.of(host).iter().copied().filter(move |&next| starters[next] == Some(host))
    }
}
