//! MPI-IO.

use pmrt_c_tests::*;

#[test]
fn every_form_of_access_works() {
    passes("io/access", &[1, 2, 5]);
}

#[test]
fn random_views_match_a_model() {
    passes("io/patterns", &[1, 2, 6]);
}

#[test]
fn representations_limits_and_errors_follow_the_standard() {
    passes_on_pmrt("io/strict", &[1, 3]);
}

#[test]
fn an_unmatched_collective_write_is_a_deadlock() {
    let outcome = Job::pmrun(2, Source::new("io/unmatched").build(Toolchain::Pmrt)).run();
    outcome.fails().stderr_has("pmrun: deadlock").stderr_has("rank 0: MPI_File_write_all");
}

#[test]
fn several_writers_lose_nothing() {
    passes_on_pmrt("io/sharing", &[2, 3]);
}

/// Three ranks of `program`, of which the first `clients` see the file over NFS.
fn over_nfs(clients: usize, program: &str, cases: &[&str]) -> Job {
    let client = Source::new("io/nfs_client").flags(["-shared", "-fPIC"]).build(Toolchain::Plain);
    let program = Source::new(program).build(Toolchain::Pmrt);
    let script = r#"[ "$PMI_RANK" -ge "$CLIENTS" ] || export LD_PRELOAD="$0"; exec "$@""#;
    let job = Job::pmrun(3, "sh").args(["-c", script]).args([client, program]).args(cases);
    job.env("CLIENTS", clients.to_string())
}

#[test]
fn clients_of_nfs_and_its_server_share_a_file() {
    let cases = [
        "interleaved_writes_all_arrive",
        "sync_barrier_sync_shows_the_others_data",
        "overlapping_collective_writes_leave_the_gaps",
        "the_programs_own_lock_is_no_obstacle_and_stays",
    ];
    for clients in [1, 3] {
        over_nfs(clients, "io/sharing", &cases).run().succeeds();
    }
    over_nfs(2, "io/patterns", &[]).run().succeeds();
}

#[test]
fn failures_of_nfs_are_reported() {
    for fault in ["quota", "lockd"] {
        over_nfs(3, "io/failures", &[fault]).env("NFS_FAULT", fault).run().succeeds();
    }
}

#[test]
fn limits_name_themselves() {
    let program = Source::new("io/failures").build(Toolchain::Pmrt);
    for limit in ["descriptors", "memory"] {
        Job::pmrun(2, &program).arg(limit).run().succeeds();
    }
}

#[test]
fn a_full_disk_is_an_error() {
    let script = r#"mkdir small; mount -t tmpfs -o size=64k none small; cd small; exec "$@""#;
    let isolated = || Job::command("unshare").args(["--map-root-user", "--mount"]);
    if locate("unshare").is_none() || !isolated().arg("true").run().status.success() {
        return skipped("needs user namespaces: run as root, or allow them");
    }
    let program = Source::new("io/failures").build(Toolchain::Pmrt);
    isolated().args(["sh", "-ec", script, "sh"]).arg(program).arg("full_disk").run().succeeds();
}
