//! The variables that preload the profiler.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use pmrt_base::settings::PROFILE;

use pmrt_system::tree::Tree;

const LIBRARY: &str = "libpmrt-profiler.so";
const DEFAULT_PREFIX: &str = "pmrt-profile";

/// What to set, given the `present` variables, so that processes are profiled.
pub fn variables(
    prefix: Option<OsString>,
    present: impl Fn(&str) -> Option<OsString>,
) -> Result<Vec<(OsString, OsString)>> {
    let present = |name: &str| present(name).filter(|value| !value.is_empty());
    let prefix = prefix.or_else(|| present(PROFILE.name)).unwrap_or(DEFAULT_PREFIX.into());
    let prefix = std::path::absolute(prefix).context("cannot place the profile")?;
    let directory = Tree::locate()?.lib();
    let library = directory.join(LIBRARY);
    ensure!(library.exists(), "the installation is incomplete: {} is missing", library.display());
    let has = |byte| directory.as_os_str().as_bytes().contains(&byte);
    ensure!(!has(b':'), "cannot preload {}, whose path has a colon", library.display());
    // Last, since a sanitizer's runtime insists on being first.
    let appended = |name: &str, entry: PathBuf| {
        let entries: Vec<_> = present(name).into_iter().chain([entry.into()]).collect();
        (name.into(), entries.join(OsStr::new(":")))
    };
    let mut variables = vec![(PROFILE.name.into(), prefix.into())];
    if has(b' ') {
        // A space separates the entries of LD_PRELOAD, but not those of the search path.
        variables.push(appended("LD_PRELOAD", LIBRARY.into()));
        variables.push(appended("LD_LIBRARY_PATH", directory));
    } else {
        variables.push(appended("LD_PRELOAD", library));
    }
    Ok(variables)
}
