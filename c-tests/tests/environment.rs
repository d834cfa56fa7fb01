//! Start-up, shut-down, and the objects and interfaces around communication.

use pmrt_c_tests::{Job, Source, Toolchain, passes, passes_on_pmrt};

#[test]
fn attributes() {
    passes("environment/attributes", &[1, 2]);
}

#[test]
fn info() {
    passes("environment/info", &[2]);
}

#[test]
fn sessions() {
    passes("environment/sessions", &[1, 3]);
}

#[test]
fn messages_outlive_their_senders_calls() {
    passes_on_pmrt("environment/last_words", &[2, 3]);
}

#[test]
fn forks_commands_and_signals() {
    passes("environment/processes", &[2]);
}

#[test]
fn a_profiling_layer() {
    passes("environment/profiled", &[2]);
}

#[test]
fn from_init_to_finalize() {
    for face in Toolchain::FACES {
        let program = Source::new("environment/lifetime").build(face);
        Job::pmrun(3, program).run().succeeds().stdout_has("3 ranks on pmrt");
    }
}

#[test]
fn a_program_without_a_launcher_is_a_job_of_one() {
    for face in Toolchain::FACES {
        let program = Source::new("environment/lifetime").build(face);
        Job::command(program).run().succeeds().stdout_has("1 ranks on pmrt");
        Job::command(Source::new("p2p/modes").build(face)).run().succeeds();
    }
}

#[test]
fn the_tool_interface_reads_the_settings() {
    for face in Toolchain::FACES {
        let outcome = Job::pmrun(1, Source::new("environment/tool").build(face)).run();
        outcome.succeeds().stdout_has(&format!("PMRT_INSTANCE={}", outcome.sandbox.instance()));
    }
}

#[test]
fn habits_from_mpich() {
    passes("environment/habits", &[2]);
}
