//! Batch systems other than Slurm, and the variables of other launchers. The variables and the remote
//! shells are stand-ins, in the forms that their manuals give.

use std::fs;

use pmrt_c_tests::{Job, Sandbox};

use super::pmrun_on_loopback;

const WHERE: [&str; 3] = ["sh", "-c", "echo $PMI_RANK $HOST"];
const PLACED: [&str; 3] = ["0 p", "1 p", "2 q"];

fn write(sandbox: &Sandbox, name: &str, text: &str) {
    fs::write(sandbox.directory().join(name), text).unwrap();
}

/// pmrun with a remote shell called `name` first in its PATH. That notes its flags in `flags`, says
/// that it is Slurm `version`, and runs the deputy here.
fn pmrun_with(sandbox: &Sandbox, name: &str, version: &str) -> Job {
    let at = sandbox.directory();
    let at = at.display();
    let script = format!(
        r#"#!/bin/sh
        [ "$1" = --version ] && exec echo slurm {version}
        while [ $# -gt 2 ]; do flags="$flags $1" HOST=${{1#--nodelist=}}; shift
            case $HOST in p|q) host=$HOST;; esac; done
        echo "{name}$flags $SLURM_CPUS_PER_TASK" >>{at}/flags
        HOST=$host exec sh -c "$*""#
    );
    let install =
        format!("mkdir -p bin; rm -f flags; echo \"$0\" >bin/{name}; chmod +x bin/{name}");
    Job::command("sh").args(["-c", &install, &script]).within(sandbox).run().succeeds();
    let pmrun = Job::tool("pmrun").within(sandbox).env("PMRT_IFACE", "lo");
    pmrun.env("PATH", format!("{at}/bin:/usr/bin:/bin"))
}

/// How host `p` was entered.
fn entered(sandbox: &Sandbox) -> String {
    let all = fs::read_to_string(sandbox.directory().join("flags")).unwrap();
    all.lines().find(|line| line.contains("p ")).unwrap().trim().into()
}

#[test]
fn every_allocation_gives_its_hosts() {
    let sandbox = Sandbox::new();
    write(&sandbox, "lines", "p\np\nq\n");
    write(&sandbox, "slots", "p slots=2\r\nq slots=1\r\n");
    write(&sandbox, "pe", "p 2 all.q@p UNDEFINED\nq 1 all.q@q 0,1:0,2\n");
    for (name, value) in [
        ("PBS_NODEFILE", "lines"),
        ("LSB_MCPU_HOSTS", "p 2 q 1 "),
        ("LSB_DJOB_HOSTFILE", "lines"),
        ("LSB_HOSTS", "p p q"),
        ("PE_HOSTFILE", "pe"),
        ("COBALT_NODEFILE", "lines"),
        ("HYDRA_HOST_FILE", "lines"),
        ("I_MPI_HYDRA_HOST_FILE", "lines"),
        ("OMPI_MCA_orte_default_hostfile", "slots"),
        ("PRTE_MCA_prte_default_hostfile", "slots"),
    ] {
        let outcome = pmrun_on_loopback(&sandbox).env(name, value).args(WHERE).run();
        assert_eq!(outcome.succeeds().sorted_lines(), PLACED, "{name}");
    }

    let pbs = |file, flags: &str| {
        pmrun_on_loopback(&sandbox)
            .env("PBS_NODEFILE", file)
            .args(flags.split(' '))
            .args(WHERE)
            .run()
    };
    assert_eq!(pbs("lines", "-H p").succeeds().sorted_lines(), ["0 p", "1 p"]);
    pbs("absent", "-rmk user -n 1").succeeds().never_says("p");
    pbs("absent", "-n 1")
        .exits_with(2)
        .stderr_has("PBS_NODEFILE: cannot read the host file absent");
    pbs("lines", "-rmk lsf").exits_with(2).stderr_has("LSB_MCPU_HOSTS is not set");
    let odd = pmrun_on_loopback(&sandbox).env("LSB_MCPU_HOSTS", "p 2 q").arg("true").run();
    odd.exits_with(2).stderr_has("LSB_MCPU_HOSTS: 'p 2 q' is not like");
}

#[test]
fn hosts_are_entered_as_flags_and_variables_say() {
    let sandbox = Sandbox::new();
    write(&sandbox, "pe", "p 2\nq 1\n");
    let check = |shell, variables: &[(&str, &str)], flags: &[&str], expected: &str| {
        let pmrun = pmrun_with(&sandbox, shell, "").args(flags).args(WHERE);
        let pmrun = variables.iter().fold(pmrun, |job, (name, value)| job.env(name, value));
        assert_eq!(pmrun.run().succeeds().sorted_lines(), PLACED);
        assert_eq!(entered(&sandbox), expected);
    };
    check("blaunch", &[("LSB_MCPU_HOSTS", "p 2 q 1")], &[], "blaunch p");
    check("qrsh", &[("PE_HOSTFILE", "pe")], &[], "qrsh -inherit p");
    check("rsh", &[("PE_HOSTFILE", "pe")], &["-launcher", "rsh"], "rsh p");
    let mca =
        ["-H", "p:2,q", "--mca", "plm_rsh_agent", "absent : go", "--mca", "plm_rsh_args", "-a 1"];
    check("go", &[], &mca, "go -a 1 p");
    let variables = [("OMPI_MCA_plm_rsh_args", "-o A=10"), ("HYDRA_LAUNCHER", "ssh")];
    check("ssh", &variables, &mca[..2], "ssh -x -T -o A=10 p");
    check("go", &variables, &["-H", "p:2,q", "--launch-agent", "go"], "go p");

    for site in [("I_MPI_HYDRA_BOOTSTRAP", "slurm"), ("I_MPI_HYDRA_BOOTSTRAP_EXEC", "pbs_tmrsh")] {
        check("ssh", &[site, ("HYDRA_RMK", "lsf")], &mca[..2], "ssh -x -T p");
    }

    let forked = Job::tool("pmrun").args(["-launcher", "fork", "-H", "p:2,q"]);
    let outcome = forked.args(["printenv", "MPI_LOCALNRANKS"]).run();
    assert_eq!(outcome.succeeds().sorted_lines(), ["1", "2", "2"]);
}

#[test]
fn a_step_gets_all_of_its_host_under_every_slurm() {
    let sandbox = Sandbox::new();
    for (version, is_external) in [("23.02.7", false), ("23.11.0", true), ("25.05.1", true)] {
        let pmrun = pmrun_with(&sandbox, "srun", version).env("SLURM_JOB_ID", "1");
        let pmrun = pmrun.env("SLURM_JOB_NODELIST", "p").env("SLURM_CPUS_PER_TASK", "7");
        let pmrun = pmrun.env("HYDRA_BOOTSTRAP", "slurm").env("OMPI_MCA_plm_rsh_agent", "false");
        pmrun.args(["printenv", "SLURM_CPUS_PER_TASK"]).run().succeeds().stdout_is("7\n");
        let flags = fs::read_to_string(sandbox.directory().join("flags")).unwrap();
        assert!(flags.contains("--whole") && !flags.contains('7'), "{flags}");
        assert_eq!(flags.contains("--external-launcher"), is_external, "{flags}");
    }
}
