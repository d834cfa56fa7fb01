//! `--map-by`, `--rank-by` and `--bind-to`: the policies that spread ranks over hosts and CPUs.
//!
//! As in Open MPI, mapping decides how many ranks go where, ranking numbers them, and binding pins
//! them. Unless asked, none is pinned. Each host applies the policies to its own topology.

mod cpu_list;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

pub use cpu_list::CpuList;
use pmrt_system::topology::{Cpus, Level, Machine, parse_list};

const LEVELS: &str = "none, hwthread, core, l1cache, l2cache, l3cache, numa, socket or node";

#[derive(Clone, Default)]
pub struct Placement {
    binding: Option<Binding>,
    pub mapper: Mapper,
    /// The groups that ranks are dealt to in turn.
    spread: Option<Level>,
    /// `ppr:N`: so many ranks go to one group before the next gets any.
    per_group: Option<usize>,
    ranking: Option<Ranking>,
    /// `PE=N`: the units that one rank gets.
    width: Option<usize>,
    /// The only CPUs that are used.
    cpu_set: Option<CpuList>,
    /// Whether a CPU is a hardware thread, and not a core.
    pub counts_threads: bool,
    pub skips_own_host: bool,
    pub forbids_oversubscription: bool,
}

/// What decides the host of each rank.
#[derive(Clone, Default, PartialEq, Eq)]
pub enum Mapper {
    /// Each host is filled before the next.
    #[default]
    BySlot,
    /// One rank to each host in turn.
    ByNode,
    /// One rank to each group of each host in turn.
    Span,
    /// One rank for each line of a host file.
    Sequential(Option<PathBuf>),
    RankFile(PathBuf),
    /// Hydra's `-rankmap`, in the form of `PMI_process_mapping`.
    Vector(String),
}

#[derive(Clone)]
enum Binding {
    Level(Level),
    /// Hydra's `user:0+1,2+3`.
    Listed(Vec<Cpus>),
    /// Hydra's `rr`: one CPU each, by the kernel's numbers.
    RoundRobin,
    /// One entry each of the CPU set. Open MPI 4 sorts them, and 5 keeps their order.
    Ordered {
        is_sorted: bool,
    },
    /// All of the CPU set.
    WholeSet,
}

#[derive(Clone, Copy)]
enum Ranking {
    /// Host by host, in the order of mapping.
    Slot,
    Node,
    /// Host by host, in the order of their CPUs.
    Fill,
    /// Host by host, over its groups in turn.
    Level(Level),
    /// Over the groups of all hosts in turn. Without a level, they are those of the mapping.
    Span(Option<Level>),
}

/// How ranks are numbered across hosts, once each host has its count.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Numbering {
    AsMapped,
    HostByHost,
    OneEach,
    OnePerGroup,
}

/// What the mapping needs to know of a host's topology.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Counts {
    /// Groups at the level of `--map-by`.
    pub mapped: usize,
    /// Groups at the level of `--rank-by`.
    pub ranked: usize,
    pub cpus: usize,
}

impl Placement {
    pub fn bind_to(&mut self, text: &str) -> Result<()> {
        let text = text.to_lowercase();
        if let Some(lists) = text.strip_prefix("user:") {
            let sets = lists.split(',').map(|list| parse_list(list, '+')).collect::<Option<_>>();
            self.binding = Some(Binding::Listed(
                sets.with_context(|| format!("'{lists}' is not a list of CPUs"))?,
            ));
            return Ok(());
        }
        let mut parts = text.split([':', ',']);
        self.binding = Some(match parts.next() {
            Some("rr") => Binding::RoundRobin,
            Some("cpu-list" | "cpulist") => Binding::WholeSet,
            name => Binding::Level(level(name)?),
        });
        parts.try_for_each(|modifier| self.modify(modifier))
    }

    pub fn map_by(&mut self, text: &OsStr) -> Result<()> {
        // A file's name keeps its case and its commas.
        let is_file =
            |part: &&[u8]| part.get(..5).is_some_and(|s| s.eq_ignore_ascii_case(b"file="));
        let (files, words): (Vec<_>, Vec<_>) =
            text.as_bytes().split(|&byte| byte == b':').partition(is_file);
        let file = files.last().map(|part| PathBuf::from(OsStr::from_bytes(&part[5..])));
        let text = String::from_utf8_lossy(&words.join(&b':')).to_lowercase();
        let parts = text.split(':').flat_map(|part| match part.starts_with("pe-list=") {
            true => vec![part],
            false => part.split(',').collect(),
        });
        let mut parts = parts.peekable();

        // Open MPI lets the level be left out, as in `:OVERSUBSCRIBE`.
        if parts.next_if_eq(&"").is_none() && !text.starts_with("pe-list=") {
            let per_group = parts.next_if_eq(&"ppr").map(|_| parts.next().unwrap_or_default());
            (self.per_group, self.spread) = (per_group.map(count).transpose()?, None);
            let mapper = match parts.next() {
                Some("seq") => Mapper::Sequential(file),
                Some("rankfile") => Mapper::RankFile(file.context("rankfile needs :FILE=NAME")?),
                Some("node") if self.per_group.is_none() => Mapper::ByNode,
                name => {
                    self.spread = Some(level(name)?);
                    Mapper::BySlot
                }
            };
            // A rank file says more than any level can.
            if mapper != Mapper::BySlot || !matches!(self.mapper, Mapper::RankFile(_)) {
                self.mapper = mapper;
            }
        }
        parts.try_for_each(|modifier| self.modify(modifier))
    }

    pub fn rank_by(&mut self, text: &str) -> Result<()> {
        let text = text.to_lowercase();
        self.ranking = Some(match text.split_once(':').unwrap_or((&text, "")) {
            ("slot", "") => Ranking::Slot,
            ("node", "") => Ranking::Node,
            ("fill", "") => Ranking::Fill,
            ("span", "") => Ranking::Span(None),
            (name, "span") => Ranking::Span(Some(level(Some(name))?)),
            (name, modifier @ ("" | "fill")) => match level(Some(name))? {
                Level::Core | Level::Thread => Ranking::Fill,
                _ if modifier == "fill" => Ranking::Fill,
                level => Ranking::Level(level),
            },
            (_, modifier) => bail!("unknown modifier '{modifier}'"),
        });
        Ok(())
    }

    pub fn ranks_per_socket(&mut self, text: &str) -> Result<()> {
        (self.per_group, self.spread) = (Some(count(text)?), Some(Level::Socket));
        self.binding.get_or_insert(Binding::Level(Level::Socket));
        Ok(())
    }

    pub fn cpus_per_rank(&mut self, text: &str) -> Result<()> {
        self.width = Some(count(text)?);
        Ok(())
    }

    pub fn cpu_set(&mut self, text: &str) -> Result<()> {
        self.cpu_set = Some(text.parse()?);
        Ok(())
    }

    fn modify(&mut self, modifier: &str) -> Result<()> {
        if let Some(list) = modifier.strip_prefix("pe-list=") {
            return self.cpu_set(list);
        }
        let number = modifier.strip_prefix("pe=").unwrap_or(modifier);
        match modifier {
            "overload-allowed" | "overload" | "if-supported" | "inherit" | "noinherit" => {}
            "oversubscribe" => self.forbids_oversubscription = false,
            "nooversubscribe" => self.forbids_oversubscription = true,
            "hwtcpus" => self.counts_threads = true,
            "corecpus" => self.counts_threads = false,
            "nolocal" => self.skips_own_host = true,
            "ordered" => {
                let is_sorted = matches!(self.binding, Some(Binding::WholeSet));
                self.binding = Some(Binding::Ordered { is_sorted });
            }
            "span" if self.per_group.is_none() && self.mapper == Mapper::BySlot => {
                self.mapper = Mapper::Span
            }
            "span" => {}
            _ if number.starts_with(|c: char| c.is_ascii_digit()) => self.cpus_per_rank(number)?,
            _ => bail!("unknown modifier '{modifier}'"),
        }
        Ok(())
    }

    pub fn per_group(&self) -> Option<usize> {
        self.per_group
    }

    pub fn numbering(&self) -> Numbering {
        match self.ranking {
            None => Numbering::AsMapped,
            Some(Ranking::Node) => Numbering::OneEach,
            Some(Ranking::Span(_)) => Numbering::OnePerGroup,
            Some(_) => Numbering::HostByHost,
        }
    }

    /// Whether ranks cannot be given to hosts before their [`Counts`] are known.
    pub fn needs_counts(&self) -> bool {
        let is_below_host = self.spread.is_some_and(|level| level != Level::Host);
        is_below_host && (self.per_group.is_some() || self.mapper == Mapper::Span)
            || self.numbering() == Numbering::OnePerGroup
    }

    pub fn counts(&self, machine: &Machine) -> Result<Counts> {
        let machine = self.confine(machine)?;
        let count = |level: Option<Level>| machine.groups(level.unwrap_or(Level::Host)).len();
        Ok(Counts {
            mapped: count(self.spread),
            ranked: count(self.ranked_level()),
            cpus: count(Some(self.cpu())),
        })
    }

    /// What a rank file, a CPU set and `PE=` count.
    pub fn cpu(&self) -> Level {
        if self.counts_threads { Level::Thread } else { Level::Core }
    }

    /// The CPUs of each rank of one host, or `None` if they are not pinned. More ranks than units
    /// wrap around.
    pub fn assign(&self, ranks: usize, whole: &Machine) -> Result<Option<Vec<Cpus>>> {
        let machine = self.confine(whole)?;
        let cycle = |sets: Vec<Cpus>| Ok(Some(sets.into_iter().cycle().take(ranks).collect()));
        let unit = match (&self.binding, self.width, &self.cpu_set) {
            (Some(Binding::Ordered { .. } | Binding::WholeSet), _, None) => {
                bail!("binding to a list of CPUs needs --cpu-list")
            }
            (Some(Binding::Ordered { is_sorted: true }), ..) => {
                return cycle(machine.groups(self.cpu()));
            }
            (Some(Binding::Ordered { .. }), _, Some(set)) => {
                return cycle(set.units(whole, self.cpu())?);
            }
            (Some(Binding::WholeSet | Binding::Level(Level::Host)), _, Some(_))
            | (None, None, Some(_)) => return cycle(machine.groups(Level::Host)),
            (None, None, None) | (Some(Binding::Level(Level::Host)), _, None) => return Ok(None),
            (None, Some(_), _) => self.cpu(),
            (Some(Binding::Level(level)), ..) => *level,
            (Some(Binding::RoundRobin), ..) => {
                return cycle(machine.cpus().into_iter().map(|cpu| [cpu].into()).collect());
            }
            (Some(Binding::Listed(sets)), ..) => {
                let allowed = machine.cpus();
                for cpu in sets.iter().flatten() {
                    ensure!(
                        allowed.contains(cpu),
                        "--bind-to: CPU {cpu} is not among those that pmrun may use"
                    );
                }
                return cycle(sets.clone());
            }
        };
        let spread = match self.spread {
            // A core cannot hold a rank that is several cores wide.
            Some(Level::Core | Level::Thread) if self.width.is_some() => Level::Host,
            spread => spread.unwrap_or(Level::Host),
        };
        let (homes, units) = (machine.groups(spread), machine.groups(unit));
        let (batch, width) = (self.per_group.unwrap_or(1), self.width.unwrap_or(1));
        let place = |rank: usize| {
            let home = &homes[rank / batch % homes.len()];
            let turn = rank / (batch * homes.len()) * batch + rank % batch;
            let near: Vec<_> = units.iter().filter(|unit| !unit.is_disjoint(home)).collect();
            (0..width.min(near.len()))
                .flat_map(|nth| near[(turn * width + nth) % near.len()])
                .copied()
                .collect()
        };
        Ok(Some(self.in_rank_order((0..ranks).map(place).collect(), &machine)))
    }

    fn in_rank_order(&self, mut places: Vec<Cpus>, machine: &Machine) -> Vec<Cpus> {
        let position = |groups: &[Cpus], place: &Cpus| {
            groups.iter().position(|group| !group.is_disjoint(place)).unwrap_or(0)
        };
        if let Some(Ranking::Fill) = self.ranking {
            let threads = machine.groups(Level::Thread);
            places.sort_by_cached_key(|place| position(&threads, place));
        } else if let Some(level) = self.ranked_level() {
            let groups = machine.groups(level);
            let mut taken = vec![0; groups.len()];
            let turn = |place: Cpus| {
                let group = position(&groups, &place);
                taken[group] += 1;
                (taken[group], group, place)
            };
            let mut turns: Vec<_> = places.into_iter().map(turn).collect();
            turns.sort();
            places = turns.into_iter().map(|(.., place)| place).collect();
        }
        places
    }

    fn ranked_level(&self) -> Option<Level> {
        match self.ranking? {
            Ranking::Level(level) => Some(level),
            Ranking::Span(level) => level.or(self.spread),
            _ => None,
        }
    }

    fn confine(&self, machine: &Machine) -> Result<Machine> {
        Ok(match &self.cpu_set {
            Some(set) => machine.within(&set.resolve(machine, self.cpu()).context("--cpu-set")?),
            None => machine.clone(),
        })
    }
}

/// A number of ranks or cores. MPI counts in a C `int`.
pub fn count(text: &str) -> Result<usize> {
    let number = text.trim().parse::<i32>().ok().filter(|&number| number > 0);
    Ok(number.with_context(|| format!("'{text}' is not a positive whole number"))? as usize)
}

fn level(name: Option<&str>) -> Result<Level> {
    let name = name.unwrap_or_default();
    Level::named(name).with_context(|| format!("'{name}' is not one of {LEVELS}"))
}

#[cfg(test)]
mod tests {
    use super::super::options::tests::parsed;
    use super::*;

    /// The CPUs of each rank, in hexadecimal.
    fn placed(machine: &Machine, flags: &str, ranks: usize) -> String {
        let placement = parsed(&format!("{flags} x")).unwrap().placement;
        let digits = |cpus: &Cpus| cpus.iter().map(|cpu| format!("{cpu:x}")).collect::<String>();
        match placement.assign(ranks, machine) {
            Ok(sets) => sets.iter().flatten().map(digits).collect::<Vec<_>>().join(" "),
            Err(error) => format!("{error:#}"),
        }
    }

    #[test]
    fn ranks_are_dealt_as_the_other_launchers_deal_them() {
        let machine = Machine::regular(2, 4, 1);
        for (flags, ranks, expected) in [
            ("--map-by socket", 2, ""),
            ("--bind-to none --map-by slot:PE=2", 2, ""),
            ("--bind-to core --map-by :OVERSUBSCRIBE", 10, "0 1 2 3 4 5 6 7 0 1"),
            ("--bind-to core --map-by socket", 4, "0 4 1 5"),
            ("--bind-to socket --map-by core", 5, "0123 0123 0123 0123 4567"),
            ("--map-by socket:PE=2", 3, "01 45 23"),
            ("--bind-to core:2 --map-by core", 2, "01 23"),
            ("--cpus-per-proc 3", 2, "012 345"),
            ("--bind-to core --map-by ppr:2:socket", 5, "0 1 4 5 2"),
            ("--bind-to user:3+5,0-1", 3, "35 01 35"),
            ("-npersocket 2", 3, "0123 0123 4567"),
            ("--bind-to core --map-by socket --rank-by core", 4, "0 1 4 5"),
            ("--bind-to core --map-by ppr:2:socket --rank-by socket", 4, "0 4 1 5"),
            ("--cpu-set 1,3-4", 2, "134 134"),
            ("--cpu-set 1,3-4 --bind-to core", 4, "1 3 4 1"),
            ("--cpu-list 5,0,2 --bind-to cpu-list:ordered", 3, "0 2 5"),
            ("--map-by PE-LIST=5,0:ORDERED", 2, "5 0"),
            ("--cpu-set 8", 1, "--cpu-set: there is no core 8 among the 8 that pmrun may use"),
        ] {
            assert_eq!(placed(&machine, flags, ranks), expected, "{flags}");
        }
    }

    #[test]
    fn hardware_threads_are_counted_core_by_core() {
        let machine = Machine::regular(2, 2, 2);
        for (flags, expected) in [
            ("--bind-to hwthread", "0 4 1"),
            ("--bind-to rr", "0 1 2"),
            ("--map-by slot:PE=2", "0145 2367 0145"),
            ("--map-by slot:PE=2 --use-hwthread-cpus", "04 15 26"),
            ("--map-by slot:HWTCPUS:PE=1", "0 4 1"),
            ("--cpu-set 1", "15 15 15"),
            ("--cpu-set 1 --use-hwthread-cpus", "4 4 4"),
        ] {
            assert_eq!(placed(&machine, flags, 3), expected, "{flags}");
        }
    }
}
