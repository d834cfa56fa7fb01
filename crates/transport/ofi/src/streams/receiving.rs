//! Taking in what the provider has completed.

use super::{Ofi, Purpose};
use crate::endpoint::{Event, Posted};
use crate::pool::{self, Buffer};
use crate::wire::Header;
use pmrt_net::Trouble;
use std::io;
use std::time::Instant;

const ANY_PEER: u64 = u64::MAX;

impl Ofi {
    /// Gives `deliver` the next bytes of each sender's stream, and none for an access that has ended.
    /// Returns whether anything happened.
    pub fn receive(&mut self, now: Instant, mut deliver: impl FnMut(usize, &[u8])) -> bool {
        let heard = self.read_sockets(now);
        let mut events = std::mem::take(&mut self.events);
        if let Err(cause) = self.post_receives().and_then(|()| self.endpoint.poll(&mut events)) {
            self.troubles.push(Trouble::fatal(format!("libfabric has failed: {cause}")));
        }
        let has_events = !events.is_empty();
        for event in events.drain(..) {
            self.last_event = now;
            self.complete(event, now, &mut deliver);
        }
        self.events = events;
        self.ended.drain(..).for_each(|peer| deliver(peer, &[]));
        heard || has_events
    }

    pub(super) fn post_receives(&mut self) -> io::Result<()> {
        let endpoint = self.endpoint;
        let len = pool::LARGE.min(endpoint.limits.message.saturating_add(endpoint.limits.prefix));
        while self.receives < endpoint.limits.receives {
            let mut buffer = self.pool.take(len);
            let (start, descriptor) = (buffer.start(), buffer.descriptor(endpoint)?);
            let posted = Posted::post(Purpose::Receive(buffer), |context| {
                // SAFETY: the buffer is that long, and is kept with the context.
                let status = unsafe {
                    (endpoint.messages().recv)(
                        endpoint.ep,
                        start,
                        len,
                        descriptor,
                        ANY_PEER,
                        context,
                    )
                };
                endpoint.took("fi_recv", status)
            });
            if let Err((Purpose::Receive(buffer), cause)) = posted {
                self.pool.give_back(buffer);
                return cause.map_or(Ok(()), Err);
            }
            self.receives += 1;
        }
        Ok(())
    }

    fn complete(&mut self, event: Event, now: Instant, deliver: &mut impl FnMut(usize, &[u8])) {
        let Event { context, outcome } = event;
        if let Err(cause) = &outcome {
            log::debug!(target: "transport", "libfabric: {cause}");
        }
        if context.is_null() {
            // An injected packet was lost, and its receiver's silence will tell which.
            return;
        }
        // SAFETY: all contexts are ours, and each completes once.
        let peer = match unsafe { Posted::end(context) } {
            Purpose::Receive(mut buffer) => {
                self.receives -= 1;
                self.take_packet(&mut buffer, outcome.unwrap_or(0), now, deliver);
                return self.pool.give_back(buffer);
            }
            Purpose::Send(peer, buffer) => {
                self.pool.give_back(buffer);
                self.contacts[peer].as_mut().expect("it was sent to").sending -= 1;
                peer
            }
            Purpose::Access(peer, request) => {
                request.end(outcome.is_ok(), &mut self.pool);
                self.ended.push(peer);
                let contact = self.contact(peer);
                contact.accessing -= 1;
                contact.note_answer(now);
                peer
            }
        };
        self.operations -= 1;
        if let Err(cause) = outcome {
            self.contact(peer).failure.get_or_insert((cause.to_string(), now));
        }
    }

    fn take_packet(
        &mut self,
        buffer: &mut Buffer,
        len: usize,
        now: Instant,
        deliver: &mut impl FnMut(usize, &[u8]),
    ) {
        let packet = buffer.bytes().get(self.endpoint.limits.prefix..len).and_then(Header::read);
        let Some((header, bytes)) = packet else { return };
        let peer = header.from as usize;
        if header.token == self.token && self.known(peer).is_some() {
            self.contact(peer).take(header, bytes, now, |bytes| deliver(peer, bytes));
        } else {
            log::debug!(target: "transport", "a packet of another job has come over libfabric");
        }
    }
}
