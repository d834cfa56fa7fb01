//! `loom` explores the interleavings of the biased mutex: `make model-check`.
#![cfg(loom)]

use loom::cell::UnsafeCell;
use loom::thread;
use pmrt_base::lock::{BiasedMutex, Guard};
use std::sync::Arc;

type Counter = BiasedMutex<UnsafeCell<usize>>;

fn add(guard: Guard<UnsafeCell<usize>>) -> usize {
    // SAFETY: loom fails the model if this races.
    guard.with_mut(|count| unsafe {
        *count += 1;
        *count
    })
}

/// Each of `others` adds one on a thread of its own, while the first thread adds two.
fn check(is_claimed: bool, preemptions: usize, others: &'static [fn(&Counter) -> usize]) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(preemptions);
    model.check(move || {
        let counter = Arc::new(Counter::new(UnsafeCell::new(0)));
        if is_claimed {
            assert!(counter.lock().is_biased());
        }
        let threads = Vec::from_iter(others.iter().map(|other| {
            let counter = counter.clone();
            thread::spawn(move || other(&counter))
        }));
        add(counter.lock());
        add(counter.lock());
        threads.into_iter().for_each(|thread| _ = thread.join().unwrap());
        assert_eq!(add(counter.lock()), others.len() + 3);
    });
}

fn lock(counter: &Counter) -> usize {
    add(counter.lock())
}

fn visit(counter: &Counter) -> usize {
    add(counter.visit())
}

fn share(counter: &Counter) -> usize {
    counter.share();
    lock(counter)
}

#[test]
fn the_bias_is_revoked_while_the_owner_is_inside() {
    check(true, 4, &[lock]);
    check(true, 4, &[share]);
}

#[test]
fn either_thread_may_come_first() {
    check(false, 4, &[lock]);
    check(false, 4, &[visit]);
}

#[test]
fn a_visit_excludes_the_owner() {
    check(true, 4, &[visit]);
}

#[test]
fn a_visit_does_not_restore_a_revoked_bias() {
    check(true, 2, &[visit, lock]);
}
