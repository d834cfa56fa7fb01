//! What `--balance` adds to the environment of a rank.
//!
//! Its libraries are preloaded, since a loader module does not see the calls of a program that was
//! built with `-fno-plt`. A sanitizer can do without being first, since they leave memory and
//! threads alone, and a child that neither forms a team nor calls MPI does not notice them.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use pmrt_sched_protocol::Balance;

use crate::plan::Plan;
use pmrt_daemon::queue::declared_cpus;
use pmrt_system::tree::Tree;

type Variables = BTreeMap<OsString, OsString>;

const TEAMS: &str = "libpmrt-openmp.so";
const DETECTOR: &str = "libpmrt-profiler.so";
/// How long libgomp's idle workers spin under `lend`. A borrowed one keeps its lender waiting that long,
/// but if it were less than a wake-up takes, one thread's sleep would lead to the next one's.
const LENDING_SPIN: Duration = Duration::from_micros(100);
/// OpenBLAS, BLIS and MKL fall back on `OMP_NUM_THREADS`, with pools that would not follow the
/// allocation. Each has the first of its variables set, unless the user has set one.
const POOLS: [&[&str]; 3] = [
    &["OPENBLAS_NUM_THREADS", "GOTO_NUM_THREADS", "OPENBLAS_DEFAULT_NUM_THREADS"],
    &["BLIS_NUM_THREADS"],
    &["MKL_NUM_THREADS"],
];

/// `share` is how many threads a rank gets without the flag.
pub fn prepare(
    variables: &mut Variables,
    policy: Balance,
    plan: &Plan,
    share: usize,
) -> Result<()> {
    variables.insert(Balance::VARIABLE.into(), policy.name().into());
    // A team never exceeds this, so it is all that a rank could ever be given.
    let most = || declared_cpus().unwrap_or(plan.cpus).to_string().into();
    let most = variables.entry("OMP_NUM_THREADS".into()).or_insert_with(most);
    let outermost = most.to_str().and_then(|levels| levels.split(',').next()?.trim().parse().ok());
    let pool = share.min(outermost.unwrap_or(share)).max(1);
    for names in POOLS {
        if !names.iter().any(|name| variables.contains_key(OsStr::new(name))) {
            variables.insert(names[0].into(), pool.to_string().into());
        }
    }
    if !variables.contains_key(OsStr::new("OMP_WAIT_POLICY")) {
        // By default libomp's idle workers spin for 200 ms, also when their process has lost their CPUs.
        let milliseconds = if policy == Balance::Lend { "1" } else { "10" };
        variables.entry("KMP_BLOCKTIME".into()).or_insert(milliseconds.into());
        if policy == Balance::Lend {
            let spins = || spins_in(LENDING_SPIN).to_string().into();
            variables.entry("GOMP_SPINCOUNT".into()).or_insert_with(spins);
        }
    }
    preload(variables, TEAMS)?;
    if policy == Balance::Dpb {
        preload(variables, DETECTOR)?;
    }
    append(variables, "ASAN_OPTIONS", "verify_asan_link_order=0".as_ref());
    Ok(())
}

/// libgomp counts turns of a loop. On x86 each has a `pause`, which lasts 10 to 160 cycles by the model.
fn spins_in(time: Duration) -> u128 {
    const TURNS: u128 = 256;
    let turn = || match cfg!(target_arch = "x86_64") {
        true => std::hint::spin_loop(),
        false => std::hint::black_box(()),
    };
    let sample = |_| {
        let start = Instant::now();
        (0..TURNS).for_each(|_| turn());
        start.elapsed().as_nanos()
    };
    let quickest = (0..5).map(sample).fold(u128::MAX, u128::min);
    time.as_nanos() * TURNS / quickest.max(TURNS)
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
