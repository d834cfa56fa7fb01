//! Ctrl-C, which is for the job, and the signals that end the prompt.

use std::io;
use std::sync::Mutex;
use std::sync::mpsc::Sender;

use anyhow::Result;
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::sys::termios::{SetArg, Termios, tcgetattr, tcsetattr};

use super::session::Event;

/// The modes that the terminal had before the line editor changed them.
static MODES: Mutex<Option<Termios>> = Mutex::new(None);

pub fn save_terminal() {
    MODES.lock().into_iter().for_each(|mut modes| *modes = tcgetattr(io::stdin()).ok());
}

/// For an exit while the line editor waits for keys.
pub fn restore_terminal() {
    // In the background it would stop us.
    let _ = SigSet::from(Signal::SIGTTOU).thread_block();
    if let Some(modes) = MODES.lock().ok().and_then(|mut modes| modes.take()) {
        let _ = tcsetattr(io::stdin(), SetArg::TCSANOW, &modes);
    }
}

/// Call it before any thread starts, since threads inherit the mask.
pub fn catch(events: Sender<Event>) -> Result<()> {
    let caught = SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM]);
    caught.thread_block()?;
    // SAFETY: no handler is installed. A shell has it ignored in what it starts with `&`.
    unsafe { signal(Signal::SIGINT, SigHandler::SigDfl) }?;
    std::thread::Builder::new().name("signals".into()).spawn(move || {
        while caught.wait() == Ok(Signal::SIGINT) {
            let _ = events.send(Event::Interrupt);
        }
        restore_terminal();
        std::process::exit(128 + Signal::SIGTERM as i32)
    })?;
    Ok(())
}
