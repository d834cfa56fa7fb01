//! Sleeping on the rank's doorbell.
//!
//! Senders tap the bell without a fence, so a tap can miss a thread that is arming. Such a thread
//! polls a little longer, which closes the gap in practice, and its first sleep is a nap, after which
//! the tapper's stores have long arrived. Only then does it sleep without a limit.

use crate::process::Process;
use crate::reporter::{self, Rest};
use crate::wait::{Awaited, Progress};
use pmrt_job::doorbell::{NAP, Sleeper};
use pmrt_job::gate::Spin;
use pmrt_job::sync::AtomicU32;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

const DOZE: Duration = Duration::from_micros(500);
/// Polls between arming and sleeping.
const LINGER: u32 = 8;

fn arm(process: &Process) -> Sleeper<'static> {
    static SLEEPERS: LazyLock<AtomicU32> = LazyLock::new(AtomicU32::default);
    Sleeper::arm(&process.cell().door.bell, &SLEEPERS)
}

/// A nap for a rank that is to keep its CPU.
fn spin(process: &Process, sleeper: &Sleeper) {
    let start = Instant::now();
    while sleeper.is_current() && start.elapsed() < NAP {
        process.pass_gate();
        std::hint::spin_loop();
    }
}

/// Sleeps until a poll is no longer stuck, and returns what that poll achieved.
pub(crate) fn until_progress(process: &Process, awaited: &mut dyn Awaited) -> Progress {
    let mut rest = awaited.reporter().is_some().then(|| Rest::begin(process));
    let has_borrowers = process.block().gate().has_borrowers();
    let mut is_new_lender = has_borrowers && rest.is_some();
    loop {
        let mut sleeper = arm(process);
        let mut polls = LINGER;
        while sleeper.is_current() {
            let question = rest.as_ref().and_then(|rest| rest.question(sleeper.ticket()));
            for _ in 0..polls {
                match awaited.poll() {
                    Progress::Stuck => std::hint::spin_loop(),
                    progress => return progress,
                }
            }
            if let Some(rest) = &mut rest {
                if question.is_some() && (awaited.before_rest() || reporter::catch_up()) {
                    return Progress::Moved;
                }
                let reporter = awaited.reporter().expect("a wait keeps its reporter");
                if rest.is_relieved() {
                    reporter.relieve();
                    return Progress::Moved;
                }
                match question {
                    Some(question) => rest.answer(question, reporter),
                    None if sleeper.has_napped() || reporter.expects_stillness() => {
                        rest.wake_launcher_if_last()
                    }
                    None => {}
                }
            }
            if std::mem::take(&mut is_new_lender) {
                crate::pace::stand_aside(process, || sleeper.is_current());
            } else if process.block().gate().spin() == Spin::Always
                && !has_borrowers
                && rest.is_some()
                && !process.habits.is_contended()
            {
                spin(process, &sleeper);
            } else {
                sleeper.sleep();
            }
            polls = 1;
        }
        drop(sleeper);
        match awaited.poll() {
            Progress::Stuck => {}
            progress => return progress,
        }
    }
}

/// A poller's short sleep.
pub(crate) fn doze(process: &Process, has_news: &mut dyn FnMut() -> bool) {
    let sleeper = arm(process);
    if !has_news() {
        sleeper.sleep_at_most(DOZE);
    }
    process.habits.rested();
}
