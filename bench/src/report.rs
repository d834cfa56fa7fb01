//! Prints results as Markdown, a row as soon as it is measured.

use crate::compare::{Results, Series};
use crate::contender::{Contender, Miss};
use crate::rows::{Row, Target, Unit};

pub struct Table<'a> {
    /// Until the first row, so that a section without rows prints nothing.
    heading: Option<&'a str>,
    contenders: &'a [Contender],
}

impl<'a> Table<'a> {
    pub fn new(heading: &'a str, contenders: &'a [Contender]) -> Table<'a> {
        Table { heading: Some(heading), contenders }
    }

    pub fn print(&mut self, row: &Row, results: &Results) {
        if let Some(heading) = self.heading.take() {
            let names: Vec<_> = self.contenders.iter().map(|one| one.title()).collect();
            println!("\n### {heading}\n");
            println!("| Work | {} | Ratio | Target | Cache-line hop |", names.join(" | "));
            println!("|---|{}", "---:|".repeat(names.len() + 3));
        }
        let mut cells = vec![row.title.clone()];
        for &contender in self.contenders {
            let series = results.series.iter().find(|series| series.contender == contender);
            cells.push(series.map(|series| cell(series, row.unit)).unwrap_or_default());
        }
        cells.push(results.ratio().map(significant).unwrap_or_default());
        cells.push(target(row, results));
        cells.push(results.hop.map(|hop| quantity(hop, Unit::Seconds)).unwrap_or_default());
        println!("| {} |", cells.join(" | "));
        for series in &results.series {
            if let Some(Miss::Failed(cause)) = &series.miss {
                eprintln!("{} failed in {}: {cause}", series.contender.title(), row.name);
            }
        }
    }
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
fn significant(value: f64) -> String {
    let decimals = (2.0 - value.abs().log10().floor()).clamp(0.0, 4.0) as usize;
    format!("{value:.decimals$}")
}
