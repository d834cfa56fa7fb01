//! Drives the [agreements](crate::failure::agreement) of all communicators.
//!
//! They are the engine's work and not a call's, since a rank has to answer long after its call.

use std::sync::{Arc, OnceLock};

use pmrt_transport::Endpoint;

use super::Engine;
use super::requests::Request;
use super::wire::Head;
use crate::envelope::{Envelope, Status, Tag};
use crate::failure::agreement::{Agreement, Decision, Outbox};
use crate::failure::health::{self, Health, Instance};
use crate::{Comm, Result};

/// It fits a frame of any channel.
const LONGEST_PART: usize = 8 << 10;
/// How many of a communicator's decisions are kept for the members that have missed them.
const DECISIONS_KEPT: u32 = 16;

impl Engine {
    /// The request completes when the decision is there.
    pub fn begin_agreement(
        &mut self,
        comm: &Comm,
        mine: Vec<u8>,
    ) -> Result<(Request, Arc<OnceLock<Decision>>)> {
        let (request, decision) = (self.requests.open(0)?, Arc::new(OnceLock::new()));
        let (mut members, mut out) = (comm.health().lock(), Outbox::new());
        if members.routes().any(|route| route.is_remote) {
            self.requests.mark_remote(request);
        }
        let number = members.agreements_begun;
        members.agreements_begun = number.wrapping_add(1);
        members.agreements.retain(|&old, instance| {
            let is_decided = matches!(instance, Instance::Begun(_, None));
            !is_decided || number.wrapping_sub(old) < DECISIONS_KEPT
        });
        let mut failed = vec![false; members.routes().count()];
        members.failed.iter().for_each(|&member| failed[member] = true);
        let mut agreement = Agreement::new(members.me, mine, failed, &mut out);
        if let Some(Instance::Early(heard)) = members.agreements.remove(&number) {
            heard.into_iter().for_each(|(from, message)| agreement.hear(from, message, &mut out));
        }
        let instance = Instance::Begun(agreement, Some((request, decision.clone())));
        members.agreements.insert(number, instance);
        drop(members);
        self.carry_out(comm.health(), number, out);
        Ok((request, decision))
    }

    /// The envelope has the sender's number as a member, and that of the agreement.
    #[cold]
    pub(super) fn on_agreement(
        &mut self,
        from: Endpoint,
        envelope: Envelope,
        is_last: bool,
        part: &[u8],
    ) {
        self.parts.entry(from).or_default().extend(part);
        let Some(bytes) = is_last.then(|| self.parts.remove(&from)).flatten() else { return };
        let (Some(health), Ok(message)) =
            (health::find(envelope.context), postcard::from_bytes(&bytes))
        else {
            return;
        };
        let (member, number, mut out) = (envelope.source as usize, envelope.tag.0, Outbox::new());
        let mut members = health.lock();
        let is_to_come = number.wrapping_sub(members.agreements_begun) < u32::MAX / 2;
        match members.agreements.get_mut(&number) {
            Some(Instance::Begun(agreement, _)) => agreement.hear(member, message, &mut out),
            Some(Instance::Early(heard)) => heard.push((member, message)),
            None if is_to_come => {
                members.agreements.insert(number, Instance::Early(vec![(member, message)]));
            }
            None => {}
        }
        drop(members);
        self.carry_out(&health, number, out);
    }

    pub(super) fn hear_of_failure_in_agreements(&mut self, health: &Health, member: usize) {
        let hear = |(&number, instance): (&u32, &mut Instance)| {
            let (Instance::Begun(agreement, _), mut out) = (instance, Outbox::new()) else {
                return None;
            };
            agreement.hear_of_failure(member, &mut out);
            Some((number, out))
        };
        let all: Vec<_> = health.lock().agreements.iter_mut().filter_map(hear).collect();
        all.into_iter().for_each(|(number, out)| self.carry_out(health, number, out));
    }

    /// Sends what an agreement has to say, and completes its request if it has just decided.
    fn carry_out(&mut self, health: &Health, number: u32, out: Outbox) {
        for (receivers, message) in out.into_iter().filter(|(receivers, _)| !receivers.is_empty()) {
            let bytes = postcard::to_allocvec(&message).unwrap_or_default();
            for member in receivers {
                let (route, me) = {
                    let members = health.lock();
                    (members.route(member), members.me as u32)
                };
                let envelope = Envelope { context: route.context, source: me, tag: Tag(number) };
                for (nth, part) in bytes.chunks(LONGEST_PART).enumerate() {
                    let is_last = (nth + 1) * LONGEST_PART >= bytes.len();
                    let head = Head::Agreement { envelope, is_last };
                    self.post(route.peer, head, part.len(), &mut |room| room.copy_from_slice(part));
                }
            }
        }
        let mut members = health.lock();
        if let Some(Instance::Begun(agreement, caller)) = members.agreements.get_mut(&number)
            && let Some(decision) = agreement.decision().cloned()
            && let Some((request, place)) = caller.take()
        {
            let absent = (0..decision.len()).filter(|&member| decision[member].is_none());
            let failed: Vec<_> = absent.map(|member| members.peer(member)).collect();
            drop(members);
            // The caller may ask at once who has failed, before the launcher's word is here.
            failed.into_iter().for_each(|peer| self.learn_of_failure(peer));
            let _ = place.set(decision);
            self.requests.complete(request, Status::EMPTY, None);
        }
    }
}
