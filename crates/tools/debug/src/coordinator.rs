//! pmrun's dealings with the debugger: when to open a prompt, and what becomes of the job after it.
//!
//! The prompt is a child that attaches as `pmrt debug JOB` would. It has pmrun's terminal or input.

use std::io::{self, IsTerminal};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::signal::{SigSet, Signal};

use super::backend::{self, Word};
use pmrt_system::process;

/// How long the end of a job waits for its debugger to have told of it.
const LAST_WORDS: Duration = Duration::from_secs(2);

/// Why pmrun has opened a prompt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occasion {
    Start,
    Deadlock,
    Crash { rank: usize, signal: u8 },
}

pub struct Coordinator {
    commands: Option<PathBuf>,
    prompt: Option<(Child, Occasion)>,
    has_opened: bool,
    /// As last seen. `None` when the prompt has gone, which counts as one more.
    resumptions: Option<u64>,
    ending_since: Option<Instant>,
}

impl Coordinator {
    pub fn new(commands: Option<PathBuf>) -> Result<Coordinator> {
        // Not hours later, when the job has deadlocked.
        if let Some(file) = &commands {
            file.metadata().with_context(|| format!("cannot read '{}'", file.display()))?;
        }
        Ok(Coordinator {
            commands,
            prompt: None,
            has_opened: false,
            resumptions: Some(0),
            ending_since: None,
        })
    }

    /// pmrun opens one prompt at most.
    pub fn may_open(&self) -> bool {
        !self.has_opened
    }

    pub fn is_open(&self) -> bool {
        self.prompt.is_some()
    }

    /// Whether the prompt takes commands from standard input.
    pub fn reads_input(&self) -> bool {
        self.commands.is_none() || io::stdin().is_terminal()
    }

    pub fn open(&mut self, occasion: Occasion) -> Result<()> {
        self.has_opened = true;
        let mut command = Command::new("/proc/self/exe");
        command.arg0("pmrt").args(["debug", &std::process::id().to_string()]);
        command
            .args(self.commands.iter().flat_map(|file| ["--commands".as_ref(), file.as_os_str()]));
        // SAFETY: the child makes only a system call. It takes Ctrl-C once it is ready for it.
        unsafe { command.pre_exec(|| Ok(SigSet::from(Signal::SIGINT).thread_set_mask()?)) };
        self.prompt = Some((command.spawn().context("cannot start the debugger")?, occasion));
        Ok(())
    }

    /// Passes a signal on to the prompt.
    pub fn signal(&self, signal: Signal) {
        self.prompt.iter().for_each(|(child, _)| process::signal(child.id(), signal));
    }

    /// Once the prompt has ended and left the job to be ended too: why it was opened, and its status.
    pub fn verdict(&mut self) -> Option<(Occasion, u8)> {
        let (child, occasion) = self.prompt.as_mut()?;
        let (status, occasion) = (child.try_wait().ok()??, *occasion);
        self.prompt = None;
        if backend::status().has_detached {
            backend::tell(Word::StandDown);
            self.resumptions = None;
            return None;
        }
        Some((occasion, status.code().map_or(1, |code| code as u8)))
    }

    /// Whether a debugger has let the job go on since this was last asked.
    pub fn has_resumed(&mut self) -> bool {
        let resumptions = backend::status().resumptions;
        self.resumptions.replace(resumptions) != Some(resumptions)
    }

    /// Has every gdb let go, so that the ranks can end.
    pub fn wind_down(&mut self) {
        if self.ending_since.is_none() {
            self.ending_since = Some(Instant::now());
            backend::tell(Word::Ending);
        }
    }

    /// Whether the other hosts may still have something to tell a prompt.
    pub fn is_listening(&self) -> bool {
        backend::status().is_in_session
            && self.ending_since.is_some_and(|since| since.elapsed() < LAST_WORDS)
    }

    /// Waits until the prompt has given the terminal back, and returns its status.
    pub fn close(&mut self) -> Option<u8> {
        self.wind_down();
        let (mut child, _) = self.prompt.take()?;
        for signal in [Signal::SIGTERM, Signal::SIGKILL] {
            let deadline = Instant::now() + LAST_WORDS;
            while Instant::now() < deadline {
                if let Some(status) = child.try_wait().ok()? {
                    return Some(status.code()? as u8);
                }
                std::thread::sleep(Duration::from_millis(2));
            }
            process::signal(child.id(), signal);
        }
        None
    }
}
