//! `-configfile`: a file whose lines are the parts of a command line that colons would separate.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::options::{self, NoProgram, Request};
use pmrt_system::text;

const LONGEST_FILE_IN_MIB: u64 = 16;

/// The words that the file stands for.
pub fn read(path: &Path) -> Result<Vec<OsString>> {
    parse(&text::read(path, "config file", LONGEST_FILE_IN_MIB)?, &path.display().to_string())
}

fn parse(text: &str, file: &str) -> Result<Vec<OsString>> {
    let mut words = Vec::new();
    let (mut lines, mut last_had_program) = ((1..).zip(text::lines(text)), false);
    while let Some((number, first)) = lines.next() {
        if first.trim().is_empty() || first.trim_start().starts_with('#') {
            continue;
        }
        let mut line = first.to_owned();
        while line.ends_with('\\') {
            line.pop();
            line.extend(lines.next().map(|(_, next)| next));
        }
        let (part, has_program) = parse_line(&line).with_context(|| format!("{file}:{number}"))?;
        if std::mem::replace(&mut last_had_program, has_program) {
            words.push(":".into());
        }
        words.extend(part);
    }
    ensure!(!words.is_empty(), "{file} names no program");
    ensure!(last_had_program, "{file} ends with flags, and no program for them");
    Ok(words)
}

/// The words of a line, and whether a program is among them. Flags alone belong to the next line.
fn parse_line(line: &str) -> Result<(Vec<OsString>, bool)> {
    ensure!(!line.contains('\0'), "the line holds a zero byte");
    let words = shlex::split(line).context("a quotation mark is not closed")?;
    let words: Vec<OsString> = words.into_iter().map(OsString::from).collect();
    match options::parse(words.clone()) {
        Ok(Request::Run(_)) => Ok((words, true)),
        Ok(_) => bail!("-configfile, --help and --version cannot stand in a config file"),
        Err(mistake) if mistake.is::<NoProgram>() => Ok((words, false)),
        Err(mistake) => Err(mistake),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_become_parts() {
        let text = "# ocean\r\n-genv A 1\r\n\r\n-n 2 \\\r\n  ./a 'b c' $D # two\r\n\t./e\r\n";
        let words = ["-genv", "A", "1", "-n", "2", "./a", "b c", "$D", ":", "./e"];
        assert_eq!(parse(text, "f").unwrap(), words);
    }

    #[test]
    fn mistakes_name_their_line() {
        for (text, refusal) in [
            ("a\n\n-n x b", "f:3: -n: 'x' is not a positive whole number"),
            ("a 'b", "f:1: a quotation mark is not closed"),
            ("-wdir\na", "f:1: -wdir needs DIR"),
            ("--app f", "f:1: -configfile, --help and --version cannot stand in a config file"),
            ("# a", "f names no program"),
            ("a\n-l", "f ends with flags, and no program for them"),
        ] {
            assert_eq!(format!("{:#}", parse(text, "f").unwrap_err()), refusal);
        }
    }

    #[test]
    fn random_files_give_a_job_or_an_error() {
        let mut random = fastrand::Rng::with_seed(5);
        let pieces =
            ["\n", "\r", " ", " ", "\\", "'", "\"", "#", ":", "--", "-l", "-n 2", "a", "é", "\0"];
        let mut jobs = 0;
        for _ in 0..20_000 {
            let length = random.usize(..10);
            let text: String = (0..length).map(|_| pieces[random.usize(..pieces.len())]).collect();
            if let Ok(words) = parse(&text, "f") {
                assert!(matches!(options::parse(words), Ok(Request::Run(_))), "{text:?}");
                jobs += 1;
            }
        }
        assert!(jobs > 1000, "{jobs} jobs");
    }
}
