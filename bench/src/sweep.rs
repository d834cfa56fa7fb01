//! Whole sweeps of operations and sizes, each cell against the peer that is fastest in it.

use std::collections::BTreeMap;

use pmrt_c_tests::{Job, Network, cache};

use crate::compare::median;
use crate::contender::{Contender, Miss, complete};
use crate::report::significant;
use crate::rows::network::{Link, on_two_hosts};
use crate::{Plan, chart};

const LIMIT: u64 = 120;
const ALL: &[&str] = &["p2p", "collective", "rma"];
const MESSAGES: &[&str] = &["p2p", "collective"];

#[derive(Clone, Copy)]
enum Place {
    OneHost {
        ranks: usize,
    },
    TwoHosts {
        ranks_each: usize,
        encryption: &'static str,
    },
    /// A rank on each of two hosts, over MPICH 5's libfabric.
    Ofi,
}

pub struct Sweep {
    pub name: &'static str,
    pub title: &'static str,
    place: Place,
    groups: &'static [&'static str],
    /// Of the geometric mean, and of the worst cell.
    targets: [f64; 2],
}

pub fn all() -> Vec<Sweep> {
    use Place::{Ofi, OneHost, TwoHosts};
    let sweep = |name, title, place, groups, targets| Sweep { name, title, place, groups, targets };
    let hosts = |ranks_each, encryption| TwoHosts { ranks_each, encryption };
    let mut all = vec![
        sweep("sweep-host", "2 ranks", OneHost { ranks: 2 }, ALL, [0.65, 1.05]),
        sweep("sweep-crowded", "8 ranks", OneHost { ranks: 8 }, MESSAGES, [0.6, 1.1]),
        sweep("sweep-net-clear", "2 hosts, not encrypted", hosts(1, "off"), ALL, [0.65, 1.0]),
        sweep("sweep-net-sealed", "2 hosts", hosts(1, "on"), ALL, [0.9, 1.6]),
        sweep(
            "sweep-net-4",
            "2 hosts of 4, collectives",
            hosts(4, "on"),
            &["collective"],
            [0.8, 1.6],
        ),
        sweep("sweep-ofi", "2 hosts, libfabric's tcp;ofi_rxm", Ofi, ALL, [0.9, 1.2]),
    ];
    all.retain(|sweep| matches!(sweep.place, OneHost { .. }) || Network::is_possible());
    all.retain(|sweep| !matches!(sweep.place, Ofi) || Contender::Mpich5.is_installed());
    all
}

/// Each MPI heeds the variables that are its own.
fn over_ofi(job: Job) -> Job {
    job.env("FI_PROVIDER", "tcp;ofi_rxm")
        .env("FI_TCP_IFACE", "eth0")
        .env("MPIR_CVAR_CH4_NETMOD", "ofi")
        .env("PMRT_TRANSPORT", "shm+ofi")
        .env("PMRT_OFI_LIBRARY", cache("mpich5/lib/libfabric.so.1"))
}

/// Seconds, by operation and bytes.
type Cells = BTreeMap<(String, usize), f64>;

/// Returns whether pmrt has run them all.
pub fn print(sweeps: &[&Sweep], plan: &Plan) -> bool {
    if !sweeps.is_empty() {
        let (target, rule) = if plan.page.is_none() { (" Target |", "---:|") } else { ("", "") };
        println!("\n## Sweeps\n\n| Ranks | Buffers | Mean | Worst | Worst cell |{target}");
        println!("|---|---|---:|---:|---|{rule}");
    }
    let print = |sweep: &Sweep| {
        let grid = |buffers| Some((buffers, sweep.print_row(buffers, plan)?));
        let grids: Vec<_> = ["fresh", "still"].into_iter().map(grid).collect::<Option<_>>()?;
        let Some(page) = &plan.page else { return Some(()) };
        let path = page.join(format!("{}.svg", sweep.name));
        let written = std::fs::write(&path, chart::draw_sweep(sweep.title, &grids));
        written.inspect_err(|cause| eprintln!("{}: {cause}", path.display())).ok()
    };
    sweeps.iter().filter(|sweep| print(sweep).is_none()).count() == 0
}

impl Sweep {
    fn print_row(&self, buffers: &str, plan: &Plan) -> Option<chart::Grid> {
        // MPICH spins, and so needs a core for each rank.
        let admits = |mpi: &Contender| match self.place {
            Place::OneHost { ranks: 2 } => true,
            Place::Ofi => matches!(mpi, Contender::Pmrt | Contender::Mpich5),
            _ => matches!(mpi, Contender::Pmrt | Contender::OpenMpi),
        };
        let mut series =
            Vec::from_iter(plan.contenders.iter().copied().filter(admits).map(|mpi| (mpi, vec![])));
        for round in 0..plan.rounds.min(3) {
            for turn in 0..series.len() {
                let place = (turn + round) % series.len();
                let (mpi, rounds) = &mut series[place];
                match self.run(*mpi, buffers) {
                    Ok(cells) => rounds.push(cells),
                    Err(miss) => eprintln!("{} in {}: {miss}", mpi.title(), self.name),
                }
            }
        }
        let time = |rounds: &[Cells], cell| {
            median(rounds.iter().filter_map(|cells| cells.get(cell).copied()))
        };
        let ((_, ours), peers) = series.split_first()?;
        let ratio = |cell| {
            let fastest =
                peers.iter().filter_map(|(_, rounds)| time(rounds, cell)).min_by(f64::total_cmp);
            Some((time(ours, cell)? / fastest?, cell))
        };
        let ratios = Vec::from_iter(ours.first()?.keys().filter_map(ratio));
        if let Some((worst, (operation, bytes))) = ratios.iter().max_by(|a, b| a.0.total_cmp(&b.0))
        {
            let mean =
                (ratios.iter().map(|cell| cell.0.ln()).sum::<f64>() / ratios.len() as f64).exp();
            if plan.shows_cells {
                for (ratio, cell @ (operation, bytes)) in &ratios {
                    let micros = time(ours, cell).map_or(0.0, |seconds| seconds * 1e6);
                    eprintln!(
                        "{} {buffers} {operation} {bytes} B: {micros:.2} µs, {ratio:.2}",
                        self.name
                    );
                }
            }
            let [most_mean, most] = self.targets;
            let verdict = if mean > most_mean || *worst > most { " (missed)" } else { "" };
            let (title, mean, worst) = (self.title, significant(mean), significant(*worst));
            let target = plan.page.is_none().then(|| format!(" {most_mean}, {most}{verdict} |"));
            let target = target.unwrap_or_default();
            println!("| {title} | {buffers} | {mean} | {worst} | {operation}, {bytes} B |{target}");
        }
        Some(ratios.into_iter().map(|(ratio, cell)| (cell.clone(), ratio)).collect())
    }

    fn run(&self, mpi: Contender, buffers: &str) -> Result<Cells, Miss> {
        let program = mpi.build("sweep");
        let finish = |job: Job| complete(job.arg(buffers).args(self.groups).limit(LIMIT));
        let outcome = match self.place {
            Place::OneHost { ranks } => finish(mpi.launch(ranks, program)),
            Place::TwoHosts { ranks_each, encryption } => {
                on_two_hosts(mpi, ranks_each, Link::Free, |job| {
                    finish(job.env("PMRT_ENCRYPTION", encryption).arg(&program))
                })
            }
            Place::Ofi => {
                on_two_hosts(mpi, 1, Link::Free, |job| finish(over_ofi(job).arg(&program)))
            }
        }?;
        let cell = |line: &str| {
            let [operation, bytes, seconds] = line.split(' ').collect::<Vec<_>>()[..] else {
                return None;
            };
            Some(((operation.to_owned(), bytes.parse().ok()?), seconds.parse().ok()?))
        };
        Ok(outcome.stdout.lines().filter_map(cell).collect())
    }
}
