//! What the kernel says of the CPUs: which this process may use, and which share a core, cache or socket.

use std::collections::BTreeSet;
use std::fs;

use crate::settings;

const MOST_CPUS: usize = libc::CPU_SETSIZE as usize;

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

/// The CPUs of the affinity mask.
pub fn allowed() -> Cpus {
    // SAFETY: zeros are the empty set, which the call fills, and every index is within it.
    unsafe {
        let mut mask = std::mem::zeroed();
        let is_known = libc::sched_getaffinity(0, size_of::<libc::cpu_set_t>(), &mut mask) == 0;
        (0..MOST_CPUS).filter(|&cpu| !is_known || libc::CPU_ISSET(cpu, &mask)).collect()
    }
}

/// Numbers for the socket, NUMA node and level 3 cache to which this process is bound, or 0 where it is not.
pub fn locality() -> [u16; 3] {
    parse_locality(&settings::LOCALITY.text())
        .unwrap_or_else(|| locality_of(&allowed(), neighbours))
}

fn locality_of(cpus: &Cpus, neighbours: impl Fn(usize, Level) -> Option<Cpus>) -> [u16; 3] {
    let group = |level| neighbours(*cpus.first()?, level).filter(|group| group.is_superset(cpus));
    let number = |level| Some(*group(level)?.first()? as u16 + 1);
    [Level::Socket, Level::Numa, Level::Cache(3)].map(|level| number(level).unwrap_or(0))
}

/// Reads `SOCKET:NODE:CACHE`.
pub(crate) fn parse_locality(text: &str) -> Option<[u16; 3]> {
    let numbers = text.split(':').map(|number| number.trim().parse().ok());
    numbers.collect::<Option<Vec<_>>>()?.try_into().ok()
}

/// `None` stands for every CPU, which is also the answer for a level that the kernel does not describe.
pub fn neighbours(cpu: usize, level: Level) -> Option<Cpus> {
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
    let number = |text: &str| text.parse::<usize>().ok().filter(|&cpu| cpu < MOST_CPUS);
    let mut cpus = Cpus::new();
    for range in text.split(separator) {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cpus.extend(number(first)?..=number(last)?);
    }
    (!cpus.is_empty()).then_some(cpus)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_is_only_where_all_its_cpus_are() {
        let neighbours = |cpu: usize, level| {
            let width = if level == Level::Socket {
                32
            } else if level == Level::Numa {
                16
            } else {
                8
            };
            Some((cpu - cpu % width..).take(width).collect())
        };
        let of = |list| locality_of(&parse_list(list, ',').unwrap(), neighbours);
        assert_eq!(
            ["0", "57,63", "40-55", "0-63"].map(of),
            [[1; 3], [33, 49, 57], [33, 0, 0], [0; 3]]
        );
        assert_eq!(["1:2:3", "1:2", "1:2:x"].map(parse_locality), [Some([1, 2, 3]), None, None]);
    }
}
