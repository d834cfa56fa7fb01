//! The monitoring interface of `nanos_rm.h`.

use pmrt_c_tests::{Job, Network, Source, Toolchain, installed, wait_until};

use super::Machine;
use super::allocation::await_last_line;

fn monitor(machine: &Machine, host: &str) -> Job {
    let program = Source::new("resources/monitor").flags(["-fsanitize=address"]);
    Job::command(program.build(Toolchain::Pmrt)).within(&machine.sandbox).arg(host)
}

#[test]
fn a_monitor_sees_the_host_and_its_jobs() {
    let Some(machine) = Machine::new() else { return };
    monitor(&machine, "").run().succeeds().stdout_has("0 jobs of 0, 0 queued");
    machine.pmrt("daemon start --cpus 4 --max-jobs 2").succeeds();
    let rigid = machine.start(machine.pmrun("-n 2 sleep 100"));
    machine.await_ranks(&rigid, "sleeping");
    let client = machine.client("runtime 3").spawn();
    await_last_line(&client, "2 cpus, 2 awake");
    let queued = machine.start(machine.pmrun("-n 3 true"));
    let look = || monitor(&machine, "localhost").run();
    wait_until("a thread is released", || look().succeeds().stdout.contains("thread 2 released"));
    let id = client.pid();
    look()
        .stdout_has("4 cpus under fifo+equip: 4 allocated, 0 free; 2 jobs of 2, 1 queued")
        .stdout_has(&format!("job {}: idle mpi '', master ", rigid.pid()))
        .stdout_has(&format!(" openmp 'equip', master {id}, 2 of 3 cpus, 1 processes, 3 threads"))
        .stdout_has(&format!("process {id}: iteration -1, mpi -1, cpus 2 3,"))
        .stdout_has(&format!("job {}: queued mpi '', master 0, 0 of 3 cpus", queued.pid()));
}

#[test]
fn a_name_cannot_pose_as_a_flag_of_ssh() {
    let Some(machine) = Machine::new() else { return };
    for name in ["-V", "a b", "$(id)"] {
        // With no ssh to be found, nothing could be reached even if the name were let through.
        let outcome = monitor(&machine, name).env("PATH", machine.sandbox.directory()).run();
        outcome.exits_with(2).stderr_has("that is not a host's name");
    }
}

#[test]
fn another_host_answers_whoever_its_sshd_lets_in() {
    let Some(sshd) = installed("/usr/sbin/sshd") else { return };
    let Some(network) = Network::switched(&["a", "b"]) else { return };
    let Some(machine) = Machine::new() else { return };
    let machine = Machine { sandbox: network.sandbox().clone(), ..machine };
    let (directory, mark) = (machine.sandbox.directory(), machine.sandbox.instance());
    let (at, chatty) = (directory.display(), r#"printf welcome; eval \"\$SSH_ORIGINAL_COMMAND\""#);
    // These mounts are the test hosts' own.
    let server = format!(
        r#"cd {at}; mount -t tmpfs -o mode=755 none /run; mkdir /run/sshd
        ssh-keygen -q -t ed25519 -N '' -f key
        printf '%s\n' 'HostKey {at}/key' 'AuthorizedKeysFile {at}/allowed' 'StrictModes no' \
            'SetEnv TEST_SANDBOX={mark}' "ForceCommand {chatty}" >sshd_config"#
    );
    network.shell("b", &server);
    let client = format!(
        r"mount -t tmpfs none /etc/ssh; printf '%s\n' 'IdentityFile {at}/key' \
            'UserKnownHostsFile {at}/known' 'StrictHostKeyChecking accept-new' >/etc/ssh/ssh_config"
    );
    network.shell("a", &client);
    let sshd = network
        .on("b", Job::command(sshd).args(["-D", "-e", "-f"]).arg(directory.join("sshd_config")));
    let sshd = sshd.spawn();
    sshd.await_output("listening on");
    let look = || network.on("a", monitor(&machine, "b")).run();
    look().exits_with(2).stderr_has("cannot reach \"b\"").stderr_has("Permission denied");

    std::fs::copy(directory.join("key.pub"), directory.join("allowed")).unwrap();
    network.on("b", Job::tool("pmrt").args(["daemon", "start", "--cpus", "64"])).run().succeeds();
    let job = network.on("b", machine.client("deaf 40")).spawn();
    job.await_output("granted 40");
    look().succeeds().stdout_has("64 cpus under fifo+equip: 40 allocated, 24 free; 1 jobs");
}

#[test]
fn a_job_on_two_hosts_has_a_master_on_each() {
    let Some(network) = Network::switched(&["a", "b"]) else { return };
    if !pmrt_c_tests::compiles_with("cc", &["-fopenmp"]) {
        return;
    }
    let program = Source::new("resources/hybrid").flags(["-fopenmp"]).build(Toolchain::Pmrt);
    let pmrun = network.pmrun("a").args(["--balance", "dpb", "-H", "a,b"]);
    let _job = pmrun.arg(program).arg("unshared").spawn();
    wait_until("both hosts have measured their ranks", || {
        let ps = network.on("a", Job::tool("pmrt").args(["ps", "--detail", "--json"])).run();
        let job = &serde_json::from_str::<serde_json::Value>(&ps.stdout).unwrap()[0];
        let far = &job["processes"][1];
        far["host"] == "b" && far["mpi_percent"].is_number() && job["masters"][1] == far["pid"]
    });
}
