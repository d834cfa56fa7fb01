//! The CPUs that this process may use, and how they group into cores, caches and sockets.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::fs;
use std::rc::Rc;

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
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
            "l1cache" | "l1dcache" | "l1icache" | "l1ucache" => Level::Cache(1),
            "l2cache" | "l2dcache" | "l2icache" | "l2ucache" => Level::Cache(2),
            "l3cache" | "l3dcache" | "l3icache" | "l3ucache" => Level::Cache(3),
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

/// Some of a host's CPUs, with their groups in hwloc's logical order: socket by socket, core by core.
#[derive(Clone)]
pub struct Machine {
    cpus: Cpus,
    /// The groups at each of [`NESTED`]. They are read when first needed.
    levels: Rc<OnceCell<[Vec<Cpus>; NESTED.len()]>>,
}

const NESTED: [Level; 7] = {
    use Level::*;
    [Socket, Numa, Cache(3), Cache(2), Cache(1), Core, Thread]
};

impl Machine {
    /// The CPUs of the affinity mask.
    pub fn here() -> Machine {
        Machine { cpus: allowed(), levels: Rc::default() }
    }

    /// Numbered as Linux usually does, with each core's first thread before any second one.
    pub fn regular(sockets: usize, cores: usize, threads: usize) -> Machine {
        let all = sockets * cores;
        let of_cores = |width: usize| {
            let group =
                |first| (0..all * threads).filter(|cpu| cpu % all / width == first).collect();
            (0..all / width).map(group).collect()
        };
        let levels = NESTED.map(|level| match level {
            Level::Socket | Level::Numa | Level::Cache(3) => of_cores(cores),
            Level::Thread => (0..all * threads).map(|cpu| [cpu].into()).collect(),
            _ => of_cores(1),
        });
        Machine {
            cpus: (0..all * threads).collect(),
            levels: Rc::new(in_logical_order(levels).into()),
        }
    }

    pub fn cpus(&self) -> Cpus {
        self.cpus.clone()
    }

    pub fn within(&self, cpus: &Cpus) -> Machine {
        Machine { cpus: &self.cpus & cpus, levels: self.levels.clone() }
    }

    pub fn groups(&self, level: Level) -> Vec<Cpus> {
        let Some(depth) = NESTED.iter().position(|&nested| nested == level) else {
            return vec![self.cpus()];
        };
        let levels = self.levels.get_or_init(|| in_logical_order(NESTED.map(groups)));
        let own = levels[depth].iter().map(|group| group & &self.cpus);
        own.filter(|group| !group.is_empty()).collect()
    }
}

fn in_logical_order(levels: [Vec<Cpus>; NESTED.len()]) -> [Vec<Cpus>; NESTED.len()] {
    let ancestors = |group: &Cpus| {
        let holds = |outer: &Cpus| group.first().is_some_and(|cpu| outer.contains(cpu));
        levels.each_ref().map(|groups| groups.iter().position(holds))
    };
    levels.clone().map(|mut groups| {
        groups.sort_by_cached_key(ancestors);
        groups
    })
}

/// Adds `cpus` to the affinity mask of this process, as far as its cgroup has them.
pub fn widen_to(cpus: &Cpus) {
    let mut mask = CpuSet::new();
    allowed().union(cpus).for_each(|&cpu| _ = mask.set(cpu));
    let _ = sched_setaffinity(Pid::from_raw(0), &mask);
}

fn allowed() -> Cpus {
    let mask = sched_getaffinity(Pid::from_raw(0)).ok();
    let is_allowed = |&cpu: &usize| mask.is_none_or(|mask| mask.is_set(cpu) == Ok(true));
    (0..CpuSet::count()).filter(is_allowed).collect()
}

/// The CPUs of the affinity mask, in groups that share a `level`. Never empty.
pub fn groups(level: Level) -> Vec<Cpus> {
    let allowed = allowed();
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
