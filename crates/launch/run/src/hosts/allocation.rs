//! The hosts that a batch system has given the job, from the variables that it sets.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::list::{self, Entry};
use super::slurm;
use pmrt_system::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BatchSystem {
    Slurm,
    Pbs,
    Lsf,
    Sge,
    LoadLeveler,
    Cobalt,
}

/// By their names for `-rmk`, in the order in which they are looked for.
const SYSTEMS: [(&str, BatchSystem); 6] = [
    ("slurm", BatchSystem::Slurm),
    ("lsf", BatchSystem::Lsf),
    ("sge", BatchSystem::Sge),
    ("pbs", BatchSystem::Pbs),
    ("ll", BatchSystem::LoadLeveler),
    ("cobalt", BatchSystem::Cobalt),
];

/// Whose allocation counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Source {
    #[default]
    Any,
    None,
    Only(BatchSystem),
}

impl Source {
    pub fn named(name: &str) -> Result<Source> {
        match SYSTEMS.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)) {
            Some(&(_, system)) => Ok(Source::Only(system)),
            None if name.eq_ignore_ascii_case("user") => Ok(Source::None),
            None => bail!("'{name}' is not one of user, slurm, pbs, lsf, sge, ll and cobalt"),
        }
    }

    /// The batch system that this process runs under.
    pub fn find(self) -> Option<BatchSystem> {
        let mut present = SYSTEMS.map(|(_, system)| system).into_iter().filter(|s| s.is_present());
        present.find(|&system| self == Source::Any || self == Source::Only(system))
    }

    /// Empty outside an allocation.
    pub fn hosts(self) -> Result<Vec<Entry>> {
        let Some(system) = self.find() else {
            if let Source::Only(system) = self {
                bail!("-rmk: there is no such allocation; {} is not set", system.variables()[0]);
            }
            return Ok(Vec::new());
        };
        if self == Source::Any && system != BatchSystem::Slurm && is_one_of_many_ranks() {
            return Ok(Vec::new());
        }
        let set = system.variables().iter().find_map(|&name| Some((name, variable(name)?)));
        let (name, value) = set.context("the allocation has gone")?;
        log::debug!(target: "launch", "the allocation is {system:?}'s, from {name}={value}");
        match name {
            _ if system == BatchSystem::Slurm => return slurm::allocation(),
            "LSB_MCPU_HOSTS" => parse_pairs(&value),
            "LSB_HOSTS" => list::parse_flag(&value),
            "PE_HOSTFILE" => text::read(Path::new(&value), "host file", list::LONGEST_FILE_IN_MIB)
                .and_then(|text| parse_grid_engine(&text)),
            _ => list::read_file(Path::new(&value)),
        }
        .context(name)
    }
}

impl BatchSystem {
    /// Any of them describes the allocation.
    fn variables(self) -> &'static [&'static str] {
        match self {
            BatchSystem::Slurm => &["SLURM_JOB_ID"],
            BatchSystem::Pbs => &["PBS_NODEFILE"],
            BatchSystem::Lsf => &["LSB_MCPU_HOSTS", "LSB_DJOB_HOSTFILE", "LSB_HOSTS"],
            BatchSystem::Sge => &["PE_HOSTFILE"],
            BatchSystem::LoadLeveler => &["LOADL_HOSTFILE"],
            BatchSystem::Cobalt => &["COBALT_NODEFILE"],
        }
    }

    fn is_present(self) -> bool {
        match self {
            BatchSystem::Slurm => slurm::is_in_allocation(),
            _ => self.variables().iter().any(|name| variable(name).is_some()),
        }
    }
}

/// The ranks of a job inherit the variables that gave it its hosts. A pmrun in each of them is meant
/// to work by itself.
pub fn is_one_of_many_ranks() -> bool {
    variable("PMI_SIZE").is_some_and(|size| size != "1")
}

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Reads LSF's `a 4 b 2`.
fn parse_pairs(text: &str) -> Result<Vec<Entry>> {
    let words: Vec<_> = text.split_whitespace().collect();
    let (pairs, rest) = words.as_chunks();
    ensure!(
        rest.is_empty() && !pairs.is_empty(),
        "'{}' is not like 'a 4 b 2'",
        text.escape_debug()
    );
    let entry = |&[name, slots]: &[&str; 2]| {
        let (name, slots) = (list::host_name(name)?, Some(list::slots(slots)?));
        Ok(Entry { name, slots, ..Entry::default() })
    };
    pairs.iter().map(entry).collect()
}

/// A line has a host, its slots, a queue and a range of processors.
fn parse_grid_engine(text: &str) -> Result<Vec<Entry>> {
    let start = |line: &str| line.split_whitespace().take(2).collect::<Vec<_>>().join(" ");
    let read = |(number, line)| parse_pairs(&start(line)).with_context(|| format!("line {number}"));
    let entries = text::uncommented_lines(text).map(read).collect::<Result<Vec<_>>>()?.concat();
    ensure!(!entries.is_empty(), "the file names no host");
    Ok(entries)
}
