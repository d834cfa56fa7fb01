//! The frames that engines send each other.
//!
//! A short message travels at once, as `Eager`. A long one is offered; once it is matched the
//! receiver accepts it, and the sender streams it in chunks. Frames about one message carry the
//! [`Serial`] that its sender gave it, which is never reused, so a late frame finds nothing to harm.

use crate::check::signature::Signature;
use crate::envelope::{Context, Envelope, Tag};
use pmrt_transport::{Frame, HEAD};

/// The head of an eager frame, after which the shortest payloads follow in the same cache line.
pub(super) const EAGER_HEAD: usize = 16;
/// The same for a message of a collective call.
pub(super) const SIGNED_HEAD: usize = 24;
pub(super) const INLINE: usize = HEAD - EAGER_HEAD;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Serial(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Head {
    Eager {
        envelope: Envelope,
    },
    /// An eager message of a collective call.
    Signed {
        envelope: Envelope,
        signature: Signature,
    },
    /// An eager message, in the body, whose sender waits to hear that it was matched.
    Synchronous {
        envelope: Envelope,
        signature: Signature,
        serial: Serial,
    },
    /// `address` is where the sender has the payload in one piece, or 0. The body is the checker's note
    /// if it `is_noted`, and else the key with which the network reads the payload, or empty.
    Offer {
        envelope: Envelope,
        signature: Signature,
        serial: Serial,
        len: usize,
        address: usize,
        is_noted: bool,
    },
    /// An offer whose body is the message's first chunk, so that the network is not idle until the answer.
    Start {
        envelope: Envelope,
        signature: Signature,
        serial: Serial,
        len: usize,
    },
    /// Asks for the first `len` bytes.
    Accept {
        serial: Serial,
        len: usize,
    },
    Chunk {
        serial: Serial,
    },
    /// The message is matched, and the receiver needs nothing more.
    Done {
        serial: Serial,
    },
    Cancel {
        serial: Serial,
    },
    Cancelled {
        serial: Serial,
    },
    /// The receiver has let go of this much eager payload.
    Credit {
        bytes: usize,
    },
    /// The body is for a handler of active messages.
    Active {
        handler: u64,
    },
    /// The body is the checker's.
    Clock,
    /// A communicator's collective calls fail from this one on or, without a tag, it is revoked.
    Trouble {
        context: Context,
        tag: Option<Tag>,
    },
    /// A part of a message.
    Agreement {
        envelope: Envelope,
        is_last: bool,
    },
    /// The sender is blocked in this collective call.
    Call {
        envelope: Envelope,
        signature: Signature,
    },
}

type Words = [u64; 6];

impl Head {
    /// Writes the head to the start of a slot, and returns its length.
    ///
    /// # Safety
    /// `slot` is the head of a [`pmrt_transport::Space`].
    #[inline(always)]
    pub unsafe fn write(self, slot: *mut u8) -> usize {
        let (words, count) = self.encode();
        // SAFETY: a slot's head is aligned, and longer than any of these.
        unsafe { slot.cast::<u64>().copy_from_nonoverlapping(words.as_ptr(), count) };
        count * size_of::<u64>()
    }

    /// The payload is the frame's body or, for a short eager message, the rest of its slot.
    ///
    /// # Safety
    /// `frame` is not released while the payload is in use.
    #[inline(always)]
    pub unsafe fn read_with_payload(frame: &Frame) -> (Head, &[u8]) {
        // SAFETY: the caller's promise; a slot's head is aligned and long enough.
        unsafe {
            let head = Head::decode(frame.head.cast::<Words>().read());
            let (start, len) = match head {
                Head::Eager { .. } if frame.body_len == 0 => {
                    (frame.head.add(EAGER_HEAD), frame.head_len.saturating_sub(EAGER_HEAD))
                }
                Head::Signed { .. } if frame.body_len == 0 => {
                    (frame.head.add(SIGNED_HEAD), frame.head_len.saturating_sub(SIGNED_HEAD))
                }
                _ => (frame.body, frame.body_len),
            };
            (head, std::slice::from_raw_parts(start, len))
        }
    }

    #[inline(always)]
    fn encode(self) -> (Words, usize) {
        let addressed = |kind: u64, to: Envelope, [a, b, c, d]: [u64; 4]| {
            let (first, second) = (kind | to.context.0 << 8, u64::from(to.tag.0) << 32);
            [first, second | u64::from(to.source), a, b, c, d]
        };
        let about = |kind: u64, serial: Serial, len: usize| [kind, 0, serial.0, len as u64, 0, 0];
        match self {
            Head::Eager { envelope } => (addressed(0, envelope, [0; 4]), 2),
            Head::Synchronous { envelope, signature, serial } => {
                (addressed(1, envelope, [serial.0, signature.0, 0, 0]), 4)
            }
            Head::Offer { envelope, signature, serial, len, address, is_noted } => {
                let kind = if is_noted { 13 } else { 2 };
                (addressed(kind, envelope, [serial.0, len as u64, address as u64, signature.0]), 6)
            }
            Head::Start { envelope, signature, serial, len } => {
                (addressed(16, envelope, [serial.0, len as u64, 0, signature.0]), 6)
            }
            Head::Accept { serial, len } => (about(3, serial, len), 4),
            Head::Chunk { serial } => (about(4, serial, 0), 3),
            Head::Done { serial } => (about(5, serial, 0), 3),
            Head::Cancel { serial } => (about(6, serial, 0), 3),
            Head::Cancelled { serial } => (about(7, serial, 0), 3),
            Head::Credit { bytes } => ([8, bytes as u64, 0, 0, 0, 0], 2),
            Head::Active { handler } => ([9, handler, 0, 0, 0, 0], 2),
            Head::Signed { envelope, signature } => {
                (addressed(10, envelope, [signature.0, 0, 0, 0]), 3)
            }
            Head::Call { envelope, signature } => {
                (addressed(12, envelope, [signature.0, 0, 0, 0]), 3)
            }
            Head::Trouble { context, tag } => (
                addressed(
                    14,
                    Envelope { context, source: 0, tag: tag.unwrap_or(Tag::ANY) },
                    [0; 4],
                ),
                2,
            ),
            Head::Agreement { envelope, is_last } => {
                (addressed(15, envelope, [is_last.into(), 0, 0, 0]), 3)
            }
            Head::Clock => ([11, 0, 0, 0, 0, 0], 1),
        }
    }

    #[inline(always)]
    fn decode([first, second, third, fourth, address, sixth]: Words) -> Head {
        let envelope = Envelope {
            context: Context(first >> 8),
            source: second as u32,
            tag: Tag((second >> 32) as u32),
        };
        let (serial, len, address) = (Serial(third), fourth as usize, address as usize);
        match first as u8 {
            0 => Head::Eager { envelope },
            1 => Head::Synchronous { envelope, signature: Signature(fourth), serial },
            kind @ (2 | 13) => {
                let (signature, is_noted) = (Signature(sixth), kind == 13);
                Head::Offer { envelope, signature, serial, len, address, is_noted }
            }
            16 => Head::Start { envelope, signature: Signature(sixth), serial, len },
            3 => Head::Accept { serial, len },
            4 => Head::Chunk { serial },
            5 => Head::Done { serial },
            6 => Head::Cancel { serial },
            7 => Head::Cancelled { serial },
            8 => Head::Credit { bytes: second as usize },
            9 => Head::Active { handler: second },
            10 => Head::Signed { envelope, signature: Signature(third) },
            11 => Head::Clock,
            14 => Head::Trouble {
                context: envelope.context,
                tag: Some(envelope.tag).filter(|&tag| tag != Tag::ANY),
            },
            15 => Head::Agreement { envelope, is_last: third != 0 },
            12 => Head::Call { envelope, signature: Signature(third) },
            kind => panic!(
                "a frame of kind {kind} arrived: some rank has overwritten the job's shared memory"
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_head_survives_the_words_that_are_sent() {
        let envelope = Envelope { context: Context((1 << 56) - 1), source: 4095, tag: Tag::MAX };
        let (serial, len) = (Serial(u64::MAX - 1), 5 << 32);
        let signature = Signature(u64::MAX - 2);
        for head in [
            Head::Signed { envelope, signature },
            Head::Clock,
            Head::Trouble { context: envelope.context, tag: None },
            Head::Trouble { context: envelope.context, tag: Some(Tag(0)) },
            Head::Agreement { envelope, is_last: true },
            Head::Call { envelope, signature },
            Head::Eager { envelope },
            Head::Synchronous { envelope, signature, serial },
            Head::Offer { envelope, signature, serial, len, address: 0xdead_beef, is_noted: false },
            Head::Offer { envelope, signature, serial, len, address: 0, is_noted: true },
            Head::Start { envelope, signature, serial, len },
            Head::Accept { serial, len },
            Head::Chunk { serial },
            Head::Done { serial },
            Head::Cancel { serial },
            Head::Cancelled { serial },
            Head::Credit { bytes: len },
            Head::Active { handler: 77 },
        ] {
            let (mut words, count) = head.encode();
            words[count..].fill(u64::MAX);
            assert_eq!(Head::decode(words), head);
        }
    }
}
