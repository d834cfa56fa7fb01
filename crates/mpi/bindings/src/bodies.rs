//! Finds the hand-written bodies.
//!
//! A function is built when a file under `libpmrt/src/calls` has a top-level `pub fn` with the
//! name of its body. So no list of built functions exists that could fall behind.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use crate::function::Function;

/// The module of each body, by the body's name.
#[derive(Default)]
pub struct Bodies(BTreeMap<String, String>);

impl Bodies {
    /// Reads `directory`, which holds the module `crate::calls`.
    pub fn find(directory: &Path) -> io::Result<Bodies> {
        let mut bodies = Bodies::default();
        bodies.scan(directory, "crate::calls")?;
        Ok(bodies)
    }

    fn scan(&mut self, directory: &Path, module: &str) -> io::Result<()> {
        for entry in fs::read_dir(directory)? {
            let path = entry?.path();
            let module = match path.file_stem().and_then(|stem| stem.to_str()) {
                Some("mod") | None => module.to_owned(),
                Some(stem) => format!("{module}::{stem}"),
            };
            if path.is_dir() {
                self.scan(&path, &module)?;
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                for name in fs::read_to_string(&path)?.lines().filter_map(defined_name) {
                    if let Some(other) = self.0.insert(name.to_owned(), module.clone()) {
                        return Err(io::Error::other(format!(
                            "{other} and {module} both have {name}"
                        )));
                    }
                }
            }
        }
        Ok(())
    }

    /// The Rust path of the function's body, if it is built.
    pub fn path(&self, function: &Function) -> Option<String> {
        self.0.get(&function.body).map(|module| format!("{module}::{}", function.body))
    }
}

fn defined_name(line: &str) -> Option<&str> {
    line.strip_prefix("pub fn ")?.split(['(', '<']).next()
}
