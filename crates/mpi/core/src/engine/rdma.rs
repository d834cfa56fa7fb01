//! Long messages over a network that can read a peer's memory.
//!
//! The sender's offer carries the key to its buffer, and the receiver reads that straight into its own.
//! If either cannot register its buffer, or does not have it in one piece, the message is streamed.

use super::Engine;
use super::send::SendDescriptor;
use super::sink::Sink;
use super::wire::{Head, Serial};
use pmrt_transport::Endpoint;
use pmrt_transport::net::ofi::{Access, Completion, Exposed, Intent};
use std::sync::Arc;

/// Below this length two copies cost less than two registrations.
const SHORTEST: usize = 32 << 10;

/// A read that is under way.
pub(super) struct Read {
    serial: Serial,
    completion: Arc<Completion>,
}

impl Engine {
    /// Opens the payload, which lies at `address` unless that is 0, to its receiver.
    pub(super) fn expose(&mut self, send: &SendDescriptor, address: usize) -> Option<Exposed> {
        let (rdma, len) = (self.outbox(send.to.peer).rdma?, send.data.len());
        // SAFETY: the buffer is MPI's until the send's outflow ends, which holds the exposure.
        let expose = || unsafe { rdma.expose(address..address + len, Intent::Message) };
        (address != 0 && len >= SHORTEST).then(expose).flatten()
    }

    /// Returns whether the first `len` bytes of the message are being read into `sink`.
    pub(super) fn begin_read(
        &mut self,
        (from, serial): (Endpoint, Serial),
        key: &[u8],
        sink: &Sink,
        len: usize,
    ) -> bool {
        let begun = self.outbox(from).rdma.zip(sink.plain()).and_then(|(rdma, start)| {
            // SAFETY: that much fits into the buffer, whose receive stays open until the read has ended.
            unsafe { rdma.access(from, key, 0..len, Access::Read(start)) }
        });
        let Some(completion) = begun else { return false };
        self.backlog(from).reads.push(Read { serial, completion });
        true
    }

    /// Ends the receives from `peer` whose reads have ended. Returns whether there were any.
    pub(super) fn end_reads(&mut self, peer: Endpoint) -> bool {
        let has_ended = |read: &mut Read| read.completion.outcome().is_some();
        let ended = Vec::from_iter(self.outbox(peer).reads.extract_if(.., has_ended));
        // After a failed read, either the peer is found dead or the network ends the job.
        for &Read { serial, ref completion } in &ended {
            if completion.outcome() == Some(true) && self.transfers.is_receiving((peer, serial)) {
                self.tell(peer, Head::Done { serial });
                self.end_inflow((peer, serial));
            }
        }
        !ended.is_empty()
    }
}
