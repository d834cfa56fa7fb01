//! A real slurmctld and two slurmd, on test hosts.

use std::env::consts::ARCH;
use std::fs;

use pmrt_c_tests::{Job, Network, Running, installed, staged, wait_until};

use super::program;

struct Cluster {
    _daemons: Vec<Running>,
    network: Network,
}

impl Cluster {
    fn start() -> Option<Cluster> {
        let [munged, controller, slurmd] =
            ["munged", "slurmctld", "slurmd"].map(|name| installed(format!("/usr/sbin/{name}")));
        let (munged, controller, slurmd) = (munged?, controller?, slurmd?);
        let network = Network::switched(&["a", "node1", "node2"])?;
        let directory = network.sandbox().directory();
        let at = directory.display();
        let configuration = format!(
            "ClusterName=test\nSlurmctldHost=a\nSlurmUser=root\nAuthInfo=socket={at}/munge\n\
             StateSaveLocation={at}/state\nSlurmdSpoolDir={at}/spool-%n\n\
             SlurmctldPidFile={at}/controller.pid\nSlurmdPidFile={at}/%n.pid\n\
             ProctrackType=proctrack/linuxproc\nTaskPlugin=task/none\nMpiDefault=none\n\
             SelectType=select/cons_tres\nSlurmdParameters=config_overrides\nMailProg=/bin/true\n\
             TmpFS={at}/spool-%n\nSchedulerParameters=bf_interval=1\nNodeName=node[1-2] CPUs=2\nPartitionName=all Nodes=ALL Default=YES\n"
        );
        fs::write(directory.join("slurm.conf"), configuration).unwrap();
        fs::write(directory.join("cgroup.conf"), "CgroupPlugin=cgroup/v1\n").unwrap();
        network.shell("a", &format!("umask 77; head -c 64 /dev/urandom >{at}/munge.key"));

        let mut cluster = Cluster { _daemons: Vec::new(), network };
        let files = [
            ("socket", "munge"),
            ("key-file", "munge.key"),
            ("pid-file", "munge.pid"),
            ("seed-file", "seed"),
        ];
        let munged = Job::command(munged).args(["--foreground", "--force"]);
        let munged = munged.args(files.map(|(flag, file)| format!("--{flag}={at}/{file}")));
        let mut daemons = vec![cluster.on("a", munged).spawn()];
        wait_until("munged listens", || directory.join("munge").exists());
        daemons.push(cluster.on("a", Job::command(controller).arg("-D")).spawn());
        daemons[1].await_output("Running as primary controller");
        let node = |name| cluster.on(name, Job::command(&slurmd).arg("-D")).spawn();
        daemons.extend(["node1", "node2"].map(node));
        wait_until("both nodes are idle", || {
            cluster.on("a", Job::command("sinfo").args(["-ho", "%D %t"])).run().stdout == "2 idle\n"
        });
        cluster._daemons = daemons;
        Some(cluster)
    }

    fn on(&self, host: &str, job: Job) -> Job {
        let configuration = self.network.sandbox().directory().join("slurm.conf");
        self.network.on(host, job).env("SLURM_CONF", configuration)
    }

    fn command(&self, words: &str) -> Job {
        let mut words = words.split(' ');
        self.on("a", Job::command(words.next().unwrap()).args(words))
    }
}

#[test]
fn jobs_start_inside_an_allocation_and_under_srun() {
    let Some(cluster) = Cluster::start() else { return };
    let (rounds, pmrun) = (program("rounds"), staged("bin/pmrun"));
    let expected = [
        "rank 0 of 4 on node1",
        "rank 1 of 4 on node1",
        "rank 2 of 4 on node2",
        "rank 3 of 4 on node2",
    ];

    // From a login host, and then from the first node, where a batch script runs.
    let outcome = cluster.command("salloc -N2 --ntasks-per-node=2").args([&pmrun, &rounds]).run();
    assert_eq!(outcome.succeeds().sorted_lines(), expected);
    let script = format!("'{}' -ppn 1 sh -c 'echo $PMI_RANK $SLURMD_NODENAME'", pmrun.display());
    cluster.command("sbatch -N2 -n4 -o batch.out --wrap").arg(script).run().succeeds();
    wait_until("the batch job has run", || {
        let text = fs::read_to_string(cluster.network.sandbox().directory().join("batch.out"));
        matches!(text.as_deref(), Ok("0 node1\n1 node2\n" | "1 node2\n0 node1\n"))
    });

    // Slurm's plugin loads libpmix by the name that only the development package has.
    let has_pmix = installed(format!("/usr/lib/{ARCH}-linux-gnu/pmix2/lib/libpmix.so")).is_some();
    let plugins = if has_pmix { &["pmi2", "pmix"][..] } else { &["pmi2"] };
    for plugin in plugins {
        let outcome = cluster.command(&format!("srun -N2 -n4 --mpi={plugin}")).arg(&rounds).run();
        assert_eq!(outcome.succeeds().sorted_lines(), expected);
        let hang = cluster.command(&format!("srun -N2 --mpi={plugin}")).arg(program("endings"));
        let outcome = hang.arg("hang").run();
        outcome.fails().stderr_has("cycle: rank 0 -> rank 1 -> rank 0").stderr_has("endings.c:");
    }
    let ending = |flags, how| cluster.command(flags).arg(program("endings")).arg(how).run();
    ending("srun -N2 --mpi=pmi2", "abort").fails();
    let outcome = ending("srun -N1 -n2 --mpi=pmi2", "exit");
    outcome.fails().stderr_has("rank 1 ended without MPI_Finalize");
    cluster.command("srun -N2 --mpi=none").arg(&rounds).run().fails().stderr_has("srun --mpi=pmi2");

    let outcome =
        cluster.command("salloc -N1 -n2 -w node1 : -N1 -n2 -w node2").args([&pmrun, &rounds]).run();
    assert_eq!(outcome.succeeds().sorted_lines(), expected);
    let withheld = cluster.command("salloc -N2").arg(&pmrun).env("A", "a").env("SECRET", "s");
    withheld
        .args(["-genvlist", "A", "sh", "-c", "echo $A$SECRET"])
        .run()
        .succeeds()
        .stdout_is("a\na\n");

    let Some(script) = installed("script") else { return };
    for srun in ["srun -N2 -n4", "salloc -N2 -n4 srun -N1 -n1 -w node2"] {
        let job = format!("{} {} >shell.out </dev/null", pmrun.display(), rounds.display());
        let shell = format!("{srun} --pty sh -c '[ $SLURM_PROCID != 0 ] || {job}'");
        let terminal = cluster.on("a", Job::command(&script).args(["-qec", &shell, "/dev/null"]));
        terminal.stdin(std::process::Stdio::piped()).run().succeeds();
        let text = fs::read_to_string(cluster.network.sandbox().directory().join("shell.out"));
        assert!(expected.iter().all(|line| text.as_ref().unwrap().contains(line)), "{text:?}");
    }
}

#[test]
fn jobs_spawn_inside_an_allocation_and_under_srun() {
    let Some(cluster) = Cluster::start() else { return };
    let spawning = pmrt_c_tests::Source::new("soak/spawning").build(pmrt_c_tests::Toolchain::Pmrt);
    let pmrun = format!("salloc -N2 -n4 {} -n 1", staged("bin/pmrun").display());
    for launcher in [&pmrun, "salloc -N2 -n4", "srun -N2 --mpi=pmi2"] {
        let outcome = cluster.command(launcher).arg(&spawning).arg("3").run();
        outcome.succeeds().stdout_is("all children have answered\n");
    }
}
