//! Settles, before anything starts, what each rank runs and with what, so that a mistake is reported once.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::unistd::{AccessFlags, access};
use pmrt_job::JobBlock;

use super::failure::Failure;
use super::hosts::Layout;
use super::options::{self, Options, Program, Readers};
use pmrt_system::topology::{self, Cpus, Machine};

pub struct Plan {
    /// In the order of `Options::programs`.
    pub programs: Vec<Executable>,
    /// In rank order.
    pub ranks: Vec<RankPlan>,
    pub host_names: Vec<String>,
    /// The ranks of this host.
    pub local: Vec<usize>,
    /// How many CPUs the job can keep busy here.
    pub cpus: usize,
    pub timeout: Option<Duration>,
    /// For the jobs that the ranks of this host spawn.
    pub legacy: Vec<options::Variable>,
}

#[derive(Default)]
pub struct Executable {
    pub path: PathBuf,
    pub directory: Option<PathBuf>,
}

pub struct RankPlan {
    /// An index into `Plan::programs`.
    pub program: usize,
    pub host: usize,
    pub cpus: Option<Cpus>,
}

impl Plan {
    /// The plan of host number `host`. Only what runs there is looked for.
    pub fn new(options: &Options, layout: &Layout, host: usize) -> Result<Plan, Failure> {
        let mut plan = place_ranks(options, layout, host).map_err(Failure::Usage)?;
        let find = |(program, hosts): (&Program, &Vec<usize>)| match hosts.contains(&host) {
            true => locate(program, options),
            false => Ok(Executable::default()),
        };
        plan.programs =
            options.programs.iter().zip(&layout.programs).map(find).collect::<Result<_, _>>()?;
        Ok(plan)
    }

    /// Of a job that another launcher has started.
    pub fn of_block(block: &JobBlock, cpus: usize) -> Plan {
        let table = block.address_table();
        let host = |rank: usize| table.map_or(0, |table| table.ranks[rank].host);
        let names = table.map(|table| table.hosts.iter().map(|host| host.name.clone()).collect());
        Plan {
            programs: vec![Executable::default()],
            ranks: (0..block.size())
                .map(|rank| RankPlan { program: 0, host: host(rank), cpus: None })
                .collect(),
            host_names: names.unwrap_or_else(|| vec![String::new()]),
            local: block.local_ranks().into(),
            cpus,
            timeout: None,
            legacy: Vec::new(),
        }
    }

    /// The text of `--report-bindings`.
    pub fn bindings(&self) -> String {
        let line = |&rank: &usize| match &self.ranks[rank].cpus {
            Some(cpus) => {
                let numbers: Vec<_> = cpus.iter().map(usize::to_string).collect();
                format!("pmrun: rank {rank} is bound to CPU {}\n", numbers.join(","))
            }
            None => format!("pmrun: rank {rank} is not bound\n"),
        };
        self.local.iter().map(line).collect()
    }
}

fn place_ranks(options: &Options, layout: &Layout, host: usize) -> Result<Plan> {
    pmrt_base::settings::check()?;
    let mut cpus = topology::usable_cpus();
    let seats = layout.programs.iter().enumerate().flat_map(|(program, hosts)| {
        hosts.iter().map(move |&host| RankPlan { program, host, cpus: None })
    });
    let mut ranks: Vec<RankPlan> = seats.collect();
    let size = ranks.len();
    let local: Vec<usize> = (0..size).filter(|&rank| ranks[rank].host == host).collect();
    if let Readers::One(rank) = options.stdin {
        ensure!(rank < size, "--stdin: there is no rank {rank} in a job of {size}");
    }

    let pins = pin(options, layout, host, &local)?;
    if !pins.is_empty() && pins.iter().all(Option::is_some) {
        cpus = cpus.min(pins.iter().flatten().flatten().copied().collect::<Cpus>().len());
    }
    log::debug!(target: "launch", "ranks {local:?} share {cpus} CPUs, and are pinned to {pins:?}");
    for (&rank, pin) in local.iter().zip(pins) {
        ranks[rank].cpus = pin;
    }

    let timeout = match (options.timeout, std::env::var("MPIEXEC_TIMEOUT")) {
        (None, Ok(text)) if !text.is_empty() => {
            Some(options::seconds(&text).context("MPIEXEC_TIMEOUT")?)
        }
        (timeout, _) => timeout,
    };
    Ok(Plan {
        programs: Vec::new(),
        ranks,
        host_names: layout.hosts.iter().map(|host| host.name.clone()).collect(),
        local,
        cpus,
        timeout: timeout.filter(|time| !time.is_zero()),
        legacy: layout.universe.variables(&layout.hosts[host].name).into(),
    })
}

/// The CPUs of each of the `local` ranks. Empty if none is pinned.
fn pin(
    options: &Options,
    layout: &Layout,
    host: usize,
    local: &[usize],
) -> Result<Vec<Option<Cpus>>> {
    if local.is_empty() {
        return Ok(Vec::new());
    }
    let (machine, mut placement) = (Machine::here(), options.placement.clone());
    if !layout.cpus.is_empty() {
        let of_rank = |&rank: &usize| {
            let cpus =
                layout.cpus[rank].as_ref().map(|list| list.resolve(&machine, placement.cpu()));
            cpus.transpose().with_context(|| format!("rank {rank} of the rank file"))
        };
        return local.iter().map(of_rank).collect();
    }
    layout.hosts[host].binding.iter().try_for_each(|binding| placement.bind_to(binding))?;
    Ok(placement.assign(local.len(), &machine)?.into_iter().flatten().map(Some).collect())
}

/// Looks for the program as a shell would, and then in the working directory, as the other launchers do.
fn locate(program: &Program, options: &Options) -> Result<Executable, Failure> {
    let directory = program.directory.as_deref().or(options.directory.as_deref());
    let directory = directory.map(enterable).transpose().map_err(Failure::Usage)?;
    let name = Path::new(&program.command[0]);
    let mut places = Vec::new();
    if !name.as_os_str().as_encoded_bytes().contains(&b'/') {
        let assigned = options.variables_of(program).rfind(|(name, _)| name == "PATH");
        let path = assigned.map(|(_, path)| path.clone()).or_else(|| std::env::var_os("PATH"));
        let lists = [
            program.search_path.as_deref(),
            options.search_path.as_deref(),
            Some(path.as_deref().unwrap_or(OsStr::new("/usr/bin:/bin"))),
        ];
        places.extend(lists.into_iter().flatten().flat_map(std::env::split_paths));
    }
    places.extend(directory.clone());
    places.push(".".into());

    let mut unusable = None;
    for path in places.iter().map(|place| place.join(name)) {
        let Ok(metadata) = path.metadata() else { continue };
        if metadata.is_dir() {
            unusable.get_or_insert("it is a directory");
        } else if access(&path, AccessFlags::X_OK).is_err() {
            unusable.get_or_insert("it is not executable");
        } else {
            return Ok(Executable { path: std::path::absolute(&path).unwrap_or(path), directory });
        }
    }
    Err(match unusable {
        Some(why) => Failure::NotExecutable { program: name.into(), why: why.into() },
        None => Failure::NotFound { program: name.into() },
    })
}

fn enterable(directory: &Path) -> Result<PathBuf> {
    let context = || format!("cannot use '{}' as the working directory", directory.display());
    directory.join(".").metadata().with_context(context)?;
    directory.canonicalize().with_context(context)
}
