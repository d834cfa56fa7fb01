//! Ctrl-C, which is for the job, and the signals that end the prompt.

use std::io;
use std::sync::mpsc::Sender;

use anyhow::Result;
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::sys::termios::{SetArg, Termios, tcgetattr, tcsetattr};

use super::session::Event;

/// The modes that the terminal had before the line editor changed them.
#[derive(Clone)]
pub struct Terminal(Option<Termios>);

impl Terminal {
    pub fn save() -> Terminal {
        Terminal(tcgetattr(io::stdin()).ok())
    }

    pub fn restore(&self) {
        // In the background it would stop us.
        let _ = SigSet::from(Signal::SIGTTOU).thread_block();
        let changed = self.0.as_ref().filter(|&saved| tcgetattr(io::stdin()).as_ref() != Ok(saved));
        changed.into_iter().for_each(|saved| _ = tcsetattr(io::stdin(), SetArg::TCSANOW, saved));
    }
}

/// Call it before any thread starts, since threads inherit the mask.
pub fn catch(events: Sender<Event>, terminal: Terminal) -> Result<()> {
    let caught = SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM]);
    caught.thread_block()?;
    // SAFETY: no handler is installed. A shell has it ignored in what it starts with `&`.
    unsafe { signal(Signal::SIGINT, SigHandler::SigDfl) }?;
    std::thread::Builder::new().name("signals".into()).spawn(move || {
        while caught.wait() == Ok(Signal::SIGINT) {
            let _ = events.send(Event::Interrupt);
        }
        terminal.restore();
        std::process::exit(128 + Signal::SIGTERM as i32)
    })?;
    Ok(())
}
