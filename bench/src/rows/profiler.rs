//! The preloaded profiler: what it costs each MPI, and how right it is.

use pmrt_c_tests::{Job, Sandbox, Source, Toolchain, staged};
use pmrt_profile::Report;

use super::{Row, Unit};
use crate::contender::{Contender, Miss, Sample, printed_figure};

const NESTS: usize = 300;
const CAUSES: usize = 100;

pub fn rows() -> Vec<Row> {
    let call = |mpi: Contender| {
        let (bare, profiled) = both_ways(|| mpi.job(1, "profiled", "call", 0))?;
        Ok(profiled - bare)
    };
    let stencil = |mpi: Contender| {
        let (bare, profiled) = both_ways(|| mpi.job(2, "jobs", "stencil", 5000))?;
        Ok(profiled / bare - 1.0)
    };
    let imbalance = |mpi: Contender| {
        let (built_in, report) = profiled(mpi.job(2, "profiled", "imbalance", 100))?;
        Ok((report.load_balance - built_in).abs())
    };
    let share = |row: Row, bound| row.unit(Unit::Share).at_most(bound);
    let title = "wrong periods in 300 random loop nests of 3 iterations";
    let causes = "first findings that miss the planted cause, in 100 programs of 2 to 4 ranks";
    vec![
        Row::new("profile-call", "time added to a call", call).at_most(60e-9),
        share(Row::new("profile-stencil", "time added to the stencil, 2 ranks", stencil), 0.01),
        share(Row::new("profile-imbalance", "error in a load balance of 75%", imbalance), 0.03),
        share(Row::new("profile-period", title, wrong_periods), 0.01).peers(&[]).most_rounds(1),
        share(Row::new("profile-causes", causes, missed_causes), 0.05).peers(&[]).most_rounds(1),
    ]
}

/// The figure that the job prints under the profiler, and the report.
fn profiled(job: Job) -> Result<(f64, Report), Miss> {
    let sandbox = Sandbox::new();
    let prefix = sandbox.directory().join("run");
    let job = job.env("LD_PRELOAD", staged("lib/libpmrt-profiler.so")).env("PMRT_PROFILE", &prefix);
    let figure = printed_figure(job)?;
    let json = std::fs::read(prefix.with_extension("json")).map_err(|error| error.to_string());
    Ok((figure, json.and_then(|json| Report::from_json(&json)).map_err(Miss::Failed)?))
}

/// The job's best figure without the profiler and with it, since runs differ by more than it costs.
fn both_ways(job: impl Fn() -> Job) -> Result<(f64, f64), Miss> {
    (0..3).try_fold((f64::MAX, f64::MAX), |(bare, with), _| {
        Ok((printed_figure(job())?.min(bare), profiled(job())?.0.min(with)))
    })
}

fn wrong_periods(mpi: Contender) -> Sample {
    let mut wrong = 0;
    for seed in 0..NESTS {
        let (period, report) = profiled(mpi.job(1, "profiled", "nest", seed))?;
        let found = report.ranks.first().and_then(|rank| rank.period_calls);
        wrong += usize::from(found != Some(period as usize));
    }
    Ok(wrong as f64 / NESTS as f64)
}

fn missed_causes(_: Contender) -> Sample {
    let program = Source::new("profiler/planted").build(Toolchain::Pmrt);
    let mut missed = 0;
    for seed in 0..CAUSES {
        let kind = ["slow_rank", "late_sender", "serial_phase", "tiny_messages"][seed % 4];
        let work = if seed % 8 < 4 { "spin" } else { "sleep" };
        let job = Job::pmrun(2 + seed % 3, &program).args([kind, work, &seed.to_string()]);
        let (culprit, report) = profiled(job)?;
        let rank = (kind != "tiny_messages").then_some(culprit as usize);
        let first = report.findings.first();
        missed += usize::from(first.is_none_or(|it| (it.kind.as_str(), it.rank) != (kind, rank)));
    }
    Ok(missed as f64 / CAUSES as f64)
}
