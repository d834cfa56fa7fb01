//! The messages that have come to a stopped rank, and that its engine has not read yet.

use super::Engine;
use super::wire::Head;
use crate::envelope::Envelope;

impl Engine {
    /// Those that no posted receive will take, with their lengths.
    ///
    /// # Safety
    /// The process has no other thread. The engine is of no further use for messages.
    pub unsafe fn unread_and_unmatched(&mut self) -> Vec<(Envelope, usize)> {
        let mut unmatched = Vec::new();
        let see = |frame: &_| {
            // SAFETY: no frame is released.
            let (envelope, len) = match unsafe { Head::read_with_payload(frame) } {
                (
                    Head::Eager { envelope }
                    | Head::Signed { envelope, .. }
                    | Head::Synchronous { envelope, .. },
                    payload,
                ) => (envelope, payload.len()),
                (Head::Offer { envelope, len, .. } | Head::Start { envelope, len, .. }, _) => {
                    (envelope, len)
                }
                _ => return,
            };
            if self.posted.take(&envelope).is_none() {
                unmatched.push((envelope, len));
            }
        };
        // SAFETY: the caller's promise.
        unsafe { self.channel.inspect(see) };
        unmatched
    }
}
