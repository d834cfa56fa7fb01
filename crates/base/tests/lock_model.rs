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

/// `other` adds one on a thread of its own, while the first thread adds two.
fn check(is_claimed: bool, other: fn(&Counter) -> usize) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(move || {
        let counter = Arc::new(Counter::new(UnsafeCell::new(0)));
        if is_claimed {
            assert!(counter.lock().is_biased());
        }
        let thread = thread::spawn({
            let counter = counter.clone();
            move || other(&counter)
        });
        lock(&counter);
        lock(&counter);
        thread.join().unwrap();
        assert_eq!(lock(&counter), 4);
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
    check(true, lock);
    check(true, share);
}

#[test]
fn either_thread_may_come_first() {
    check(false, lock);
    check(false, visit);
}

#[test]
fn a_visit_excludes_the_owner() {
    check(true, visit);
}

#[test]
fn a_visit_does_not_restore_a_revoked_bias() {
    check(true, |counter| {
        counter.share();
        drop(counter.visit());
        lock(counter)
    });
}
