//! `loom` explores every interleaving of the rings and the wake-up: `make model-check`.
#![cfg(loom)]

mod inquiry;

use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::thread;
use pmrt_job::Doorbell;
use pmrt_job::sync::{AtomicU32, Ordering, fence};
use pmrt_transport::Endpoint;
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
