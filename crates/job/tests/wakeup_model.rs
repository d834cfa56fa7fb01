//! `loom` explores the wake-up as ranks use it, with no fence in the waker: `make model-check`.
#![cfg(loom)]

use loom::thread;
use pmrt_job::Doorbell;
use pmrt_job::doorbell::Sleeper;
use pmrt_job::sync::{AtomicU32, Ordering};
use std::sync::Arc;

#[derive(Default)]
struct Rank {
    bell: Doorbell,
    sleepers: AtomicU32,
    messages: [AtomicU32; 2],
}

impl Rank {
    fn send(&self, message: usize) {
        self.messages[message].store(1, Ordering::Release);
        self.bell.tap();
    }

    fn has(&self, message: usize) -> bool {
        self.messages[message].load(Ordering::Acquire) != 0
    }

    fn receive(&self, message: usize) {
        while !self.has(message) {
            let mut sleeper = Sleeper::arm(&self.bell, &self.sleepers);
            while sleeper.is_current() && !self.has(message) {
                sleeper.sleep();
            }
        }
    }
}

/// Runs each part on a thread of its own. A sleeper that is never woken fails the model.
fn check(preemptions: usize, parts: &'static [fn(&Rank)]) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(preemptions);
    model.check(move || {
        let rank = Arc::new(Rank::default());
        for part in &parts[1..] {
            let rank = rank.clone();
            thread::spawn(move || part(&rank));
        }
        parts[0](&rank);
    });
}

#[test]
fn a_sleeper_gets_one_message_after_another() {
    check(
        3,
        &[
            |rank| (0..2).for_each(|nth| rank.receive(nth)),
            |rank| (0..2).for_each(|nth| rank.send(nth)),
        ],
    );
}

#[test]
fn two_tappers_never_lose_a_sleeper() {
    check(
        2,
        &[
            |rank| (0..2).for_each(|nth| rank.receive(nth)),
            |rank| rank.send(0),
            |rank| rank.send(1),
        ],
    );
}

#[test]
fn a_thread_that_disarms_the_bell_strands_no_other() {
    check(
        2,
        &[
            |rank| rank.receive(0),
            |rank| drop(Sleeper::arm(&rank.bell, &rank.sleepers)),
            |rank| rank.send(0),
        ],
    );
}

/// The model has the fault that the nap is there for.
#[test]
fn a_tap_can_miss_a_thread_that_arms() {
    static MISSED: std::sync::atomic::AtomicBool = std::sync::atomic::AtomicBool::new(false);
    loom::model(|| {
        let rank = Arc::new(Rank::default());
        let sender = thread::spawn({
            let rank = rank.clone();
            move || rank.send(0)
        });
        let ticket = rank.bell.arm();
        let would_sleep = !rank.has(0);
        sender.join().unwrap();
        MISSED.fetch_or(would_sleep && rank.bell.is_current(ticket), Ordering::Relaxed);
    });
    assert!(MISSED.load(Ordering::Relaxed));
}
