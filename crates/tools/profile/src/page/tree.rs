//! The call paths as trees that open without a script.

use std::collections::BTreeMap;

use super::escaped;
use crate::format::Report;
use crate::paths::{Paths, ROOT};
use crate::words::{counted, function, percent, seconds};

/// A row has at least the first share of the run, and is open from the start if it has the second.
const SHOWN: f64 = 0.003;
const OPEN: f64 = 0.2;
/// A frame shares its row with a callee that has this much of its time.
const PASSES_ON: f64 = 0.97;
const MOST_LINES: usize = 25;
/// Browsers do not nest elements without end.
const DEEPEST: usize = 60;

/// Computing, moving data and waiting.
type Times = [f64; 3];

struct Tree<'a> {
    report: &'a Report,
    paths: &'a Paths<'a>,
    times: Vec<Times>,
    /// Rows leave out what belongs to other lines of the user's, further down.
    is_by_line: bool,
}

/// Nodes that read the same.
struct Row {
    nodes: Vec<usize>,
    times: Times,
}

/// The user's lines, each with the libraries and calls below it.
pub fn by_line(report: &Report, paths: &Paths) -> Option<String> {
    let mut tree = Tree::new(report, paths, true);
    let (inclusive, own) = (tree.times.clone(), paths.all().filter(|&node| paths[node].own));
    for node in own.clone() {
        for outer in paths.outwards(node).skip(1) {
            (0..3).for_each(|part| tree.times[outer][part] -= inclusive[node][part]);
            if paths[outer].own {
                break;
            }
        }
    }
    let rows = tree.rows(own);
    rows.first()?;
    let rows = rows.into_iter().take(MOST_LINES).enumerate();
    let rows: String = rows.map(|(at, row)| tree.render(row, 0, at == 0)).collect();
    Some(format!("<div class=tree>{rows}</div>"))
}

pub fn from_the_top(report: &Report, paths: &Paths) -> Option<String> {
    let tree = Tree::new(report, paths, false);
    let rows = tree.rows(paths.all().filter(|&node| paths[node].parent == Some(ROOT)));
    rows.first()?;
    let own = || paths.all().filter(|&node| paths[node].own);
    // If the user's lines call no others of the user's, their list has said it all.
    if own().next().is_some() && own().all(|node| paths[node].parent == Some(ROOT)) {
        return None;
    }
    let may_open = own().next().is_none();
    let rows: String = rows.into_iter().map(|row| tree.render(row, 0, may_open)).collect();
    Some(format!("<div class=tree>{rows}</div>"))
}

impl Row {
    fn seconds(&self) -> f64 {
        self.times.iter().sum()
    }
}

impl<'a> Tree<'a> {
    fn new(report: &'a Report, paths: &'a Paths, is_by_line: bool) -> Tree<'a> {
        let times = report.paths.iter().map(|node| {
            [node.computing_seconds, node.mpi_seconds - node.waiting_seconds, node.waiting_seconds]
        });
        Tree { report, paths, times: times.collect(), is_by_line }
    }

    /// The most time first.
    fn rows(&self, nodes: impl Iterator<Item = usize>) -> Vec<Row> {
        let mut rows = BTreeMap::new();
        for node in nodes {
            let key = (&self.paths[node].call, &self.paths[node].place);
            let row = rows.entry(key).or_insert(Row { nodes: Vec::new(), times: [0.0; 3] });
            row.nodes.push(node);
            (0..3).for_each(|part| row.times[part] += self.times[node][part]);
        }
        let is_shown = |row: &Row| self.report.share(row.seconds()) >= SHOWN;
        let mut rows: Vec<_> = rows.into_values().filter(is_shown).collect();
        rows.sort_by(|a, b| b.seconds().total_cmp(&a.seconds()));
        rows
    }

    fn below(&self, row: &Row) -> Vec<Row> {
        let children = row.nodes.iter().flat_map(|&node| self.paths.children(node)).copied();
        self.rows(children.filter(|&child| !(self.is_by_line && self.paths[child].own)))
    }

    fn render(&self, row: Row, depth: usize, may_open: bool) -> String {
        let (first, mut below) = (&self.paths[row.nodes[0]], self.below(&row));
        let mut chain = vec![row.nodes[0]];
        let is_plain =
            |row: &Row| !self.paths[row.nodes[0]].own && self.paths[row.nodes[0]].call.is_none();
        while let Some(next) = below.first()
            && is_plain(&row)
            && is_plain(next)
            && next.seconds() >= PASSES_ON * row.seconds()
        {
            chain.push(next.nodes[0]);
            below = self.below(next);
        }
        // A library is named once, after the last of its functions.
        let label = |(at, &node): (usize, &usize)| {
            let (place, next) = (&self.paths[node].place, chain.get(at + 1));
            let goes_on = next.is_some_and(|&next| self.paths[next].place.object == place.object);
            let name = place.function.as_deref().filter(|_| goes_on);
            escaped(&name.map_or_else(|| self.paths.label(node), function))
        };
        let labels: Vec<_> = chain.iter().enumerate().map(label).collect();
        let label = match &labels[..] {
            [first, _, _, .., last] => format!("{first} › … › {last}"),
            _ => labels.join(" › "),
        };
        let calls = first.call.as_ref().map(|_| {
            let count = row.nodes.iter().map(|&node| self.paths[node].count).sum();
            format!(" <small>{}</small>", counted(count, "call"))
        });
        let part = |(time, class): (&f64, &str)| {
            let width = 100.0 * self.report.share(*time);
            format!("<i class={class} style='width:{:.1}%'></i>", width.max(0.0))
        };
        let bar: String = row.times.iter().zip(["compute", "mpi", "waiting"]).map(part).collect();
        let ranks = self.report.ranks.len().max(1) as f64;
        let [computing, moving, waiting] = row.times.map(|time| seconds(time.max(0.0) / ranks));
        let share = self.report.share(row.seconds());
        let line = format!(
            "<span{} title=\"{}\">{label}{}</span><b>{}</b><u class=bar \
             title='{computing} computing, {moving} moving data, {waiting} waiting'>{bar}</u>",
            if first.own { " class=own" } else { "" },
            labels.join(" › "),
            calls.unwrap_or_default(),
            percent(share),
        );
        if below.is_empty() || depth == DEEPEST {
            return format!("<p>{line}</p>\n");
        }
        let open = if may_open && share >= OPEN { " open" } else { "" };
        let below: String =
            below.into_iter().map(|row| self.render(row, depth + 1, may_open)).collect();
        format!("<details{open}><summary>{line}</summary>\n{below}</details>\n")
    }
}
