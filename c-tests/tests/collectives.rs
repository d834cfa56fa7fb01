//! Collectives in their blocking, non-blocking and persistent forms.

use pmrt_c_tests::{Job, Network, Source, Toolchain, passes, passes_on_pmrt};

#[test]
fn data_movement() {
    passes("collectives/movement", &[1, 2, 3, 8]);
}

#[test]
fn reductions() {
    passes("collectives/reductions", &[1, 2, 3, 8]);
}

#[test]
fn sums_have_the_same_bits_everywhere() {
    passes_on_pmrt("collectives/same_bits", &[3, 6, 17]);
}

#[test]
fn overlapping_and_out_of_step() {
    passes("collectives/overlap", &[1, 2, 5]);
}

#[test]
fn shared_memory_serves_any_number_of_ranks_on_any_machine() {
    let program = Source::new("collectives/shared").flags(["-O2"]).build(Toolchain::Pmrt);
    for (ranks, machine, levels) in [
        (2, None, 1),
        (5, None, 1),
        (13, Some("block"), 4),
        (16, Some("cyclic"), 4),
        (33, Some("random"), 3),
        (70, None, 2),
    ] {
        let job = Job::pmrun(ranks, &program).args(machine).env("PMRT_LOG", "transport=debug");
        let job = job.env("PMRT_TRANSPORT", "shm");
        let said = format!("among {ranks} ranks of this host have {levels} levels");
        job.limit(120).run().succeeds().stderr_has(&said);
    }
}

#[test]
fn shared_memory_serves_within_each_host() {
    let Some(network) = Network::switched(&["a", "b", "c"]) else { return };
    let program = Source::new("collectives/shared").flags(["-O2"]).build(Toolchain::Pmrt);
    for (hosts, ranks, mapping) in
        [("a:4,b:4", "8", "slot"), ("a:10,b:1,c:3", "14", "slot"), ("a:9,b:9", "18", "node")]
    {
        let pmrun = network.pmrun("a").args(["--host", hosts, "-n", ranks, "--map-by", mapping]);
        let outcome = pmrun.arg(&program).arg("cyclic").limit(120).run();
        outcome.succeeds().require(outcome.stderr.is_empty(), "silence");
    }
}

#[test]
fn neighbourhoods() {
    passes("collectives/neighbors", &[1, 2, 6]);
}

#[test]
fn bad_input() {
    passes_on_pmrt("collectives/bad_input", &[1, 3]);
}
