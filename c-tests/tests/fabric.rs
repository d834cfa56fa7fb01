//! `pmrt fabric sim`, as a user runs it.

use std::fs;

use pmrt_c_tests::{Job, Outcome, Sandbox};
use serde_json::Value;

fn sim(flags: &str) -> Job {
    Job::tool("pmrt").args(["fabric", "sim"]).args(flags.split_whitespace())
}

fn json(outcome: &Outcome) -> Value {
    serde_json::from_str(&outcome.succeeds().stdout).unwrap()
}

#[test]
fn totals_add_up_and_follow_from_the_seed() {
    let run = |seed| json(&sim(&format!("--switches 12 --seed {seed} --remove each --json")).run());
    let report = run(1);
    let runs = report["runs"].as_array().unwrap();
    assert_eq!(runs.len(), 12);
    for total in ["delivered", "lost", "deadlocked"] {
        assert_eq!(report[total], runs.iter().map(|run| run[total].as_u64().unwrap()).sum::<u64>());
    }
    assert!(report["lost"].as_u64() > Some(0));
    assert_eq!(report, run(1));
    assert_ne!(report["runs"], run(2)["runs"]);
    let alone = json(&sim("--switches 12 --seed 1 --remove 5 --json").run());
    assert_eq!(alone["runs"][0], runs[5]);
}

#[test]
fn a_topology_file_names_the_switches() {
    let sandbox = Sandbox::new();
    let file = sandbox.directory().join("chain.dot");
    let on_file = |flags| sim(flags).arg("--topology").arg(&file).run();
    fs::write(&file, "\u{feff}graph { left -- middle -- right }\r\n").unwrap();
    on_file("").succeeds().stdout_has("remove middle (partition)");
    on_file("--remove midle").fails().stderr_has("did you mean 'middle'?");
    on_file("--cut left,right").fails().stderr_has("'left' is linked to middle");
    fs::write(&file, "a b\nb\n").unwrap();
    on_file("").fails().stderr_has("chain.dot: line 2: a link is two names");
}

#[test]
fn bad_flags_are_named() {
    for (flags, complaint) in [
        ("--load 1.5", "'1.5' for '--load <SHARE>': it takes a number from 0 to 1"),
        ("--load NaN", "takes a number"),
        ("--switches 1", "takes a number from 2 to 1024"),
        ("--detector guess", "ict, timeout"),
        ("--static --dynamic", "cannot be used with"),
        ("--remove each --cut each", "only one change can be 'each'"),
        ("--remove 1 --add 1", "cannot be added in the same run"),
        ("--misrout", "did you mean '--misroute'?"),
    ] {
        sim(flags).run().fails().stderr_has(complaint);
    }
}
