//! The installed tree, found from the running binary so that the tree can be moved.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub struct Tree {
    prefix: PathBuf,
}

impl Tree {
    pub fn locate() -> Result<Tree> {
        let binary = std::env::current_exe()
            .context("cannot find where pmrt is installed (is /proc mounted?)")?;
        let prefix = binary.parent().and_then(Path::parent).unwrap_or(Path::new("/"));
        Ok(Tree { prefix: prefix.to_owned() })
    }

    pub fn prefix(&self) -> &Path {
        &self.prefix
    }

    pub fn include(&self) -> PathBuf {
        self.prefix.join("include")
    }

    pub fn lib(&self) -> PathBuf {
        self.prefix.join("lib")
    }
}
