//! The resource manager under unmodified OpenMP: what moving CPUs gains, and what it costs.

use std::cell::Cell;
use std::time::SystemTime;

use pmrt_c_tests::{Job, Sandbox, Source, Toolchain, repository};

use super::{Row, Unit};
use crate::contender::{Miss, Sample, complete, printed_figure};
use crate::machine::on_two_cpus;

pub fn rows() -> Vec<Row> {
    let title = "work split 3:1 on 2 cores: lending, against one thread each";
    let lending = Row::new("balance-lend", title, |_| with_over_without("lend", 2, "regions", 3));
    let title = "the same with 20 short regions a step, worst of 5";
    let short = || with_over_without("lend", 2, "short_regions", 3);
    let worst = move |_| (0..5).try_fold(0.0, |worst, _| Ok(short()?.max(worst)));
    let lending = [lending, Row::new("balance-lend-short", title, worst).most_rounds(3)];
    let mut rows = Vec::from(lending.map(|row| row.unit(Unit::Factor).at_most(1.0 / 1.35)));
    for (policy, ranks) in [("equip", 2), ("dpb", 2), ("lend", 2), ("equip", 1)] {
        let title = format!("a balanced program, -n {ranks} --balance {policy}, against no flag");
        let name = format!("balance-cost-{policy}-{ranks}");
        let row = Row::new(&name, &title, move |_| with_over_without(policy, ranks, "regions", 1));
        rows.push(row.unit(Unit::Factor).at_most(1.02));
    }
    for (cpus, ranks) in [(16, 4), (64, 8)] {
        let title = format!(
            "{ranks} ranks on {cpus} declared CPUs: the tenth iteration over the best, worst of 3 seeds"
        );
        let seeds = Cell::new(0);
        let once = move || excess(cpus, ranks, seeds.replace(seeds.get() + 1));
        let worst = move |_| (0..3).try_fold(0.0, |worst, _| Ok(once()?.max(worst)));
        rows.push(
            Row::new(&format!("balance-dpb-{cpus}"), &title, worst)
                .unit(Unit::Share)
                .at_most(0.05)
                .most_rounds(3),
        );
    }
    let title = "from the launch of a second OpenMP job until the first has made room";
    rows.push(Row::new("balance-arrival", title, |_| Ok(visit()?.0)).at_most(0.1));
    let title = "from its end until the first has the CPU back";
    rows.push(Row::new("balance-departure", title, |_| Ok(visit()?.1)).at_most(0.1));
    rows.into_iter().map(|row| row.peers(&[])).collect()
}

fn job(
    sandbox: &Sandbox,
    policy: Option<&str>,
    ranks: usize,
    measurement: &str,
    amount: usize,
) -> Job {
    let source = Source::at(repository("bench/programs/balancing")).flags(["-O2", "-fopenmp"]);
    let pmrun =
        Job::tool("pmrun").within(sandbox).args(policy.map(|policy| format!("--balance={policy}")));
    let pmrun = pmrun.args(["-n", &ranks.to_string()]).arg(source.build(Toolchain::Pmrt));
    on_two_cpus(pmrun.args([measurement, &amount.to_string()]).limit(30))
}

fn with_over_without(policy: &str, ranks: usize, work: &str, split: usize) -> Sample {
    let sandbox = Sandbox::new();
    let time = |policy| printed_figure(job(&sandbox, policy, ranks, work, split));
    let (before, with) = (time(None)?, time(Some(policy))? + time(Some(policy))?);
    Ok(with / (before + time(None)?))
}

fn with_cpus(cpus: usize) -> Result<Sandbox, Miss> {
    let sandbox = Sandbox::new();
    let _started = complete(
        Job::tool("pmrt").args(["daemon", "start", "--cpus", &cpus.to_string()]).within(&sandbox),
    )?;
    Ok(sandbox)
}

fn excess(cpus: usize, ranks: usize, seed: usize) -> Sample {
    printed_figure(job(&with_cpus(cpus)?, Some("dpb"), ranks, "converge", seed))
}

/// The seconds that the redistribution takes when a job arrives, and when it leaves.
fn visit() -> Result<(f64, f64), Miss> {
    let sandbox = with_cpus(2)?;
    let [resident, visitor] =
        ["resident", "visitor"].map(|part| job(&sandbox, Some("equip"), 1, part, 0));
    let resident = resident.spawn();
    resident.await_output("settled");
    let arrived = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
    let visitor = complete(visitor)?.stdout;
    let resident =
        resident.finish().map_err(|overdue| Miss::TooSlow(overdue.limit.as_secs()))?.stdout;
    let time = |text: &str, line: usize| {
        let time = text.lines().nth(line).and_then(|time| time.parse::<f64>().ok());
        time.ok_or_else(|| Miss::Failed(format!("no time in {text:?}")))
    };
    Ok((time(&resident, 1)? - arrived, time(&resident, 2)? - time(&visitor, 0)?))
}
