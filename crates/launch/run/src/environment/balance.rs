//! What `--balance` adds to the environment of a rank.
//!
//! Its libraries are preloaded, since a loader module does not see the calls of a program that was
//! built with `-fno-plt`. A sanitizer can do without being first, since they leave memory and
//! threads alone, and a child that neither forms a team nor calls MPI does not notice them.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use anyhow::{Result, ensure};
use pmrt_sched_protocol::Balance;

use crate::plan::Plan;
use pmrt_daemon::queue::declared_cpus;
use pmrt_system::tree::Tree;

type Variables = BTreeMap<OsString, OsString>;

const TEAMS: &str = "libpmrt-openmp.so";
const DETECTOR: &str = "libpmrt-profiler.so";
/// By default libomp's idle workers spin for 200 ms, also when their process has lost their CPUs.
const SPINS: &[(&str, &str)] = &[("KMP_BLOCKTIME", "10")];
/// A loan lasts milliseconds, and the idle workers of both sides are in its way.
const LENDING_SPINS: &[(&str, &str)] = &[("GOMP_SPINCOUNT", "10000"), ("KMP_BLOCKTIME", "1")];

pub fn prepare(variables: &mut Variables, policy: Balance, plan: &Plan) -> Result<()> {
    variables.insert(Balance::VARIABLE.into(), policy.name().into());
    // A team never exceeds this, so it is all that a rank could ever be given.
    let most = || declared_cpus().unwrap_or(plan.cpus).to_string().into();
    variables.entry("OMP_NUM_THREADS".into()).or_insert_with(most);
    if !variables.contains_key(OsStr::new("OMP_WAIT_POLICY")) {
        for &(name, value) in if policy == Balance::Lend { LENDING_SPINS } else { SPINS } {
            variables.entry(name.into()).or_insert(value.into());
        }
    }
    preload(variables, TEAMS)?;
    if policy == Balance::Dpb {
        preload(variables, DETECTOR)?;
    }
    append(variables, "ASAN_OPTIONS", "verify_asan_link_order=0".as_ref());
    Ok(())
}

fn preload(variables: &mut Variables, name: &str) -> Result<()> {
    let directory = Tree::locate()?.lib();
    let library = directory.join(name);
    ensure!(library.exists(), "the installation is incomplete: {} is missing", library.display());
    let has = |byte| directory.as_os_str().as_bytes().contains(&byte);
    ensure!(!has(b':'), "cannot preload {}, whose path has a colon", library.display());
    if has(b' ') {
        // A space separates the entries of LD_PRELOAD, but not those of the search path.
        append(variables, "LD_LIBRARY_PATH", directory.as_os_str());
    }
    append(variables, "LD_PRELOAD", if has(b' ') { name.as_ref() } else { library.as_os_str() });
    Ok(())
}

/// Adds an entry to a list with colons, unless it is there.
fn append(variables: &mut Variables, name: &str, entry: &OsStr) {
    let list = variables.entry(name.into()).or_default();
    if !list.as_bytes().split(|&byte| byte == b':').any(|present| present == entry.as_bytes()) {
        list.push(if list.is_empty() { "" } else { ":" });
        list.push(entry);
    }
}
