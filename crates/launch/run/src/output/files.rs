//! Which files take the ranks' output, by Hydra's patterns or in Open MPI's tree.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::Stream;
use super::pattern::{Origin, Pattern};

#[derive(Clone, Default)]
pub struct Files {
    /// For standard output and standard error.
    patterns: [Option<Pattern>; 2],
    tree: Option<Tree>,
}

#[derive(Clone)]
struct Tree {
    root: PathBuf,
    has_job_level: bool,
    /// The output also goes where it would have gone.
    is_copy: bool,
}

impl Files {
    pub fn set_pattern(&mut self, stream: Stream, text: &OsStr) -> Result<()> {
        ensure!(!text.is_empty(), "the pattern is empty");
        let pattern = Pattern::parse(text.as_bytes())?;
        ensure!(!pattern.has_time(), "the name of a file cannot hold the time");
        self.patterns[stream as usize] = Some(pattern);
        Ok(())
    }

    /// Reads `DIR[:nocopy,nojobid]`. Any other colon is part of the directory's name.
    pub fn set_tree(&mut self, text: &OsStr) -> Result<()> {
        let lowered = text.as_bytes().to_ascii_lowercase();
        let colon = lowered.iter().rposition(|&byte| byte == b':');
        let words = |colon: usize| lowered[colon + 1..].split(|&byte| byte == b',');
        let colon = colon.filter(|&at| words(at).all(|w| w == b"nocopy" || w == b"nojobid"));
        let has = |word: &[u8]| colon.is_some_and(|at| words(at).any(|given| given == word));
        let root = OsStr::from_bytes(&text.as_bytes()[..colon.unwrap_or(text.len())]);
        ensure!(!root.is_empty(), "the directory has no name");
        let (has_job_level, is_copy) = (!has(b"nojobid"), !has(b"nocopy"));
        self.tree = Some(Tree { root: root.into(), has_job_level, is_copy });
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.tree.is_none() && self.patterns.iter().all(Option::is_none)
    }

    /// Whether `stream` still goes to pmrun's own.
    pub fn leaves(&self, stream: Stream) -> bool {
        self.patterns[stream as usize].is_none() && self.tree.as_ref().is_none_or(|t| t.is_copy)
    }

    /// The files for one stream of one rank, in a job of `size`.
    pub fn of(
        &self,
        origin: &Origin,
        size: usize,
        stream: Stream,
    ) -> impl Iterator<Item = PathBuf> + use<> {
        let by_pattern = self.patterns[stream as usize].as_ref().map(|pattern| {
            let mut name = Vec::new();
            pattern.write(origin, &mut name);
            OsString::from_vec(name).into()
        });
        let rank = origin.rank;
        let in_tree = self.tree.as_ref().map(|tree| {
            let job = if tree.has_job_level { "1/" } else { "" };
            let digits = size.to_string().len();
            tree.root.join(format!("{job}rank.{rank:0digits$}/{}", stream.name()))
        });
        by_pattern.into_iter().chain(in_tree)
    }

    /// Makes every file, empty, so that one which cannot be had stops the job before it starts.
    pub fn create(&self, ranks: &[Origin]) -> Result<()> {
        for stream in [Stream::Stdout, Stream::Stderr] {
            for path in ranks.iter().flat_map(|rank| self.of(rank, ranks.len(), stream)) {
                let made = path.parent().map_or(Ok(()), fs::create_dir_all);
                made.and_then(|()| File::create(&path))
                    .with_context(|| format!("cannot write output to {}", path.display()))?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(set: impl FnOnce(&mut Files) -> Result<()>) -> (Vec<String>, bool) {
        let mut files = Files::default();
        set(&mut files).unwrap();
        let origin = Origin { rank: 7, host_name: "b".into(), host_number: 1 };
        let names = files.of(&origin, 10, Stream::Stderr).map(|path| path.display().to_string());
        (names.collect(), files.leaves(Stream::Stderr))
    }

    #[test]
    fn files_are_named_as_the_other_launchers_name_them() {
        let pattern = |text: &str| names(|files| files.set_pattern(Stream::Stderr, text.as_ref()));
        assert_eq!(pattern("%r/e%%r.%h%p%g"), (vec!["7/e%r.b10".into()], false));
        let tree = |text: &str| names(|files| files.set_tree(text.as_ref()));
        assert_eq!(tree("at 9:30"), (vec!["at 9:30/1/rank.07/stderr".into()], true));
        assert_eq!(tree("o:NOCOPY,nojobid"), (vec!["o/rank.07/stderr".into()], false));
        for bad in ["", "%", "a%x", "%t"] {
            assert!(Files::default().set_pattern(Stream::Stdout, bad.as_ref()).is_err(), "{bad}");
        }
    }
}
