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
    values: [Value; Face::ALL.len()],
    /// For a handle, the objects whose addresses stand for it in Open MPI's ABI.
    objects: Vec<&'static str>,
}

#[derive(Clone, Copy)]
enum Value {
    Defined(i64),
    /// The ABI has no such constant, and this is of our choosing.
    Chosen(i64),
    Absent,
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

impl Value {
    fn parse(text: &str) -> Option<Value> {
        match text.strip_prefix('(') {
            Some(rest) => number(rest.strip_suffix(')')?).map(Value::Chosen),
            None if text == "-" => Some(Value::Absent),
            None => number(text).map(Value::Defined),
        }
    }
}

impl Constant {
    fn parse(row: &'static str) -> Option<Constant> {
        let mut words = row.split_whitespace();
        let name = words.next()?;
        let values = words.by_ref().take(Face::ALL.len()).map(Value::parse);
        let values = values.collect::<Option<Vec<_>>>()?.try_into().ok()?;
        Some(Constant { name, values, objects: words.collect() })
    }

    pub fn c_name(&self) -> String {
        let is_whole = ["MPI", "OMPI_"].iter().any(|prefix| self.name.starts_with(prefix));
        format!("{}{}", if is_whole { "" } else { "MPI_" }, self.name)
    }

    /// Its value, if that ABI has it. Of a handle in Open MPI's ABI, this is the value in Fortran.
    pub fn value(&self, face: Face) -> Option<i64> {
        match self.values[face as usize] {
            Value::Defined(value) => Some(value),
            _ => None,
        }
    }

    /// What libpmrt takes it for. Where the table gives nothing, that is a number which no `int` is.
    pub(crate) fn number(&self, face: Face) -> i64 {
        match self.values[face as usize] {
            Value::Defined(value) | Value::Chosen(value) => value,
            Value::Absent => i64::MIN,
        }
    }

    /// The symbol whose address this handle is in Open MPI's ABI.
    pub fn object(&self) -> Option<String> {
        self.objects().next()
    }

    /// [`Constant::object`], and after it what other versions use for the same handle.
    pub fn objects(&self) -> impl Iterator<Item = String> {
        let whole = |name: &&str| match name.starts_with("ompi_") {
            true => (*name).to_owned(),
            false => format!("ompi_mpi_{name}"),
        };
        self.objects.iter().map(whole)
    }
}
