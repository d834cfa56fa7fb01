//! A command's `--help`, taken apart.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};

#[derive(Debug, PartialEq, Eq)]
pub enum Line<'a> {
    /// One way to call the command.
    Synopsis(&'a str),
    /// A flag or a subcommand, and what it does.
    Entry(&'a str, &'a str),
    /// Indented, and to be shown as it is.
    Example(&'a str),
    Prose(&'a str),
    Blank,
}

pub struct Usage(String);

impl Usage {
    /// Of `pmrt WORDS`.
    pub fn of(words: &[&str]) -> Result<Usage> {
        let mut command = Command::new(std::env::current_exe()?);
        let output =
            command.arg0("pmrt").args(words).arg("--help").stdin(Stdio::null()).output()?;
        ensure!(output.status.success(), "'pmrt {}' has no help", words.join(" "));
        Ok(Usage(String::from_utf8(output.stdout)?))
    }

    pub fn lines(&self) -> impl Iterator<Item = Line<'_>> {
        self.0.lines().map(|line| {
            let (text, is_indented) = (line.trim(), line.starts_with(' '));
            let is_synopsis = line.starts_with("       pm");
            match (line.strip_prefix("Usage: "), text.split_once("  ")) {
                (Some(synopsis), _) => Line::Synopsis(synopsis),
                _ if text.is_empty() => Line::Blank,
                _ if is_synopsis => Line::Synopsis(text),
                (_, Some((term, help))) if is_indented => Line::Entry(term, help.trim_start()),
                _ if is_indented => Line::Example(text),
                _ => Line::Prose(text),
            }
        })
    }

    /// The synopses and the entries' terms, each as words without brackets and commas.
    pub fn forms(&self) -> impl Iterator<Item = Vec<&str>> {
        self.lines().filter_map(|line| match line {
            Line::Synopsis(text) | Line::Entry(text, _) => {
                let words = text.split(' ').map(|word| word.trim_matches(['[', ']', ',', '.']));
                Some(words.filter(|word| !word.is_empty()).collect())
            }
            _ => None,
        })
    }

    /// The commands that it lists under `Commands:`.
    pub fn commands(&self) -> impl Iterator<Item = &str> {
        let listed = self.lines().skip_while(|line| *line != Line::Prose("Commands:")).skip(1);
        listed.map_while(|line| match line {
            Line::Entry(term, _) => term.split(' ').next(),
            _ => None,
        })
    }
}
