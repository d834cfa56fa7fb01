//! Tells the user of a mistake in the program: through the launcher, which can name lines and reach
//! other ranks, or else directly.

use crate::process::Process;
use parking_lot::Mutex;
use pmrt_job::mistake::{Involved, MISTAKE_STATUS, Mistake, Place, Severity};
use std::io::{self, Write};
use std::time::Duration;

/// How long a rank stays in its call while the launcher looks at the others and ends the job.
const REPRIEVE: Duration = Duration::from_secs(2);

/// Does not return from a fatal one.
#[cold]
pub fn report(process: &Process, mut mistake: Mistake) {
    static MAILBOX: Mutex<()> = Mutex::new(());
    let _turn = MAILBOX.lock();
    crate::stdio::flush();
    let mailbox = process.block().mailbox(process.rank());
    while !mailbox.put(&mistake) && shorten(&mut mistake) {}
    let is_heard = process.block().announcements().are_crashes_read()
        && process.cell().wait_state.mail.raise(|| crate::reporter::wake_launcher(process));
    if !is_heard {
        print(&mistake);
    }
    match mistake.severity {
        Severity::Warning => {}
        Severity::Error => fail_at_exit(),
        Severity::Fatal => {
            std::thread::sleep(if is_heard { REPRIEVE } else { Duration::ZERO });
            Process::abort(MISTAKE_STATUS.into())
        }
    }
}

/// Drops an outermost frame, and returns whether there was any.
fn shorten(mistake: &mut Mistake) -> bool {
    let stacks = mistake.calls.iter_mut().filter_map(|call| match &mut call.place {
        Place::Known(stack) => Some(stack),
        Place::Recorded { .. } => None,
    });
    let deepest = stacks.max_by_key(|stack| stack.native.len() + stack.python.len());
    deepest.is_some_and(|stack| stack.native.pop().is_some() || stack.python.pop().is_some())
}

fn print(Mistake { severity, headline, calls, .. }: &Mistake) {
    let kind = if *severity == Severity::Warning { "warning" } else { "error" };
    let mut text = format!("pmrt: {kind}: {headline}\n");
    for Involved { rank, what, place } in calls {
        text += &format!("  rank {rank}: {what}\n");
        let Place::Known(stack) = place else { continue };
        if let Some(frame) = stack.python.first() {
            text += &format!("      at {}:{} in {}\n", frame.file, frame.line, frame.function);
        } else if let Some(frame) = stack.native.first() {
            text += &format!("      in {}+{:#x}\n", frame.object, frame.address);
        }
    }
    let _ = io::stderr().write_all(text.as_bytes());
}

/// Not every launcher hears of mistakes, and each looks at the status.
fn fail_at_exit() {
    extern "C" fn fail() {
        if !Process::is_forked() {
            // SAFETY: glibc lets a handler call it again, and goes on with the remaining handlers.
            unsafe { libc::exit(MISTAKE_STATUS.into()) }
        }
    }
    static ONCE: std::sync::Once = std::sync::Once::new();
    // SAFETY: the library is never unloaded.
    ONCE.call_once(|| _ = unsafe { libc::atexit(fail) });
}
