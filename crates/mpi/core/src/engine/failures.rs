//! Ends the operations that a failure or a revocation has made hopeless, and tells the other members.
//!
//! A collective call fails where it meets the failed process. That rank tells all others that the
//! communicator is *broken* from this call on, and sends nothing more in it. So no rank waits for one
//! that has given up, and none gets a result that lacks a part. Earlier calls still complete.

use std::sync::Arc;

use pmrt_transport::{Endpoint, State as Liveness};

use super::outbox::Outgoing;
use super::requests::{Request, State, Work};
use super::send::Address;
use super::wire::Head;
use super::{Engine, Goal};
use crate::envelope::{Context, Envelope, Plane, Status, Tag};
use crate::failure::health::{self, Health, failure_of, has_failed};
use crate::failure::{self, has_struck};
use crate::{Error, Result, error};

/// Bounds the reading of a failed process's last frames, among which others' may keep coming.
const MOST_LAST_READS: usize = 1024;

impl Engine {
    /// Returns whether there was news.
    #[inline(always)]
    pub(super) fn mind_failures(&mut self) -> bool {
        self.announcements.failures() != self.failures_seen && self.look_for_failures()
    }

    #[cold]
    fn look_for_failures(&mut self) -> bool {
        self.failures_seen = self.announcements.failures();
        let (process, endpoints) = (self.process, self.process.endpoints());
        let ranks = (0..process.size()).filter(|&rank| process.cells()[rank].has_failed());
        let others = endpoints.all_connected().into_iter();
        let others = others.filter(|it| failure::is_tolerated() && it.state() == Liveness::Failed);
        let failed = ranks.map(|rank| endpoints.of_rank(rank)).chain(others.map(|it| it.endpoint));
        for peer in failed.filter(|&peer| peer != process.endpoint()).collect::<Vec<_>>() {
            // What it has sent is as good as any message.
            for _ in 0..MOST_LAST_READS {
                let source = self.channel.source_of(peer).filter(|_| !has_failed(peer));
                let Some(source) = source else { break };
                self.read(source, Goal::Everything);
            }
            self.learn_of_failure(peer);
        }
        true
    }

    pub(super) fn learn_of_failure(&mut self, peer: Endpoint) {
        if has_failed(peer) {
            return;
        }
        failure::strike();
        for (health, member) in health::note_failure(peer) {
            if health.lock().informers.contains(&peer) {
                self.inform_all(&health);
            }
            self.hear_of_failure_in_agreements(&health, member);
        }
        self.end_inflows_from(peer);
        self.sweep();
        if let Some(outbox) = self.outboxes.get_mut(peer) {
            outbox.dequeued += std::mem::take(&mut outbox.queue).len();
            outbox.streams.clear();
        }
    }

    pub fn revoke(&mut self, health: &Health) {
        failure::strike();
        if health.revoke() {
            self.inform_all(health);
            self.sweep();
        }
    }

    /// The collective call with this tag has met a failed process.
    pub fn break_off(&mut self, health: &Health, tag: Tag) {
        let mut members = health.lock();
        if !members.is_broken(tag) {
            members.broken[tag.0 as usize % 2] = Some(tag);
            drop(members);
            self.inform_all(health);
            self.sweep();
        }
    }

    /// Without a tag, the communicator is revoked.
    #[cold]
    pub(super) fn on_trouble(&mut self, from: Endpoint, context: Context, tag: Option<Tag>) {
        let Some(health) = health::find(context) else { return };
        failure::strike();
        let mut members = health.lock();
        let is_news = tag.map_or_else(|| health.revoke(), |tag| !members.is_broken(tag));
        if is_news {
            tag.inspect(|&tag| members.broken[tag.0 as usize % 2] = Some(tag));
            members.informers.push(from);
            drop(members);
            if has_failed(from) {
                self.inform_all(&health);
            }
            self.sweep();
        }
    }

    fn inform_all(&mut self, health: &Health) {
        let (routes, broken) = {
            let members = health.lock();
            (Vec::from_iter(members.routes().copied()), members.broken)
        };
        let tags = match health.require_unrevoked() {
            Ok(()) => broken.into_iter().filter(Option::is_some).collect(),
            Err(_) => vec![None],
        };
        let (me, endpoints) = (self.process.endpoint(), self.process.endpoints());
        let listens = |peer| peer != me && endpoints.state(peer) == Liveness::Alive;
        for route in routes.into_iter().filter(|route| listens(route.peer)) {
            for &tag in &tags {
                self.tell(route.peer, Head::Trouble { context: route.context, tag });
            }
        }
    }

    /// Why an operation under `context`, with `peer` if it has one, cannot complete.
    fn refusal(&mut self, context: Context, tag: Tag, peer: Peer) -> Option<Error> {
        let health = health::find(context);
        let peer = match peer {
            Peer::Known(peer) => Some(peer),
            Peer::Source(pattern) => health.as_ref().and_then(|it| it.lock().source(&pattern)),
        };
        let failed = peer.filter(|&peer| has_failed(peer));
        let outcome = match (health, context.plane()) {
            (Some(health), Plane::Collective) => {
                failed.inspect(|_| self.break_off(&health, tag));
                health.require_unbroken(tag)
            }
            (Some(health), _) => health.require_unrevoked(),
            (None, _) => Ok(()),
        };
        outcome.err().or(failed.map(failure_of))
    }

    #[cold]
    pub(super) fn refusal_of_send(&mut self, to: &Address) -> Option<Error> {
        let context = to.home.on(to.envelope.context.plane());
        self.refusal(context, to.envelope.tag, Peer::Known(to.peer))
    }

    /// A message that has come from a failed process can still be received.
    #[cold]
    pub(super) fn refusal_of_receive(&mut self, pattern: &Envelope) -> Option<Error> {
        match self.unexpected.peek(pattern).map(|(_, arrival)| arrival.from) {
            Some(_) => {
                self.refusal(pattern.context, pattern.tag, Peer::Known(self.process.endpoint()))
            }
            None => self.refusal(pattern.context, pattern.tag, Peer::Source(*pattern)),
        }
    }

    /// For a probe, which has no request to leave pending.
    #[inline(always)]
    pub fn require_probable(&mut self, pattern: &Envelope) -> Result<()> {
        if !has_struck() {
            return Ok(());
        }
        let held_up = |engine: &mut Engine| match engine.unexpected.peek(pattern) {
            Some(_) => None,
            None => unacknowledged(pattern).map(failure_of),
        };
        self.refusal_of_receive(pattern).or_else(|| held_up(self)).map_or(Ok(()), Err)
    }

    /// Whether it is a receive from any source, while the program has not acknowledged a failure.
    #[inline(always)]
    pub fn is_held_up(&mut self, request: Request) -> bool {
        has_struck() && self.hold_up(request).is_some()
    }

    #[cold]
    pub fn hold_up(&mut self, request: Request) -> Option<Error> {
        let Work::Posted(pattern, _) = &self.requests.get(request)?.work else { return None };
        let cause = failure_of(unacknowledged(pattern)?);
        Some(error!(ProcFailedPending, "{cause}, and could have sent to this receive"))
    }

    /// Ends all operations that are refused now.
    fn sweep(&mut self) {
        for index in 0..self.requests.entries.len() {
            let entry = &self.requests.entries[index];
            let request = entry.id;
            let refusal = match &entry.work {
                _ if entry.state != State::Active => None,
                &Work::Posted(pattern, _) => self.refusal_of_receive(&pattern),
                Work::Queued(send, _) => self.refusal_of_send(&{ send.to }),
                Work::Sending(serial) => {
                    self.refusal_of_send(&{ self.transfers.outflows[serial].send.to })
                }
                Work::None | Work::Task(..) => None,
            };
            // Finding a refusal may have begun another sweep.
            if let Some(error) = refusal.filter(|_| self.requests.is_active(request)) {
                self.refuse(request, error);
            }
        }
        self.requests.stirred = true;
        Vec::from_iter(self.handlers.values().map(Arc::clone)).iter().for_each(|it| it.give_up());
    }

    fn refuse(&mut self, request: Request, error: Error) {
        match &self.requests.entry(request).work {
            Work::Posted(pattern, _) => _ = self.posted.withdraw(pattern, &request),
            &Work::Queued(super::send::SendDescriptor { to, .. }, number) => {
                let outbox = self.outbox(to.peer);
                outbox.queue[number - outbox.dequeued] = Outgoing::Cancelled;
            }
            &Work::Sending(serial) => {
                let outflow = self.transfers.outflows.get_mut(&serial).expect("it is being sent");
                // A receiver that lives may be reading the buffer, so it has to be asked.
                if !has_failed(outflow.send.to.peer) {
                    if outflow.refusal.replace(error).is_none() {
                        self.recall(serial);
                    }
                    return;
                }
                self.transfers.outflows.remove(&serial);
            }
            Work::None | Work::Task(..) => return,
        }
        self.requests.complete(request, Status::EMPTY, Some(error));
    }
}

enum Peer {
    Known(Endpoint),
    Source(Envelope),
}

fn unacknowledged(pattern: &Envelope) -> Option<Endpoint> {
    let health =
        (pattern.source == Envelope::ANY_SOURCE).then(|| health::find(pattern.context))??;
    let members = health.lock();
    members.unacknowledged().map(|member| members.peer(member))
}
