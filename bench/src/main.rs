//! Times pmrt and its peers in turn, and prints the medians as Markdown.
//!
//! Small-message times drift with where the hypervisor puts the cores. So the contenders of a row
//! alternate over many short rounds, and each figure is a median.

mod chart;
mod compare;
mod contender;
mod machine;
mod report;
mod rows;
mod sweep;

use std::path::PathBuf;
use std::process::ExitCode;

use contender::Contender;
use report::Table;

const USAGE: &str = "\
usage: pmrt-bench [--rounds N] [--against PEER,...] [--baseline TREE] [--cells] [--page DIR] [--list] [ROW...]
       pmrt-bench --chart <REPORT.md >CHART.svg

  ROW        runs the rows whose names start with this; all by default
  --rounds   runs of each contender in a row (default 5)
  --against  mpich4, mpich5, openmpi or none (default: all that are installed)
  --baseline the build/ of another pmrt, whose figures get a column, but not in sweeps
  --cells    prints every cell of a sweep, with its ratio, to stderr
  --page     leaves out the targets, and draws a chart of each sweep in DIR
  --list     prints the names of the rows";

/// What the command line asked for.
pub struct Plan {
    pub rounds: usize,
    /// pmrt, then the peers.
    pub contenders: Vec<Contender>,
    pub baseline: Option<PathBuf>,
    pub shows_cells: bool,
    /// Where the charts go, if the output is for the performance page.
    pub page: Option<PathBuf>,
    chosen: Vec<String>,
    list: bool,
}

impl Plan {
    fn parse(mut arguments: impl Iterator<Item = String>) -> Result<Plan, String> {
        let contenders = Contender::ALL.into_iter().filter(|one| one.is_installed()).collect();
        let mut plan = Plan {
            rounds: 5,
            contenders,
            baseline: None,
            shows_cells: false,
            page: None,
            chosen: Vec::new(),
            list: false,
        };
        while let Some(argument) = arguments.next() {
            let mut value = || arguments.next().ok_or(format!("{argument} needs a value"));
            match argument.as_str() {
                "--rounds" => {
                    let text = value()?;
                    let rounds = text.parse().ok().filter(|&rounds| rounds > 0);
                    plan.rounds = rounds.ok_or(format!("'{text}' is no number of rounds"))?;
                }
                "--against" => {
                    plan.contenders = vec![Contender::Pmrt];
                    for name in value()?.split(',').filter(|&name| name != "none") {
                        plan.contenders.push(Contender::peer(name)?);
                    }
                }
                "--baseline" => {
                    plan.baseline = Some(
                        std::fs::canonicalize(value()?)
                            .map_err(|cause| format!("--baseline: {cause}"))?,
                    )
                }
                "--page" => plan.page = Some(value()?.into()),
                "--cells" => plan.shows_cells = true,
                "--list" => plan.list = true,
                flag if flag.starts_with('-') => return Err(format!("unknown flag {flag}")),
                _ => plan.chosen.push(argument),
            }
        }
        Ok(plan)
    }

    fn includes(&self, row: &str) -> bool {
        self.chosen.is_empty() || self.chosen.iter().any(|prefix| row.starts_with(prefix))
    }
}

fn main() -> ExitCode {
    if std::env::args().skip(1).eq(["--chart"]) {
        let report = std::io::read_to_string(std::io::stdin()).expect("the report is text");
        print!("{}", chart::draw(&report));
        return ExitCode::SUCCESS;
    }
    match Plan::parse(std::env::args().skip(1)).and_then(|plan| run(&plan)) {
        Ok(status) => status,
        Err(cause) => {
            eprintln!("pmrt-bench: {cause}\n\n{USAGE}");
            ExitCode::from(2)
        }
    }
}

fn run(plan: &Plan) -> Result<ExitCode, String> {
    let sections = rows::sections();
    let rows = || sections.iter().flat_map(|section| &section.rows);
    let sweeps = sweep::all();
    let of_sweeps = sweeps.iter().map(|sweep| (sweep.name, sweep.title));
    let names = Vec::from_iter(rows().map(|row| (&*row.name, &*row.title)).chain(of_sweeps));
    let unknown = |prefix: &&String| !names.iter().any(|(name, _)| name.starts_with(*prefix));
    if let Some(prefix) = plan.chosen.iter().find(unknown) {
        return Err(format!("no row's name starts with '{prefix}'"));
    }
    if plan.list {
        let chosen = names.iter().filter(|(name, _)| plan.includes(name));
        chosen.for_each(|(name, title)| println!("{name:24} {title}"));
        return Ok(ExitCode::SUCCESS);
    }
    println!("{}. Medians of up to {} rounds.", machine::describe(), plan.rounds);
    let mut status = ExitCode::SUCCESS;
    for section in &sections {
        let chosen: Vec<_> = section.rows.iter().filter(|row| plan.includes(&row.name)).collect();
        let mut table = Table::new(section.title, &chosen, plan);
        for row in chosen {
            let results = compare::in_turn(row, plan);
            table.print(row, &results);
            if results.ours().is_none() {
                status = ExitCode::FAILURE;
            }
        }
    }
    let chosen = Vec::from_iter(sweeps.iter().filter(|sweep| plan.includes(sweep.name)));
    Ok(if sweep::print(&chosen, plan) { status } else { ExitCode::FAILURE })
}
