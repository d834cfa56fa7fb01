//! The preloaded profiler, over pmrt and its peers.

mod causes;
mod endings;
mod figures;
mod nests;
mod outside;
mod reports;

use std::path::{Path, PathBuf};

use pmrt_c_tests::{Job, Outcome, Sandbox, Source, Toolchain, cache, installed, staged};
use serde_json::Value;

/// A place for one report, whose prefix is `run`.
struct Profile {
    sandbox: Sandbox,
}

impl Profile {
    fn new() -> Profile {
        Profile { sandbox: Sandbox::new() }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.sandbox.directory().join(name)
    }

    /// `pmrt profile` around a launcher, which still lacks its program.
    fn around(&self, launcher: &Path, ranks: usize) -> Job {
        let job = Job::tool("pmrt").args(["profile", "-o"]).arg(self.path("run")).arg("--");
        (job.arg(launcher).args(["-n", &ranks.to_string()]).within(&self.sandbox))
            .env("UCX_NET_DEVICES", "lo")
            .env("FI_TCP_IFACE", "lo")
            .env("OMPI_MCA_btl", "^tcp")
            .env("OMPI_ALLOW_RUN_AS_ROOT", "1")
            .env("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")
    }

    /// One of the programs of `loops.c`, under the toolchain's own launcher.
    fn job(&self, toolchain: Toolchain, ranks: usize, program: &str) -> Job {
        self.around(&launcher(toolchain), ranks).arg(loops().build(toolchain)).arg(program)
    }

    fn run(&self, ranks: usize, program: &str) -> Outcome {
        self.job(Toolchain::Pmrt, ranks, program).run()
    }

    fn text(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.text("run.json")).expect("the report is JSON")
    }

    /// Requires both ranks to have 20 iterations of `period` calls, each with one sum of a double.
    #[track_caller]
    fn has_loop_of(&self, period: usize) -> Value {
        let report = self.json();
        for rank in [&report["ranks"][0], &report["ranks"][1]] {
            let sums = &rank["calls"]["MPI_Allreduce"];
            let found =
                [&rank["period_calls"], &rank["iterations"], &sums["count"], &sums["bytes"]];
            assert_eq!(found, [period, 20, 20, 160], "{}", report["mpi_library"]);
        }
        report
    }
}

fn loops() -> Source {
    Source::new("profiler/loops")
}

/// The number of the line that ends with this comment.
#[track_caller]
fn marked(source: &str, mark: &str) -> usize {
    let is_marked = |line: &str| line.trim_end_matches(" */").ends_with(&format!(" {mark}"));
    source.lines().position(is_marked).expect("a line is marked") + 1
}

/// A node of the report's paths, and those above it.
fn outwards<'a>(report: &'a Value, node: &'a Value) -> impl Iterator<Item = &'a Value> {
    std::iter::successors(Some(node), |node| {
        Some(&report["paths"][node["parent"].as_u64()? as usize])
    })
}

fn launcher(toolchain: Toolchain) -> PathBuf {
    match toolchain {
        Toolchain::Mpich => "mpiexec.mpich".into(),
        Toolchain::Mpich5 | Toolchain::Mpich5Abi => cache("mpich5/bin/mpiexec"),
        Toolchain::OpenMpi => "mpiexec.openmpi".into(),
        _ => staged("bin/pmrun"),
    }
}

/// Those of the toolchains that are installed.
fn available<const N: usize>(toolchains: [Toolchain; N]) -> impl Iterator<Item = Toolchain> {
    toolchains.into_iter().filter(|toolchain| installed(toolchain.compiler()).is_some())
}

/// The line of the call site of `MPI_Allreduce`, which must be in `file`.
#[track_caller]
fn line_of_sum(report: &Value, file: &str) -> usize {
    let mut sites = report["call_sites"].as_array().into_iter().flatten();
    let site = sites.find(|site| site["call"] == "MPI_Allreduce").expect("the sum has a site");
    assert!(site["file"].as_str().is_some_and(|path| path.ends_with(file)), "{site}");
    site["line"].as_u64().unwrap_or_default() as usize
}
