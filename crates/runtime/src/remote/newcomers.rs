//! The rings from remote ranks that no channel has taken up yet, for a debugger.

use super::Network;
use crate::layout::Port;
use crate::ring::Ring;

impl Network {
    /// # Safety
    /// The process has no other thread. One that it had may have left the lock held.
    pub unsafe fn newcomers(&self, port: Port) -> impl Iterator<Item = Ring> {
        // SAFETY: the caller's promise.
        let newcomers = unsafe { &(*self.state.data_ptr()).relay.newcomers };
        newcomers.iter().filter(move |newcomer| newcomer.0 == port).map(|newcomer| newcomer.2)
    }
}
