//! Handing packets and accesses to the provider, as far as it takes them.

use super::{Ofi, Purpose};
use crate::contact::{Contact, Packet, Route};
use crate::endpoint::Posted;
use crate::wire::Header;
use std::io;
use std::time::{Duration, Instant};

/// A gap between two turns that shows that this process was stopped.
const STOP: Duration = Duration::from_secs(2);
/// A peer that does not answer holds at most one of so many parts of the provider's queue.
const SHARES: usize = 8;

impl Ofi {
    /// Sends what `peer`'s contact has to send by now.
    pub fn flush(&mut self, peer: usize, now: Instant) {
        let Some(mut contact) = self.contacts.get_mut(peer).and_then(Option::take) else { return };
        if let Some(route) = contact.route.filter(|_| contact.failure.is_none()) {
            contact.probe(now);
            let sent = self.send_packets(peer, &mut contact, route, now);
            if let Err(cause) = sent.and_then(|()| self.send_requests(peer, &mut contact, route)) {
                contact.failure = Some((cause.to_string(), now));
            }
        }
        while contact.failure.is_some()
            && let Some(request) = contact.requests.pop_front()
        {
            request.end(false, &mut self.pool);
            self.ended.push(peer);
        }
        self.contacts[peer] = Some(contact);
    }

    pub fn flush_all(&mut self, now: Instant) {
        let was_stopped = now - std::mem::replace(&mut self.last_turn, now) > STOP;
        self.sockets.flush_all(now);
        let mut place = 0;
        while let Some(&peer) = self.busy.get(place) {
            self.flush(peer, now);
            let contact = self.contacts[peer].as_mut().expect("it is listed");
            if was_stopped {
                contact.silent_since = now;
            }
            contact.is_listed = !contact.is_drained() || contact.ack_due.is_some();
            if contact.is_listed {
                place += 1;
            } else {
                self.busy.swap_remove(place);
            }
        }
    }

    fn has_room(&self, contact: &Contact) -> bool {
        let most = self.endpoint.limits.operations;
        self.operations < most && contact.sending + contact.accessing < most.div_ceil(SHARES)
    }

    fn send_packets(
        &mut self,
        peer: usize,
        contact: &mut Contact,
        route: Route,
        now: Instant,
    ) -> io::Result<()> {
        let prefix = self.endpoint.limits.prefix;
        let front = prefix + Header::SIZE;
        while self.has_room(contact) {
            let mut packet = match contact.next_packet() {
                Some(packet) => packet,
                None if contact.next_word(now).is_some_and(|due| due <= now) => {
                    Packet { buffer: self.pool.take(front), len: front }
                }
                None => break,
            };
            contact.header(route, self.rank).write(&mut packet.buffer.bytes()[prefix..]);
            let len = packet.len - front;
            match self.send(peer, contact, route, packet)? {
                None => contact.note_sent(len),
                Some(refused) if len == 0 => {
                    self.pool.give_back(refused.buffer);
                    break;
                }
                Some(refused) => {
                    contact.unsent.push_front(refused);
                    break;
                }
            }
            self.last_event = now;
        }
        Ok(())
    }

    /// The packet comes back if the provider has no room for it.
    fn send(
        &mut self,
        peer: usize,
        contact: &mut Contact,
        route: Route,
        Packet { mut buffer, len }: Packet,
    ) -> io::Result<Option<Packet>> {
        let (endpoint, start, to) = (self.endpoint, buffer.start(), route.address.0);
        if len - endpoint.limits.prefix <= endpoint.limits.inject {
            // SAFETY: the buffer is that long, and is the provider's only during the call.
            let status = unsafe { (endpoint.messages().inject)(endpoint.ep, start, len, to) };
            if !endpoint.took("fi_inject", status)? {
                return Ok(Some(Packet { buffer, len }));
            }
            self.pool.give_back(buffer);
            return Ok(None);
        }
        let descriptor = buffer.descriptor(endpoint)?;
        let posted = Posted::post(Purpose::Send(peer, buffer), |context| {
            // SAFETY: the buffer is that long, and is kept with the context.
            let status = unsafe {
                (endpoint.messages().send)(endpoint.ep, start, len, descriptor, to, context)
            };
            endpoint.took("fi_send", status)
        });
        match posted {
            Ok(()) => {
                self.operations += 1;
                contact.sending += 1;
                Ok(None)
            }
            Err((Purpose::Send(_, buffer), None)) => Ok(Some(Packet { buffer, len })),
            Err((_, cause)) => Err(cause.expect("the purpose is the one that was given")),
        }
    }

    fn send_requests(
        &mut self,
        peer: usize,
        contact: &mut Contact,
        route: Route,
    ) -> io::Result<()> {
        while self.has_room(contact)
            && let Some(request) = contact.requests.front_mut()
        {
            let order = request.order(self.endpoint)?;
            let request = contact.requests.pop_front().expect("it was just seen");
            // SAFETY: the request is kept with the context.
            let post = |context| unsafe { order.post(self.endpoint, route.address, context) };
            if let Err((Purpose::Access(_, request), cause)) =
                Posted::post(Purpose::Access(peer, request), post)
            {
                contact.requests.push_front(request);
                return cause.map_or(Ok(()), Err);
            }
            self.operations += 1;
            contact.accessing += 1;
            self.last_event = Instant::now();
        }
        Ok(())
    }
}
