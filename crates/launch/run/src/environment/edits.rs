//! Open MPI 5's `--prepend-env`, `--append-env` and `--unset-env`, which each host applies to the values
//! that it has.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use anyhow::{Result, bail};

use super::forwarding::matches;

pub enum Edit {
    Extend {
        name: OsString,
        separator: u8,
        value: OsString,
        at_front: bool,
    },
    /// A name that ends in `*` stands for all that start like it.
    Unset(OsString),
}

impl Edit {
    /// `target` is a name with its separator, as in `PATH[:]`.
    pub fn extending(target: &OsStr, value: &OsStr, at_front: bool) -> Result<Edit> {
        let [name @ .., b'[', separator, b']'] = target.as_bytes() else {
            bail!("{target:?} lacks the separator in brackets, as in 'PATH[:]'")
        };
        let (name, value) = crate::options::variable(OsStr::from_bytes(name), value)?;
        Ok(Edit::Extend { name, separator: *separator, value, at_front })
    }

    pub fn apply(&self, variables: &mut BTreeMap<OsString, OsString>) {
        match self {
            Edit::Unset(pattern) => variables.retain(|name, _| !matches(pattern.as_bytes(), name)),
            Edit::Extend { name, separator, value, at_front } => {
                let mut parts =
                    Vec::from_iter(variables.remove(name).filter(|old| !old.is_empty()));
                parts.insert(if *at_front { 0 } else { parts.len() }, value.clone());
                variables.insert(name.clone(), parts.join(OsStr::from_bytes(&[*separator])));
            }
        }
    }
}
