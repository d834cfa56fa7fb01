//! Call paths, samples, and the loops that are found from paths.

use std::collections::BTreeMap;

use pmrt_c_tests::Toolchain::{Mpich, OpenMpi, Pmrt};
use pmrt_c_tests::{Job, Outcome, Source, Toolchain, cache, installed, staged};
use serde_json::{Value, json};

use super::{Profile, available, launcher, marked, outwards};

const SOURCE: &str = include_str!("../../programs/profiler/nests.c");

fn job(profile: &Profile, toolchain: Toolchain, optimization: &str, program: &str) -> Job {
    let binary = Source::new("profiler/nests").flags([optimization]).build(toolchain);
    profile.around(&launcher(toolchain), 1).arg(binary).arg(program)
}

fn run(optimization: &str, program: &str) -> (Outcome, Value) {
    let profile = Profile::new();
    let outcome = job(&profile, Pmrt, optimization, program).run();
    outcome.succeeds();
    (outcome, profile.json())
}

fn nodes(report: &Value) -> impl Iterator<Item = &Value> {
    report["paths"].as_array().into_iter().flatten()
}

/// The line, the iterations and the trips of each loop of the first nest, and whether it is main.
fn nest(report: &Value) -> Value {
    let loops = report["ranks"][0]["nests"][0].as_array().into_iter().flatten();
    loops
        .map(|it| json!([it["place"]["line"], it["iterations"], it["trips"], it["main"]]))
        .collect()
}

#[test]
fn a_step_is_found_around_a_solver_that_varies_on_every_mpi() {
    let (outer, inner) = (marked(SOURCE, "the solves"), marked(SOURCE, "the solver"));
    let all: usize = (0..20).map(|step| 5 + step * step % 11).sum();
    for toolchain in available([Pmrt, Mpich, OpenMpi]) {
        let profile = Profile::new();
        let outcome = job(&profile, toolchain, "-O2", "solves").run();
        outcome
            .succeeds()
            .stderr_has("ran 20 iterations")
            .stderr_has("Each has 5 to 14 iterations");
        let expected = json!([[outer, 20, [20, 20], true], [inner, all, [5, 14], false]]);
        assert_eq!(nest(&profile.json()), expected, "{toolchain:?}");
    }
}

#[test]
fn output_now_and_then_is_no_outer_loop_and_batches_are_counted_whole() {
    for optimization in ["-O0", "-O2"] {
        let (outcome, report) = run(optimization, "output");
        outcome.stderr_has("of about 2 calls").stderr_has("ran 600 iterations (12 times 50)");
        assert_eq!(nest(&report), json!([[marked(SOURCE, "the steps"), 600, [50, 50], true]]));
        let (outcome, report) = run(optimization, "batches");
        outcome.stderr_has("ran 400 iterations (4 times 100)");
        assert_eq!(nest(&report)[1], json!([marked(SOURCE, "a batch"), 400, [100, 100], true]));
    }
}

#[test]
fn paths_are_told_apart_through_every_kind_of_frame() {
    for optimization in ["-O0", "-O2"] {
        let (_, report) = run(optimization, "routes");
        let mut counts = BTreeMap::new();
        let is_step = |node: &Value| {
            ["plain", "sized", "aligned"].iter().position(|it| node["function"] == *it)
        };
        for call in nodes(&report).filter(|node| node["call"] == "MPI_Barrier") {
            assert!(outwards(&report, call).any(|node| node["function"] == "main"));
            let route =
                outwards(&report, call).filter_map(is_step).fold(0, |route, way| 3 * route + way);
            *counts.entry(route as u64).or_insert(0) += call["count"].as_u64().unwrap_or_default();
        }
        // A path with hardly any of the time has no node, and one stall can make that true of many.
        assert!(counts.iter().all(|(route, &count)| count == 30 + route), "{counts:?}");
        assert!(!counts.is_empty() && report["paths"][0]["count"] == 27 * 43, "{counts:?}");
    }
}

#[test]
fn samples_show_what_a_rank_computes_and_where_it_sleeps() {
    for optimization in ["-O0", "-O2"] {
        let (_, report) = run(optimization, "sampled");
        for function in ["crunch", "doze"] {
            let lines = nodes(&report).filter(|node| node["function"] == function);
            let below_main =
                lines.filter(|line| outwards(&report, line).any(|it| it["function"] == "main"));
            let time: f64 = below_main.filter_map(|line| line["computing_seconds"].as_f64()).sum();
            assert!(time > 0.05, "{optimization} {function}: {}", report["paths"]);
        }
    }
}

#[test]
fn nothing_is_sampled_if_the_program_has_the_signal_or_the_user_says_so() {
    for (program, setting) in [("handler", "on"), ("sampled", "off")] {
        let profile = Profile::new();
        job(&profile, Pmrt, "-O2", program).env("PMRT_PROFILE_SAMPLES", setting).run().succeeds();
        assert_eq!(nodes(&profile.json()).count(), 1, "{program}");
    }
}

#[test]
fn memory_does_not_grow_with_the_run() {
    let profile = Profile::new();
    let outcome = job(&profile, Pmrt, "-O2", "memory").limit(120).run();
    // A word for each call would take 2,600 kB.
    let grown: i64 = outcome.succeeds().stdout.trim().parse().expect("it prints a number");
    assert!(grown < 1024, "{grown} kB");
    assert_eq!(profile.json()["ranks"][0]["nests"][0][0]["iterations"], 20_000);
}

#[test]
fn time_in_python_is_charged_to_the_scripts_lines() {
    const SCRIPT: &str = "
import statistics, time
from mpi4py import MPI
def step(serial):
    for _ in range(2 + serial % 5):  # the solver
        MPI.COMM_WORLD.Barrier()  # the barrier
    time.sleep(0.01)  # the nap
    return statistics.mean(MPI.COMM_WORLD.allreduce(n) for n in [serial])
for serial in range(20):  # the steps
    step(serial)  # the step
";
    let Some(python) = installed(cache("mpi4py/bin/python")) else { return };
    let profile = Profile::new();
    std::fs::write(profile.path("script.py"), SCRIPT).expect("the sandbox is writable");
    let job = profile.around(&staged("bin/pmrun"), 2).env("MPI4PY_MPIABI", "mpich");
    job.arg(python).arg(profile.path("script.py")).run().succeeds();
    let (report, line) = (profile.json(), |mark| json!(marked(SCRIPT, mark)));
    assert_eq!(nest(&report)[0], json!([line("the steps"), 20, [20, 20], true]));
    let lines =
        |node| outwards(&report, node).filter(|it| it["own"] == true).map(|it| it["line"].clone());
    let mut sites = report["call_sites"].as_array().into_iter().flatten();
    assert!(sites.any(|site| site["line"] == line("the barrier") && site["count"] == 160));
    let nap = nodes(&report).find(|node| node["line"] == line("the nap")).expect("it is sampled");
    assert_eq!(Vec::from_iter(lines(nap)), [line("the nap"), line("the step")]);
    let mean = nodes(&report).find(|node| node["function"] == "mean").expect("it makes calls");
    assert_eq!(mean["own"], false);
}
