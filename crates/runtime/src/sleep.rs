//! Sleeping on the rank's doorbell.
//!
//! Senders tap the bell without a fence, so a tap can miss a thread that is arming. Such a thread
//! polls a little longer, which closes the gap in practice, and its first sleep is a nap, after which
//! the tapper's stores have long arrived. Only then does it sleep without a limit.

use crate::process::Process;
use crate::reporter::{self, Rest};
use crate::wait::{Awaited, Progress};
use pmrt_job::Doorbell;
use pmrt_job::doorbell::Ticket;
use pmrt_job::gate::Spin;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

/// Longer than a scheduler tick, so that setting the timer does not reprogram the hardware.
const NAP: Duration = Duration::from_millis(10);
const DOZE: Duration = Duration::from_micros(500);
/// Polls between arming and sleeping.
const LINGER: u32 = 8;

/// A thread's share in the rank's armed bell. The last to go disarms it, to spare wakers a call.
struct Armed<'a> {
    process: &'a Process,
    bell: &'a Doorbell,
    ticket: Ticket,
}

impl Armed<'_> {
    fn new(process: &Process) -> Armed<'_> {
        process.habits.sleepers.fetch_add(1, Ordering::SeqCst);
        let bell = process.bell_of(process.rank());
        Armed { process, bell, ticket: bell.arm() }
    }

    /// A nap for a rank that is to keep its CPU.
    fn spin(&self) {
        let start = Instant::now();
        while self.bell.is_current(self.ticket) && start.elapsed() < NAP {
            self.process.pass_gate();
            std::hint::spin_loop();
        }
    }
}

impl Drop for Armed<'_> {
    fn drop(&mut self) {
        let sleepers = &self.process.habits.sleepers;
        if sleepers.fetch_sub(1, Ordering::SeqCst) == 1 && self.bell.disarm(self.ticket) {
            std::sync::atomic::fence(Ordering::SeqCst);
            if sleepers.load(Ordering::SeqCst) != 0 {
                // A newcomer may have gone to sleep in the epoch that we just ended.
                self.bell.rouse();
            }
        }
    }
}

/// Sleeps until a poll is no longer stuck, and returns what that poll achieved.
pub(crate) fn until_progress(process: &Process, awaited: &mut dyn Awaited) -> Progress {
    let mut rest = awaited.reporter().is_some().then(|| Rest::begin(process));
    loop {
        let armed = Armed::new(process);
        let mut limit = Some(NAP);
        let mut polls = LINGER;
        while armed.bell.is_current(armed.ticket) {
            let question = rest.as_ref().and_then(|rest| rest.question(armed.ticket));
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
                    None if limit.is_none() || reporter.expects_stillness() => {
                        rest.summon_if_last()
                    }
                    None => {}
                }
            }
            if process.block().gate().spin() == Spin::Always
                && rest.is_some()
                && !process.habits.is_contended()
            {
                armed.spin();
            } else if armed.bell.sleep(armed.ticket, limit) {
                limit = None;
            }
            polls = 1;
        }
        drop(armed);
        match awaited.poll() {
            Progress::Stuck => {}
            progress => return progress,
        }
    }
}

/// A poller's short sleep.
pub(crate) fn doze(process: &Process, has_news: &mut dyn FnMut() -> bool) {
    let armed = Armed::new(process);
    if !has_news() {
        armed.bell.sleep(armed.ticket, Some(DOZE));
    }
    process.habits.rested();
}
