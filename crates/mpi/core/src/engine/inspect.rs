//! The engine as an inquiry sees it, and the one remedy that an inquiry can order.

use super::Engine;
use super::receive::Arrival;
use super::requests::{Entry, Request, State, Work};
use super::send::{Address, SendDescriptor};
use crate::envelope::{Context, Envelope, Status};
use crate::request::Nature;
use pmrt_datatype::Buffer;
use std::collections::BTreeSet;

/// A message that waits for its other half.
#[derive(Clone, Copy)]
pub(crate) enum Operation {
    Receive(Envelope),
    /// With its length.
    Send(Address, usize),
}

impl Operation {
    pub fn context(&self) -> Context {
        match self {
            Operation::Receive(envelope) | Operation::Send(Address { envelope, .. }, _) => {
                envelope.context
            }
        }
    }
}

impl Engine {
    /// `None` for a request that is not a send or a receive.
    pub fn operation(&self, request: Request) -> Option<Operation> {
        self.requests
            .active()
            .find(|entry| entry.id == request)
            .and_then(|entry| self.operation_of(entry))
    }

    /// Those of all requests that somebody may be waiting for.
    pub fn operations(&self) -> impl Iterator<Item = Operation> {
        self.requests
            .active()
            .filter(|entry| !entry.detached)
            .filter_map(|entry| self.operation_of(entry))
    }

    /// The requests of many steps that somebody may be waiting for.
    pub fn tasks(&self) -> impl Iterator<Item = Request> {
        let is_one = |entry: &&Entry| !entry.detached && matches!(entry.work, Work::Task(..));
        self.requests.active().filter(is_one).map(|entry| entry.id)
    }

    /// The messages that no receive has taken, with their lengths.
    pub fn unmatched(&self) -> impl Iterator<Item = (Envelope, usize)> {
        self.unexpected.iter().map(|(envelope, arrival)| (*envelope, arrival.len))
    }

    pub fn unmatched_arrivals(&self) -> impl Iterator<Item = &(Envelope, Arrival)> {
        self.unexpected.iter()
    }

    pub fn has_generalized_request(&self) -> bool {
        self.requests.active().any(|entry| matches!(entry.nature, Some(Nature::Generalized { .. })))
    }

    pub fn lacks_credit(&self) -> bool {
        self.transfers.outflows.values().any(|outflow| self.is_short_of_credit(outflow))
    }

    /// Completes the sends that were offered only for want of credit, keeping copies of their payload.
    /// Programs count on short sends being buffered, and flow control must not turn that into a hang.
    pub fn relieve(&mut self) {
        let outflows = self.transfers.outflows.iter();
        let short = outflows.filter(|(_, outflow)| self.is_short_of_credit(outflow));
        let serials: Vec<_> = short.map(|(&serial, _)| serial).collect();
        let mut starved = BTreeSet::new();
        for serial in serials {
            let Ok(stand_in) = self.requests.open(0) else { break };
            let entry = self.requests.entry(stand_in);
            (entry.detached, entry.work) = (true, Work::Sending(serial));
            let outflow = self.transfers.outflows.get_mut(&serial).expect("it was just listed");
            let copy = outflow.copy.insert(outflow.send.data.to_vec());
            // SAFETY: the copy stays in the outflow, unchanged, as long as the descriptor does.
            outflow.send.data = unsafe { Buffer::bytes(copy.as_mut_ptr(), copy.len()) };
            starved.insert(outflow.send.to.peer);
            let request = std::mem::replace(&mut outflow.request, stand_in);
            self.requests.complete(request, Status::EMPTY, None);
        }
        // The credit doubles each time, so that a long run of such sends stalls only a few times.
        for peer in starved {
            let outbox = self.outbox(peer);
            let gift = outbox.window + outbox.gifts;
            outbox.gifts += gift;
            outbox.credit += gift;
        }
    }

    fn is_short_of_credit(&self, outflow: &super::rendezvous::Outflow) -> bool {
        let SendDescriptor { to, data, synchronous, .. } = &outflow.send;
        // Without a window every send is meant to wait.
        let is_short =
            |outbox: &super::outbox::Outbox| outbox.window > 0 && data.len() <= outbox.eager_limit;
        !synchronous && outflow.copy.is_none() && self.outboxes.get(to.peer).is_some_and(is_short)
    }

    fn operation_of(&self, entry: &Entry) -> Option<Operation> {
        let sending = |send: &SendDescriptor| Operation::Send(send.to, send.data.len());
        match &entry.work {
            Work::Posted(pattern, _) => Some(Operation::Receive(*pattern)),
            Work::Queued(send, _) => Some(sending(send)),
            Work::Sending(serial) => {
                self.transfers.outflows.get(serial).map(|outflow| sending(&outflow.send))
            }
            Work::None | Work::Task(..) => None,
        }
    }
}

impl super::requests::Requests {
    fn active(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.state == State::Active)
    }
}
