//! A link to a line, as people type it and as spreadsheets and graph libraries save it.

use super::{Cabling, Error, quote};

/// These join two names even with no blank around them. A single `-` needs blanks, as names have it.
const ARROWS: [&str; 3] = ["<->", "->", "--"];
const HEADINGS: [[&str; 2]; 4] =
    [["source", "target"], ["source", "destination"], ["src", "dst"], ["from", "to"]];

/// A table's heading, which says where its links are.
struct Heading {
    line: usize,
    /// Between cells.
    mark: char,
    columns: [usize; 2],
}

pub(super) fn parse(text: &str, cabling: &mut Cabling) -> Result<(), Error> {
    let heading = Heading::find(text);
    let body = (1..).zip(text.lines()).skip(heading.as_ref().map_or(0, |heading| heading.line));
    // Fences come along when a list is copied from a page.
    for (number, line) in body.filter(|(_, line)| !line.trim_start().starts_with("```")) {
        let words = heading.as_ref().map_or_else(|| words(line), |heading| heading.ends(line));
        let words = words.ok_or_else(|| Error::at(number, "a quote is not closed"))?;
        match words[..] {
            [] => {}
            [_, _] if cabling.neighbours.is_empty() && columns(&words).is_some() => {}
            [a, b] => cabling.link(number, a, b)?,
            _ => {
                let (line, count) = (quote(line.trim()), words.len());
                let cause = format!("a link is two names, like 'a b', but {line} has {count}");
                return Err(Error::at(number, cause));
            }
        }
    }
    Ok(())
}

impl Heading {
    /// Above it there may be titles, which fill one cell at most.
    fn find(text: &str) -> Option<Heading> {
        [',', ';', '\t', '|'].into_iter().find_map(|mark| {
            let rows = (1..).zip(text.lines()).filter(|(_, line)| !is_remark(line.trim_start()));
            let mut rows = rows.map(|(line, text)| (line, cells(text, mark)));
            let (line, names) =
                rows.find(|(_, cells)| cells.iter().filter(|cell| !cell.is_empty()).count() > 1)?;
            let names: Vec<_> = names.iter().map(|name| name.trim_matches('"')).collect();
            Some(Heading { line, mark, columns: columns(&names)? })
        })
    }

    /// The words in its two columns, or all of a line that was not written as a row.
    fn ends<'a>(&self, line: &'a str) -> Option<Vec<&'a str>> {
        let cells = cells(line, self.mark);
        match self.columns.map(|column| cells.get(column)) {
            [Some(a), Some(b)] if !is_remark(line.trim_start()) && cells.len() > 2 => {
                Some([words(a)?, words(b)?].concat())
            }
            _ => words(line),
        }
    }
}

/// Which two of a row's `names` head the ends of links.
fn columns(names: &[&str]) -> Option<[usize; 2]> {
    let find = |wanted: &str| names.iter().position(|name| name.eq_ignore_ascii_case(wanted));
    HEADINGS.iter().find_map(|[from, to]| Some([find(from)?, find(to)?]))
}

fn cells(line: &str, mark: char) -> Vec<&str> {
    let mut is_quoted = false;
    let parts = line.split(|c| {
        is_quoted ^= c == '"';
        c == mark && !is_quoted
    });
    parts.map(str::trim).collect()
}

fn separates(c: char) -> bool {
    c.is_whitespace() || matches!(c, ',' | ';' | '|')
}

/// A comment, or the attributes that NetworkX writes after a link.
fn is_remark(rest: &str) -> bool {
    rest.starts_with(['#', '{']) || rest.starts_with("//")
}

fn after_arrow(rest: &str) -> Option<&str> {
    ARROWS.iter().find_map(|arrow| rest.strip_prefix(arrow))
}

/// `None` if a quote is not closed.
fn words(mut rest: &str) -> Option<Vec<&str>> {
    let mut words = Vec::new();
    loop {
        rest = rest.trim_start_matches(separates);
        let Some(first) = rest.chars().next().filter(|_| !is_remark(rest)) else {
            return Some(words);
        };
        let word;
        (word, rest) = if let Some(after) = after_arrow(rest) {
            ("", after)
        } else if matches!(first, '"' | '\'') {
            rest[1..].split_once(first)?
        } else {
            let ends = |&(at, c): &(usize, char)| {
                separates(c) || is_remark(&rest[at..]) || after_arrow(&rest[at..]).is_some()
            };
            rest.split_at(rest.char_indices().find(ends).map_or(rest.len(), |(at, _)| at))
        };
        if !matches!(word.trim(), "" | "-" | "\u{2013}" | "\u{2014}") {
            words.push(word.trim());
        }
    }
}
