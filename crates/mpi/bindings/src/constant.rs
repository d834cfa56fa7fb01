//! The rows of `table/constants`, whose first lines describe them.

use crate::kind::Kind;
use crate::{Face, rows};

/// What the constants of a section are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Handles(&'static Kind),
    Enum { name: &'static str, prefix: &'static str },
    Classes,
    Integers,
    Cast(&'static str),
}

pub struct Section {
    pub family: Family,
    pub constants: Vec<Constant>,
}

pub struct Constant {
    /// Without the prefix `MPI_`.
    pub name: &'static str,
    pub mpich: i64,
    pub standard: i64,
    /// The standard ABI does not have it, and `standard` is a value of our choosing.
    pub mpich_only: bool,
}

/// Reads the table.
///
/// # Panics
/// On a malformed row, which it names.
pub fn sections() -> Vec<Section> {
    let mut sections = Vec::new();
    for row in rows(include_str!("../table/constants")) {
        add(&mut sections, row).unwrap_or_else(|| panic!("malformed row: {row}"));
    }
    sections
}

fn add(sections: &mut Vec<Section>, row: &'static str) -> Option<()> {
    match row.strip_prefix('[') {
        Some(heading) => {
            let family = Family::parse(heading.strip_suffix(']')?)?;
            sections.push(Section { family, constants: Vec::new() });
        }
        None => sections.last_mut()?.constants.push(Constant::parse(row)?),
    }
    Some(())
}

fn split_word(text: &str) -> (&str, &str) {
    text.split_once(' ').unwrap_or((text, ""))
}

fn number(text: &str) -> Option<i64> {
    match text.strip_prefix("0x") {
        Some(digits) => i64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

impl Family {
    fn parse(heading: &'static str) -> Option<Family> {
        Some(match split_word(heading) {
            ("handles", kind) => Family::Handles(Kind::named(kind)?),
            ("enum", rest) => Family::Enum { name: split_word(rest).0, prefix: split_word(rest).1 },
            ("classes", "") => Family::Classes,
            ("integers", "") => Family::Integers,
            ("cast", c_type) => Family::Cast(c_type),
            _ => return None,
        })
    }
}

impl Constant {
    fn parse(row: &'static str) -> Option<Constant> {
        let [name, mpich, standard] = row.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Constant {
            name,
            mpich: number(mpich)?,
            standard: number(standard.trim_matches(['(', ')']))?,
            mpich_only: standard.starts_with('('),
        })
    }

    pub fn c_name(&self) -> String {
        let prefix = if self.name.starts_with("MPI") { "" } else { "MPI_" };
        format!("{prefix}{}", self.name)
    }

    /// Its value, if that ABI has it.
    pub fn value(&self, face: Face) -> Option<i64> {
        match face {
            Face::Mpich => Some(self.mpich),
            Face::Standard => (!self.mpich_only).then_some(self.standard),
        }
    }
}
