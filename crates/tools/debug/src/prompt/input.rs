//! Where commands come from: files, standard input, or a line editor on a terminal.
//!
//! Standard input is read on a thread, a line at a time and only when one is wanted, so the prompt
//! hears of the job's end while the user thinks.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, BufRead, IsTerminal, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};

use anyhow::{Context, Result, ensure};
use nix::unistd::{Whence, dup2_stdin, lseek};
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::history::MemHistory;
use rustyline::{CompletionType, Config, Editor};

use super::session::{Event, Session};
use super::signals::save_terminal;
use crate::protocol::{Reply, Request};
use pmrt_system::text;

const REMEMBERED: usize = 1000;
/// Files that a run of `source` may read, which ends one that reads itself.
const MOST_FILES: usize = 1000;

pub struct Input {
    /// The lines of files, which come first.
    script: VecDeque<String>,
    files: usize,
    wants_stdin: bool,
    /// Takes the prompt for each line that is wanted of standard input.
    reader: Option<Sender<String>>,
    is_terminal: bool,
}

impl Input {
    pub fn new(script: Option<&Path>) -> Result<Input> {
        let wants_stdin = script.is_none() || io::stdin().is_terminal();
        let (files, reader, is_terminal) = Default::default();
        let mut input = Input { script: VecDeque::new(), files, wants_stdin, reader, is_terminal };
        script.map_or(Ok(()), |path| input.source(path))?;
        Ok(input)
    }

    /// Call it once the job is stopped, which may have had the same input until then.
    pub fn listen(&mut self, session: &mut Session, events: Sender<Event>) -> Result<()> {
        if !self.wants_stdin {
            return Ok(());
        }
        let was_shared = session.job.is_owner && !session.job.is_at_start;
        let mut unread = if was_shared { reclaim(session) } else { Vec::new() };
        // What the program has left of a file is no list of commands.
        let has_been_read = |offset| was_shared && offset as usize > unread.len();
        if lseek(io::stdin(), 0, Whence::SeekCur).is_ok_and(has_been_read) {
            let terminal = File::open("/dev/tty").ok().filter(|_| io::stderr().is_terminal());
            let Some(terminal) = terminal else { return Ok(()) };
            dup2_stdin(terminal)?;
            unread.clear();
        }
        let (is_terminal, (reader, prompts)) = (io::stdin().is_terminal(), mpsc::channel());
        if is_terminal {
            save_terminal();
            self.script.extend(text::lines(&text::decode(&unread)).map(String::from));
        }
        let read = move || match is_terminal {
            true => edit_lines(&prompts, &events),
            false => read_lines(&unread, &prompts, &events),
        };
        std::thread::Builder::new().name("input".into()).spawn(read)?;
        (self.reader, self.is_terminal) = (Some(reader), is_terminal);
        Ok(())
    }

    /// Makes the lines of a file the next.
    pub fn source(&mut self, path: &Path) -> Result<()> {
        self.files += 1;
        ensure!(self.files <= MOST_FILES, "'{}' reads itself", path.display());
        let bytes = fs::read(path).with_context(|| format!("cannot read '{}'", path.display()))?;
        let lines = text::lines(&text::decode(&bytes)).map(String::from).collect();
        let rest = std::mem::replace(&mut self.script, lines);
        self.script.extend(rest);
        Ok(())
    }

    /// Whether the next line will be typed by a person.
    pub fn is_typed(&self) -> bool {
        self.is_terminal && self.script.is_empty()
    }

    /// `None` at the end of input or of the job.
    pub fn next(&mut self, prompt: String, session: &mut Session) -> Option<String> {
        if let Some(line) = self.script.pop_front() {
            return Some(line);
        }
        self.files = 0;
        self.reader.as_ref()?.send(prompt).ok()?;
        session.await_line()
    }
}

/// The input that pmrun has relayed to a rank in vain.
fn reclaim(session: &mut Session) -> Vec<u8> {
    let replies = session.canvass(Request::ReclaimInput, |reply| matches!(reply, Reply::Input(_)));
    let unread = replies.into_iter().find_map(|reply| match reply {
        Reply::Input(bytes) if !bytes.is_empty() => Some(bytes),
        _ => None,
    });
    unread.unwrap_or_default()
}

fn read_lines(first: &[u8], prompts: &Receiver<String>, events: &Sender<Event>) {
    let mut lines = io::Read::chain(first, io::stdin().lock()).split(b'\n').map_while(Result::ok);
    for _ in prompts {
        let _ = events.send(Event::Line(lines.next().map(|line| text::decode(&line))));
    }
}

fn edit_lines(prompts: &Receiver<String>, events: &Sender<Event>) {
    let editor = || {
        let config = Config::builder().max_history_size(REMEMBERED)?.bracketed_paste(false);
        let config = config.completion_type(CompletionType::List).build();
        Editor::with_history(config.clone(), MemHistory::with_config(&config))
    };
    let Ok(mut editor) = editor() else { return read_lines(&[], prompts, events) };
    editor.set_helper(Some(Helper(events.clone())));
    let mut history = History::open(|line| _ = editor.add_history_entry(line));
    for prompt in prompts {
        let line = loop {
            match editor.readline(&prompt) {
                // Nothing runs, so Ctrl-C only drops the line.
                Err(ReadlineError::Interrupted) => {}
                Err(ReadlineError::Io(error)) if error.kind() == io::ErrorKind::InvalidData => {}
                line => break line.ok(),
            }
        };
        if let Some(line) = line.as_ref().filter(|line| !line.trim().is_empty())
            && editor.add_history_entry(line).is_ok_and(|is_new| is_new)
        {
            history.add(line);
        }
        let _ = events.send(Event::Line(line));
    }
}

/// The lines of earlier sessions. Without a place for them, they are simply not kept.
struct History(Option<File>);

impl History {
    fn open(mut recall: impl FnMut(&str)) -> History {
        let mut open = || {
            let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
            let home = || Some(PathBuf::from(variable("HOME")?).join(".local/state"));
            let directory =
                variable("XDG_STATE_HOME").map(PathBuf::from).or_else(home)?.join("pmrt");
            fs::create_dir_all(&directory).ok()?;
            let path = directory.join("debug-history");
            let known = text::decode(&fs::read(&path).unwrap_or_default());
            let lines: Vec<_> = known.lines().collect();
            let recent = &lines[lines.len().saturating_sub(REMEMBERED)..];
            recent.iter().for_each(|line| recall(line));
            if lines.len() > 2 * REMEMBERED {
                fs::write(&path, recent.join("\n") + "\n").ok()?;
            }
            File::options().append(true).create(true).mode(0o600).open(path).ok()
        };
        History(open())
    }

    fn add(&mut self, line: &str) {
        self.0.iter_mut().for_each(|file| _ = file.write_all(format!("{line}\n").as_bytes()));
    }
}

struct Helper(Sender<Event>);

impl Completer for Helper {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &rustyline::Context<'_>,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let (line, (reply, answer)) = (&line[..cursor], mpsc::channel());
        let _ = self.0.send(Event::Complete(line.into(), reply));
        let word = line.rfind(' ').map_or(0, |space| space + 1);
        let whole_lines = answer.recv().unwrap_or_default();
        let words = whole_lines.iter().filter_map(|whole| whole.strip_prefix(&line[..word]));
        Ok((word, words.map(String::from).collect()))
    }
}

impl rustyline::hint::Hinter for Helper {
    type Hint = String;
}
impl rustyline::highlight::Highlighter for Helper {}
impl rustyline::validate::Validator for Helper {}
impl rustyline::Helper for Helper {}
