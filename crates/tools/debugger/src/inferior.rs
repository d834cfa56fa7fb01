//! One rank as its gdb tells of it. gdb runs in non-stop mode, so each thread starts and stops alone.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::mi::{Record, Value};
use crate::stack::{Frame, Owner, Stack};

/// gdb's remarks on threads and processes, of which a parallel job would have pages.
const CHATTER: [&str; 9] = [
    "[New ",
    "[Thread ",
    "[LWP ",
    "[Switching ",
    "[Inferior ",
    "[Detaching ",
    "Using host libthread_db",
    "Run till exit",
    "Continuing.",
];

/// How a command ended.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Answer {
    pub fields: Value,
    /// What it printed.
    pub text: String,
    pub warnings: String,
    pub error: Option<String>,
    /// It has set a thread running.
    pub has_resumed: bool,
}

/// A thread that has stopped for a reason of its own, and not because it was told to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stop {
    pub thread: u64,
    pub fields: Value,
}

impl Stop {
    /// The end of a step, about which there is nothing to say.
    pub fn arrival(thread: u64) -> Stop {
        let reason = ("reason".into(), Value::Text("end-stepping-range".into()));
        Stop { thread, fields: Value::Items(vec![reason]) }
    }

    pub fn reason(&self) -> &str {
        self.fields.text_of("reason").unwrap_or("")
    }

    /// Whether a step has come to its end.
    pub fn is_arrival(&self) -> bool {
        matches!(self.reason(), "end-stepping-range" | "function-finished" | "location-reached")
    }

    pub fn signal(&self) -> Option<&str> {
        self.fields.text_of("signal-name")
    }

    /// A line for the user, or nothing for a step that has simply ended.
    pub fn describe(&self) -> Option<String> {
        let fields = &self.fields;
        let text = |name| fields.text_of(name).unwrap_or("?");
        Some(match self.reason() {
            "" => text("failure").into(),
            // The one hidden breakpoint that stops.
            "breakpoint-hit" if text("bkptno").starts_with('-') => "About to abort the job".into(),
            "breakpoint-hit" if text("disp") == "del" => {
                format!("Temporary breakpoint {}", text("bkptno"))
            }
            "breakpoint-hit" => format!("Breakpoint {}", text("bkptno")),
            "signal-received" => {
                format!("Received signal {}, {}", text("signal-name"), text("signal-meaning"))
            }
            "function-finished" => format!("Value returned is {}", fields.text_of("return-value")?),
            "end-stepping-range" | "location-reached" => return None,
            "watchpoint-scope" => format!("Watchpoint {} has left its scope", text("wpnum")),
            reason if reason.ends_with("watchpoint-trigger") => {
                let kinds = ["wpt", "hw-rwpt", "hw-awpt"].map(|kind| fields.get(kind));
                let watch = kinds.into_iter().find(|watch| watch.text_of("number").is_some())?;
                let value = |name| fields.get("value").text_of(name);
                let was = value("old").map(|old| format!(" (was {old})")).unwrap_or_default();
                let (number, what) = (watch.text_of("number")?, watch.text_of("exp")?);
                let now = value("new").or(value("value")).unwrap_or("?");
                format!("Watchpoint {number}: {what} = {now}{was}")
            }
            reason => format!("Stopped for {reason}"),
        })
    }
}

#[derive(Default)]
pub struct Inferior {
    pub threads: BTreeSet<u64>,
    pub running: BTreeSet<u64>,
    /// Whether any thread has ever stopped, which ends an attach.
    pub has_stopped: bool,
    /// Whether a command has ever set it running.
    pub has_run: bool,
    /// The thread that the user's commands mean.
    pub thread: Option<u64>,
    /// In their order. The stop of a thread that has been set running again is taken back.
    pub stops: Vec<Stop>,
    /// How the process has ended, or why it is out of reach.
    pub end: Option<String>,
    /// The highest number that a breakpoint has had.
    pub last_breakpoint: u64,
    /// Locations of new breakpoints that lie in the runtime, and are not what the user has meant.
    pub strays: Vec<String>,
    /// What was printed outside of any command, by `dprintf` or a breakpoint's commands.
    pub remarks: String,
    /// The token of the command under way.
    awaited: Option<u64>,
    answer: Option<Answer>,
    /// What has been printed and belongs to nothing yet.
    printed: String,
    /// Warnings since the last command began.
    log: String,
    is_in_dprintf: bool,
    /// What the breakpoint's commands print may come after the next command was sent.
    has_hit_breakpoint: bool,
    libraries: BTreeMap<String, Vec<Range<u64>>>,
}

impl Inferior {
    /// Call it when a command is sent.
    pub fn expect(&mut self, token: u64) {
        (self.awaited, self.answer) = (Some(token), None);
        if self.running.is_empty() {
            self.log.clear();
        }
        self.keep_printed();
    }

    pub fn is_awaited(&self) -> bool {
        self.awaited.is_some()
    }

    pub fn take_answer(&mut self) -> Answer {
        let failed = || Answer { error: self.end.clone(), ..Answer::default() };
        self.answer.take().unwrap_or_else(failed)
    }

    pub fn is_live(&self) -> bool {
        self.end.is_none()
    }

    /// Nothing more will come from its gdb.
    pub fn lose(&mut self, why: &str) {
        let said = std::mem::take(&mut self.printed);
        self.end.get_or_insert_with(|| format!("{why}\n{said}").trim_end().into());
        self.awaited = None;
        self.running.clear();
    }

    pub fn hear(&mut self, record: Record) {
        match record {
            Record::Console(text) if CHATTER.iter().any(|start| text.starts_with(start)) => {}
            // The prompt for a further line of a command.
            Record::Console(text) if text.trim() == ">" => {}
            Record::Console(text) if std::mem::take(&mut self.is_in_dprintf) => {
                self.remarks += &text;
            }
            Record::Console(text) => self.printed += &text,
            Record::Other(line) => self.printed += &(line + "\n"),
            Record::Result { token, class, fields } if token.is_some() && token == self.awaited => {
                if std::mem::take(&mut self.has_hit_breakpoint) {
                    self.keep_printed();
                }
                let error = fields.text_of("msg").filter(|_| class == "error").map(String::from);
                let (text, has_resumed) = (std::mem::take(&mut self.printed), class == "running");
                self.has_run |= has_resumed;
                let warnings = self.take_warnings(error.as_deref());
                self.note_breakpoint(&fields);
                self.note_states(fields.get("threads"));
                (self.awaited, self.answer) =
                    (None, Some(Answer { fields, text, warnings, error, has_resumed }));
            }
            // A command that has said that it runs can still fail, and then nothing runs.
            Record::Result { class, fields, .. } if class == "error" => {
                let why = self.take_warnings(None) + fields.text_of("msg").unwrap_or("");
                let fields = Value::Items(vec![("failure".into(), Value::Text(why))]);
                let thread = self.thread.or(self.running.first().copied());
                self.stops.extend(thread.map(|thread| Stop { thread, fields }));
            }
            Record::Event { class, fields } => self.note(&class, fields),
            Record::Log(text) => self.log += &text,
            Record::Result { .. } | Record::Prompt => {}
        }
    }

    /// From the answer to `-stack-list-frames`, which was asked for one frame more than `deepest`.
    pub fn stack(&self, fields: &Value, deepest: usize) -> Stack {
        let frame = |fields| self.frame(fields);
        let mut frames = fields.get("stack").items();
        Stack {
            frames: frames.by_ref().take(deepest).map(frame).collect(),
            is_cut: frames.next().is_some(),
        }
    }

    fn frame(&self, fields: &Value) -> Frame {
        let address = fields.number_of("addr").unwrap_or(0);
        let holds = |ranges: &[Range<u64>]| ranges.iter().any(|range| range.contains(&address));
        let library = self.libraries.iter().find(|(_, ranges)| holds(ranges));
        Frame::new(fields, library.map(|(path, _)| path.as_str()))
    }

    /// gdb takes `break send` for every function of that name, in whatever module of the runtime.
    fn note_strays(&mut self, breakpoint: &Value) {
        let (strays, meant): (Vec<_>, Vec<_>) = (breakpoint.get("locations").items())
            .partition(|location| self.frame(location).owner == Owner::Runtime);
        if strays.is_empty() || meant.is_empty() {
            return;
        }
        self.strays
            .extend(strays.iter().filter_map(|stray| stray.text_of("number")).map(String::from));
        // gdb has just counted them all.
        if let Some((announcement, _)) = self.printed.rsplit_once(" at 0x") {
            let place = match meant[..] {
                [only] => self.frame(only).place(),
                _ => format!("at {} places", meant.len()),
            };
            self.printed = format!("{announcement} {place}\n");
        }
    }

    fn note(&mut self, class: &str, fields: Value) {
        let id = fields.number_of("id");
        match class {
            "thread-created" => self.threads.extend(id),
            "thread-exited" => {
                self.threads.retain(|&thread| Some(thread) != id);
                self.running.retain(|&thread| Some(thread) != id);
                self.thread.take_if(|thread| Some(*thread) == id);
            }
            "thread-selected" => self.thread = id,
            "running" => {
                match fields.number_of("thread-id") {
                    Some(thread) => self.running.extend([thread]),
                    None => self.running = self.threads.clone(),
                }
                let resumed = fields.number_of("thread-id");
                self.stops.retain(|stop| resumed.is_some_and(|thread| thread != stop.thread));
                self.keep_printed();
            }
            "stopped" => self.note_stop(fields),
            "library-loaded" => {
                let range = |range: &Value| Some(range.number_of("from")?..range.number_of("to")?);
                let ranges = fields.get("ranges").items().filter_map(range).collect();
                self.libraries.insert(fields.text_of("id").unwrap_or("").into(), ranges);
            }
            "library-unloaded" => drop(self.libraries.remove(fields.text_of("id").unwrap_or(""))),
            "breakpoint-created" => {
                self.note_breakpoint(&fields);
                self.note_strays(fields.get("bkpt"));
            }
            "breakpoint-modified" if !self.running.is_empty() => {
                self.keep_printed();
                self.is_in_dprintf = fields.get("bkpt").text_of("type") == Some("dprintf");
            }
            _ => {}
        }
    }

    fn note_stop(&mut self, fields: Value) {
        // That was gdb's own account of this stop, with arguments that differ from rank to rank.
        self.printed.clear();
        (self.is_in_dprintf, self.has_stopped) = (false, true);
        self.has_hit_breakpoint |= fields.text_of("reason") == Some("breakpoint-hit");
        let text = |name| fields.text_of(name).unwrap_or("?");
        let end = match fields.text_of("reason") {
            Some("exited-normally") => Some("exited normally".into()),
            Some("exited") => {
                let code = u32::from_str_radix(text("exit-code"), 8).unwrap_or(1);
                Some(format!("exited with status {code}"))
            }
            Some("exited-signalled") => Some(format!("was killed by {}", text("signal-name"))),
            _ => None,
        };
        if end.is_some() {
            (self.end, self.running, self.stops) = (end, BTreeSet::new(), Vec::new());
            return;
        }
        let thread = fields.number_of("thread-id");
        let was_set_off =
            self.has_run && thread.is_some_and(|thread| self.running.contains(&thread));
        match fields.text_of("stopped-threads") {
            Some(_all) => self.running.clear(),
            None => self.running.retain(|&other| Some(other) != thread),
        }
        self.stops.extend(match fields.text_of("reason") {
            // gdb gives none at an attach, and none for the return of a function without debug information.
            None => thread.filter(|_| was_set_off).map(Stop::arrival),
            Some(_) if text("signal-name") == "0" => None,
            Some(_) => thread.map(|thread| Stop { thread, fields }),
        });
    }

    fn note_states(&mut self, threads: &Value) {
        let stopped = threads.items().filter(|thread| thread.text_of("state") == Some("stopped"));
        stopped
            .filter_map(|thread| thread.number_of("id"))
            .for_each(|id| _ = self.running.remove(&id));
    }

    fn note_breakpoint(&mut self, fields: &Value) {
        let number = fields.get("bkpt").number_of("number");
        self.last_breakpoint = self.last_breakpoint.max(number.unwrap_or(0));
    }

    /// gdb logs an error too, behind its warnings.
    fn take_warnings(&mut self, error: Option<&str>) -> String {
        let log = std::mem::take(&mut self.log);
        error.and_then(|error| log.strip_suffix(&format!("{error}\n"))).unwrap_or(&log).into()
    }

    fn keep_printed(&mut self) {
        self.remarks += &std::mem::take(&mut self.printed);
    }
}
