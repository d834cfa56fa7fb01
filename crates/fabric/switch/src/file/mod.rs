//! Topology files: Graphviz DOT, or a plain list of `a b` lines.
//!
//! The same cabling gives the same [`Topology`] however it is written: switches are numbered in the
//! order of their names, and a link that is given twice or in both directions is one link.

mod dot;
mod list;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use crate::{MAX_LINKS, MAX_SWITCHES, SwitchId, Topology};

const LONGEST_NAME: usize = 253;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// Counted from 1. `None` if the fault is in the file as a whole.
    pub line: Option<usize>,
    pub cause: String,
}

impl Error {
    fn at(line: usize, cause: impl Into<String>) -> Error {
        Error { line: Some(line), cause: cause.into() }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(out, "line {line}: {}", self.cause),
            None => out.write_str(&self.cause),
        }
    }
}

impl std::error::Error for Error {}

pub fn parse(text: &str) -> Result<Topology, Error> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let mut cabling = Cabling::default();
    match dot::recognizes(&text) {
        true => dot::parse(&text, &mut cabling)?,
        false => list::parse(&text, &mut cabling)?,
    }
    cabling.finish()
}

/// A piece of the file, fit for a message.
fn quote(text: &str) -> String {
    let start: String = text.chars().take(40).collect();
    let more = if start.len() < text.len() { "..." } else { "" };
    format!("'{}{more}'", start.escape_debug())
}

#[derive(Default)]
struct Cabling {
    neighbours: BTreeMap<String, BTreeSet<String>>,
}

impl Cabling {
    fn switch(&mut self, line: usize, name: &str) -> Result<&mut BTreeSet<String>, Error> {
        let unreadable = |c: char| c.is_control() || c == char::REPLACEMENT_CHARACTER;
        let fault = if name.is_empty() {
            "is empty".into()
        } else if name.len() > LONGEST_NAME {
            format!("is longer than {LONGEST_NAME} bytes")
        } else if name.contains(unreadable) {
            "is not readable text; save the file as UTF-8".into()
        } else if self.neighbours.len() == MAX_SWITCHES && !self.neighbours.contains_key(name) {
            format!("is one too many: a fabric has at most {MAX_SWITCHES} switches")
        } else {
            return Ok(self.neighbours.entry(name.into()).or_default());
        };
        Err(Error::at(line, format!("the name {} {fault}", quote(name))))
    }

    fn link(&mut self, line: usize, a: &str, b: &str) -> Result<(), Error> {
        for (from, to) in [(a, b), (b, a)] {
            let neighbours = self.switch(line, from)?;
            if from == to {
                return Err(Error::at(line, format!("{} is linked to itself", quote(from))));
            }
            neighbours.insert(to.into());
            if neighbours.len() > MAX_LINKS {
                let cause = format!("{} has more than {MAX_LINKS} links", quote(from));
                return Err(Error::at(line, cause));
            }
        }
        Ok(())
    }

    fn finish(self) -> Result<Topology, Error> {
        // Shorter names first, so that `n9` comes before `n10`.
        let mut names: Vec<&String> = self.neighbours.keys().collect();
        names.sort_by_key(|name| name.len());
        let ids: BTreeMap<_, _> = names.iter().copied().zip((0..).map(SwitchId)).collect();
        let ends = |name: &&String| self.neighbours[*name].iter().map(|other| ids[other]).collect();
        let neighbours = names.iter().map(ends).collect();
        let topology = Topology::new(names.into_iter().cloned().collect(), neighbours);

        let sides = topology.sides(|_, _| true);
        let (near, far): (Vec<_>, Vec<_>) =
            topology.switches().partition(|switch| sides[switch.index()] == SwitchId(0));
        let cause = if topology.links().next().is_none() {
            "the file has no link; write one to a line, like 'a b'".into()
        } else if !far.is_empty() {
            let (near, far) = (some_of(&topology, &near), some_of(&topology, &far));
            format!("the topology is disconnected: no path leads from {near} to {far}")
        } else {
            return Ok(topology);
        };
        Err(Error { line: None, cause })
    }
}

fn some_of(topology: &Topology, switches: &[SwitchId]) -> String {
    let shown: Vec<_> = switches.iter().take(4).map(|&id| quote(topology.name(id))).collect();
    match switches.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
