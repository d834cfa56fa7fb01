//! Who runs where, and what is said when a host cannot be started.

use std::fs;

use pmrt_c_tests::{Job, Network, Sandbox, installed, staged};

use super::{await_no_leftovers, pmrun_on_loopback, program};

const WHERE: [&str; 3] = ["sh", "-c", "echo $PMI_RANK $HOST $MPI_LOCALRANKID/$MPI_LOCALNRANKS"];

#[test]
fn a_host_file_places_the_ranks() {
    let sandbox = Sandbox::new();
    let text = "\u{feff}# two kinds\r\np:2\r\n\r\nq.example.org\tslots=1 max_slots=1\r\nP\r\n";
    fs::write(sandbox.directory().join("hosts"), text).unwrap();
    let run = |flags: &[&str]| {
        pmrun_on_loopback(&sandbox).args(["-f", "hosts"]).args(flags).args(WHERE).run()
    };
    let outcome = run(&[]);
    let expected = ["0 p 0/3", "1 p 1/3", "2 q.example.org 0/1", "3 p 2/3"];
    assert_eq!(outcome.succeeds().sorted_lines(), expected);
    let outcome = run(&["--map-by", "node", "-n", "3"]);
    assert_eq!(outcome.succeeds().sorted_lines(), ["0 p 0/2", "1 q.example.org 0/1", "2 p 1/2"]);
    run(&["-H", "q", "-n", "2"]).exits_with(2).stderr_has("max_slots");

    fs::write(sandbox.directory().join("hosts"), "p\nq slots=two\n").unwrap();
    run(&[]).exits_with(2).stderr_has("hosts:2: 'two' is not a number of slots");
}

#[test]
fn many_hosts_start_as_a_tree() {
    let hosts: Vec<_> = (0..36).map(|number| format!("h{number}")).collect();
    let sandbox = Sandbox::new();
    let script = "echo $STARTER";
    let job =
        pmrun_on_loopback(&sandbox).args(["-H", &hosts.join(","), "sh", "-c", script]).spawn();
    let pmrun = job.pid().to_string();
    let outcome = job.wait();
    let launchers = outcome.succeeds().sorted_lines();
    assert_eq!((launchers.len(), launchers.iter().filter(|&&pid| pid == pmrun).count()), (36, 32));
}

#[test]
fn mpi_runs_across_hosts_over_both_transports() {
    let Some(network) = Network::switched(&["a", "b", "c"]) else { return };
    for transport in ["auto", "tcp"] {
        let pmrun = network.pmrun("a").env("PMRT_TRANSPORT", transport);
        let outcome = pmrun.args(["-H", "b:2,A,c.cluster.test"]).arg(program("rounds")).run();
        let expected =
            [0, 1, 2, 3].map(|rank| format!("rank {rank} of 4 on {}", ["b", "b", "a", "c"][rank]));
        assert_eq!(outcome.succeeds().sorted_lines(), expected);
        // From now on only TCP can work, for control traffic too.
        network.filter("b", "iifname eth0 meta l4proto udp drop");
    }
    await_no_leftovers(&network, &["a", "b", "c"]);
}

#[test]
fn a_host_that_cannot_start_is_named_and_nothing_runs() {
    let sandbox = Sandbox::new();
    let through = |agent: &str| {
        let pmrun = Job::tool("pmrun").within(&sandbox).env("PMRT_IFACE", "lo");
        let pmrun = pmrun.args(["--launch-agent", agent, "-H", "localhost,p", "touch", "ran"]);
        let outcome =
            pmrun.env("PMRT_HOST_TIMEOUT", if agent.contains("sleep") { "1" } else { "" }).run();
        outcome.exits_with(1).stderr_has("cannot start the job on host p");
        outcome
    };
    through("sh -c 'echo no route >&2; exit 255'").stderr_has("no route (status 255)");
    through("/no/such/agent").stderr_has("cannot run '/no/such/agent'");
    through("sh -c 'exec sleep 60'").stderr_has("no answer in 1 s");
    through("sh -c 'echo pmrt-launch 0.0.1; exec cat >/dev/null 3>&1'").stderr_has("version 0.0.1");
    assert!(!sandbox.directory().join("ran").exists());

    let missing = ["-H", "localhost", "touch", "ran", ":", "-H", "q", "./absent"];
    let outcome = pmrun_on_loopback(&sandbox).args(missing).run();
    outcome.exits_with(127).stderr_has("cannot run './absent': not found (on q)");
    assert!(!sandbox.directory().join("ran").exists());
}

#[test]
fn ssh_starts_a_job_on_a_real_sshd() {
    let (Some(sshd), Some(_)) = (installed("/usr/sbin/sshd"), installed("ssh-keygen")) else {
        return;
    };
    let Some(network) = Network::switched(&["a", "b"]) else { return };
    let keys = network.sandbox().directory();
    let at = keys.display();
    // Each test host has mounts of its own, so none of this shows outside.
    let setup = format!(
        "ssh-keygen -q -t ed25519 -N '' -f {at}/key
         mkdir -p {at}/ssh; mount --bind {at}/ssh /etc/ssh
         printf '%s\\n' 'IdentityFile {at}/key' 'StrictHostKeyChecking no' \\
             'UserKnownHostsFile /dev/null' >/etc/ssh/ssh_config"
    );
    network.shell("a", &setup);
    network.shell("b", "mount -t tmpfs -o mode=755 none /run; mkdir /run/sshd");
    let options = [
        format!("HostKey={at}/key"),
        format!("AuthorizedKeysFile={at}/key.pub"),
        format!("SetEnv=TEST_SANDBOX={}", network.sandbox().instance()),
        "StrictModes=no".into(),
        "PermitRootLogin=yes".into(),
    ];
    let server = Job::command(sshd).args(["-D", "-e", "-f", "/dev/null"]);
    let server = network.on("b", server.args(options.map(|option| format!("-o{option}")))).spawn();
    server.await_output("listening on");

    // A path that the remote shell would take apart, unless it is quoted.
    let tree = keys.join("it's $(here)");
    Job::command("cp").arg("-al").args([&staged(""), &tree]).run().succeeds();
    let pmrun = || network.on("a", Job::command(tree.join("bin/pmrun")).args(["-H", "a,b"]));
    let outcome = pmrun().arg(program("rounds")).run();
    assert_eq!(outcome.succeeds().sorted_lines(), ["rank 0 of 2 on a", "rank 1 of 2 on b"]);
    assert_eq!(outcome.stderr, "");

    let script = r#"[ $PMI_RANK = 0 ] || { echo "$1 $WORD ${SSH_CONNECTION##* }"; exit 9; }"#;
    let outcome = pmrun().env("WORD", "`id`").args(["sh", "-c", script, "sh", "$HOME;*"]).run();
    outcome.exits_with(9).stdout_is("$HOME;* `id` 22\n").stderr_has("(on b)");

    drop(server);
    pmrun().arg("true").run().exits_with(1).stderr_has("host b").stderr_has("refused");
}
