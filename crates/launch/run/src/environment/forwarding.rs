//! Which of pmrun's variables are sent to other hosts: `-genvlist`, `-envnone`, `-x` and their kin.
//!
//! What no program is to get never leaves pmrun. As under Hydra, ranks on pmrun's own host inherit
//! its environment whatever these flags say.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

/// Names of variables. One that ends in `*` stands for all that start like it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Names(Vec<OsString>);

impl Names {
    /// Reads `A,B`.
    pub fn parse(list: &OsStr) -> Names {
        let names = list.as_bytes().split(|&byte| byte == b',').map(<[u8]>::trim_ascii);
        Names(names.map(|name| OsStr::from_bytes(name).to_owned()).collect())
    }

    pub fn push(&mut self, name: &OsStr) {
        self.0.push(name.to_owned());
    }

    fn has(&self, name: &OsStr) -> bool {
        self.0.iter().any(|own| matches(own.as_bytes(), name))
    }
}

pub fn matches(pattern: &[u8], name: &OsStr) -> bool {
    match pattern.strip_suffix(b"*") {
        Some(start) => name.as_bytes().starts_with(start),
        None => pattern == name.as_bytes(),
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selection {
    AllBut(Names),
    Only(Names),
}

/// What the flags of the job, or of one program, have said.
#[derive(Default)]
pub struct Forwarding {
    selection: Option<Selection>,
    /// By `-x`.
    pub exported: Names,
}

/// Whether a program gets a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    Withheld,
    /// Unless it describes the host or the login.
    Ordinary,
    /// The user has asked for it by name.
    Named,
}

impl Forwarding {
    /// Lists of one kind add up.
    pub fn select(&mut self, selection: Selection) {
        match (&mut self.selection, selection) {
            (Some(Selection::Only(names)), Selection::Only(more))
            | (Some(Selection::AllBut(names)), Selection::AllBut(more))
                if !more.0.is_empty() =>
            {
                names.0.extend(more.0)
            }
            (own, selection) => *own = Some(selection),
        }
    }

    /// A program's own selection replaces that of the `job`, except for the names that the job lists.
    pub fn choose(&self, job: &Forwarding, name: &OsStr) -> Choice {
        let names = |of: &Forwarding| {
            of.exported.has(name)
                || matches!(&of.selection, Some(Selection::Only(names)) if names.has(name))
        };
        match self.selection.as_ref().or(job.selection.as_ref()) {
            _ if names(self) || names(job) => Choice::Named,
            // Hosts that differ in these would not understand each other.
            _ if name.as_bytes().starts_with(b"PMRT_") => Choice::Ordinary,
            Some(Selection::Only(_)) => Choice::Withheld,
            Some(Selection::AllBut(names)) if names.has(name) => Choice::Withheld,
            _ => Choice::Ordinary,
        }
    }
}
