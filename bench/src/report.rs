//! Prints results as Markdown, a row as soon as it is measured.

use crate::Plan;
use crate::compare::{Results, Series, median};
use crate::contender::{Contender, Miss};
use crate::rows::{Row, Target, Unit};

pub struct Table<'a> {
    /// Until the first row, so that a section without rows prints nothing.
    heading: Option<&'a str>,
    contenders: Vec<Contender>,
    /// Whether any row has a ratio to a peer.
    compares: bool,
    has_baseline: bool,
    has_targets: bool,
}

impl<'a> Table<'a> {
    /// It has only the columns that one of the rows fills.
    pub fn new(heading: &'a str, rows: &[&Row], plan: &Plan) -> Table<'a> {
        let takes_part = |&one: &Contender| rows.iter().any(|row| row.admits(one));
        let contenders: Vec<_> = plan.contenders.iter().copied().filter(takes_part).collect();
        let compares = contenders.len() > 1 && rows.iter().any(|row| has_ratio(row));
        Table {
            heading: Some(heading),
            contenders,
            compares,
            has_baseline: plan.baseline.is_some(),
            has_targets: plan.page.is_none(),
        }
    }

    pub fn print(&mut self, row: &Row, results: &Results) {
        if let Some(heading) = self.heading.take() {
            let mut names: Vec<_> = self.contenders.iter().map(|one| one.title()).collect();
            names.extend(self.compares.then_some("Ratio"));
            names.extend(["Baseline", "Over it"].iter().filter(|_| self.has_baseline));
            names.extend(["Target", "Hop"].iter().filter(|_| self.has_targets));
            println!("\n## {heading}\n");
            println!("| Work | {} |", names.join(" | "));
            println!("|---|{}", "---:|".repeat(names.len()));
        }
        let mut cells = vec![row.title.clone()];
        for &contender in &self.contenders {
            let series = results.series.iter().find(|series| series.contender == contender);
            cells.push(series.map(|series| cell(series, row.unit)).unwrap_or_default());
        }
        if self.compares {
            let ratio = results.ratio().filter(|_| has_ratio(row));
            cells.push(ratio.map(significant).unwrap_or_default());
        }
        if self.has_baseline {
            let pairs = || results.beside_baseline.iter();
            let figure = median(pairs().map(|pair| pair.1));
            cells.push(figure.map_or("failed".into(), |figure| quantity(figure, row.unit)));
            cells.push(
                median(pairs().map(|(ours, its)| ours / its)).map(significant).unwrap_or_default(),
            );
        }
        if self.has_targets {
            cells.push(target(row, results));
            cells.push(results.hop.map(|hop| quantity(hop, Unit::Seconds)).unwrap_or_default());
        }
        println!("| {} |", cells.join(" | "));
        for series in &results.series {
            if let Some(Miss::Failed(cause)) = &series.miss {
                eprintln!("{} failed in {}: {cause}", series.contender.title(), row.name);
            }
        }
    }
}

/// A row with a bound on pmrt's own figure shows the peers' only beside it.
fn has_ratio(row: &Row) -> bool {
    !matches!(row.target, Target::AtMost(_))
}

fn cell(series: &Series, unit: Unit) -> String {
    match (series.median().map(|median| quantity(median, unit)), &series.miss) {
        (Some(figure), None) => figure,
        (Some(figure), Some(Miss::TooSlow(limit))) => format!("{figure}, once over {limit} s"),
        (None, Some(Miss::TooSlow(limit))) => format!("over {limit} s"),
        _ => "failed".into(),
    }
}

fn target(row: &Row, results: &Results) -> String {
    let (text, reached, bound) = match row.target {
        Target::None => return String::new(),
        Target::Ratio(bound) => (bound.to_string(), results.ratio(), bound),
        Target::AtMost(bound) => (quantity(bound, row.unit), results.ours(), bound),
    };
    if reached.is_some_and(|reached| reached > bound) { format!("{text} (missed)") } else { text }
}

fn quantity(value: f64, unit: Unit) -> String {
    let (scale, suffix) = match unit {
        Unit::Seconds if value < 1e-6 => (1e9, " ns"),
        Unit::Seconds if value < 1e-3 => (1e6, " µs"),
        Unit::Seconds if value < 1.0 => (1e3, " ms"),
        Unit::Seconds => (1.0, " s"),
        Unit::Bytes => (1.0 / f64::from(1 << 20), " MiB"),
        Unit::Count => return format!("{value:.0}"),
        Unit::Share => (100.0, "%"),
        Unit::Factor => (1.0, "x"),
    };
    significant(value * scale) + suffix
}

/// Three significant digits, but no more than four decimals.
pub fn significant(value: f64) -> String {
    if value == 0.0 {
        return "0".into();
    }
    let decimals = (2.0 - value.abs().log10().floor()).clamp(0.0, 4.0) as usize;
    format!("{value:.decimals$}")
}
