//! Threads that come late, and programs under ThreadSanitizer and valgrind.

use pmrt_c_tests::{Job, Outcome, Source, Toolchain, compiles_with, installed};

#[test]
fn a_thread_may_start_to_use_mpi_while_another_is_inside() {
    let program = Source::new("threads/late_session").build(Toolchain::Pmrt);
    for first in ["world", "session"].repeat(4) {
        Job::pmrun(1, &program).arg(first).run().succeeds();
    }
}

#[test]
fn thread_sanitizer_reports_only_the_programs_races() {
    let Some(setarch) =
        installed("setarch").filter(|_| compiles_with("cc", &["-fsanitize=thread"]))
    else {
        return;
    };
    let program =
        Source::new("threads/checked").flags(["-fsanitize=thread"]).build(Toolchain::Pmrt);
    // Older sanitizers fail where the kernel spreads mappings widely.
    let run = |flags: &[&str], cases: &[&str]| {
        let pmrun = Job::tool("pmrun").args(["-n", "2"]).args(flags);
        pmrun.arg(&setarch).arg("-R").arg(&program).args(cases).run()
    };
    for flags in [&[][..], &["--transport", "udp"]] {
        run(flags, &["exchange", "hand-over", "windows"]).succeeds().never_says("Sanitizer");
    }
    run(&[], &["race"]).fails().stderr_has("data race").stderr_has("handed_over");
}

fn under_valgrind(cases: &[&str]) -> Option<Outcome> {
    let program = Source::new("threads/checked").build(Toolchain::Pmrt);
    let options = ["--quiet", "--leak-check=full", "--error-exitcode=99"];
    Some(
        Job::pmrun(2, installed("valgrind")?)
            .args(options)
            .arg(program)
            .args(cases)
            .limit(200)
            .run(),
    )
}

#[test]
fn valgrind_finds_nothing_in_a_correct_program() {
    let Some(outcome) = under_valgrind(&["exchange", "windows"]) else { return };
    outcome.succeeds().never_says("==");
}

#[test]
fn valgrind_finds_the_programs_own_faults() {
    let Some(outcome) = under_valgrind(&["misuse-memory"]) else { return };
    outcome.exits_with(99).stderr_has("uninitialised value").stderr_has("definitely lost");
}
