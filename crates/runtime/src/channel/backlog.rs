//! The frames that lie unread in a rank's rings, for a debugger.

use super::Channel;
use crate::ring::{Consumer, Frame};

impl Channel {
    /// Shows each to `see`. It writes nothing that another process reads, and touches no socket.
    ///
    /// # Safety
    /// The process has no other thread.
    pub unsafe fn look_through_backlog(&mut self, mut see: impl FnMut(&Frame)) {
        self.read_guest_book();
        let mut readers = Vec::from_iter(self.inlets.iter().map(|inlet| inlet.consumer.clone()));
        if let Some(network) = self.process.network() {
            // SAFETY: the caller's promise.
            readers.extend(unsafe { network.newcomers(self.port) }.map(Consumer::new));
        }
        for mut reader in readers {
            for _ in 0..reader.unread() {
                let Some(frame) = reader.peek() else { break };
                see(&frame);
                reader.advance(&frame);
            }
        }
    }
}
