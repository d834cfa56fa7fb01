//! What `mpifort` needs beyond the other wrappers: modules that its compiler can read.
//!
//! A `.mod` file belongs to the compiler that wrote it. The tree has those of the compiler that was
//! there when pmrt was built, if any. For another, they are compiled once into the user's cache.

use std::ffi::OsString;
use std::fs::{self, DirBuilder};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, ensure};

use pmrt_system::tree::Tree;

const MODULES: [&str; 2] = ["mpi.mod", "mpi_f08.mod"];

pub struct Compiler<'a> {
    words: &'a [OsString],
    /// The first line of its `--version`.
    version: String,
}

impl<'a> Compiler<'a> {
    /// `None` if it cannot be run.
    pub fn ask(words: &'a [OsString]) -> Option<Compiler<'a>> {
        let answer = command(words).arg("--version").output().ok()?;
        let version = String::from_utf8_lossy(&answer.stdout).lines().next()?.to_owned();
        Some(Compiler { words, version })
    }

    /// From version 10 on, gfortran refuses two calls with buffers of different types if they have
    /// no interface, as under `mpif.h`.
    pub fn options(&self) -> Option<OsString> {
        (gnu_major(&self.version)? >= 10).then(|| "-fallow-argument-mismatch".into())
    }

    /// The directory of its modules, unless the tree's will do.
    pub fn modules(&self, tree: &Tree) -> Result<Option<PathBuf>> {
        let maker = fs::read_to_string(tree.lib().join("pmrt/modules.compiler"));
        if maker.is_ok_and(|maker| maker.trim_end() == self.version.trim_end())
            && has_modules(&tree.include())
        {
            return Ok(None);
        }
        let source = tree.lib().join("pmrt/modules.f90");
        let text = fs::read(&source)
            .with_context(|| format!("the installation is incomplete: {}", source.display()))?;
        let mut hasher = DefaultHasher::new();
        (&self.version, text).hash(&mut hasher);
        let name = format!("{:016x}", hasher.finish());

        let in_cache = user_cache().and_then(|cache| Place::prepare(cache.join(&name)).ok());
        let place = match in_cache {
            Some(place) => place,
            None => Place::prepare(temporary_cache()?.join(&name))?,
        };
        if let Some(workshop) = &place.workshop {
            self.compile(&source, workshop)?;
            // Each file appears whole, and rivals in a parallel build write the same.
            for module in MODULES {
                fs::rename(workshop.join(module), place.directory.join(module))
                    .with_context(|| format!("'{}' wrote no {module}", self.version))?;
            }
        }
        Ok(Some(place.directory.clone()))
    }

    fn compile(&self, source: &Path, directory: &Path) -> Result<()> {
        let mut words = self.words.to_vec();
        if words[0].as_encoded_bytes().contains(&b'/') {
            words[0] = std::path::absolute(&words[0])?.into();
        }
        let done = command(&words).arg("-c").arg(source).current_dir(directory).output()?;
        let complaints = String::from_utf8_lossy(&done.stderr);
        let first: Vec<_> = complaints.lines().take(8).collect();
        ensure!(
            done.status.success(),
            "'{}' cannot compile {}\n{}",
            self.version,
            source.display(),
            first.join("\n")
        );
        Ok(())
    }
}

/// Runs a link with `-v`. In its `Driving:` line gfortran writes `-l gfortran`. libtool reads that
/// line if it has an `-L`, as ours does, and takes the `-l` for a library. So the space is removed.
pub fn link_verbosely(words: &[OsString]) -> Result<ExitCode> {
    let mut compiler = Command::new(&words[0]);
    let started = compiler.args(&words[1..]).stderr(Stdio::piped()).spawn();
    let mut compiler =
        started.with_context(|| format!("cannot run the compiler '{}'", words[0].display()))?;
    for line in BufReader::new(compiler.stderr.take().expect("it is piped")).split(b'\n') {
        let mut line = line?;
        if line.starts_with(b"Driving: ") {
            line = String::from_utf8_lossy(&line).replace(" -l ", " -l").into_bytes();
        }
        line.push(b'\n');
        io::stderr().write_all(&line)?;
    }
    Ok(compiler.wait()?.code().map_or(ExitCode::FAILURE, |code| ExitCode::from(code as u8)))
}

/// Where one compiler's modules are kept.
struct Place {
    directory: PathBuf,
    /// Where this process makes them, if they are not there.
    workshop: Option<PathBuf>,
}

impl Place {
    fn prepare(directory: PathBuf) -> Result<Place> {
        if has_modules(&directory) {
            return Ok(Place { directory, workshop: None });
        }
        // Hosts and containers may share a home, so a process id alone is not unique.
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let workshop = directory.join(format!("{}-{now}", std::process::id()));
        fs::create_dir_all(&workshop)
            .with_context(|| format!("cannot make {}", workshop.display()))?;
        Ok(Place { directory, workshop: Some(workshop) })
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        if let Some(workshop) = &self.workshop {
            let _ = fs::remove_dir_all(workshop);
        }
    }
}

fn command(words: &[OsString]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).stdin(Stdio::null());
    command
}

/// 12 for `GNU Fortran (Debian 12.2.0-14) 12.2.0`.
fn gnu_major(version: &str) -> Option<u32> {
    version.strip_prefix("GNU Fortran")?.split_once(") ")?.1.split('.').next()?.parse().ok()
}

fn has_modules(directory: &Path) -> bool {
    MODULES.iter().all(|module| directory.join(module).is_file())
}

fn user_cache() -> Option<PathBuf> {
    let directory = |name| std::env::var_os(name).map(PathBuf::from).filter(|p| p.is_absolute());
    let cache = directory("XDG_CACHE_HOME").or_else(|| Some(directory("HOME")?.join(".cache")))?;
    Some(cache.join("pmrt/fortran"))
}

/// For a user whose home cannot be written. Nobody else may be able to put modules there.
fn temporary_cache() -> Result<PathBuf> {
    let user = nix::unistd::geteuid().as_raw();
    let directory = std::path::absolute(std::env::temp_dir().join(format!("pmrt-fortran-{user}")))?;
    let made = DirBuilder::new().mode(0o700).create(&directory);
    let found = fs::symlink_metadata(&directory).map_err(|error| made.err().unwrap_or(error));
    let advice = "set XDG_CACHE_HOME to a directory that you can write";
    let found = found.with_context(|| format!("cannot make {}; {advice}", directory.display()))?;
    ensure!(
        found.is_dir() && found.uid() == user && found.mode() & 0o022 == 0,
        "{} is not yours alone; {advice}",
        directory.display()
    );
    Ok(directory)
}

#[cfg(test)]
mod tests {
    use super::gnu_major;

    #[test]
    fn versions_of_gfortran_are_read() {
        assert_eq!(gnu_major("GNU Fortran (Debian 12.2.0-14+deb12u1) 12.2.0"), Some(12));
        assert_eq!(gnu_major("GNU Fortran (GCC) 8.5.0 20210514 (Red Hat 8.5.0-4)"), Some(8));
        assert_eq!(gnu_major("flang version 19.1.0"), None);
        assert_eq!(gnu_major("GNU Fortran"), None);
    }
}
