//! A stack in a few lines: the frames of the program's own, innermost first.

use std::collections::HashMap;
use std::path::Path;

use pmrt_job::stack::{Frame, PythonFrame, Stack, public_name};

use crate::owner::{Owner, file_name, is_installed};
use crate::symbols::{Location, Symbols, is_fortran_source};

/// Of a deeper stack, the middle is left out.
const INNERMOST: usize = 5;
const OUTERMOST: usize = 2;
const LONGEST_NAME: usize = 100;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// The function of the runtime that the thread is in, if its frames show one.
    pub call: Option<String>,
    /// Each starts with `at` or `in`.
    pub lines: Vec<String>,
}

#[derive(Default)]
pub struct Summaries {
    symbols: Symbols,
    known: HashMap<Stack, Summary>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Interest {
    System,
    Library,
    /// The program's, for all that is known, but without a line.
    Unplaced,
    Own,
}

struct Entry {
    interest: Interest,
    location: Location,
    /// The object's name, with the address if the function has none.
    object: String,
}

impl Summaries {
    pub fn of(&mut self, stack: &Stack) -> Summary {
        let key = Stack { thread: 0, ..stack.clone() };
        self.known.entry(key).or_insert_with(|| summarize(&mut self.symbols, stack)).clone()
    }
}

fn summarize(symbols: &mut Symbols, stack: &Stack) -> Summary {
    let owner = Owner::of_frame;
    let inner = stack.native.iter().take_while(|frame| owner(frame) != Owner::Program);
    let in_runtime = inner.enumerate().filter(|(_, frame)| owner(frame) == Owner::Runtime);
    let (mut call, mut outside) = (None, 0);
    for (level, frame) in in_runtime {
        let name = symbols.function(&frame.object, frame.address);
        let name = name.filter(|_| file_name(&frame.object).starts_with("libpmrt."));
        call = name.as_deref().and_then(public_name).map(String::from).or(call);
        outside = level + 1;
    }

    let mut entries = Vec::new();
    let is_interpreter = |frame: &Frame| Owner::is_python(&frame.object);
    for frame in stack.native[outside..].iter().take_while(|frame| !is_interpreter(frame)) {
        if owner(frame) != Owner::Runtime {
            entries.extend(Entry::of_native(symbols, frame));
        }
        if entries.last().is_some_and(Entry::is_main) {
            break;
        }
    }
    // Fortran's `main` is the compiler's, unless the main program was inlined into it.
    if let [.., before, last] = &entries[..]
        && last.is_main()
        && last.location.line.as_ref().is_some_and(|(file, _)| is_fortran_source(file))
        && before.interest == Interest::Own
    {
        entries.pop();
    }
    entries.extend(stack.python.iter().map(Entry::of_python));
    let mut lines = lines(&entries);
    lines.extend(stack.test.iter().map(|test| format!("in the test {test}")));
    Summary { call, lines }
}

fn lines(entries: &[Entry]) -> Vec<String> {
    let Some(best) = entries.iter().map(|entry| entry.interest).max() else { return Vec::new() };
    let shown = entries.iter().filter(|entry| entry.interest == best).map(Entry::describe);
    let shown: Vec<_> = shown.collect();
    let mut lines: Vec<_> = (shown.chunk_by(|one, next| one == next))
        .map(|run| format!("{}{}", run[0], if run.len() > 1 { ", recursively" } else { "" }))
        .collect();
    let inside = &entries[..entries.iter().take_while(|entry| entry.interest != best).count()];
    if let [innermost, ..] = inside {
        lines[0] += &format!(", inside {}", inside[inside.len() - 1].name());
        if inside.len() > 1 && innermost.interest != Interest::System {
            lines[0] += &format!(", down to {}", innermost.name());
        }
    }
    if lines.len() > INNERMOST + OUTERMOST + 1 {
        let middle = INNERMOST..lines.len() - OUTERMOST;
        lines.splice(middle.clone(), [format!("in {} more calls", middle.len())]);
    }
    lines
}

impl Entry {
    fn of_native(symbols: &mut Symbols, frame: &Frame) -> Vec<Entry> {
        let (path, name) = (&frame.object, file_name(&frame.object));
        let is_system = Owner::of_library(path) == Owner::System;
        let locations = match is_system {
            true => vec![Location { function: symbols.function(path, frame.address), line: None }],
            false => symbols.locate(path, frame.address),
        };
        let entry = |location: Location| Entry {
            interest: match &location.line {
                _ if is_system || location.function.as_deref() == Some("_start") => {
                    Interest::System
                }
                _ if is_installed(path) => Interest::Library,
                Some((file, _)) if is_installed(file) => Interest::Library,
                Some(_) => Interest::Own,
                None => Interest::Unplaced,
            },
            object: match location.function {
                Some(_) => name.into(),
                None => format!("{name}+{:#x}", frame.address),
            },
            location,
        };
        locations.into_iter().map(entry).collect()
    }

    fn of_python(PythonFrame { file, line, function }: &PythonFrame) -> Entry {
        let is_test = file_name(file).starts_with("test_") || file.ends_with("_test.py");
        Entry {
            interest: if is_installed(file) && !is_test {
                Interest::Library
            } else {
                Interest::Own
            },
            location: Location {
                function: Some(function.clone()),
                line: Some((file.clone(), *line)),
            },
            object: file_name(file).into(),
        }
    }

    fn is_main(&self) -> bool {
        self.location.function.as_deref() == Some("main")
    }

    fn function(&self) -> Option<String> {
        let name = self.location.function.as_ref()?;
        Some(match name.char_indices().nth(LONGEST_NAME) {
            Some((end, _)) => format!("{}...", &name[..end]),
            None => name.clone(),
        })
    }

    /// `solve (libsolver.so)`, `solve (solver.c:14)` or `libsolver.so+0x1f0`.
    fn name(&self) -> String {
        match (self.function(), &self.location.line) {
            (Some(function), Some((file, line))) => {
                format!("{function} ({}:{line})", file_name(file))
            }
            (Some(function), None) => format!("{function} ({})", self.object),
            (None, _) => self.object.clone(),
        }
    }

    fn describe(&self) -> String {
        let Some((file, line)) = &self.location.line else { return format!("in {}", self.name()) };
        let function = self.function().map(|name| format!(" in {name}")).unwrap_or_default();
        format!("at {}:{line}{function}", shortened(file))
    }
}

/// A path below the working directory is shown relative to it.
fn shortened(path: &str) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let relative = Path::new(path).strip_prefix(&here).ok().filter(|_| here.parent().is_some());
    relative.unwrap_or(Path::new(path)).display().to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summary(frames: impl IntoIterator<Item = (&'static str, u32)>) -> Vec<String> {
        let frame = |(file, line): (&str, u32)| PythonFrame {
            file: file.into(),
            line,
            function: "f".into(),
        };
        let stack = Stack { python: frames.into_iter().map(frame).collect(), ..Stack::default() };
        Summaries::default().of(&stack).lines
    }

    #[test]
    fn the_programs_frames_come_first_and_a_librarys_shrink() {
        let library = "/env/lib/python3.12/site-packages/solver.py";
        assert_eq!(
            summary([
                (library, 1),
                (library, 2),
                (library, 3),
                ("a.py", 4),
                (library, 5),
                ("b.py", 6)
            ]),
            ["at a.py:4 in f, inside f (solver.py:3), down to f (solver.py:1)", "at b.py:6 in f"]
        );
        assert_eq!(summary([(library, 1)]), [format!("at {library}:1 in f")]);
    }

    #[test]
    fn a_deep_stack_keeps_both_ends() {
        assert_eq!(summary([("a.py", 2); 500]), ["at a.py:2 in f, recursively"]);
        let lines = summary((1..=20).map(|line| ("a.py", line)));
        assert_eq!(
            lines[4..],
            ["at a.py:5 in f", "in 13 more calls", "at a.py:19 in f", "at a.py:20 in f"]
        );
    }
}
