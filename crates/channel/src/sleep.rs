//! Sleeping on the rank's doorbell.
//!
//! Senders tap the bell without a fence, so a tap can miss a thread that is arming. Such a thread
//! polls a little longer, which closes the gap in practice, and its first sleep is a nap, after which
//! the tapper's stores have long arrived. Only then does it sleep without a limit.

use crate::node::Node;
use crate::wait::{Awaited, Progress};
use crate::witness::{self, Rest};
use pmrt_control::Doorbell;
use pmrt_control::doorbell::Ticket;
use pmrt_control::gate::Spin;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

/// Longer than a scheduler tick, so that setting the timer does not reprogram the hardware.
const NAP: Duration = Duration::from_millis(10);
const DOZE: Duration = Duration::from_micros(500);
/// Polls between arming and sleeping.
const LINGER: u32 = 8;

/// A thread's share in the rank's armed bell. The last to go disarms it, to spare wakers a call.
struct Armed<'a> {
    node: &'a Node,
    bell: &'a Doorbell,
    ticket: Ticket,
}

impl Armed<'_> {
    fn new(node: &Node) -> Armed<'_> {
        node.habits.sleepers.fetch_add(1, Ordering::SeqCst);
        let bell = node.bell_of(node.rank());
        Armed { node, bell, ticket: bell.arm() }
    }

    /// A nap for a rank that is to keep its CPU.
    fn spin(&self) {
        let start = Instant::now();
        while self.bell.is_current(self.ticket) && start.elapsed() < NAP {
            self.node.pass_gate();
            std::hint::spin_loop();
        }
    }
}

impl Drop for Armed<'_> {
    fn drop(&mut self) {
        let sleepers = &self.node.habits.sleepers;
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
pub(crate) fn until_progress(node: &Node, awaited: &mut dyn Awaited) -> Progress {
    let mut rest = awaited.witness().is_some().then(|| Rest::begin(node));
    loop {
        let armed = Armed::new(node);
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
                if question.is_some() && (awaited.before_rest() || witness::catch_up()) {
                    return Progress::Moved;
                }
                let witness = awaited.witness().expect("a wait keeps its witness");
                if rest.is_relieved() {
                    witness.relieve();
                    return Progress::Moved;
                }
                match question {
                    Some(question) => rest.answer(question, witness),
                    None if limit.is_none() || witness.expects_stillness() => rest.summon_if_last(),
                    None => {}
                }
            }
            if node.block().gate().spin() == Spin::Always
                && rest.is_some()
                && !node.habits.is_contended()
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
pub(crate) fn doze(node: &Node, has_news: &mut dyn FnMut() -> bool) {
    let armed = Armed::new(node);
    if !has_news() {
        armed.bell.sleep(armed.ticket, Some(DOZE));
    }
    node.habits.rested();
}
