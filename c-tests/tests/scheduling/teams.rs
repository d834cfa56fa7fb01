//! `pmrun --balance` over the real libgomp and libomp, with programs that know nothing of it.

use std::path::PathBuf;

use pmrt_c_tests::{
    Job, Source, Toolchain, cache, compiles_with, installed, repository, staged, wait_until,
};
use serde_json::json;

use super::allocation::await_last_line;
use super::{Machine, affinity};

fn has_openmp(_: &Machine) -> bool {
    compiles_with("cc", &["-fopenmp"])
}

fn with_gcc(flags: &[&str]) -> PathBuf {
    Source::new("resources/teams").flags(["-fopenmp"]).flags(flags).build(Toolchain::Plain)
}

fn hybrid(toolchain: Toolchain) -> PathBuf {
    Source::new("resources/hybrid").flags(["-fopenmp"]).build(toolchain)
}

impl Machine {
    fn balanced(&self, flags: &str) -> Job {
        let pmrun = self.pmrun(&format!("--balance {flags}"));
        pmrun.configure(|command| _ = command.env_remove("OMP_NUM_THREADS"))
    }

    /// Passes the command `constructs` with 12 threads for the 5 CPUs.
    fn runs_all_constructs(&self, command: &[&PathBuf]) {
        for flags in ["equip -n 1", "lend -n 1"] {
            let job = self.balanced(flags).env("OMP_NUM_THREADS", "12").args(command);
            job.args(["constructs", "5"]).run().succeeds();
        }
    }

    fn with_clang(&self, name: &str, flags: &[&str]) -> Option<PathBuf> {
        let programs = repository("c-tests/programs");
        let clang = Job::command(compiles_with("clang", &["-fopenmp"]).then_some("clang")?)
            .within(&self.sandbox)
            .args(flags);
        let clang =
            clang.args(["-fopenmp", "-O1", "-Wall", "-Wextra", "-Werror", "-o", name, "-I"]);
        clang.args([&programs, &programs.join("resources/teams.c")]).run().succeeds();
        Some(self.sandbox.directory().join(name))
    }
}

#[test]
fn every_construct_of_gcc_follows_however_it_is_linked() {
    let Some(machine) = Machine::with("--cpus 5").filter(has_openmp) else { return };
    machine.runs_all_constructs(&[&with_gcc(&[])]);
    machine.runs_all_constructs(&[&with_gcc(&["-fno-plt", "-fsanitize=address"])]);
    let opener = Source::new("resources/opener").build(Toolchain::Plain);
    machine.runs_all_constructs(&[&opener, &with_gcc(&["-shared", "-fPIC"])]);
}

#[test]
fn every_construct_of_llvm_follows_however_it_is_linked() {
    let Some(machine) = Machine::with("--cpus 5").filter(has_openmp) else { return };
    let Some(program) = machine.with_clang("teams", &[]) else { return };
    machine.runs_all_constructs(&[&program]);
    let opener = Source::new("resources/opener").build(Toolchain::Plain);
    machine.runs_all_constructs(&[
        &opener,
        &machine.with_clang("teams.so", &["-shared", "-fPIC"]).unwrap(),
    ]);
}

#[test]
fn the_first_team_has_its_share_and_without_the_flag_nothing_is_changed() {
    let Some(machine) = Machine::with("--cpus 16").filter(has_openmp) else { return };
    let once = |job: Job| job.arg(with_gcc(&[])).arg("once").run();
    once(machine.balanced("equip -n 1")).succeeds().stdout_is("16 of 16\n");
    once(machine.balanced("lend -n 1").env("OMP_NUM_THREADS", "3")).stdout_is("3 of 3\n");
    let nested = machine.balanced("equip -n 1").arg(staged("bin/pmrun")).args(["-n", "1"]);
    once(nested.env("OMP_NUM_THREADS", "20")).succeeds().stdout_is("20 of 20\n");

    let job = machine.balanced("equip -n 4").arg(with_gcc(&[])).arg("follow").spawn();
    wait_until("all have formed a team", || job.stdout().lines().count() >= 4);
    assert_eq!(job.stdout(), "team of 4\n".repeat(4));
    machine.finish([job]);
}

#[test]
fn a_job_makes_room_for_another_and_outlives_the_daemon() {
    let Some(machine) = Machine::that_binds().filter(has_openmp) else { return };
    let start = || machine.balanced("equip -n 1").arg(with_gcc(&[])).arg("follow").spawn();
    let first = start();
    await_last_line(&first, "team of 2");
    wait_until("it shows two levels", || machine.detail(&first)["model"] == "openmp");
    let second = start();
    await_last_line(&first, "team of 1");
    await_last_line(&second, "team of 1");
    let [ours, theirs] = [&first, &second].map(|job| machine.await_shares(job, &[1]).remove(0));
    assert_ne!(ours["cpus"], theirs["cpus"]);
    machine.steer("kill", &second);
    await_last_line(&first, "team of 2");

    // SAFETY: the call takes no pointer.
    unsafe { libc::kill(machine.count("pid") as i32, libc::SIGKILL) };
    let third = start();
    await_last_line(&third, "team of 1");
    await_last_line(&first, "team of 1");
    machine.pmrt("daemon stop").succeeds();
    await_last_line(&first, "team of 2");
    wait_until("it is unbound", || affinity(ours["pid"].as_i64().unwrap() as i32) == machine.cpus);
}

#[test]
fn jobs_that_do_not_fit_take_turns() {
    let Some(machine) = Machine::with("--cpus 2").filter(has_openmp) else { return };
    let jobs = [(); 2].map(|()| machine.mpi("--balance equip -n 2", "traffic"));
    machine.await_switches(6);
    jobs.iter().for_each(|job| drop(machine.await_shares(job, &[1, 1])));
    machine.finish(jobs);
}

#[test]
fn cpus_move_to_the_rank_that_computes_longest() {
    let Some(machine) = Machine::with("--cpus 8").filter(has_openmp) else { return };
    let job = machine.balanced("dpb -n 2").arg(hybrid(Toolchain::PmrtAbi)).arg("shared").spawn();
    job.await_output("teams 6 2");
    assert!(job.stdout().starts_with("teams 4 4\n"));
    let detail = machine.detail(&job);
    assert_eq!((&detail["model"], &detail["balance"]), (&json!("mpi+openmp"), &json!("dpb")));
    assert!(detail["processes"][1]["iteration_s"].as_f64() >= Some(0.01));
    machine.finish([job]);
}

#[test]
fn a_rank_lends_its_cpus_while_it_waits_in_mpi() {
    for cpus in ["--cpus 2", "--cpus 6"] {
        let Some(machine) = Machine::with(cpus).filter(has_openmp) else { return };
        machine.balanced("lend -n 2").arg(hybrid(Toolchain::Pmrt)).arg("borrow").run().succeeds();
    }
}

#[test]
fn a_blas_with_threads_of_its_own_gets_only_its_ranks_share() {
    const THREADS: &str = "import numpy, os; numpy.ones((500, 500)) @ numpy.ones((500, 500)); \
        print(len(os.listdir('/proc/self/task')), 'of', os.environ['OMP_NUM_THREADS'])";
    let Some(machine) = Machine::with("--cpus 2") else { return };
    let Some(python) = installed(cache("mpi4py/bin/python")) else { return };
    let threads = |flags, variables: &[(&str, &str)]| {
        let job = machine.balanced(flags).configure(|it| _ = it.env_remove("OPENBLAS_NUM_THREADS"));
        let job = variables.iter().fold(job, |job, (name, value)| job.env(name, value));
        job.arg(&python).args(["-c", THREADS]).run().succeeds().stdout.clone()
    };
    assert_eq!(threads("lend -n 2", &[]), "1 of 2\n".repeat(2));
    assert_eq!(threads("dpb -n 2", &[("OMP_NUM_THREADS", "8,2")]), "1 of 8,2\n".repeat(2));
    assert_eq!(threads("lend -n 2", &[("GOTO_NUM_THREADS", "2")]), "2 of 2\n".repeat(2));
    assert_eq!(threads("equip -n 1", &[]), "2 of 2\n");
    assert_eq!(threads("equip -n 1", &[("OMP_NUM_THREADS", "1")]), "1 of 1\n");
}

#[test]
fn a_deadlock_is_still_found() {
    let Some(machine) = Machine::new().filter(has_openmp) else { return };
    machine.balanced("dpb -n 2").arg(hybrid(Toolchain::Pmrt)).arg("hang").run().exits_with(35);
}

#[test]
fn the_profiler_feeds_the_daemon_under_any_mpi() {
    let Some(machine) = Machine::with("").filter(has_openmp) else { return };
    let mut jobs = vec![machine.pmrun("--profile -n 2").arg(hybrid(Toolchain::Pmrt))];
    if let Some(mpiexec) = installed(Toolchain::Mpich.compiler()).and(installed("mpiexec.mpich")) {
        let pmrt =
            Job::tool("pmrt").within(&machine.sandbox).args(["profile", "-o", "mpich", "--"]);
        let mpiexec = pmrt.env("UCX_NET_DEVICES", "lo").arg(mpiexec).args(["-n", "2"]);
        jobs.push(mpiexec.arg(hybrid(Toolchain::Mpich)));
    }
    let jobs: Vec<_> = jobs.into_iter().map(|job| job.arg("unshared").spawn()).collect();
    wait_until("each job's rank 1 is seen to wait for rank 0", || {
        let listing = machine.json("ps --detail");
        let is_fed = |job: &&serde_json::Value| {
            let share = |rank: usize| job["processes"][rank]["mpi_percent"].as_f64();
            job["policy"].is_null() && share(0).is_some() && share(1) > share(0)
        };
        listing.as_array().unwrap().iter().filter(is_fed).count() == jobs.len()
    });
    machine.finish(jobs);
}
