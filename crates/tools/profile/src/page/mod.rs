//! `PREFIX.html`: one page that loads nothing and runs no script.

mod charts;
mod plot;
mod timeline;
mod tree;

use crate::format::Report;
use crate::paths::Paths;
use crate::summary::{crowding, ending, headline, loop_place, range};
use crate::words::{bytes, counted, number, percent, place, printable, seconds};

const TOP_SITES: usize = 10;
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";
const KEY: &str = "<span class=compute>■</span> compute <span class=mpi>■</span> MPI";
const SPLIT_KEY: &str = "<span class=compute>■</span> computing <span class=mpi>■</span> moving data \
    <span class=waiting>■</span> waiting for a late partner";

pub fn page(report: &Report) -> String {
    let command = escaped(&report.command.join(" "));
    let warnings = crowding(report).into_iter().chain(ending(report));
    let warnings = warnings.map(|text| format!("<p class=warning>{}</p>", escaped(&text)));
    let findings = report.findings.iter().map(|finding| {
        let (share, time) = (percent(finding.share), seconds(finding.seconds));
        let text = escaped(&finding.text);
        format!("<li><div class=note><b>{share}</b>of the run, {time}</div><p>{text}</p>\n")
    });
    let paths = Paths::of(report);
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
    let wide = |title: &str, note: &str, body: Option<String>| {
        let section = |body| {
            format!(
                "<section class=wide><h2>{title}</h2><p class=note>{note}</p>{body}</section>\n"
            )
        };
        body.map(section).unwrap_or_default()
    };
    let sections = [
        wide(
            "Timeline of the ranks",
            &format!(
                "{SPLIT_KEY} <span class=delaying>■</span> computing while others wait for it"
            ),
            timeline::of(report),
        ),
        wide(
            "Time by line of your code",
            &format!("{SPLIT_KEY} · open a line to see what it calls"),
            tree::by_line(report, &paths),
        ),
        wide("Call paths", SPLIT_KEY, tree::from_the_top(report, &paths)),
        delays(report, &paths),
        loops(report),
        chart(
            "Iteration time over the run",
            &format!("{KEY} · mean of the ranks"),
            charts::iterations(report),
            "There is no steady loop.",
        ),
        chart("Compute against MPI, by rank", SPLIT_KEY, charts::ranks(report), "No figures."),
        chart(
            "Communication matrix",
            "Bytes of point-to-point messages and puts, from the row's rank to the column's",
            charts::matrix(report),
            silent,
        ),
        chart("Message sizes", "Messages of up to each size", charts::sizes(report), silent),
        sites(report),
    ];
    format!(
        "<!DOCTYPE html>\n<html lang=en>\n<meta charset=utf-8>\n\
         <meta name=viewport content=\"width=device-width, initial-scale=1\">\n\
         <meta http-equiv=Content-Security-Policy content=\"{POLICY}\">\n\
         <title>Profile of {command}</title>\n<style>\n{style}</style>\n\
         <p class=note>{command} · {ranks} · {library}</p>\n\
         <ol class=findings>\n{findings}</ol>{warnings}\n<h1>{headline}</h1>\n\
         <div class=tiles>{tiles}</div>\n<main>\n{sections}</main>\n</html>\n",
        style = include_str!("style.css"),
        ranks = counted(report.world_size as u64, "rank"),
        library = escaped(&report.mpi_library),
        headline = escaped(&headline(report)),
        findings = findings.collect::<String>(),
        warnings = warnings.collect::<String>(),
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

fn delays(report: &Report, paths: &Paths) -> String {
    let rows = paths.delays_by_line().into_iter().take(TOP_SITES).filter_map(|delay| {
        let share = report.share(delay.seconds);
        let [late, waiting] = [delay.late_call, delay.waiting_call].map(|call| paths.call(call));
        let rank = format!("rank {}", delay.rank);
        (share >= 0.001).then(|| [late, waiting, rank, percent(share)])
    });
    let heads = ["Late for", "The others wait in", "Who", "Share of the run"];
    table("Who makes the others wait", heads, rows.collect())
}

fn loops(report: &Report) -> String {
    let Some(rank) = report.main_nest().map(|found| found.rank) else { return String::new() };
    let rows = rank.nests.iter().flat_map(|nest| nest.iter().enumerate()).map(|(depth, found)| {
        let time = found.iteration_seconds * found.iterations as f64;
        [
            seconds(found.start_seconds),
            "↳ ".repeat(depth) + &loop_place(found),
            number(found.iterations),
            number(found.runs),
            found.trips.map(range).unwrap_or_default(),
            seconds(found.iteration_seconds),
            percent(found.mpi_fraction),
            percent((time / rank.seconds).min(1.0)),
        ]
    });
    let heads =
        ["From", "Place", "Iterations", "Runs", "In each run", "Time each", "In MPI", "Of the run"];
    table(&format!("Loops of rank {}", rank.rank), heads, rows.collect())
}

/// Nothing, if there are no rows.
fn table<const N: usize>(title: &str, heads: [&str; N], rows: Vec<[String; N]>) -> String {
    let row = |row: &[String; N]| {
        format!("<tr>{}\n", row.each_ref().map(|cell| format!("<td>{}", escaped(cell))).concat())
    };
    if rows.is_empty() {
        return String::new();
    }
    format!(
        "<section class=wide><h2>{title}</h2><table>\n<tr><th>{}\n{}</table></section>\n",
        heads.join("<th>"),
        rows.iter().map(row).collect::<String>(),
    )
}

fn escaped(text: &str) -> String {
    pmrt_plot::escape(&printable(text))
}
