//! What pmrt adds to MPI works in this ABI too.

use std::fs::{self, File};
use std::path::PathBuf;

use pmrt_c_tests::{Job, Sandbox, Source, compiles_with, installed};

use super::versions;

fn build(name: &str, flag: &str) -> Option<PathBuf> {
    Some(Source::new(name).flags([flag]).build(versions().last()?))
}

#[test]
fn a_deadlock_is_reported_with_its_place() {
    let Some(program) = build("deadlock/hangs", "-w") else { return };
    let outcome = Job::pmrun(2, program).arg("receive_first").run();
    outcome.exits_with(35).stderr_has("MPI_Recv").stderr_has("hangs.c:");
}

#[test]
fn the_debugger_names_the_call() {
    let Some(program) = installed("gdb").and(build("deadlock/hangs", "-w")) else { return };
    let sandbox = Sandbox::new();
    let commands = sandbox.directory().join("commands");
    fs::write(&commands, "quit\n").unwrap();
    let job = Job::tool("pmrun").args(["--on-deadlock", "debug", "-n", "2"]).arg(program);
    let outcome = job.arg("receive_first").stdin(File::open(commands).unwrap()).run();
    outcome.exits_with(35).stdout_has("Stopped in MPI_Recv, called from receive at hangs.c:");
}

#[test]
fn the_profiler_finds_the_loop() {
    let Some(program) = build("profiler/loops", "-w") else { return };
    let job = Job::tool("pmrun").args(["--profile", "-n", "2"]).arg(program).arg("steps");
    job.run().succeeds().stderr_has("A loop of 4 calls at loops.c:");
}

#[test]
fn a_rank_lends_its_cpus_while_it_waits() {
    if !compiles_with("cc", &["-fopenmp"]) {
        return;
    }
    let Some(program) = build("resources/hybrid", "-fopenmp") else { return };
    let sandbox = Sandbox::new();
    Job::tool("pmrt").within(&sandbox).args(["daemon", "start", "--cpus", "2"]).run().succeeds();
    let job = Job::tool("pmrun").within(&sandbox).args(["--balance", "lend", "-n", "2"]);
    let job = job.configure(|command| _ = command.env_remove("OMP_NUM_THREADS"));
    job.arg(program).arg("borrow").run().succeeds();
}
