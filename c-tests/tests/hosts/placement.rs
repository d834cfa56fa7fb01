//! Who lands where: the same command lines under Hydra or Open MPI and under pmrun.

use std::fs;

use pmrt_c_tests::{Job, Network, Sandbox, cache, installed};

use super::pmrun_on_loopback;

const WHERE: &str = "echo ${PMI_RANK:-$OMPI_COMM_WORLD_RANK} $(uname -n)";
const CPUS: &str = "$(sed -n 's/^Cpus_allowed_list:\\s*//p' /proc/self/status)";

/// CPUs are compared only on the `pinned` lines, since the launchers' defaults differ.
fn compare(peer: impl Fn(&Network) -> Job, unpinned: &[&str], pinned: &[&str]) {
    let Some(network) = Network::switched(&["a", "b", "c"]) else { return };
    for (name, text) in [
        ("slots", "a slots=2\nb slots=2\nc slots=2\n"),
        ("colons", "a:2\nb:1\nc:2\n"),
        ("lines", "b\na\nb\nc\n"),
        ("ranks", "rank 0=b slot=0:1\nrank 1=a slot=0\nrank 2=c slot=0-1\n"),
    ] {
        fs::write(network.sandbox().directory().join(name), text).unwrap();
    }
    // The peers see the whole machine, and need two cores in its first socket.
    let script = "[ $(nproc) = $(nproc --all) ] && lscpu -p=socket,core | sort -u | grep -c ^0,";
    let cores = Job::command("sh").args(["-c", script]).run().stdout.trim().parse().unwrap_or(0);
    let pinned = pinned.iter().filter(|_| cores >= 2).map(|line| (line, format!("{WHERE} {CPUS}")));
    for (line, script) in unpinned.iter().map(|line| (line, WHERE.into())).chain(pinned) {
        let run = |job: Job| job.args(line.split(' ')).args(["sh", "-c", &script]).run();
        let (theirs, ours) = (run(network.on("a", peer(&network))), run(network.pmrun("a")));
        let landed = ours.succeeds().sorted_lines();
        assert!(!landed.is_empty());
        assert_eq!(landed, theirs.succeeds().sorted_lines(), "{line}");
    }
}

#[test]
fn ranks_land_where_hydra_puts_them() {
    let Some(hydra) = installed("mpiexec.hydra") else { return };
    compare(
        |network| {
            Job::command(&hydra).args(["-launcher", "rsh", "-launcher-exec"]).arg(network.agent())
        },
        &[
            "-f colons -n 7",
            "-f colons -ppn 1 -n 4",
            "-f lines",
            "-hosts c:2,b -n 4",
            "-f colons -skip-launch-node -n 3",
        ],
        &["-hosts a:2,b:2 -bind-to rr", "-hosts b:2 -bind-to core", "-hosts a:2 -bind-to user:1,0"],
    );
}

#[test]
fn intels_perhost_deals_ranks_in_rounds() {
    let Some(network) = Network::switched(&["a", "b"]) else { return };
    let job = network.pmrun("a").args(["-hosts", "a,b", "-perhost", "2", "-n", "5"]);
    let outcome = job.args(["sh", "-c", WHERE]).run();
    assert_eq!(outcome.succeeds().sorted_lines(), ["0 a", "1 a", "2 b", "3 b", "4 a"]);
}

#[test]
fn ranks_land_where_open_mpi_puts_them() {
    let Some(open_mpi) = installed("mpiexec.openmpi") else { return };
    compare(
        |network| {
            let peer = Job::command(&open_mpi).env("TMPDIR", network.sandbox().directory());
            peer.args(["--allow-run-as-root", "--mca", "plm_rsh_agent"]).arg(network.agent())
        },
        &[
            "--hostfile slots -n 5 --map-by node",
            "--hostfile slots -n 4 --map-by node --rank-by slot",
            "--hostfile slots -n 4 --rank-by node",
            "--hostfile slots -pernode",
            "--hostfile slots --nolocal -n 3",
            "--default-hostfile slots -n 3",
            "--hostfile lines --map-by seq -n 4",
        ],
        &[
            "--hostfile slots --rankfile ranks",
            "-H a,b --oversubscribe -npersocket 1 --bind-to socket",
            "--hostfile slots -N 1 --cpus-per-proc 2",
            "--hostfile slots -n 4 --map-by core --bind-to core",
            "-H b:2 -n 2 --cpu-list 1,0 --bind-to cpu-list:ordered",
            "-H b -n 1 --cpu-set 1",
        ],
    );
}

#[test]
fn ranks_land_where_open_mpi_5_puts_them() {
    let Some(open_mpi) = installed(cache("openmpi5/bin/mpirun")) else { return };
    compare(
        |network| {
            let peer = Job::command(&open_mpi).env("TMPDIR", network.sandbox().directory());
            peer.arg("--allow-run-as-root").env("PRTE_MCA_plm_ssh_agent", network.agent())
        },
        &["--hostfile slots -n 3 --map-by slot:NOLOCAL", "--hostfile slots --map-by ppr:1:node"],
        &[
            "--hostfile slots --map-by rankfile:file=ranks",
            "--hostfile slots -n 2 --map-by node:PE=2",
        ],
    );
}

#[test]
fn each_host_counts_its_own_sockets() {
    let Some(network) = Network::switched(&["a", "b"]) else { return };
    let at = network.sandbox().directory();
    let pretend = |host, socket: &str| {
        let script = format!(
            "for cpu in /sys/devices/system/cpu/cpu[0-9]*; do
                 file={}/{host}.${{cpu##*/}}; echo {socket} >$file
                 [ ! -d $cpu/topology ] || mount --bind $file $cpu/topology/core_siblings_list
             done; env -u OMP_NUM_THREADS nproc",
            at.display()
        );
        network.shell(host, &script).trim().parse::<usize>().unwrap()
    };
    let (_, sockets_of_b) = (pretend("a", "0-1023"), pretend("b", "${cpu##*cpu}"));
    let outcome = network.pmrun("a").args(["-H", "a,b", "-npersocket", "1", "uname", "-n"]).run();
    assert_eq!(
        outcome.succeeds().sorted_lines().concat(),
        format!("a{}", "b".repeat(sockets_of_b))
    );
}

#[test]
fn a_rank_file_is_shown_or_its_mistake_is_named() {
    let sandbox = Sandbox::new();
    let run = |text: &str, flags: &str| {
        fs::write(sandbox.directory().join("Ranks"), text).unwrap();
        pmrun_on_loopback(&sandbox).args(flags.split(' ')).args(["touch", "ran"]).run()
    };
    let text = "\u{feff}rank 0=q slot=0\r\nrank 2=q slot=0\r\nrank 1 = p\r\n";
    let shown = run(text, "--map-by rankfile:file=Ranks --display-map --do-not-launch");
    shown.succeeds().stdout_is("pmrun: q has ranks 0,2\npmrun: p has ranks 1\n");
    run(text, "-rf Ranks -n 4").exits_with(2).stderr_has("no line for rank 3");
    run("rank 0=+n2", "-H p,q -rf Ranks").exits_with(2).stderr_has("no host 2 among the job's 2");
    let outcome = run("rank 0=p slot=4000", "-rf Ranks");
    outcome.exits_with(2).stderr_has("no core 4000").stderr_has("(on p)");
    assert!(!sandbox.directory().join("ran").exists());
}
