//! `PREFIX.html`: one page that loads nothing and runs no script.

mod charts;
mod plot;

use crate::format::Report;
use crate::summary::{balance, ending, finding};
use crate::words::{bytes, counted, number, percent, place, printable, seconds};

const TOP_SITES: usize = 20;
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";
const KEY: &str = "<span class=compute>■</span> compute <span class=mpi>■</span> MPI";

pub fn page(report: &Report) -> String {
    let command = escaped(&report.command.join(" "));
    let warning = ending(report).map(|text| format!("<p class=warning>{}</p>", escaped(&text)));
    let figures = [
        (seconds(report.seconds), "run time"),
        (percent(report.mpi_share()), "of the run in MPI"),
        (percent(report.parallel_efficiency), "parallel efficiency"),
        (percent(report.load_balance), "load balance"),
        (percent(report.communication_efficiency), "communication efficiency"),
    ];
    let tiles =
        figures.map(|(figure, name)| format!("<div class=note><b>{figure}</b>{name}</div>"));
    let chart = |title: &str, note: &str, chart: Option<String>, otherwise: &str| {
        let body = match chart {
            Some(chart) => format!("<p class=note>{note}</p>{chart}"),
            None => format!("<p class=note>{otherwise}</p>"),
        };
        format!("<section><h2>{title}</h2>{body}</section>\n")
    };
    let silent = "No rank sent a point-to-point or one-sided message.";
    let sections = [
        chart(
            "Iteration time over the run",
            &format!("{KEY} · mean of the ranks"),
            charts::iterations(report),
            "No loop was found.",
        ),
        chart("Compute against MPI, by rank", KEY, charts::ranks(report), "No figures."),
        chart(
            "Communication matrix",
            "Bytes of point-to-point messages and puts, from the row's rank to the column's",
            charts::matrix(report),
            silent,
        ),
        chart("Message sizes", "Messages of up to each size", charts::sizes(report), silent),
        sites(report),
        loops(report),
    ];
    format!(
        "<!DOCTYPE html>\n<html lang=en>\n<meta charset=utf-8>\n\
         <meta name=viewport content=\"width=device-width, initial-scale=1\">\n\
         <meta http-equiv=Content-Security-Policy content=\"{POLICY}\">\n\
         <title>Profile of {command}</title>\n<style>\n{style}</style>\n\
         <p class=note>{command} · {ranks} · {library}</p>\n\
         <h1>{finding}</h1>\n<p>{balance}</p>{warning}\n\
         <div class=tiles>{tiles}</div>\n<main>\n{sections}</main>\n</html>\n",
        style = include_str!("style.css"),
        ranks = counted(report.world_size as u64, "rank"),
        library = escaped(&report.mpi_library),
        finding = escaped(&finding(report)),
        balance = escaped(&balance(report)),
        warning = warning.unwrap_or_default(),
        tiles = tiles.concat(),
        sections = sections.concat(),
    )
}

fn sites(report: &Report) -> String {
    let rows = report.call_sites.iter().take(TOP_SITES).map(|site| {
        let totals = site.totals;
        [
            site.call.clone(),
            place(&site.place),
            percent(report.share(totals.seconds)),
            number(totals.count),
            seconds(totals.seconds / totals.count.max(1) as f64),
            bytes(totals.bytes),
        ]
    });
    let heads = ["Call", "Place", "Share of the run", "Calls", "Time per call", "Data"];
    table("Top call sites", heads, rows.collect())
}

/// The phases of the first rank that has several.
fn loops(report: &Report) -> String {
    let Some(rank) = report.ranks.iter().find(|rank| rank.loops.len() > 1) else {
        return String::new();
    };
    let mut loops = Vec::from_iter(&rank.loops);
    loops.sort_by(|a, b| a.start_seconds.total_cmp(&b.start_seconds));
    let rows = loops.iter().map(|found| {
        [
            seconds(found.start_seconds),
            place(&found.place),
            number(found.period_calls as u64),
            number(found.iterations),
            seconds(found.iteration_seconds),
            percent(found.mpi_fraction),
        ]
    });
    let heads = ["From", "Place", "Calls", "Iterations", "Time each", "In MPI"];
    table(&format!("Loops of rank {}", rank.rank), heads, rows.collect())
}

fn table(title: &str, heads: [&str; 6], rows: Vec<[String; 6]>) -> String {
    let row = |row: &[String; 6]| {
        format!("<tr>{}\n", row.each_ref().map(|cell| format!("<td>{}", escaped(cell))).concat())
    };
    format!(
        "<section class=wide><h2>{title}</h2><table>\n<tr><th>{}\n{}</table></section>\n",
        heads.join("<th>"),
        rows.iter().map(row).collect::<String>(),
    )
}

fn escaped(text: &str) -> String {
    pmrt_plot::escape(&printable(text))
}
