//! What a test needs beyond cargo, make and a C compiler, and the record of what was skipped.
//!
//! Software counts as installed only if it works: a package often comes without the headers, the
//! compiler or the clients that a test would use with it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{env, thread};

use crate::{Job, Sandbox, cache, locate};

/// A part of a path, the programs that are needed with it, and Debian's packages for them all.
/// The first row that fits counts. Without one, the package is named as the program is.
const SOFTWARE: &[(&str, &[&str], &str)] = &[
    ("mpicxx.mpich", &[], "mpich libmpich-dev g++"),
    ("mpifort.mpich", &[], "mpich libmpich-dev gfortran"),
    ("mpicxx.openmpi", &[], "openmpi-bin libopenmpi-dev g++"),
    ("mpifort.openmpi", &[], "openmpi-bin libopenmpi-dev gfortran"),
    ("rdma/fabric.h", &[], "libfabric-dev"),
    ("libpmix", &[], "libpmix-dev"),
    ("scalapack", &[], "scalapack-mpi-test"),
    ("NPmpich2", &[], "netpipe-mpich2"),
    ("mpich", &["mpiexec.mpich"], "mpich libmpich-dev"),
    ("hydra", &[], "mpich"),
    ("openmpi", &["mpiexec.openmpi"], "openmpi-bin libopenmpi-dev"),
    ("ssh", &["ssh", "ssh-keygen"], "openssh-client openssh-server"),
    ("slurm", &["sinfo", "srun"], "slurmctld slurmd slurm-client munge"),
    ("munged", &[], "munge"),
    ("meson", &["ninja"], "meson ninja-build"),
    ("pkg-config", &[], "pkgconf"),
    ("autoreconf", &[], "autoconf"),
    ("libtoolize", &[], "libtool"),
    ("setpriv", &[], "util-linux"),
    ("groff", &[], "groff-base"),
    ("clang", &[], "clang libomp-dev"),
    ("c++", &[], "g++"),
    ("/usr/sbin/ip", &[], "iproute2"),
    ("/usr/sbin/nft", &[], "nftables"),
];

/// [`locate`] for a test, which returns early on `None` and is counted as skipped. With
/// `TEST_SKIP_NOTHING` set, as in CI, it fails instead.
#[track_caller]
pub fn installed(program: impl AsRef<Path>) -> Option<PathBuf> {
    let program = program.as_ref();
    let (companions, remedy) = lookup(program);
    let found = locate(program)
        .filter(|path| companions.iter().all(|other| locate(other).is_some()) && works(path));
    if found.is_none() {
        lacks(&remedy);
    }
    found
}

/// Whether a C compiler builds, with `flags`, a program that runs. If not, as [`installed`].
#[track_caller]
pub fn compiles_with(compiler: &str, flags: &[&str]) -> bool {
    let header = if flags.contains(&"-fopenmp") { "omp.h" } else { "stdio.h" };
    let source = format!("#include <{header}>\nint main(void) {{ return 0; }}\n");
    let Some(path) = installed(compiler) else { return false };
    let works = builds(&path, flags, ("probe.c", &source), true);
    if !works {
        lacks(&format!("install the libraries that `{compiler} {}` needs", flags.join(" ")));
    }
    works
}

/// Says that the current test leaves something out. `why` also tells how to get it.
pub fn skipped(why: &str) {
    let test = thread::current().name().unwrap_or("test").to_owned();
    // `eprintln!` would be captured, and hidden for a test that passes.
    let _ = writeln!(io::stderr(), "SKIPPED {test}: {why}");
    // `make test` sums this file up.
    if let Some(log) = env::var_os("TEST_SKIP_LOG") {
        let mut log = File::options().append(true).open(log).expect("TEST_SKIP_LOG exists");
        log.write_all(format!("{test}\t{why}\n").as_bytes()).expect("TEST_SKIP_LOG is writable");
    }
}

#[track_caller]
fn lacks(remedy: &str) {
    assert!(env::var_os("TEST_SKIP_NOTHING").is_none(), "software is missing: {remedy}");
    skipped(remedy);
}

/// What must be there with `program`, and how to get it all.
fn lookup(program: &Path) -> (&'static [&'static str], String) {
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    if let Some(suite) = program.strip_prefix(cache("")).ok().and_then(|rest| rest.iter().next()) {
        let compiler = match &*name {
            "mpicxx" => " and apt install g++",
            "mpifort" => " and apt install gfortran",
            _ => "",
        };
        return (&[], format!("suites/install {}{compiler}", suite.display()));
    }
    match SOFTWARE.iter().find(|row| program.to_string_lossy().contains(row.0)) {
        Some((_, companions, packages)) => (companions, format!("apt install {packages}")),
        None => (&[], format!("apt install {name}")),
    }
}

fn works(program: &Path) -> bool {
    const C: &str = "#include <mpi.h>\nint main(void) { return MPI_Finalize(); }\n";
    const CXX: &str = "#include <string>\nint main() { return std::string().size(); }\n";
    const FORTRAN: &str = "include 'mpif.h'\ncall MPI_Finalize(i)\nend\n";
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    let source = match name.split(['.', '_']).next().unwrap_or_default() {
        "mpicc" => ("probe.c", C),
        "mpicxx" => ("probe.cc", C),
        "mpifort" => ("probe.f90", FORTRAN),
        "c++" | "g++" => ("probe.cc", CXX),
        "gfortran" => ("probe.f90", "end\n"),
        // Debian's gdb-minimal has no Python.
        "gdb" => {
            let gdb = Job::command(program).args(["-nx", "-batch", "-ex", "python pass"]);
            return remembered(format!("{program:?}"), || gdb.run().status.success());
        }
        _ => return true,
    };
    builds(program, &[], source, false)
}

fn builds(compiler: &Path, flags: &[&str], (file, text): (&str, &str), and_runs: bool) -> bool {
    remembered(format!("{compiler:?} {flags:?}"), || {
        let sandbox = Sandbox::new();
        let succeeds = |job: Job| job.within(&sandbox).run().status.success();
        fs::write(sandbox.directory().join(file), text).expect("the sandbox is writable");
        let mut compile = Job::command(compiler).args(flags).args([file, "-o", "probe"]);
        for (language, plain) in [("CC", "cc"), ("CXX", "c++"), ("FC", "gfortran")] {
            for mpi in ["MPICH", "OMPI"] {
                compile = compile.env(&format!("{mpi}_{language}"), plain);
            }
        }
        succeeds(compile)
            && (!and_runs || succeeds(Job::command(sandbox.directory().join("probe"))))
    })
}

fn remembered(question: String, find_out: impl FnOnce() -> bool) -> bool {
    static ANSWERS: Mutex<BTreeMap<String, bool>> = Mutex::new(BTreeMap::new());
    let mut answers = ANSWERS.lock().unwrap_or_else(PoisonError::into_inner);
    *answers.entry(question).or_insert_with(find_out)
}
