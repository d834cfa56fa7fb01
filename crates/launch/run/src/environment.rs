//! The environment of a rank: pmrun's own, the user's assignments, and who the rank is.

mod balance;
pub mod edits;
pub mod forwarding;
pub mod profiler;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use pmrt_job::JobBlock;
use pmrt_sched_protocol::Balance;

use super::options::{Options, Variable};
use super::plan::Plan;
use pmrt_system::tree::Tree;

/// The loader module, relative to the directory of the libraries. The module knows this too.
const AUDIT_MODULE: &str = "pmrt/audit.so";
/// glibc silently skips an entry of LD_AUDIT that is longer.
const LONGEST_AUDIT_ENTRY: usize = 254;
/// Tells the module to leave a program its own MPI.
const KEEP_VARIABLE: &str = "PMRT_KEEP_MPI";
/// They lead to a launcher around this one.
const OUTER_LAUNCHER: [&str; 4] = ["PMI_FD", "PMI_PORT", "PMI_ID", "OMPI_COMMAND"];
const RANK_VARIABLES: [&str; 2] = ["PMI_RANK", "OMPI_COMM_WORLD_RANK"];
const LOCAL_RANK_VARIABLES: [&str; 3] =
    ["MPI_LOCALRANKID", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_NODE_RANK"];
const SIZE_VARIABLES: [&str; 2] = ["PMI_SIZE", "OMPI_COMM_WORLD_SIZE"];
const LOCAL_SIZE_VARIABLES: [&str; 2] = ["MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE"];

/// The name under which ranks find the loader module, valid while this lives.
pub struct LoaderModule {
    path: PathBuf,
    _directory: Option<File>,
}

impl LoaderModule {
    pub fn find(tree: &Tree) -> Result<LoaderModule> {
        let path = tree.lib().join(AUDIT_MODULE);
        path.metadata()
            .with_context(|| format!("the installation is incomplete: {}", path.display()))?;
        let bytes = path.as_os_str().as_bytes();
        if bytes.len() <= LONGEST_AUDIT_ENTRY && !bytes.contains(&b':') && !bytes.contains(&b'$') {
            return Ok(LoaderModule { path, _directory: None });
        }
        // The loader would misread this path, so it gets another that leads to the same place.
        let directory = File::open(tree.lib()).with_context(|| tree.lib().display().to_string())?;
        let path =
            format!("/proc/{}/fd/{}/{AUDIT_MODULE}", std::process::id(), directory.as_raw_fd());
        Ok(LoaderModule { path: path.into(), _directory: Some(directory) })
    }

    /// Names the module to the loader, and makes up for its side effects.
    fn add_to(&self, variables: &mut BTreeMap<OsString, OsString>, keep_mpi: bool) {
        let modules = self.added_to(variables.get(OsStr::new("LD_AUDIT")));
        variables.insert("LD_AUDIT".into(), modules);
        variables.remove(OsStr::new(KEEP_VARIABLE));
        variables.extend(keep_mpi.then(|| (KEEP_VARIABLE.into(), "1".into())));
        // The clean-up that valgrind has glibc do at exit would make invalid frees.
        let theirs = variables.remove(OsStr::new("VALGRIND_OPTS"));
        let all: Vec<_> = ["--run-libc-freeres=no".into()].into_iter().chain(theirs).collect();
        variables.insert("VALGRIND_OPTS".into(), all.join(OsStr::new(" ")));
    }

    /// LD_AUDIT without the module of a pmrun around this one, and with this one last.
    fn added_to(&self, modules: Option<&OsString>) -> OsString {
        let entries = modules.iter().flat_map(|list| list.as_bytes().split(|&byte| byte == b':'));
        let others =
            entries.filter(|entry| !entry.is_empty() && !entry.ends_with(AUDIT_MODULE.as_bytes()));
        others
            .map(OsStr::from_bytes)
            .chain([self.path.as_os_str()])
            .collect::<Vec<_>>()
            .join(OsStr::new(":"))
    }
}

/// What all ranks of the `index`th program share.
pub fn of_program(
    index: usize,
    options: &Options,
    plan: &Plan,
    module: &LoaderModule,
) -> Result<BTreeMap<OsString, OsString>> {
    let mut variables: BTreeMap<_, _> = std::env::vars_os().collect();
    let (program, directory) = (&options.programs[index], &plan.programs[index].directory);
    variables.extend(options.variables_of(program).cloned());
    options.edits.iter().for_each(|edit| edit.apply(&mut variables));
    variables.retain(|name, _| !OUTER_LAUNCHER.iter().any(|outer| name == outer));
    variables.extend(directory.iter().map(|directory| ("PWD".into(), directory.into())));
    if options.profile {
        let present = |name: &str| variables.get(OsStr::new(name)).cloned();
        variables.extend(profiler::variables(None, present)?);
    }

    if pmrt_base::settings::FAULT_TOLERANCE.is_on() && !options.keep_mpi {
        // Of the two modules in mpi4py's wheels, only Open MPI's has the calls of ULFM.
        variables.entry("MPI4PY_MPIABI".into()).or_insert("openmpi".into());
    }

    let mut seats = plan.local.iter().map(|&rank| &plan.ranks[rank]);
    let share = seats.find(|seat| seat.program == index).and_then(|seat| seat.cpus.as_ref());
    let fair = plan.cpus / plan.local.len().max(1);
    let threads = share.map_or(usize::MAX, |cpus| cpus.len()).min(fair).max(1);
    variables.remove(OsStr::new(Balance::VARIABLE));
    if let Some(policy) = options.terms.balance {
        balance::prepare(&mut variables, policy, plan, threads)?;
    }
    variables.entry("OMP_NUM_THREADS".into()).or_insert_with(|| threads.to_string().into());
    // Python buffers a pipe, and would lose the buffer when another rank's failure ends it.
    variables.entry("PYTHONUNBUFFERED".into()).or_insert_with(|| "1".into());
    module.add_to(&mut variables, options.keep_mpi);
    variables.insert("MPI_APPNUM".into(), program.number.unwrap_or(index).to_string().into());
    variables.extend(plan.legacy.iter().cloned());
    for (names, size) in
        [(SIZE_VARIABLES, plan.ranks.len()), (LOCAL_SIZE_VARIABLES, plan.local.len())]
    {
        variables.extend(names.map(|name| (name.into(), size.to_string().into())));
    }
    Ok(variables)
}

/// Where the rank finds its job, and its number under the names that the other launchers give it.
/// `nth` is its place among the ranks of this host.
pub fn of_rank(rank: usize, nth: usize, block: &JobBlock) -> Vec<Variable> {
    let numbered = RANK_VARIABLES.map(|name| (name, rank.to_string()));
    block
        .environment(rank)
        .into_iter()
        .chain(numbered)
        .chain(LOCAL_RANK_VARIABLES.map(|name| (name, nth.to_string())))
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}
