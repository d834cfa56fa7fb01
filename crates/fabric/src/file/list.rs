//! A link to a line, as people type it and as spreadsheets and graph libraries save it.

use super::{Cabling, Error, quote};

/// These join two names even with no blank around them. A single `-` needs blanks, as names have it.
const ARROWS: [&str; 3] = ["<->", "->", "--"];
const HEADINGS: [[&str; 2]; 4] =
    [["source", "target"], ["source", "destination"], ["src", "dst"], ["from", "to"]];

pub(super) fn parse(text: &str, cabling: &mut Cabling) -> Result<(), Error> {
    for (number, line) in (1..).zip(text.lines()) {
        let words = words(line).ok_or_else(|| Error::at(number, "a quote is not closed"))?;
        match words[..] {
            [] => {}
            [a, b] if cabling.neighbours.is_empty() && is_heading(a, b) => {}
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

fn is_heading(a: &str, b: &str) -> bool {
    HEADINGS.iter().any(|[x, y]| a.eq_ignore_ascii_case(x) && b.eq_ignore_ascii_case(y))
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
