//! Wrong programs: every mistake of a seeded corpus is found with its lines, and no correct twin
//! raises an alarm.

use std::ffi::OsString;

use pmrt_c_tests::{Job, Network, Outcome, Source, Toolchain, cache, installed, repository};

const MISTAKE: i32 = 36;

#[derive(Clone, Copy, PartialEq)]
enum Found {
    Always,
    /// A warning by default, and an error with `--check`.
    Warned,
    Checked,
    /// A warning, with `--check`.
    Suspected,
}

use Found::*;

const CASES: [(&str, Found, &str); 25] = [
    ("kind", Always, "ranks are in different collective calls"),
    ("order", Always, "ranks are in different collective calls"),
    ("constructor", Always, "ranks are in different collective calls"),
    ("root", Always, "disagree on the root"),
    ("operator", Always, "disagree on the operator"),
    ("count", Always, "disagree on the count"),
    ("element", Always, "disagree on the element type"),
    ("started", Always, "MPI_Iallreduce of "),
    ("short_bcast", Warned, "expects"),
    ("short_gatherv", Warned, "expects"),
    ("unjoined", Warned, "never joined"),
    ("alltoallv", Checked, "disagree on the data"),
    ("type", Checked, "is sent as MPI_"),
    ("fields", Checked, "element 1 is sent as MPI_INT and received as MPI_FLOAT"),
    ("lost", Checked, "a message was never received"),
    ("unwaited", Checked, "a request was never completed"),
    ("leak", Checked, "was never freed"),
    ("overlap", Checked, "two operations use one buffer"),
    ("send_changed", Checked, "a send buffer was changed"),
    ("receive_changed", Checked, "a receive buffer was changed"),
    ("race", Suspected, "more than one sender"),
    ("rma_fence", Checked, "one-sided accesses conflict"),
    ("rma_locks", Checked, "one-sided accesses conflict"),
    ("rma_flush", Checked, "one-sided accesses conflict"),
    ("rma_origin", Checked, "two operations use one buffer"),
];

struct Corpus {
    file: &'static str,
    command: Vec<OsString>,
}

impl Corpus {
    fn compiled(file: &'static str, toolchain: Toolchain) -> Corpus {
        let source = Source::at(repository(format!("c-tests/programs/mistakes/{file}")));
        Corpus { file, command: vec![source.flags(["-g", "-O0"]).build(toolchain).into()] }
    }

    /// `corpus.c:LINE` of each line that ends with the case's name.
    fn places(&self, case: &str) -> Vec<String> {
        let path = repository(format!("c-tests/programs/mistakes/{}", self.file));
        let marks = [format!("/* {case} */"), format!("! {case}"), format!("# {case}")];
        let is_marked = |line: &str| marks.iter().any(|mark| line.ends_with(mark));
        let text = std::fs::read_to_string(path).unwrap();
        let marked = text.lines().enumerate().filter(|(_, line)| is_marked(line));
        marked.map(|(at, _)| format!("{}:{} ", self.file, at + 1)).collect()
    }

    fn run(&self, pmrun: Job, is_checked: bool, arguments: [&str; 3]) -> Outcome {
        pmrun.args(is_checked.then_some("--check")).args(&self.command).args(arguments).run()
    }

    fn finds_all(&self, seed: usize, pmrun: impl Fn() -> Job, wanted: impl Fn(&str) -> bool) {
        let mut tried = 0;
        for (nth, (case, found, phrase)) in CASES.into_iter().enumerate() {
            let (places, seed) = (self.places(case), seed * 100 + nth);
            if places.is_empty() || !wanted(case) {
                continue;
            }
            // What is found by default is also tried with --check, at every other seed.
            let is_checked = matches!(found, Checked | Suspected) || seed / 100 % 2 == 1;
            let run = |twin| self.run(pmrun(), is_checked, [case, twin, &seed.to_string()]);
            let (right, wrong) = (run("right"), run("wrong"));
            right.succeeds().require(right.stderr.is_empty(), "silence");
            if found == Suspected || found == Warned && !is_checked {
                wrong
                    .succeeds()
                    .require(wrong.stderr.matches("warning").count() == 1, "one warning");
            } else {
                wrong.exits_with(MISTAKE).stderr_has("pmrun: error: ");
            }
            wrong.stderr_has(phrase);
            places.iter().for_each(|place| _ = wrong.stderr_has(place));
            tried += 1;
        }
        assert!(tried > 1);
    }
}

fn pmrun(ranks: usize) -> impl Fn() -> Job {
    move || Job::tool("pmrun").args(["-n", &ranks.to_string()])
}

/// `TEST_SEEDS` asks for more rounds.
#[test]
fn the_corpus_in_c() {
    let corpus = Corpus::compiled("corpus.c", Toolchain::Pmrt);
    let seeds = std::env::var("TEST_SEEDS").map_or(2, |seeds| seeds.parse().unwrap());
    (0..seeds).for_each(|seed| corpus.finds_all(seed, pmrun(3 + seed % 3), |_| true));
}

#[test]
fn the_corpus_in_fortran() {
    if installed("gfortran").is_some() {
        Corpus::compiled("corpus.f90", Toolchain::Pmrt).finds_all(0, pmrun(3), |_| true);
    }
}

#[test]
fn the_corpus_in_python() {
    let Some(python) = installed(cache("mpi4py/bin/python")) else { return };
    let command = vec![python.into(), repository("c-tests/programs/mistakes/corpus.py").into()];
    Corpus { file: "corpus.py", command }.finds_all(0, pmrun(3), |_| true);
}

#[test]
fn places_are_found_on_other_hosts() {
    let Some(network) = Network::switched(&["a", "b", "c"]) else { return };
    let pmrun = || network.pmrun("a").args(["--host", "a,b,c", "-n", "3"]);
    let wanted = |case: &str| ["root", "count", "unjoined", "type", "rma_fence"].contains(&case);
    Corpus::compiled("corpus.c", Toolchain::Pmrt).finds_all(2, pmrun, wanted);
}

#[test]
fn what_real_programs_do_harmlessly_is_passed_in_silence() {
    let corpus = Corpus::compiled("corpus.c", Toolchain::Pmrt);
    for (case, is_checked) in [("harmless", false), ("harmless", true), ("type", false)] {
        let outcome = corpus.run(pmrun(4)(), is_checked, [case, "wrong", "1"]);
        outcome.succeeds().require(outcome.stderr.is_empty(), "silence");
    }
}

#[test]
fn a_program_without_a_launcher_is_checked_too() {
    let program = &Corpus::compiled("corpus.c", Toolchain::Pmrt).command[0];
    let outcome = Job::command(program).args(["leak", "wrong", "1"]).env("PMRT_CHECK", "on").run();
    outcome.exits_with(MISTAKE).stderr_has("a datatype was never freed");
}
