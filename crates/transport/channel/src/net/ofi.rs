//! The network over libfabric, and the access to peers' memory that it adds.

use super::{Connections, Network, Offsets};
use crate::endpoint::Endpoint;
use crate::{Fatal, Interconnect};
use pmrt_job::JobBlock;
use pmrt_job::addresses::AddressTable;
use pmrt_net::{Exchange, Trouble};
pub use pmrt_ofi::{Access, Atomic, AtomicOp, AtomicType, Completion, Intent};
use pmrt_ofi::{Exposure, Ofi};
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

impl Network<Ofi> {
    /// As [`Network::open`]. The sockets only introduce ranks to each other.
    pub fn open_ofi(
        block: &'static JobBlock,
        table: &'static AddressTable,
        rank: usize,
        fatal: Fatal,
    ) -> io::Result<&'static Network<Ofi>> {
        let sockets = Exchange::open(table, rank, &block.rank(rank).traffic)?;
        Network::over(Ofi::open(table, rank, sockets)?, block, rank, fatal)
    }
}

impl<C: Connections> Network<C> {
    /// Runs `action` if libfabric carries the streams, and sends at once what that has queued.
    pub(crate) fn with_ofi(&self, action: &mut dyn FnMut(&mut Ofi)) {
        self.with_relay(|relay, now| {
            if let Some(ofi) = relay.connections().ofi() {
                action(ofi);
                relay.turn(now, false);
            }
        });
    }
}

impl Connections for Ofi {
    const HAS_PLAIN_DESCRIPTOR: bool = false;

    fn write(&mut self, peer: usize, bytes: &[u8]) {
        Ofi::write(self, peer, bytes);
    }

    fn offsets(&self, peer: usize) -> Offsets {
        let [written, _, arrived] = Ofi::offsets(self, peer);
        Offsets { written, arrived }
    }

    fn unsent(&self, peer: usize) -> usize {
        let [written, sent, _] = Ofi::offsets(self, peer);
        (written - sent) as usize
    }

    fn hurry(&mut self, peer: usize, now: Instant) {
        Ofi::hurry(self, peer, now);
    }

    fn flush(&mut self, peer: usize, now: Instant) {
        Ofi::flush(self, peer, now);
    }

    fn flush_all(&mut self, now: Instant) {
        Ofi::flush_all(self, now);
    }

    fn receive(&mut self, now: Instant, deliver: impl FnMut(usize, &[u8])) -> bool {
        Ofi::receive(self, now, deliver) || self.is_transferring(now)
    }

    fn busy(&self) -> &[usize] {
        Ofi::busy(self)
    }

    fn is_settled(&self, peer: usize, has_left: impl FnOnce() -> bool) -> bool {
        Ofi::is_settled(self, peer, has_left)
    }

    fn take_trouble(&mut self, has_left: impl Fn(usize) -> bool) -> Option<Trouble> {
        Ofi::take_trouble(self, has_left)
    }

    fn deadline(&self, now: Instant) -> Option<Instant> {
        Ofi::deadline(self, now)
    }

    fn before_sleep(&mut self, now: Instant) -> Option<Instant> {
        Some(Ofi::before_sleep(self, now))
    }

    fn ofi(&mut self) -> Option<&mut Ofi> {
        Some(self)
    }
}

/// Access to the memory of the job's other ranks. The rank's bell rings when an access has ended.
#[derive(Clone, Copy)]
pub struct Rdma(&'static dyn Interconnect);

/// Memory that peers can reach with the key, until this is dropped.
pub struct Exposed {
    rdma: Rdma,
    exposure: Exposure,
    pub key: Vec<u8>,
}

impl Rdma {
    /// `None` if the network has no such access.
    pub fn of(network: &'static dyn Interconnect) -> Option<Rdma> {
        let mut has_rma = false;
        network.with_ofi(&mut |ofi| has_rma = ofi.has_rma());
        has_rma.then_some(Rdma(network))
    }

    /// Whether the program's memory may be handed to the network. A page of SMS may not be there.
    pub fn can_lend(self) -> bool {
        !self.0.has_reader()
    }

    /// See [`Ofi::longest_atomic`].
    pub fn longest_atomic(self, atomic: Atomic) -> usize {
        self.with(|ofi| ofi.longest_atomic(atomic))
    }

    /// `None` if the memory cannot be registered.
    ///
    /// # Safety
    /// The memory is there for that use for as long as it is exposed.
    pub unsafe fn expose(self, range: Range<usize>, intent: Intent) -> Option<Exposed> {
        self.can_lend().then_some(())?;
        // SAFETY: the caller's promise.
        let (exposure, key) = noted(self.with(|ofi| unsafe { ofi.expose(range, intent) }))?;
        Some(Exposed { rdma: self, exposure, key })
    }

    /// Starts an access to the bytes at `place` in what `peer` has exposed under `key`. `None` if
    /// memory that is to be lent cannot be registered.
    ///
    /// # Safety
    /// That memory is there for its use until the access has ended. An operand is not in a page of SMS.
    pub unsafe fn access(
        self,
        peer: Endpoint,
        key: &[u8],
        place: Range<usize>,
        access: Access<'_>,
    ) -> Option<Arc<Completion>> {
        (self.can_lend() || !matches!(access, Access::Read(_) | Access::Write(_))).then_some(())?;
        // SAFETY: the caller's promise.
        noted(self.with(|ofi| unsafe { ofi.access(peer.index(), key, place, access) }))
    }

    fn with<T>(self, action: impl FnOnce(&mut Ofi) -> T) -> T {
        let (mut action, mut outcome) = (Some(action), None);
        self.0.with_ofi(&mut |ofi| outcome = action.take().map(|action| action(ofi)));
        outcome.expect("the network is libfabric")
    }
}

impl Drop for Exposed {
    fn drop(&mut self) {
        self.rdma.with(|ofi| ofi.conceal(self.exposure));
    }
}

fn noted<T>(outcome: io::Result<T>) -> Option<T> {
    outcome.inspect_err(|cause| log::debug!(target: "transport", "doing without RMA: {cause}")).ok()
}
