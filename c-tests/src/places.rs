//! Where the sources, the staged tree and outside software are.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

static OTHER_TREE: Mutex<Option<PathBuf>> = Mutex::new(None);

/// Runs `work` with another install tree in the place of the staged one, for all threads.
pub fn with_tree<T>(tree: &Path, work: impl FnOnce() -> T) -> T {
    *OTHER_TREE.lock().unwrap() = Some(tree.into());
    let outcome = work();
    *OTHER_TREE.lock().unwrap() = None;
    outcome
}

/// A path below the root of the repository.
pub fn repository(path: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path.as_ref())
}

/// The staged install tree. `TEST_TREE` names one that was built for another machine.
pub fn tree() -> PathBuf {
    env::var_os("TEST_TREE").map_or_else(|| repository("build"), PathBuf::from)
}

/// A path in the staged install tree, such as `bin/pmrun`.
#[track_caller]
pub fn staged(path: &str) -> PathBuf {
    let path = OTHER_TREE.lock().unwrap().clone().unwrap_or_else(tree).join(path);
    assert!(path.exists(), "{} is missing: run `make` first", path.display());
    path
}

/// A path below the directory that `suites/install` fills with outside software.
pub fn cache(path: &str) -> PathBuf {
    let home = || Path::new(&env::var_os("HOME").unwrap_or_default()).join(".cache");
    env::var_os("XDG_CACHE_HOME").map_or_else(home, PathBuf::from).join("pmrt").join(path)
}

/// Where Debian's scalapack-mpi-test has its programs for `mpich` or `openmpi`.
pub fn scalapack_tests(mpi: &str) -> PathBuf {
    format!("/usr/lib/{}-linux-gnu/scalapack/{mpi}-tests", env::consts::ARCH).into()
}

/// Finds an outside program, given by name or by path.
pub fn locate(program: impl AsRef<Path>) -> Option<PathBuf> {
    let search = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&search).map(|dir| dir.join(&program)).find(|path| path.exists())
}
