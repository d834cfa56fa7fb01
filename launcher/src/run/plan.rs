//! Settles, before anything starts, what each rank runs and with what, so that a mistake is reported once.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use nix::unistd::{AccessFlags, access, gethostname};
use pmrt_control::block::MAX_RANKS;

use super::failure::Failure;
use super::options::{self, Host, Options, Program, Readers};
use super::topology::{self, Cpus};

pub struct Plan {
    /// In the order of `Options::programs`.
    pub programs: Vec<Executable>,
    /// In rank order.
    pub ranks: Vec<Seat>,
    /// How many CPUs the job can keep busy.
    pub cpus: usize,
    pub timeout: Option<Duration>,
}

pub struct Executable {
    pub path: PathBuf,
    pub directory: Option<PathBuf>,
}

pub struct Seat {
    /// An index into `Plan::programs`.
    pub program: usize,
    pub cpus: Option<Cpus>,
}

impl Plan {
    pub fn new(options: &Options) -> Result<Plan, Failure> {
        let mut plan = seat_ranks(options).map_err(Failure::Usage)?;
        plan.programs = options
            .programs
            .iter()
            .map(|program| locate(program, options))
            .collect::<Result<_, _>>()?;
        Ok(plan)
    }

    /// The text of `--report-bindings`.
    pub fn bindings(&self) -> String {
        let line = |(rank, seat): (usize, &Seat)| match &seat.cpus {
            Some(cpus) => {
                let numbers: Vec<_> = cpus.iter().map(usize::to_string).collect();
                format!("pmrun: rank {rank} is bound to CPU {}\n", numbers.join(","))
            }
            None => format!("pmrun: rank {rank} is not bound\n"),
        };
        self.ranks.iter().enumerate().map(line).collect()
    }
}

fn seat_ranks(options: &Options) -> Result<Plan> {
    pmrt_control::settings::check()?;
    options.hosts.iter().try_for_each(require_local)?;
    let mut cpus = topology::usable_cpus();
    let default = || match options.programs.len() {
        1 => {
            let slots = options
                .hosts
                .iter()
                .map(|host| host.slots.unwrap_or(1))
                .reduce(|all, more| all + more);
            options
                .ranks_per_host
                .or(options.placement.ranks(topology::groups))
                .or(slots)
                .unwrap_or(cpus)
        }
        _ => 1,
    };
    let counts: Vec<usize> =
        options.programs.iter().map(|program| program.ranks.unwrap_or_else(default)).collect();
    let size = counts.iter().sum();
    ensure!(size <= MAX_RANKS, "{size} ranks are more than the {MAX_RANKS} that one host can take");
    if let Readers::One(rank) = options.stdin {
        ensure!(rank < size, "--stdin: there is no rank {rank} in a job of {size}");
    }

    let pins = options.placement.assign(size, topology::groups)?;
    if let Some(pins) = &pins {
        cpus = cpus.min(pins.iter().flatten().collect::<std::collections::BTreeSet<_>>().len());
    }
    let mut pins = pins.into_iter().flatten();
    let programs =
        counts.iter().enumerate().flat_map(|(program, &count)| std::iter::repeat_n(program, count));
    let ranks = programs.map(|program| Seat { program, cpus: pins.next() }).collect();

    let timeout = match (options.timeout, std::env::var("MPIEXEC_TIMEOUT")) {
        (None, Ok(text)) if !text.is_empty() => {
            Some(options::seconds(&text).context("MPIEXEC_TIMEOUT")?)
        }
        (timeout, _) => timeout,
    };
    Ok(Plan { programs: Vec::new(), ranks, cpus, timeout: timeout.filter(|time| !time.is_zero()) })
}

/// Compares names only, since a job on one host must not wait for a resolver.
fn require_local(Host { name, .. }: &Host) -> Result<()> {
    let short = |name: &str| name.split('.').next().unwrap_or_default().to_lowercase();
    let own = short(&gethostname().unwrap_or_default().to_string_lossy());
    let loopback = name.parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback());
    if !loopback && short(name) != "localhost" && short(name) != own {
        bail!("'{name}' is not this host, and this release runs a job on one host");
    }
    Ok(())
}

/// Looks for the program as a shell would, and then in the working directory, as the other launchers do.
fn locate(program: &Program, options: &Options) -> Result<Executable, Failure> {
    let directory =
        program.directory.as_deref().map(enterable).transpose().map_err(Failure::Usage)?;
    let name = Path::new(&program.command[0]);
    let mut places = Vec::new();
    if !name.as_os_str().as_encoded_bytes().contains(&b'/') {
        let assigned =
            options.variables.iter().chain(&program.variables).rfind(|(name, _)| name == "PATH");
        let path = assigned.map(|(_, path)| path.clone()).or_else(|| std::env::var_os("PATH"));
        let lists = [
            program.search_path.as_deref(),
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
