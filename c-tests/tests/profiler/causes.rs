//! Why ranks wait, in programs with one planted cause. `make bench` counts the hits on many more.

use pmrt_c_tests::Toolchain::{Mpich, OpenMpi, Pmrt};
use pmrt_c_tests::{Job, Source, Toolchain, installed, skipped};
use serde_json::{Value, json};

use super::{Profile, available, launcher, marked, outwards};

const SOURCE: &str = include_str!("../../programs/profiler/planted.c");

fn planted(toolchain: Toolchain) -> std::path::PathBuf {
    Source::new("profiler/planted").build(toolchain)
}

/// The finding of this kind. A busy machine may put its own costs before it.
#[track_caller]
fn finding<'a>(report: &'a Value, kind: &str) -> &'a Value {
    let mut findings = report["findings"].as_array().into_iter().flatten();
    findings
        .find(|it| it["kind"] == kind)
        .unwrap_or_else(|| panic!("{kind}: {}", report["findings"]))
}

#[test]
fn the_rank_and_the_line_that_make_others_wait_are_named() {
    for (seed, kind) in ["slow_rank", "late_sender", "serial_phase"].into_iter().enumerate() {
        let profile = Profile::new();
        let job = profile.around(&launcher(Pmrt), 3).arg(planted(Pmrt));
        let outcome = job.args([kind, "sleep", &seed.to_string()]).run();
        let culprit: usize = outcome.succeeds().stdout.trim().parse().expect("it prints a rank");
        let report = profile.json();
        let found = finding(&report, kind);
        assert_eq!(found["rank"], culprit, "{found}");
        let cause = &report["paths"][found["path"].as_u64().expect("it has a place") as usize];
        assert!(outwards(&report, cause).any(|it| it["line"] == marked(SOURCE, kind)), "{found}");
        let waiting = |rank: usize| report["ranks"][rank]["waiting_seconds"].as_f64();
        assert!(waiting(culprit) < waiting((culprit + 1) % 3));
        outcome.stderr_has(&format!("The others wait for rank {culprit}"));
        assert!(profile.text("run.html").contains(&format!("The others wait for rank {culprit}")));
    }
}

#[test]
fn tiny_messages_are_named() {
    let profile = Profile::new();
    let job = profile.around(&launcher(Pmrt), 1).arg(planted(Pmrt));
    job.args(["tiny_messages", "sleep", "2"]).limit(120).run().succeeds();
    let report = profile.json();
    assert!(finding(&report, "tiny_messages")["text"].to_string().contains("in tiny_messages"));
    assert_eq!(report["delays"], json!([]));
}

#[test]
fn a_late_sender_is_found_on_other_mpis_and_across_clocks() {
    let shifted = ["--time", "--monotonic", "1000", "--fork"];
    let Some(unshare) = installed("unshare") else { return };
    if Job::command(&unshare).args(shifted).arg("true").run().status.code() != Some(0) {
        return skipped("time namespaces are not allowed");
    }
    for toolchain in available([Mpich, OpenMpi]) {
        let (profile, arguments) = (Profile::new(), ["late_sender", "sleep", "4"]);
        let job = profile.around(&launcher(toolchain), 1).arg(planted(toolchain)).args(arguments);
        let job = job.args([":", "-n", "1"]).arg(&unshare).args(shifted);
        let outcome = job.arg(planted(toolchain)).args(arguments).run();
        let report = profile.json();
        assert_eq!(
            finding(&report, "late_sender")["rank"].to_string(),
            outcome.succeeds().stdout.trim()
        );
        assert!(report["timeline_seconds"].as_f64() < Some(500.0));
    }
}
