//! What the calling thread waits for in a window, for reports on blocked calls.

use std::cell::RefCell;
use std::sync::Arc;

use pmrt_transport::Endpoint;

use crate::Comm;

#[derive(Clone)]
pub enum Stall {
    /// The lock of this target.
    Lock(Endpoint),
    /// A post or a completion, from each rank that has a receive open on this communicator.
    Handshake(Arc<Comm>),
}

thread_local!(static CURRENT: RefCell<Option<Stall>> = const { RefCell::new(None) });

impl Stall {
    pub fn current() -> Option<Stall> {
        CURRENT.with_borrow(Clone::clone)
    }

    pub(super) fn during<T>(self, wait: impl FnOnce() -> T) -> T {
        let outer = CURRENT.replace(Some(self));
        let outcome = wait();
        CURRENT.set(outer);
        outcome
    }
}
