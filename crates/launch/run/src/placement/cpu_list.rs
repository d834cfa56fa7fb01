//! Open MPI's lists of cores, as in `--cpu-set` and rank files: `0-3,8`, `1:0-2` or `0:*;1:0`.
//!
//! The numbers are logical: they count, from 0, what pmrun may use on the host.

use std::ops::RangeInclusive;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use pmrt_system::topology::{Cpus, Level, Machine};

/// `None` stands for all.
type Ranges = Option<Vec<RangeInclusive<usize>>>;

/// Each term is a list of cores, of sockets and cores, or of sockets, cores and hardware threads.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CpuList(Vec<Vec<Ranges>>);

impl FromStr for CpuList {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<CpuList> {
        let compact: String = text.split_whitespace().collect::<String>().to_lowercase();
        let mut terms: Vec<String> = Vec::new();
        for group in compact.split(';').filter(|group| !group.is_empty()) {
            terms.push(String::new());
            // In `0:1,1:2` the comma starts a term, and in `0:1,2` or `0,1:2` it does not.
            for item in group.split_inclusive(',') {
                match terms.last_mut() {
                    Some(term) if !(term.contains(':') && item.contains(':')) => *term += item,
                    _ => terms.push(item.into()),
                }
            }
        }
        let term = |term: &String| {
            let lists = term.trim_end_matches(',').split(':').map(ranges);
            lists.collect::<Option<Vec<_>>>().filter(|lists| lists.len() <= 3)
        };
        let list = terms.iter().map(term).collect::<Option<Vec<_>>>();
        list.filter(|terms| !terms.is_empty())
            .map(CpuList)
            .with_context(|| format!("'{}' is not like 0-3,8 or SOCKET:CORES", text.escape_debug()))
    }
}

fn ranges(text: &str) -> Option<Ranges> {
    let range = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(first.parse().ok()?..=last.parse().ok()?).filter(|range| !range.is_empty())
    };
    // A letter may say what is counted.
    match text.trim_start_matches(['s', 'c']) {
        "*" => Some(None),
        list => list.split(',').map(range).collect::<Option<_>>().map(Some),
    }
}

impl CpuList {
    /// The CPUs of each unit that the list names, in its order. `cpu` is what a plain number counts.
    pub fn units(&self, machine: &Machine, cpu: Level) -> Result<Vec<Cpus>> {
        let mut units = Vec::new();
        for term in &self.0 {
            let levels = match term.len() {
                1 => vec![cpu],
                2 => vec![Level::Socket, cpu],
                _ => vec![Level::Socket, Level::Core, Level::Thread],
            };
            let mut chosen = vec![machine.cpus()];
            for (ranges, level) in term.iter().zip(levels) {
                let parts = chosen.iter().map(|cpus| pick(ranges, &machine.within(cpus), level));
                chosen = parts.collect::<Result<Vec<_>>>()?.concat();
            }
            units.extend(chosen);
        }
        Ok(units)
    }

    pub fn resolve(&self, machine: &Machine, cpu: Level) -> Result<Cpus> {
        Ok(self.units(machine, cpu)?.into_iter().flatten().collect())
    }
}

fn pick(ranges: &Ranges, machine: &Machine, level: Level) -> Result<Vec<Cpus>> {
    let groups = machine.groups(level);
    let Some(ranges) = ranges else { return Ok(groups) };
    let name = match level {
        Level::Socket => "socket",
        Level::Thread => "hardware thread",
        _ => "core",
    };
    let group = |number: usize| {
        let there = groups.len();
        ensure!(number < there, "there is no {name} {number} among the {there} that pmrun may use");
        Ok(groups[number].clone())
    };
    ranges.iter().cloned().flatten().map(group).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sockets_cores_and_threads_are_counted_logically() {
        let machine = Machine::regular(2, 4, 2);
        let cpus = |text: &str| text.parse::<CpuList>()?.resolve(&machine, Level::Core);
        for (text, expected) in [
            ("1-2", &[1, 2, 9, 10][..]),
            ("1:0,2", &[4, 6, 12, 14]),
            ("0:1, 1:1", &[1, 5, 9, 13]),
            ("0,1:1", &[1, 5, 9, 13]),
            ("S0:C0 ; 1:3:1", &[0, 8, 15]),
            ("1:*:0", &[4, 5, 6, 7]),
        ] {
            assert_eq!(Vec::from_iter(cpus(text).unwrap()), expected, "{text}");
        }
        for bad in ["", "2-1", "1:", "a", "0:0:0:0", "2:0", "0:4", "0-18446744073709551615"] {
            assert!(cpus(bad).is_err(), "{bad}");
        }
    }
}
