//! Dynamic processes.

mod hosts;
mod whole;

use std::path::PathBuf;

use pmrt_c_tests::{Job, Running, Sandbox, Source, Toolchain};

fn program(name: &str) -> PathBuf {
    Source::new(&format!("dynamic/{name}")).build(Toolchain::Pmrt)
}

/// Under pmrun, or for no ranks without a launcher. Its ports are open only on loopback.
fn job(ranks: usize, name: &str) -> Job {
    let job =
        if ranks == 0 { Job::command(program(name)) } else { Job::pmrun(ranks, program(name)) };
    job.env("PMRT_IFACE", "lo")
}

fn start_server(server: Job, clients: usize) -> Running {
    let server = server.args(["serve", &clients.to_string()]).spawn();
    server.await_output("serving");
    server
}

#[test]
fn spawned_jobs_share_memory_collectives_windows_and_files() {
    job(0, "spawn").run().succeeds().stdout_is("4 share rank 0's memory\n");
    job(2, "spawn").run().succeeds().stdout_is("5 share rank 0's memory\n");
    let standard = Source::new("dynamic/spawn").build(Toolchain::FACES[1]);
    Job::pmrun(1, standard).run().succeeds();
}

#[test]
fn separate_jobs_meet_by_a_published_name() {
    let sandbox = Sandbox::new();
    let server = start_server(job(2, "service").within(&sandbox), 2);
    job(3, "service").within(&sandbox).arg("call").run().succeeds();
    job(0, "service").within(&sandbox).arg("call").run().succeeds();
    server
        .wait()
        .succeeds()
        .stdout_is("serving\n5 share rank 0's memory\n3 share rank 0's memory\n");
}

#[test]
fn two_processes_join_over_a_socket() {
    job(0, "service").arg("join").run().succeeds().stdout_is("joined\n");
}

#[test]
fn wrong_and_stale_names_give_their_classes() {
    let sandbox = Sandbox::new();
    let server = start_server(job(0, "service").within(&sandbox), 1);
    server.signal(libc::SIGKILL);
    server.wait().fails();
    job(2, "service").within(&sandbox).arg("misuse").run().succeeds();
}

#[test]
fn the_death_of_a_connected_process_ends_the_job() {
    let sandbox = Sandbox::new();
    let server = start_server(job(2, "service").within(&sandbox), 1);
    job(0, "service").within(&sandbox).arg("crash").run().fails();
    server.wait().exits_with(1).stderr_has("of a connected job has failed").never_says("deadlock");
}

#[test]
fn it_does_so_too_while_the_dead_ones_job_has_its_grace_period() {
    let sandbox = Sandbox::new();
    let server = start_server(job(2, "service").within(&sandbox), 1);
    let lingering = ["-n", "1", "sh", "-c", "trap '' TERM; \"$0\" crash; sleep 3"];
    let client = Job::tool("pmrun").within(&sandbox).env("PMRT_IFACE", "lo").args(lingering);
    client.arg(program("service")).run().fails();
    server.wait().exits_with(1).stderr_has("of a connected job has failed").never_says("deadlock");
}

#[test]
fn survivors_respawn_while_members_are_killed_at_any_moment() {
    let mut deaths = 0;
    for seed in 1..=4 {
        let pmrun = Job::tool("pmrun").args(["--with-ft", "ulfm", "-n", "4"]);
        let outcome = pmrun.arg(program("respawn")).arg(seed.to_string()).run();
        outcome.succeeds().stdout_is("a team of 4 has finished\n");
        deaths += outcome.stderr.matches("the job goes on").count();
    }
    assert!(deaths >= 4, "{deaths}");
}

#[test]
fn rounds_of_spawning_leave_nothing_behind() {
    job(1, "fates").args(["rounds", "leave"]).run().succeeds();
}

#[test]
fn the_universe_is_the_slots_unless_it_is_stated() {
    let size = |flags: &[&str]| {
        let pmrun = Job::tool("pmrun").env("MPIEXEC_UNIVERSE_SIZE", "").args(flags);
        pmrun.args(["-n", "1", "printenv", "PMRT_UNIVERSE_SIZE"]).run()
    };
    size(&["-H", "localhost:6"]).succeeds().stdout_is("6\n");
    size(&["-usize", "9"]).succeeds().stdout_is("9\n");
    size(&["-usize", "few"]).exits_with(2).stderr_has("-usize: 'few' is not");
}
