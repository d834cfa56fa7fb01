//! Jobs in the places where CI runners and containers put them.

use std::fs;

use pmrt_c_tests::{Job, Sandbox, Source, Toolchain};

use super::{moved_tree, pmrun, program, ranks, shell};

/// A script in namespaces of its own, or `None`, with a note, where the kernel grants none.
fn isolated(namespaces: &str, script: &str) -> Option<Job> {
    let unshare = format!("unshare --map-root-user {namespaces}");
    if !shell(&format!("{unshare} true")).run().status.success() {
        pmrt_c_tests::skipped("needs user namespaces: run as root, or allow them");
        return None;
    }
    Some(shell(&format!("{unshare} sh -ec \"$0\" \"$@\"")).arg(script))
}

#[test]
fn a_small_dev_shm_and_no_network() {
    let script = "mount -t tmpfs -o size=64m none /dev/shm; pmrun -n 3 \"$0\"; ls -A /dev/shm";
    let Some(job) = isolated("--mount --net", script) else { return };
    job.arg(program("bulk")).run().succeeds().stdout_is("3 ranks exchanged\n");
}

/// Container runtimes do this. The ranks' own pids then name other processes outside, or none.
#[test]
fn ranks_in_pid_namespaces_of_their_own() {
    let rank = "echo 31000 > /proc/sys/kernel/ns_last_pid; \"$0\" sleep; true";
    let script = "pmrun -n 2 unshare --pid --fork --mount-proc sh -c \"$0\" \"$1\"";
    let slow = Source::new("deadlock/slow").build(Toolchain::Pmrt);
    let Some(job) = isolated("", script) else { return };
    job.arg(rank).arg(slow).run().succeeds();
}

#[test]
fn reading_another_process_is_forbidden() {
    let confined = Source::new("launch/confined").build(Toolchain::Plain);
    shell("\"$0\" pmrun -n 2 \"$1\"")
        .args([confined, program("bulk")])
        .run()
        .succeeds()
        .stdout_is("2 ranks exchanged\n");
}

#[test]
fn an_ordinary_user() {
    let sandbox = Sandbox::new();
    let prefix = moved_tree(&sandbox, "tree");
    fs::copy(program("bulk"), prefix.join("bulk")).unwrap();
    let script = "[ $(id -u) != 0 ] || set -- setpriv --reuid 65534 --regid 65534 --clear-groups
                  \"$@\" tree/bin/pmrun -n 2 sh -c '[ $(id -u) != 0 ] && exec tree/bulk'";
    let outcome = shell(script).within(&sandbox).run();
    outcome
        .succeeds()
        .stdout_is("2 ranks exchanged\n")
        .require(outcome.stderr.is_empty(), "no warning");
}

#[test]
fn a_job_inside_a_rank_is_a_job_of_its_own() {
    let outcome = shell("pmrun -l -n 2 pmrun -n 3 \"$0\" well").arg(program("endings")).run();
    outcome.succeeds().stdout_has("[0] rank 2 was here").stdout_has("[1] rank 2 was here");
    shell("pmrun -n 1 pmrun -n 2 \"$0\" abort").arg(program("endings")).run().exits_with(42);
}

#[test]
fn cpus_are_counted_from_the_affinity_mask() {
    let first = "$(sed -n 's/^Cpus_allowed_list:\\s*\\([0-9]*\\).*/\\1/p' /proc/self/status)";
    shell(&format!("taskset -c {first} pmrun sh -c 'echo $PMI_SIZE'")).run().stdout_is("1\n");
    let cpus = std::thread::available_parallelism().unwrap();
    let without_threads =
        |job: Job| job.configure(|command| _ = command.env_remove("OMP_NUM_THREADS"));
    without_threads(ranks("-n 1", "echo $OMP_NUM_THREADS")).run().stdout_is(&format!("{cpus}\n"));
    ranks("-n 1", "echo $OMP_NUM_THREADS").env("OMP_NUM_THREADS", "7").run().stdout_is("7\n");
}

/// The files are stand-ins, in the layouts of both versions of cgroups.
#[test]
fn cpus_are_counted_from_the_cgroup_quota() {
    let script =
        "mount -t tmpfs none /sys/fs/cgroup; cd /sys/fs/cgroup; mkdir cpu; touch cgroup.controllers
                  echo 100000 > cpu/cpu.cfs_period_us
                  for quota in 50000 100000 150000 900000000; do
                      echo $quota 100000 > cpu.max; echo $quota > cpu/cpu.cfs_quota_us
                      pmrun --schedule local echo | wc -l
                  done; env -u OMP_NUM_THREADS nproc";
    let Some(job) = isolated("--mount --cgroup", script) else { return };
    let outcome = job.run();
    let in_mask = outcome.succeeds().stdout.lines().last().unwrap();
    outcome.stdout_is(&format!("1\n1\n1\n{in_mask}\n{in_mask}\n"));
}

#[test]
fn many_ranks() {
    let outcome = pmrun("-n 256").arg(program("endings")).arg("well").run();
    assert_eq!(outcome.succeeds().stdout.matches("was here\n").count(), 256);
}
