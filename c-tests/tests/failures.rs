//! Fault tolerance: with `--with-ft ulfm` a job outlives its ranks and hosts.

use pmrt_c_tests::{
    Job, Network, Outcome, Sandbox, Source, Toolchain, cache, installed, repository,
};

const CASES: [&str; 7] =
    ["messages", "wildcards", "collectives", "agreement", "created", "allocated", "aborted"];

fn tolerant(pmrun: Job, ranks: usize) -> Job {
    pmrun.args(["--with-ft", "ulfm", "-n", &ranks.to_string()])
}

fn survive(pmrun: Job, case: &str) -> Job {
    pmrun.arg(Source::new("failures/survive").build(Toolchain::Pmrt)).arg(case)
}

#[track_caller]
fn has_survivors(outcome: &Outcome, survivors: usize) -> &Outcome {
    outcome.succeeds().require(outcome.stdout.matches("survived").count() == survivors, "them all")
}

#[test]
fn what_depends_on_a_dead_rank_fails_and_the_rest_goes_on() {
    for case in CASES {
        for (ranks, transport) in [(4, "auto"), (5, "udp")] {
            let job = survive(tolerant(Job::tool("pmrun"), ranks), case);
            let outcome = job.env("PMRT_TRANSPORT", transport).run();
            has_survivors(&outcome, ranks - 1).stderr_has("; the job goes on");
        }
    }
    let sandbox = Sandbox::new();
    let job = survive(tolerant(Job::tool("pmrun"), 4), "files").within(&sandbox);
    has_survivors(&job.arg(sandbox.directory().join("file")).run(), 3);
}

#[test]
fn reads_and_windows_over_libfabric_fail_with_their_peer() {
    for case in ["messages", "created"].into_iter().filter(|_| crate::ofi::has_libfabric()) {
        let job = survive(tolerant(Job::tool("pmrun").args(["--transport", "ofi"]), 4), case);
        has_survivors(&job.env("FI_PROVIDER", crate::ofi::RXM).run(), 3).never_says("libfabric");
    }
}

#[test]
fn a_death_still_ends_a_job_that_has_not_asked_or_handles_no_error() {
    survive(Job::tool("pmrun").args(["-n", "4"]), "messages").run().exits_with(137);
    let outcome =
        survive(Job::tool("pmrun").args(["-disable-auto-cleanup", "-n", "4"]), "fatal").run();
    outcome.fails().stderr_has("MPI_Barrier: rank 3 of the job has failed (MPIX_ERR_PROC_FAILED)");
}

#[test]
fn survivors_that_deadlock_are_told() {
    let outcome = survive(tolerant(Job::tool("pmrun"), 4), "deadlock").run();
    outcome.exits_with(35).stderr_has("cycle: rank 0 -> rank 1 -> rank 2 -> rank 0");
}

#[test]
fn a_revocation_frees_all_ranks() {
    for transport in ["auto", "udp"] {
        let job = survive(Job::tool("pmrun").args(["-n", "4"]), "revocation");
        has_survivors(&job.env("PMRT_TRANSPORT", transport).run(), 4);
    }
}

#[test]
fn survivors_spawn_replacements() {
    has_survivors(&survive(tolerant(Job::tool("pmrun"), 4), "replacement").run(), 4);
}

#[test]
fn the_death_of_a_child_is_no_deadlock_while_the_news_is_on_its_way() {
    let job = survive(tolerant(Job::tool("pmrun"), 4), "replacement");
    has_survivors(&job.env("LATE_NEWS", "1").run(), 4);
}

#[test]
fn fortran_has_the_calls() {
    if installed("gfortran").is_some() {
        let source = Source::at(repository("c-tests/programs/failures/survive.f90"));
        let outcome = tolerant(Job::tool("pmrun"), 3).arg(source.build(Toolchain::Pmrt)).run();
        outcome.succeeds().stdout_is("T 2 4\nT 2 4\n");
    }
}

#[test]
fn mpi4py_has_the_calls() {
    const SCRIPT: &str = "import os
from mpi4py import MPI
world = MPI.COMM_WORLD
if world.rank == 1: os._exit(1)
try: world.Barrier()
except MPI.Exception: world.Revoke()
os.write(1, b'%d\\n' % world.Shrink().size)";
    if let Some(python) = installed(cache("mpi4py/bin/python")) {
        let job = tolerant(Job::tool("pmrun"), 3).arg(python).args(["-c", SCRIPT]);
        job.run().succeeds().stdout_is("2\n2\n");
    }
}

#[test]
fn a_job_outlives_a_host() {
    let Some(network) = Network::switched(&["a", "b", "c"]) else { return };
    let pmrun = tolerant(network.pmrun("a").args(["--host", "a:2,b:2,c:2"]), 6);
    let running = survive(pmrun.env("PMRT_HOST_TIMEOUT", "3"), "host").spawn();
    running.await_output("ready");
    network.crash("b");
    has_survivors(&running.wait(), 4).stderr_has("host b is lost");
}

/// `TEST_SEEDS` asks for more runs.
fn solves_while_ranks_die(pmrun: impl Fn() -> Job) {
    let solver = Source::example("resilient_heat").build(Toolchain::Pmrt);
    let answer = Job::pmrun(1, &solver).run().succeeds().stdout.clone();
    let mut deaths = 0;
    for seed in 0..std::env::var("TEST_SEEDS").map_or(4, |seeds| seeds.parse().unwrap()) {
        let arguments = [1 + seed % 4, seed].map(|number: usize| number.to_string());
        let outcome = tolerant(pmrun(), 6).arg(&solver).args(arguments).run();
        let is_right = outcome.stdout.split_inclusive('\n').all(|line| line == answer);
        outcome.succeeds().require(is_right && !outcome.stdout.is_empty(), &answer);
        deaths += outcome.stderr.matches("the job goes on").count();
    }
    assert!(deaths > 0);
}

#[test]
fn the_solver_is_right_whoever_dies_on_one_host() {
    solves_while_ranks_die(|| Job::tool("pmrun"));
}

#[test]
fn the_solver_is_right_whoever_dies_on_three_hosts() {
    let Some(network) = Network::switched(&["a", "b", "c"]) else { return };
    solves_while_ranks_die(|| network.pmrun("a").args(["--host", "a:2,b:2,c:2"]));
}
