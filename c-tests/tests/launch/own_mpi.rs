//! Programs that the loader module cannot reach run as one job on their own MPICH.

use pmrt_c_tests::{Job, Source, Toolchain, installed};

use super::{placements, pmrun};

fn on_loopback(job: Job) -> Job {
    job.env("UCX_NET_DEVICES", "lo").env("FI_TCP_IFACE", "lo")
}

#[test]
fn ranks_without_the_module_are_one_job_and_pmrun_says_so_once() {
    let mpich = [Toolchain::Mpich, Toolchain::Mpich5];
    for toolchain in mpich.into_iter().filter(|it| installed(it.compiler()).is_some()) {
        for place in placements(2) {
            let job = |name| {
                let job = on_loopback(pmrun(&place)).args(["env", "-u", "LD_AUDIT"]);
                job.arg(Source::new(name).build(toolchain))
            };
            let outcome = job("hosts/endings").arg("abort").run();
            outcome.exits_with(7).stderr_has("rank 1 aborted the job with code 7");
            let outcome = job("hosts/rounds").arg("2").run();
            outcome.succeeds().stdout_has("rank 0 of 2").stdout_has("rank 1 of 2");
            assert_eq!(outcome.stderr.matches("runs on its own MPICH").count(), 1);
        }
    }
}

#[test]
fn an_emptied_environment_makes_no_copies_of_rank_0() {
    let peer = installed(Toolchain::Mpich.compiler()).map(|_| Toolchain::Mpich);
    for toolchain in [Toolchain::Pmrt].into_iter().chain(peer) {
        let rounds = Source::new("hosts/rounds").build(toolchain);
        let outcome = pmrun("-n 2 env -i UCX_NET_DEVICES=lo").arg(rounds).arg("2").run();
        outcome.succeeds().stdout_has("rank 0 of 2").stdout_has("rank 1 of 2");
    }
}

#[test]
fn a_job_on_two_libraries_is_ended() {
    if installed(Toolchain::Mpich.compiler()).is_none() {
        return;
    }
    let rounds = Source::new("hosts/rounds").build(Toolchain::Mpich);
    let job =
        on_loopback(pmrun("-n 1")).arg(&rounds).args([":", "-n", "1", "env", "-u", "LD_AUDIT"]);
    let outcome = job.arg(&rounds).run();
    outcome.exits_with(1).stderr_has("rank 1 runs on its own MPICH and rank 0 on pmrt");
}
