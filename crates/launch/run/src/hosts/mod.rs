//! Which hosts a job has, and which of them gets each rank.

pub mod allocation;
mod cables;
mod known;
pub mod launcher;
pub mod list;
mod mapping;
mod pool;
mod rank_file;
pub mod slurm;
pub mod universe;

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use pmrt_job::block::MAX_RANKS;
use serde::{Deserialize, Serialize};

use super::placement::CpuList;
pub use cables::{Cables, read_topology};
pub use pool::Pool;
use universe::Universe;

/// As many as a job can have ranks.
pub const MAX_HOSTS: usize = MAX_RANKS;
/// The number of pmrun's own host.
pub const HOME: usize = 0;

/// Where the job's hosts come from, apart from `-H`.
#[derive(Default)]
pub struct Sources {
    pub files: Vec<PathBuf>,
    /// Hydra's variable, and its value. It comes before an allocation.
    pub file_by_variable: Option<(String, PathBuf)>,
    pub allocation: allocation::Source,
    /// Open MPI's, which comes after an allocation.
    pub default_file: Option<PathBuf>,
    /// Of a host for which that file states none. Without it, the host has one for each core.
    pub default_slots: Option<usize>,
    pub topology: Option<PathBuf>,
    /// One more name of pmrun's own host.
    pub own_name: Option<String>,
    /// Whether hosts with more slots come first, if hosts are sorted at all.
    pub largest_first: Option<bool>,
    /// That of the job which has spawned this one. It comes before all others.
    pub universe: Option<Universe>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Layout {
    /// The first is pmrun's own, which may be without a rank. Those that only forward come last.
    pub hosts: Vec<HostName>,
    /// How many only forward.
    pub forwarders: usize,
    /// Present if the hosts reach each other only over given links.
    pub cables: Option<Cables>,
    /// The host of each rank, for each program.
    pub programs: Vec<Vec<usize>>,
    /// What a rank file gives each rank. Empty without one.
    pub cpus: Vec<Option<CpuList>>,
    pub universe: Universe,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct HostName {
    /// As the user first wrote it.
    pub name: String,
    pub user: Option<String>,
    /// Replaces the job's `--bind-to`.
    pub binding: Option<String>,
}

impl Layout {
    /// Numbers the hosts in the order of their ranks, and leaves out those that neither got one nor are
    /// among the `switches` of the topology.
    fn of_used(
        known: &[HostName],
        mut programs: Vec<Vec<usize>>,
        mut switches: Vec<usize>,
        cabled: Option<&cables::File>,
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
        let (cpus, universe) = Default::default();
        Ok(Layout { forwarders: hosts.len() - workers, hosts, cables, programs, cpus, universe })
    }

    /// The text of `--display-map`.
    pub fn map(&self) -> String {
        let mut ranks = vec![Vec::new(); self.hosts.len()];
        for (rank, &host) in self.programs.iter().flatten().enumerate() {
            ranks[host].push(rank.to_string());
        }
        let used = self.hosts.iter().zip(ranks).filter(|(_, ranks)| !ranks.is_empty());
        used.map(|(host, ranks)| format!("pmrun: {} has ranks {}\n", host.name, ranks.join(",")))
            .collect()
    }
}
