//! The idle mark and the inquiry: an observer never sees a standstill while a message is unread.

use loom::sync::Arc;
use loom::thread;
use pmrt_job::sync::{AtomicU32, AtomicU64, Ordering};
use pmrt_job::wait_state::{Announcements, WaitState};

/// How often the message is passed between the two ranks.
const HOPS: u32 = 2;
const POLLS: usize = 3;

#[derive(Default)]
struct Rank {
    wait_state: WaitState,
    /// The hop that the rank has to make, or 0.
    inbox: AtomicU32,
    /// The inquiry and, in the low half, the spell.
    answer: AtomicU64,
}

#[derive(Default)]
struct Job {
    announcements: Announcements,
    ranks: [Rank; 2],
    finished: AtomicU32,
}

impl Job {
    fn rest(&self, me: usize) {
        let (rank, mut last_hop) = (&self.ranks[me], 0);
        for _ in 0..POLLS {
            let inquiry = self.announcements.inquiry();
            let hop = rank.inbox.load(Ordering::Acquire);
            if hop == last_hop {
                rank.answer.store(
                    inquiry << 32 | u64::from(rank.wait_state.pulse().spell),
                    Ordering::Release,
                );
                thread::yield_now();
                continue;
            }
            last_hop = hop;
            match hop {
                HOPS => self.finished.store(1, Ordering::Relaxed),
                _ => self.ranks[1 - me].inbox.store(hop + 1, Ordering::Release),
            }
            // As in the runtime, the mark changes only after the poll has had its effects.
            rank.wait_state.get_up();
            rank.wait_state.lie_down();
        }
    }

    /// The ranks' spells, if both have answered.
    fn collect(&self) -> Option<[u32; 2]> {
        let inquiry = self.announcements.open_inquiry();
        thread::yield_now();
        let answers = self.ranks.each_ref().map(|rank| rank.answer.load(Ordering::Acquire));
        answers
            .iter()
            .all(|answer| answer >> 32 >= inquiry)
            .then(|| answers.map(|answer| answer as u32))
    }
}

fn check(sees_standstill: fn(&Job) -> bool) {
    let reached = std::sync::Arc::new(std::sync::Once::new());
    let verdict = reached.clone();
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(2);
    model.check(move || {
        let job = Arc::new(Job::default());
        job.ranks.iter().for_each(|rank| rank.wait_state.lie_down());
        job.ranks[1].inbox.store(1, Ordering::Release);
        for me in 0..2 {
            let job = job.clone();
            thread::spawn(move || job.rest(me));
        }
        if sees_standstill(&job) {
            verdict.call_once(|| ());
            assert_eq!(job.finished.load(Ordering::Relaxed), 1, "a false alarm");
        }
    });
    assert!(reached.is_completed(), "no schedule led to a verdict");
}

#[test]
fn two_like_collections_are_proof() {
    check(|job| job.collect().is_some_and(|first| job.collect() == Some(first)));
}

#[test]
#[should_panic = "a false alarm"]
fn one_collection_is_not() {
    check(|job| job.collect().is_some());
}
