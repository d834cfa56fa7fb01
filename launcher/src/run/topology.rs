//! The CPUs that this process may use, and how they group into cores, caches and sockets.

use std::collections::BTreeSet;
use std::fs;

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;

pub type Cpus = BTreeSet<usize>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Thread,
    Core,
    /// The level of the cache, from 1.
    Cache(u8),
    Numa,
    Socket,
    Host,
}

impl Level {
    pub fn named(name: &str) -> Option<Level> {
        Some(match name {
            "hwthread" => Level::Thread,
            "core" => Level::Core,
            "l1cache" => Level::Cache(1),
            "l2cache" => Level::Cache(2),
            "l3cache" => Level::Cache(3),
            "numa" => Level::Numa,
            "socket" | "package" => Level::Socket,
            "slot" | "node" | "board" | "machine" | "none" => Level::Host,
            _ => return None,
        })
    }
}

/// How many CPUs' worth of time there is: the affinity mask, capped by the quotas of the cgroup and its parents.
pub fn usable_cpus() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The CPUs of the affinity mask, in groups that share a `level`. Never empty.
pub fn groups(level: Level) -> Vec<Cpus> {
    let mask = sched_getaffinity(Pid::from_raw(0)).ok();
    let is_allowed = |&cpu: &usize| mask.is_none_or(|mask| mask.is_set(cpu) == Ok(true));
    let allowed: Cpus = (0..CpuSet::count()).filter(is_allowed).collect();
    let mut groups: Vec<Cpus> = Vec::new();
    for &cpu in &allowed {
        if !groups.iter().any(|group| group.contains(&cpu)) {
            let mut group =
                neighbours(cpu, level).map_or_else(|| allowed.clone(), |near| &near & &allowed);
            group.insert(cpu);
            groups.push(group);
        }
    }
    groups
}

/// `None` stands for every CPU, which is also the answer for a level that the kernel does not describe.
fn neighbours(cpu: usize, level: Level) -> Option<Cpus> {
    let base = format!("/sys/devices/system/cpu/cpu{cpu}");
    let list =
        |file: &str| parse_list(fs::read_to_string(format!("{base}/{file}")).ok()?.trim(), ',');
    match level {
        Level::Thread => Some(Cpus::new()),
        Level::Core => Some(list("topology/thread_siblings_list").unwrap_or_default()),
        // The first level has two entries, for data and for instructions.
        Level::Cache(level) => list(&format!("cache/index{level}/shared_cpu_list")),
        Level::Numa => fs::read_dir(&base).ok()?.flatten().find_map(|entry| {
            let name =
                entry.file_name().into_string().ok().filter(|name| name.starts_with("node"))?;
            list(&format!("{name}/cpulist"))
        }),
        Level::Socket => list("topology/core_siblings_list"),
        Level::Host => None,
    }
}

/// Reads a list such as `0-3,8`.
pub fn parse_list(text: &str, separator: char) -> Option<Cpus> {
    let number = |text: &str| text.parse::<usize>().ok().filter(|&cpu| cpu < CpuSet::count());
    let mut cpus = Cpus::new();
    for range in text.split(separator) {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cpus.extend(number(first)?..=number(last)?);
    }
    (!cpus.is_empty()).then_some(cpus)
}
