//! The commands of the prompt. What is not one of them goes to gdb.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use pmrt_debugger::fold::{comparable, fold};
use pmrt_debugger::inferior::Inferior;
use pmrt_debugger::mi::{console, quote};
use pmrt_debugger::ranks::{self, Ranks};
use pmrt_debugger::stack::merge;
use pmrt_sched_protocol::List;

use super::input::Input;
use super::motion::Company;
use super::session::Session;
use super::stride::Goal;
use super::{complain, say};
use crate::protocol::{Reply, Request};

const HELP: &str = "\
break PLACE     Set a breakpoint, as in gdb: a function, or FILE:LINE, perhaps with 'if'
continue        Run until a rank stops, the job deadlocks or ends, or Ctrl-C
next [N]        Run a line, over calls
step [N]        Run a line, into calls
finish          Run until the function returns
backtrace       Show all stacks as one tree
print EXPR      Show a value on each rank
queues          Show pending sends and receives, and unexpected messages
why             Show who waits for whom
focus [RANKS]   Narrow the commands to some ranks, as in 0,2-3; 'focus all' widens them
mode [MODE]     normal, batch, sequential, or sequential one-at-a-time
source FILE     Take commands from a file
detach          Leave the job running, and quit
kill            End the job, and quit
quit            End a job that was started here; detach from any other

Anything else goes to the gdb of each rank in focus; 'help WORD' asks gdb.
";
const MODES: [&str; 4] = ["normal", "batch", "sequential", "sequential one-at-a-time"];

/// Each name with the fewest letters that mean it, as far as possible those of gdb.
const NAMES: [(&str, usize, Command); 25] = [
    ("continue", 4, Command::Run(Goal::Continue)),
    ("c", 1, Command::Run(Goal::Continue)),
    ("fg", 2, Command::Run(Goal::Continue)),
    ("run", 1, Command::Start(Goal::Continue)),
    ("start", 5, Command::Start(Goal::Next)),
    ("next", 4, Command::Run(Goal::Next)),
    ("n", 1, Command::Run(Goal::Next)),
    ("step", 4, Command::Run(Goal::Step)),
    ("s", 1, Command::Run(Goal::Step)),
    ("finish", 3, Command::Run(Goal::Finish)),
    ("backtrace", 2, Command::Backtrace),
    ("bt", 2, Command::Backtrace),
    ("where", 3, Command::Backtrace),
    ("queues", 6, Command::Queues),
    ("why", 3, Command::Why),
    ("focus", 3, Command::Focus),
    ("mode", 4, Command::Mode),
    ("source", 2, Command::Source),
    ("help", 1, Command::Help),
    ("detach", 3, Command::Leave(Exit::Detach)),
    ("kill", 1, Command::Leave(Exit::Kill)),
    ("quit", 1, Command::Leave(Exit::Quit)),
    ("exit", 4, Command::Leave(Exit::Quit)),
    ("shell", 3, Command::Shell),
    ("attach", 2, Command::Attach),
];

#[derive(Clone, Copy)]
enum Command {
    Run(Goal),
    /// For a job that is held before `main`.
    Start(Goal),
    Backtrace,
    Queues,
    Why,
    Focus,
    Mode,
    Source,
    Shell,
    Help,
    Attach,
    Leave(Exit),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Quit,
    Detach,
    Kill,
    /// The job has.
    Ended,
}

pub struct Commands<'a> {
    session: &'a mut Session,
    input: Input,
    focus: Ranks,
    mode: &'static str,
    /// What an empty line repeats.
    last_step: Option<String>,
}

impl Commands<'_> {
    pub fn new(session: &mut Session, input: Input) -> Commands<'_> {
        let focus = (0..session.job.size).collect();
        Commands { session, input, focus, mode: MODES[0], last_step: None }
    }

    pub fn serve(mut self) -> Exit {
        let mut has_heard_any = false;
        while !self.session.is_ending && !self.session.live().is_empty() {
            let is_typed = self.input.is_typed();
            let Some(line) = self.input.next(self.prompt(), self.session) else {
                if self.session.is_ending {
                    say(if is_typed { "\r\n" } else { "" });
                    break;
                }
                // Nobody is there, as in a batch job, and the stacks are all that will be left.
                if !has_heard_any && !is_typed && !self.session.job.is_at_start {
                    self.backtrace(&self.session.live());
                }
                return Exit::Quit;
            };
            let repeated = self.last_step.take().filter(|_| is_typed && line.trim().is_empty());
            (has_heard_any, self.session.is_interrupted) = (true, false);
            match self.obey(repeated.as_deref().unwrap_or(line.trim())) {
                Ok(Some(exit)) => return exit,
                Ok(None) => self.session.mourn(),
                Err(error) => complain(format!("{error:#}")),
            }
        }
        if !self.session.is_ending && self.session.has_lost_a_gdb {
            return Exit::Quit;
        }
        say("The job has ended.\n");
        Exit::Ended
    }

    fn prompt(&self) -> String {
        match self.focus.len() == self.session.job.size {
            true => "(pmrt) ".into(),
            false => format!("(pmrt {}) ", ranks::show(&self.focus)),
        }
    }

    fn obey(&mut self, line: &str) -> Result<Option<Exit>> {
        if line.is_empty() || line.starts_with('#') {
            return Ok(None);
        }
        let (word, rest) = split(line);
        let means = |&&(name, fewest, _): &&(&str, usize, Command)| {
            word.len() >= fewest && name.starts_with(word)
        };
        match (NAMES.iter().find(means).map(|&(.., command)| command), rest) {
            (Some(Command::Leave(exit)), _) => return Ok(Some(exit)),
            (Some(Command::Run(goal)), _) => {
                self.run(goal, rest)?;
                self.last_step = Some(line.into()).filter(|_| goal != Goal::Finish);
            }
            (Some(Command::Start(goal)), "") if !self.session.unstarted.is_empty() => {
                self.run(goal, "")?
            }
            (Some(Command::Start(_) | Command::Attach), _) => {
                bail!("'{word}' is not for this prompt; quit, and run 'pmrt debug' again")
            }
            (Some(Command::Backtrace), "") => self.backtrace(&self.live_focus()?),
            (Some(Command::Queues), _) => say(&self.session.queues(&self.live_focus()?)),
            (Some(Command::Why), _) => say(&self.session.why()),
            (Some(Command::Focus), _) => self.set_focus(rest)?,
            (Some(Command::Mode), _) => self.set_mode(rest)?,
            (Some(Command::Source), _) if !rest.ends_with(".py") => {
                self.input.source(Path::new(rest))?
            }
            (Some(Command::Shell), _) => shell(rest)?,
            (None, _) if line.starts_with('!') => shell(&line[1..])?,
            (Some(Command::Help), "") => say(HELP),
            _ => self.pass_to_gdb(line)?,
        }
        Ok(None)
    }

    fn live_focus(&self) -> Result<Ranks> {
        let live = self.session.those(self.focus.clone(), Inferior::is_live);
        ensure!(!live.is_empty(), "every rank in focus has ended; try 'focus all'");
        Ok(live)
    }

    fn company(&self) -> Company {
        match self.mode {
            "sequential" => Company::Focus,
            "sequential one-at-a-time" => Company::OneAtATime,
            _ => Company::Gang,
        }
    }

    fn run(&mut self, goal: Goal, times: &str) -> Result<()> {
        let times: u32 = match (goal, times) {
            (_, "") => 1,
            (Goal::Next | Goal::Step, _) => {
                times.parse().ok().with_context(|| format!("'{times}' is not a number of lines"))?
            }
            _ => bail!("that command takes no argument; 'ignore' passes a breakpoint N times"),
        };
        for _ in 0..times {
            if !self.session.run(goal, &self.live_focus()?, self.company()) {
                break;
            }
        }
        self.align_breakpoints();
        Ok(())
    }

    fn backtrace(&mut self, ranks: &Ranks) {
        let unstarted = ranks & &self.session.unstarted;
        let stacks = self.session.stacks_with_python(&(ranks - &unstarted));
        say(&fold(unstarted.into_iter().map(|rank| (rank, "Held before main".into()))));
        say(&merge(stacks.iter().map(|(&rank, stack)| (rank, stack))));
    }

    fn set_focus(&mut self, text: &str) -> Result<()> {
        if !text.is_empty() {
            self.focus = ranks::parse(text, self.session.job.size).map_err(anyhow::Error::msg)?;
        }
        say(&format!("The focus is on {}.\n", ranks::name(&self.focus)));
        Ok(())
    }

    fn set_mode(&mut self, text: &str) -> Result<()> {
        let words: Vec<_> = text.split([' ', '-']).filter(|word| !word.is_empty()).collect();
        let (mode, list) = match words[..] {
            [] => {
                say(&format!("The mode is {}.\n", self.mode));
                return Ok(());
            }
            ["normal"] => (MODES[0], List::Gang),
            ["batch"] => (MODES[1], List::Batch),
            ["sequential"] => (MODES[2], List::Local),
            ["sequential", "one" | "1"] | ["sequential", "one", "at", "a", "time"] => {
                (MODES[3], List::Local)
            }
            _ => bail!("'{text}' is not a mode; they are {}", MODES.join(", ")),
        };
        for reply in
            self.session.canvass(Request::Move(list), |reply| matches!(reply, Reply::Moved(_)))
        {
            if let Reply::Moved(Err(why)) = reply {
                complain(format!("the job's list stays as it is: {why}"));
            }
        }
        self.mode = mode;
        self.set_mode("")
    }

    fn pass_to_gdb(&mut self, line: &str) -> Result<()> {
        let (ranks, mut command) = (self.live_focus()?, console(line));
        // gdb reads the further lines of a block itself, and must get them all.
        let mut depth = usize::from(opens_a_block(line));
        while depth > 0 {
            let next = self.input.next("> ".into(), self.session).context("'end' is missing")?;
            let is_python = split(line).0.starts_with("py");
            depth += usize::from(opens_a_block(next.trim()) && !is_python);
            depth -= usize::from(next.trim() == "end");
            command += &format!("\n{}", next.trim_end());
        }
        let answers = self.session.ask(&ranks, &command);
        let has_resumed = answers.values().any(|answer| answer.has_resumed);
        let texts: BTreeMap<_, _> = (answers.into_iter())
            .map(|(rank, answer)| {
                (
                    rank,
                    answer.warnings + &comparable(&answer.text) + &answer.error.unwrap_or_default(),
                )
            })
            .collect();
        say(&fold(texts));
        let strays = self.session.inferiors.iter_mut().map(|one| std::mem::take(&mut one.strays));
        let strays = strays.enumerate().filter(|(_, strays)| !strays.is_empty());
        let disabling =
            strays.map(|(rank, strays)| (rank, format!("-break-disable {}", strays.join(" "))));
        let disabling = disabling.collect();
        self.session.ask_each(disabling);
        // gdb tells of the threads only after the command's end.
        self.session.ask(&ranks, "-list-features");
        let moved =
            self.session.those(ranks, |one| !one.running.is_empty() || !one.stops.is_empty());
        if has_resumed || !moved.is_empty() {
            self.session.run(Goal::Other, &moved, self.company());
        }
        self.session.pass_on_remarks();
        self.align_breakpoints();
        Ok(())
    }

    /// Uses up numbers in the gdbs that have set fewer breakpoints, so that each means the same in all.
    fn align_breakpoints(&mut self) {
        let last = self.session.inferiors.iter().map(|one| one.last_breakpoint).max().unwrap_or(0);
        loop {
            let behind = self.session.those(self.session.live(), |one| one.last_breakpoint < last);
            let made = self.session.ask(&behind, "-break-insert -d *0").into_iter();
            let numbers = made.filter_map(|(rank, said)| {
                Some((rank, said.fields.get("bkpt").number_of("number")?))
            });
            let deletions = numbers.map(|(rank, number)| (rank, format!("-break-delete {number}")));
            if self.session.ask_each(deletions.collect()).is_empty() {
                return;
            }
        }
    }
}

/// The whole lines that start as `line` does.
pub fn complete(line: &str, session: &mut Session) -> Vec<String> {
    let own = NAMES.iter().filter(|(name, ..)| name.len() > 2).map(|(name, ..)| name.to_string());
    let with_arguments =
        MODES.iter().map(|mode| format!("mode {mode}")).chain(["focus all".into()]);
    let mut lines: Vec<_> = match line.contains(' ') {
        true => with_arguments.collect(),
        false => own.collect(),
    };
    let first = session.live().into_iter().take(1).collect();
    for answer in session.ask(&first, &format!("-complete {}", quote(line))).values() {
        lines.extend(
            answer.fields.get("matches").items().filter_map(|one| one.text()).map(String::from),
        );
    }
    lines.retain(|whole| whole.starts_with(line));
    lines.sort();
    lines.dedup();
    lines
}

fn split(line: &str) -> (&str, &str) {
    line.split_once(char::is_whitespace).map_or((line, ""), |(word, rest)| (word, rest.trim()))
}

fn opens_a_block(line: &str) -> bool {
    let (word, rest) = split(line);
    let is = |name: &str, fewest: usize| word.len() >= fewest && name.starts_with(word);
    is("commands", 4)
        || is("define", 6)
        || is("document", 3)
        || is("if", 2)
        || is("while", 5)
        || (is("python", 2) || is("compile", 7)) && rest.is_empty()
}

/// Once and here, where gdb would run it for each rank.
fn shell(script: &str) -> Result<()> {
    use std::os::unix::process::CommandExt;
    let mut command = std::process::Command::new("/bin/sh");
    command.args(["-c", script]).stdin(std::process::Stdio::null());
    // SAFETY: the child makes only a system call.
    unsafe { command.pre_exec(|| Ok(nix::sys::signal::SigSet::empty().thread_set_mask()?)) };
    command.status().map(drop).context("cannot start a shell")
}
