//! The page, the trace and the commands.

use pmrt_c_tests::{Job, Toolchain, repository};
use serde_json::Value;

use super::Profile;

#[test]
fn names_from_the_program_stay_text_and_only_the_report_is_left() {
    let profile = Profile::new();
    profile.job(Toolchain::Pmrt, 2, "steps").arg("</title><script>&").run().succeeds();
    let page = profile.text("run.html");
    assert!(page.contains("&lt;/title&gt;&lt;script&gt;&amp;") && !page.contains("<script"));
    let entries = std::fs::read_dir(profile.path("")).expect("the sandbox exists").flatten();
    let names = entries.map(|entry| entry.file_name().to_string_lossy().into_owned());
    assert_eq!(names.filter(|name| name.starts_with("run.")).count(), 2);
}

#[test]
fn the_trace_has_each_call_of_each_rank() {
    let profile = Profile::new();
    profile.job(Toolchain::Pmrt, 2, "steps").env("PMRT_PROFILE_TRACE", "on").run().succeeds();
    let trace: Value = serde_json::from_str(&profile.text("run.trace.json")).expect("it is JSON");
    let events = trace["traceEvents"].as_array().expect("it has events");
    let is_send = |event: &&Value| event["name"] == "MPI_Isend" && event["args"]["bytes"] == 800;
    assert_eq!(events.iter().filter(is_send).count(), 40);
}

#[test]
fn a_report_of_format_1_is_compared_with_a_new_one() {
    let profile = Profile::new();
    profile.run(2, "steps").succeeds();
    let old = repository("c-tests/programs/profiler/format-1.json");
    let outcome =
        Job::tool("pmrt").args(["profile", "compare"]).args([old, profile.path("run.json")]).run();
    outcome.succeeds().stdout_has("An iteration takes 2.00 s in").stdout_has("times faster");
    outcome.stdout_has("MPI_Barrier at old.c:7").stdout_has("gone");
}

#[test]
fn mistakes_are_named() {
    let profile = Profile::new();
    let pmrt = || Job::tool("pmrt").arg("profile");
    for (content, cause) in [
        ("[1,", "not a profile"),
        ("{}", "not a profile"),
        (r#"{"format": "pmrt-profile", "format_version": 2}"#, "format version is 2"),
    ] {
        let path = profile.path("bad.json");
        std::fs::write(&path, content).expect("the sandbox is writable");
        pmrt().arg("compare").args([&path, &path]).run().fails().stderr_has(cause);
    }
    pmrt().args(["compare", "one.json"]).run().fails().stderr_has("<B.json>");
    pmrt().run().fails().stderr_has("<COMMAND>");
    pmrt().arg("-o").run().fails().stderr_has("--output <PREFIX>");
    pmrt().args(["--tarce", "true"]).run().fails().stderr_has("unknown flag");
    pmrt().arg("./absent").run().fails().stderr_has("cannot run");
}

#[test]
fn a_spawned_job_leaves_its_parents_report_alone() {
    let profile = Profile::new();
    let program = pmrt_c_tests::Source::new("profiler/spawner").build(Toolchain::Pmrt);
    let outcome = profile.around(&super::launcher(Toolchain::Pmrt), 1).arg(program).run();
    let child = format!("run.spawned-{}.json", outcome.succeeds().stdout.trim());
    let child: Value = serde_json::from_str(&profile.text(&child)).expect("it is JSON");
    assert_eq!([&profile.json()["world_size"], &child["world_size"]], [1, 2]);
}
