//! The prompt: it reads commands, puts them to the gdbs of the ranks in focus, and merges the answers.
//!
//! One thread does that, and waits only for the next event. Between commands no rank runs.

mod commands;
mod input;
mod messages;
mod motion;
mod opening;
mod session;
mod signals;
mod standstill;
mod stride;

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use pmrt_job::JobId;

use commands::{Commands, Exit};
use input::Input;
use session::Session;

pub fn main(job: JobId, script: Option<&Path>) -> Result<ExitCode> {
    let (events, queue) = std::sync::mpsc::channel();
    signals::catch(events.clone())?;
    let mut input = Input::new(script)?;
    let mut session = Session::connect(job, events.clone(), queue)?;
    let opened = session.open().and_then(|()| input.listen(&mut session, events));
    let outcome = opened.map(|()| Commands::new(&mut session, input).serve());
    signals::restore_terminal();
    let is_owner = session.job.is_owner;
    match outcome {
        // Wrappers of the ranks may have more to do.
        Ok(Exit::Ended) => session.leave(),
        // pmrun ends a job whose prompt has gone.
        Ok(Exit::Quit | Exit::Kill) | Err(_) if is_owner => {}
        Ok(Exit::Kill) => {
            pmrt_daemon::session::steer(job, pmrt_sched_protocol::Steering::Kill)?;
            pmrt_daemon::session::ends_within(job.0, std::time::Duration::MAX);
        }
        Ok(Exit::Quit | Exit::Detach) => {
            session.leave();
            say(&format!("Detached from job {job}, which runs on.\n"));
        }
        Err(_) => session.leave(),
    }
    outcome.map(|_| ExitCode::SUCCESS)
}

/// A reader that has left is no reason to stop in the middle of a command.
fn say(text: &str) {
    use std::io::Write;
    let mut out = std::io::stdout();
    let _ = out.write_all(text.as_bytes()).and_then(|()| out.flush());
}

fn complain(text: impl std::fmt::Display) {
    use std::io::Write;
    let _ = writeln!(std::io::stderr(), "pmrt debug: {text}");
}
