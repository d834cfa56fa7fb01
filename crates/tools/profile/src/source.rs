//! Which statements of a source file enclose a line, as its indentation shows.
//!
//! That is exact for Python, and right for C, C++ and Fortran as nearly everyone lays them out.

use std::collections::HashMap;
use std::io::Read;
use std::path::Path;

const LONGEST_FILE: u64 = 8 << 20;
const LOOPS: [&str; 3] = ["for", "while", "do"];
const CONDITIONS: [&str; 7] = ["if", "elif", "else", "elseif", "switch", "case", "select"];
const FUNCTIONS: [&str; 4] = ["def", "subroutine", "function", "program"];

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Surroundings {
    /// The lines of the loop statements within the function, from the innermost.
    pub loops: Vec<u32>,
    /// A condition stands between the line and the first of them.
    pub is_conditional: bool,
}

#[derive(Default)]
pub struct Sources(HashMap<String, Option<String>>);

impl Sources {
    /// `None` if the file cannot be read, or has no such line.
    pub fn around(&mut self, file: &str, line: u32) -> Option<Surroundings> {
        let text = self.0.entry(file.into()).or_insert_with(|| read(Path::new(file))).as_ref()?;
        surroundings(text, line, file.ends_with(".py"))
    }
}

fn read(path: &Path) -> Option<String> {
    // Opening a pipe would block.
    let file = std::fs::File::open(Some(path).filter(|path| path.is_file())?).ok()?;
    let mut bytes = Vec::new();
    file.take(LONGEST_FILE).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into())
}

/// A line's indentation and its first word in lower case, unless it cannot open a block.
fn opening(line: &str) -> Option<(usize, String)> {
    let code = line.trim_start_matches(|c: char| c.is_whitespace() || c.is_ascii_digit());
    let is_fixed_form_comment =
        line.starts_with(['c', 'C']) && !line[1..].starts_with(char::is_alphanumeric);
    if code.is_empty()
        || code.starts_with(['#', '/', '*', '!', '{', ')', ']'])
        || is_fixed_form_comment
    {
        return None;
    }
    let widen =
        |width: usize, c| if c == '\t' { (width + 1).next_multiple_of(8) } else { width + 1 };
    let indentation = line[..line.len() - code.len()].chars().fold(0, widen);
    let word = |text: &str| {
        let text = text.trim_start_matches(['}', ' ']);
        text.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or("").to_lowercase()
    };
    // Fortran's loops may have names.
    let named = code.split_once(':').filter(|(name, _)| word(name).len() == name.trim().len());
    let after_name = named.map(|(_, rest)| word(rest)).filter(|word| word == "do");
    Some((indentation, after_name.unwrap_or_else(|| word(code))))
}

fn surroundings(text: &str, line: u32, is_python: bool) -> Option<Surroundings> {
    let lines: Vec<_> = text.lines().take(line as usize).collect();
    let own = lines.get(line.checked_sub(1)? as usize)?;
    let (mut found, mut within) = (Surroundings::default(), usize::MAX);
    let is_comprehension =
        is_python && own.split('#').next().is_some_and(|it| it.contains(" for "));
    for (number, text) in (1..=line).rev().zip(lines.iter().rev()) {
        let Some((indentation, word)) = opening(text).filter(|(at, _)| *at < within) else {
            continue;
        };
        // A whole statement opens no block, and nor does a label in the first column.
        let is_whole = text.trim_end().ends_with(';')
            && text.matches('(').count() == text.matches(')').count();
        let is_label = !is_python && indentation == 0 && text.trim_end().ends_with(':');
        if is_label || is_whole && number != line {
            continue;
        }
        within = indentation;
        if LOOPS.contains(&word.as_str()) || number == line && is_comprehension {
            found.loops.push(number);
        } else if CONDITIONS.contains(&word.as_str()) {
            found.is_conditional |= found.loops.is_empty();
        } else if FUNCTIONS.contains(&word.as_str()) {
            break;
        }
    }
    Some(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For the last line.
    fn loops(text: &str, is_python: bool) -> (Vec<u32>, bool) {
        let found =
            surroundings(text, text.lines().count() as u32, is_python).expect("it has lines");
        (found.loops, found.is_conditional)
    }

    #[test]
    fn each_language_shows_its_loops() {
        let c = "void f() {\r\n  for (;;)\r\n  {\r\n#if 1\r\n    while (a) b();\r\n\tif (x) {\r\n\t} else {\r\n\t  send();";
        assert_eq!(loops(c, false), (vec![2], true));
        let fortran = "      program p\n      steps: DO i = 1, 4\nc comment\n 10      do j = 1, 9\n            call f";
        assert_eq!(loops(fortran, false), (vec![4, 2], false));
        let python =
            "for a in b:\n  def f():\n    for (\n      x\n    ) in y:\n      r = [s(n) for n in m]";
        assert_eq!(loops(python, true), (vec![6, 3], false));
        assert_eq!(loops("for a in b:\n  f()\nformat(done)", true), (vec![], false));
    }

    #[test]
    fn any_text_gives_lines_that_it_has() {
        let pieces = ["\n", " ", "\t", "for", "do", ":", "é", "c", "}", "7", "if", "#", "\u{2003}"];
        let mut random = fastrand::Rng::with_seed(22);
        for _ in 0..5000 {
            let text: String = (0..30).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let line = random.u32(..6);
            let found = surroundings(&text, line, random.bool()).unwrap_or_default();
            assert!(found.loops.iter().all(|at| (1..=line).contains(at)), "{text:?}");
        }
    }
}
