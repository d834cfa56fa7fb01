//! `loom` explores every interleaving of the rings, the inbox and the wake-up: `make model-check`.
#![cfg(loom)]

mod inquiry;

use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::thread;
use pmrt_job::Doorbell;
use pmrt_job::sync::{AtomicU32, AtomicU64, Ordering, fence};
use pmrt_transport::Endpoint;
use pmrt_transport::shm::inbox::{Inbox, Label};
use pmrt_transport::shm::ring::{Consumer, Producer, Ring, Slot};

const SLOTS: usize = 2;

fn ring() -> (Producer, Consumer) {
    let slots = Vec::from_iter((0..SLOTS).map(|_| Slot::default())).leak();
    // SAFETY: the parts are leaked, and get one producer and one consumer.
    let ring = unsafe {
        Ring::new(Box::leak(Box::default()), slots, vec![0; 128].leak().as_mut_ptr(), 128)
    };
    (Producer::new(ring), Consumer::new(ring, Endpoint::from_index(0)))
}

/// The sleeper's side of the wake-up.
fn wait_for<T>(bell: &Doorbell, mut poll: impl FnMut() -> Option<T>) -> T {
    loop {
        if let Some(found) = poll() {
            return found;
        }
        let ticket = bell.arm();
        if let Some(found) = poll() {
            return found;
        }
        bell.sleep(ticket, None);
    }
}

/// More frames than slots, with both sides sleeping: no payload is touched by both at once, none is
/// lost or repeated, and nobody sleeps for good. The fences stand for the nap that follows a tap.
#[test]
fn a_ring_hands_over_frames_and_room() {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(|| {
        let (mut producer, mut consumer) = ring();
        let payloads = Arc::new([(); SLOTS].map(|()| UnsafeCell::new(0)));
        let bells = Arc::new([Doorbell::default(), Doorbell::default()]);
        let sender = thread::spawn({
            let (payloads, bells) = (payloads.clone(), bells.clone());
            move || {
                for number in 0..=SLOTS {
                    wait_for(&bells[0], || producer.reserve(64));
                    // SAFETY: loom fails the model if this races.
                    payloads[number % SLOTS].with_mut(|payload| unsafe { *payload = number });
                    producer.publish(number, 64);
                    bells[1].ring();
                }
            }
        });
        for number in 0..=SLOTS {
            let frame = wait_for(&bells[1], || consumer.peek());
            // SAFETY: loom fails the model if this races.
            let payload = payloads[number % SLOTS].with(|payload| unsafe { *payload });
            assert_eq!((frame.head_len, payload), (number, number));
            consumer.advance(frame.body_len);
            consumer.release();
            fence(Ordering::SeqCst);
            if consumer.is_producer_starved() {
                bells[0].tap();
            }
        }
        sender.join().unwrap();
        assert!(!consumer.has_frame());
    });
}

#[test]
fn two_wakers_never_lose_a_sleeper() {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(|| {
        let shared = Arc::new((Doorbell::default(), AtomicU32::new(0)));
        for _ in 0..2 {
            let shared = shared.clone();
            thread::spawn(move || {
                shared.1.fetch_add(1, Ordering::Relaxed);
                shared.0.ring();
            });
        }
        assert_eq!(
            wait_for(&shared.0, || Some(shared.1.load(Ordering::Relaxed))
                .filter(|&news| news == 2)),
            2
        );
    });
}

/// An inbox with room for one more long body, and two senders that each have one. No payload is
/// touched by two at once, each arrives once, and the sender that finds no room is woken.
#[test]
fn an_inbox_hands_over_frames_and_room() {
    const LONG: usize = 32 << 10;
    let mut model = loom::model::Builder::new();
    (model.preemption_bound, model.max_branches) = (Some(2), 10_000);
    model.check(|| {
        let bitmap = || &*vec![AtomicU64::new(0)].leak();
        // SAFETY: the parts are leaked, and the pool is never touched.
        let inbox = unsafe {
            Inbox::new(Box::leak(Box::default()), bitmap(), bitmap(), std::ptr::null_mut())
        };
        (0..3).for_each(|_| assert!(inbox.claim(LONG).is_some()));
        let shared = Arc::new(([(); 3].map(|()| Doorbell::default()), UnsafeCell::new(0)));
        for sender in 1..3 {
            let shared = shared.clone();
            thread::spawn(move || {
                let claim = wait_for(&shared.0[sender], || inbox.claim_or_wait(sender, LONG));
                // SAFETY: loom fails the model if this races.
                shared.1.with_mut(|payload| unsafe { *payload = sender });
                inbox.push(Label { claim, sender, head_len: 0 });
                shared.0[0].ring();
            });
        }
        let senders = [(); 2].map(|()| {
            let label = wait_for(&shared.0[0], || inbox.take_frames().next());
            // SAFETY: loom fails the model if this races.
            assert_eq!(shared.1.with(|payload| unsafe { *payload }), label.sender);
            inbox.free(label.claim.bits(), |waiter| shared.0[waiter].ring());
            label.sender
        });
        assert_ne!(senders[0], senders[1]);
    });
}
