//! The note that comes with each message under `--check`, and what its receiver makes of it.

use std::collections::VecDeque;
use std::sync::LazyLock;

use parking_lot::Mutex;
use pmrt_datatype::Buffer;
use pmrt_job::mistake::{Involved, Severity};
use pmrt_transport::Endpoint;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::clock::{Clock, Event};
use super::elements::Elements;
use super::place::{Place, here};
use super::{report, requests};
use crate::engine::Engine;
use crate::engine::wire::Serial;
use crate::envelope::{Envelope, Plane, Tag};
use crate::{Request, runtime};

/// How many wildcard receives are kept, for a message that comes later.
const MOST_REMEMBERED: usize = 64;

#[derive(Default, Serialize, Deserialize)]
struct Note {
    clock: Clock,
    /// Of a message of the program's own: where it was sent, and what it holds.
    origin: Option<(Vec<u8>, Elements)>,
    /// Whether its sender learns of the match.
    is_synchronous: bool,
}

/// A wildcard receive that has been matched.
struct Choice {
    pattern: Envelope,
    /// Its number among the receives, in the order of posting.
    posted: u64,
    matched: Event,
    from: Endpoint,
    receive: Place,
    send: Place,
}

#[derive(Default)]
struct Mail {
    /// Of the messages that have come and are not matched.
    notes: FxHashMap<(Endpoint, Serial), Note>,
    /// The receives that are posted, with their numbers.
    receives: FxHashMap<Request, (Envelope, u64)>,
    posted: u64,
    choices: VecDeque<Choice>,
    /// The receives that the user has been warned of.
    racy: FxHashSet<Place>,
}

static MAIL: LazyLock<Mutex<Mail>> = LazyLock::new(Mutex::default);

fn rank_of(endpoint: Endpoint) -> u32 {
    runtime::process().endpoints().peer(endpoint).rank
}

/// Clocks count the ranks of one job.
fn is_of_this_job(endpoint: Endpoint) -> bool {
    runtime::process().endpoints().own_rank(endpoint).is_some()
}

/// The note for a send that starts now. `data` has the datatype that the program gave.
#[cold]
pub(crate) fn write_note(
    request: Request,
    envelope: &Envelope,
    data: &Buffer,
    is_synchronous: bool,
) -> Box<[u8]> {
    let is_programs = envelope.context.plane() == Plane::PointToPoint;
    let origin = is_programs.then(|| (requests::place_of(request).0.to_vec(), Elements::of(data)));
    let note = Note { clock: Clock::now(), origin, is_synchronous };
    postcard::to_allocvec(&note).unwrap_or_default().into()
}

#[cold]
pub(crate) fn keep_note(message: (Endpoint, Serial), note: &[u8]) {
    MAIL.lock().notes.insert(message, postcard::from_bytes(note).unwrap_or_default());
}

#[cold]
pub(crate) fn drop_note(message: (Endpoint, Serial)) {
    MAIL.lock().notes.remove(&message);
}

/// A receive of the program's is about to be posted.
#[cold]
pub(crate) fn post(request: Request, pattern: Envelope) {
    let mut mail = MAIL.lock();
    mail.posted += 1;
    let number = mail.posted;
    mail.receives.insert(request, (pattern, number));
}

/// The receiver of a synchronous send has said when it matched that.
#[cold]
pub(crate) fn hear_clock(clock: &[u8]) {
    postcard::from_bytes::<Clock>(clock).unwrap_or_default().has_passed();
}

/// A message has met its receive. Returns the clock, if the sender is to hear it.
#[cold]
pub(crate) fn on_match(
    request: Request,
    envelope: &Envelope,
    message @ (from, _): (Endpoint, Serial),
) -> Option<Vec<u8>> {
    let mut mail = MAIL.lock();
    let Note { clock, origin, is_synchronous } = mail.notes.remove(&message)?;
    let posting = mail.receives.remove(&request);
    if let (Some((send, sent)), Some((receive, into))) = (origin, requests::receive_of(request)) {
        let (send, taken) = (Place(send.into()), Elements::of(&into));
        if let Some((nth, ours, theirs)) = sent.first_clash(&taken) {
            let calls = vec![
                send.involved_in(rank_of(from), &format!(" of {sent}, tag {}", envelope.tag.0)),
                receive.involved(&format!(
                    " of {taken}: element {nth} is sent as {} and received as {}",
                    ours.name(),
                    theirs.name()
                )),
            ];
            report(Severity::Fatal, "a message is received as another type than it has", calls);
        }
        if let Some((pattern, posted)) = posting.filter(|_| is_of_this_job(from)) {
            mail.look_for_race(envelope, (from, &send), &clock, posted);
            if pattern.source == Envelope::ANY_SOURCE {
                let matched = Clock::tick();
                mail.choices.truncate(MOST_REMEMBERED - 1);
                mail.choices.push_front(Choice { pattern, posted, matched, from, receive, send });
            }
        }
    }
    is_of_this_job(from).then(|| clock.has_passed())?;
    is_synchronous.then(|| postcard::to_allocvec(&Clock::now()).ok())?
}

impl Mail {
    /// Could an earlier wildcard receive have taken this message instead of the one that it took?
    fn look_for_race(
        &mut self,
        envelope: &Envelope,
        (from, send): (Endpoint, &Place),
        sent_at: &Clock,
        posted: u64,
    ) {
        let could_have = |choice: &&Choice| {
            choice.from != from
                && choice.posted < posted
                && choice.pattern.accepts(envelope)
                && !sent_at.is_after(choice.matched)
        };
        if let Some(choice) = self.choices.iter().find(could_have)
            && self.racy.insert(choice.receive.clone())
        {
            let tag = match choice.pattern.tag {
                Tag::ANY => "any tag".into(),
                Tag(tag) => format!("tag {tag}"),
            };
            let calls = vec![
                choice.receive.involved(&format!(" from any source, {tag}")),
                choice.send.involved_in(rank_of(choice.from), ", which it matched"),
                send.involved_in(rank_of(from), ", which it could have matched"),
            ];
            report(Severity::Warning, "more than one sender can match a wildcard receive", calls);
        }
    }
}

pub(super) fn report_unreceived(engine: &Engine, severity: Severity) {
    let mut seen = FxHashSet::default();
    for (envelope, arrival) in engine.unmatched_arrivals() {
        let note = arrival.serial.and_then(|it| MAIL.lock().notes.remove(&(arrival.from, it)));
        let Some((send, sent)) = note.and_then(|note| note.origin) else { continue };
        if seen.insert(send.clone()) {
            let detail =
                format!(" of {sent} to rank {}, tag {}", super::own_rank(), envelope.tag.0);
            let send: Involved = Place(send.into()).involved_in(rank_of(arrival.from), &detail);
            report(severity, "a message was never received", vec![send, here().involved("")]);
        }
    }
}
