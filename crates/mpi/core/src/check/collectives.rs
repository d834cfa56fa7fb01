//! Whether ranks agree on their collective calls.
//!
//! A rank writes each call's [`Signature`] in its journal, and sends it with each of the call's
//! messages. Whoever has both compares them: when the message comes, or else when the call does.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use pmrt_collective::Link;
use pmrt_datatype::Buffer;
use pmrt_job::journal::Call;
use pmrt_job::mistake::{Involved, Mistake, Place, Severity};
use pmrt_transport::{Endpoint, State};

use super::elements::{Digest, Elements};
use super::signature::{Difference, Signature};
use super::{is_on, own_rank, report};
use crate::collective::{Blocks, Collective, Plain, Rooted, buffer_of};
use crate::engine::wire::Head;
use crate::engine::{Engine, engine};
use crate::envelope::{Context, Envelope, Plane, Tag};
use crate::link::CommLink;
use crate::{Comm, Result, runtime};

const SHORT: &str = "a collective call delivers less than a rank expects";

#[inline(always)]
pub(crate) fn record(context: Context, tag: Tag, signature: Signature, site: usize) {
    let context = context.on(Plane::Collective).0;
    let call = Call { context, tag: tag.0, signature: signature.0, site: site as u64 };
    runtime::process().journal().record(call);
}

fn involved(rank: u32, tag: Tag, signature: Signature, detail: &str) -> Involved {
    let place = Place::Recorded { tag: tag.0, signature: signature.0 };
    Involved { rank, what: format!("{signature}{detail}"), place }
}

/// Another job's journal is out of the launcher's reach.
fn theirs(from: Endpoint, tag: Tag, signature: Signature, detail: &str) -> Involved {
    let endpoints = runtime::process().endpoints();
    let call = involved(endpoints.peer(from).rank, tag, signature, detail);
    match endpoints.own_rank(from) {
        Some(_) => call,
        None => Involved {
            what: format!("{} (in a connected job)", call.what),
            place: Place::Known(Default::default()),
            ..call
        },
    }
}

/// A warning for the whole job or, under `--check`, an error.
fn warn_once(has_warned: &AtomicBool, severity: Severity, headline: &str, calls: Vec<Involved>) {
    if !has_warned.swap(true, Ordering::Relaxed) {
        let severity = if is_on() { severity } else { Severity::Warning };
        let mistake = Mistake { severity, headline: headline.into(), is_said_once: true, calls };
        pmrt_runtime::mistakes::report(runtime::process(), mistake);
    }
}

impl Engine {
    /// A message of a collective call is here.
    #[inline(always)]
    pub(crate) fn compare_calls(&self, from: Endpoint, envelope: &Envelope, theirs: Signature) {
        if theirs != Signature::NONE
            && let Some(mine) = self.process.journal().signature(envelope.context.0, envelope.tag.0)
            && mine != theirs.0
        {
            judge(from, envelope.tag, Signature(mine), theirs);
        }
    }
}

#[cold]
pub(crate) fn judge(from: Endpoint, tag: Tag, mine: Signature, other: Signature) {
    static HAS_WARNED: AtomicBool = AtomicBool::new(false);
    let Some(difference) = mine.difference(other, is_on()) else { return };
    let calls = vec![theirs(from, tag, other, ""), involved(own_rank(), tag, mine, "")];
    let headline = match difference {
        Difference::Kind => "ranks are in different collective calls",
        Difference::Root => "ranks disagree on the root of a collective call",
        Difference::Operator => "ranks disagree on the operator of a reduction",
        Difference::Count => "ranks disagree on the count of a reduction",
        Difference::Element => "ranks disagree on the element type of a reduction",
        Difference::MovedElement => {
            let headline = "ranks disagree on the datatype of a collective call";
            return warn_once(&HAS_WARNED, Severity::Fatal, headline, calls);
        }
    };
    report(Severity::Fatal, headline, calls);
}

static HAS_WARNED_OF_SHORT: AtomicBool = AtomicBool::new(false);

/// A message of `len` bytes has come for a receive of more.
#[cold]
pub(crate) fn fell_short(from: Endpoint, envelope: &Envelope, other: Signature, lens: [usize; 2]) {
    let mine = runtime::process().journal().signature(envelope.context.0, envelope.tag.0);
    let Some(mine) = mine.map(Signature).filter(|_| other.fills_its_buffers()) else { return };
    if !HAS_WARNED_OF_SHORT.load(Ordering::Relaxed) {
        let calls = vec![
            theirs(from, envelope.tag, other, &format!(", sends {} bytes", lens[0])),
            involved(own_rank(), envelope.tag, mine, &format!(", expects {} bytes", lens[1])),
        ];
        warn_once(&HAS_WARNED_OF_SHORT, Severity::Fatal, SHORT, calls);
    }
}

/// What no receive of this call would notice: the messages that have come for a rank that only sends,
/// and the block that a rank gives itself.
#[inline(always)]
pub(crate) fn on_entry(collective: &Collective, comm: &Comm, tag: Tag, signature: Signature) {
    let rank = comm.rank();
    let (only_sends, own_block) = match collective {
        _ if comm.is_inter() => return,
        Collective::Broadcast { root, .. } => (root.is_none(), None),
        Collective::Reduce { root, .. } => (root.is_some(), None),
        Collective::Gather { part: Rooted::Leaf { .. }, .. } => (true, None),
        Collective::Gather { part: Rooted::Root { all, own: Some(own) }, .. }
        | Collective::Allgather { own: Some(own), all } => {
            (false, Some([own.len(), all.block_len(rank)]))
        }
        Collective::Scatter { part: Rooted::Root { all, own }, .. } => {
            (true, own.as_ref().map(|own| [all.block_len(rank), own.len()]))
        }
        _ => return,
    };
    if only_sends {
        let context = comm.context().on(Plane::Collective);
        engine().compare_early(&Envelope { context, source: Envelope::ANY_SOURCE, tag });
    }
    if let Some(lens @ [sent, room]) = own_block
        && sent < room
    {
        own_block_fell_short(tag, signature, lens);
    }
}

#[cold]
fn own_block_fell_short(tag: Tag, signature: Signature, [sent, room]: [usize; 2]) {
    if !HAS_WARNED_OF_SHORT.load(Ordering::Relaxed) {
        let detail = format!(", sends itself {sent} bytes and expects {room}");
        let calls = vec![involved(own_rank(), tag, signature, &detail)];
        warn_once(&HAS_WARNED_OF_SHORT, Severity::Fatal, SHORT, calls);
    }
}

/// Ranks that disagree may each wait for the other, with no message between them. So one that is
/// blocked tells its neighbours in the communicator, once, which call it has made last.
pub(crate) fn tell_latest_call<'a>(mut comms: impl Iterator<Item = &'a Arc<Comm>>) {
    static TOLD: AtomicU64 = AtomicU64::new(0);
    let process = runtime::process();
    let Call { context, tag, signature, .. } = process.journal().latest();
    let is_its = |comm: &&Arc<Comm>| comm.context().on(Plane::Collective).0 == context;
    let Some(comm) = comms.find(is_its).filter(|comm| !comm.is_inter()) else { return };
    let key = context << 32 | u64::from(tag);
    if TOLD.swap(key, Ordering::Relaxed) != key {
        for distance in [1, comm.size() - 1] {
            let to =
                comm.address(Plane::Collective, (comm.rank() + distance) % comm.size(), Tag(tag));
            if to.peer != process.endpoint() && process.endpoints().state(to.peer) == State::Alive {
                let (envelope, signature) = (to.envelope, Signature(signature));
                engine().tell(to.peer, Head::Call { envelope, signature });
            }
        }
    }
}

/// `absent` has made its last call on a communicator without joining one that another rank has made.
#[cold]
pub(crate) fn unjoined((from, tag, signature): (Endpoint, Tag, Signature), absent: Endpoint) {
    warn_of_unjoined(Severity::Error, theirs(from, tag, signature, ""), absent);
}

fn warn_of_unjoined(severity: Severity, call: Involved, absent: Endpoint) {
    static HAS_WARNED: AtomicBool = AtomicBool::new(false);
    let process = runtime::process();
    let absentee = match absent == process.endpoint() {
        true => super::place::here().involved(", without having joined it"),
        false => Involved {
            rank: process.endpoints().peer(absent).rank,
            what: "done with the communicator, without having joined it".into(),
            place: Place::Known(Default::default()),
        },
    };
    let headline = "some ranks never joined a collective call";
    warn_once(&HAS_WARNED, severity, headline, vec![call, absentee]);
}

pub(super) fn report_unjoined(engine: &Engine, severity: Severity) {
    let signed = engine.unmatched_arrivals().filter(|(_, it)| it.signature != Signature::NONE);
    let Some((envelope, arrival)) = signed.min_by_key(|(envelope, _)| envelope.tag.0) else {
        return;
    };
    if crate::failure::has_struck() {
        return;
    }
    engine.compare_calls(arrival.from, envelope, arrival.signature);
    // A rank that has made the call has taken less than was sent, as the standard may allow.
    if engine.process.journal().signature(envelope.context.0, envelope.tag.0).is_none() {
        let call = theirs(arrival.from, envelope.tag, arrival.signature, "");
        warn_of_unjoined(severity, call, engine.process.endpoint());
        if runtime::world().spans_hosts() {
            // The other rank's host has to find it alive.
            std::thread::sleep(std::time::Duration::from_millis(200));
        }
    }
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Promise {
    signature: u64,
    sent: Digest,
}

// SAFETY: integers without padding.
unsafe impl Plain for Promise {}

/// Under `--check`, before the call itself: each rank tells each other what it will send there.
pub(crate) async fn compare_data<C>(collective: &Collective, link: &CommLink<C>) -> Result<()>
where
    C: std::ops::Deref<Target = Comm>,
{
    // These make all ranks wait, and their signatures say all.
    if matches!(collective, Collective::Barrier | Collective::Allreduce(_)) {
        return Ok(());
    }
    let (rank, size, signature) = (link.rank(), link.size(), link.signature().0);
    let digest = |data: Option<Buffer>| data.map(|it| Digest::of(&Elements::of(&it), it.len()));
    let sent_to = |to| digest(sent(collective, rank, to)).unwrap_or(Digest::ABSENT);
    let mut outgoing: Vec<_> =
        (0..size).map(|to| Promise { signature, sent: sent_to(to) }).collect();
    let mut incoming = vec![Promise::default(); size];
    // SAFETY: both vectors are left alone until the operation is over.
    let both = unsafe { [buffer_of(&mut outgoing), buffer_of(&mut incoming)] };
    let [ours, others] = both.map(|all| Blocks::Even { all, count: size_of::<Promise>() });
    pmrt_collective::alltoall(link, Some(&ours), &others).await?;
    for (from, Promise { signature, sent }) in incoming.iter().enumerate() {
        if let Some(expected) = digest(expected(collective, rank, from))
            && !sent.matches(&expected)
        {
            let (tag, sender) = (link.tag(), link.comm().group().peer(from));
            let (sends, expects) = (format!(", sends {sent}"), format!(", expects {expected}"));
            let calls = vec![
                theirs(sender, tag, Signature(*signature), &sends),
                involved(own_rank(), tag, link.signature(), &expects),
            ];
            report(Severity::Fatal, "ranks disagree on the data of a collective call", calls);
        }
    }
    Ok(())
}

/// What `rank` contributes for `to`, if that can be told.
fn sent(collective: &Collective, rank: usize, to: usize) -> Option<Buffer> {
    match collective {
        Collective::Broadcast { data, root: None } => Some(data.clone()),
        Collective::Gather { part: Rooted::Leaf { own, .. }, .. } => Some(own.clone()),
        Collective::Gather { part: Rooted::Root { own, .. }, .. } => own.clone(),
        Collective::Scatter { part: Rooted::Root { all, .. }, .. } => Some(all.block(to)),
        Collective::Allgather { own, all } => own.clone().or_else(|| Some(all.block(rank))),
        Collective::Alltoall { outgoing, incoming } => {
            Some(outgoing.as_ref().unwrap_or(incoming).block(to))
        }
        Collective::ReduceScatter { operands, counts } => {
            Some(operands.mine.elements(0, counts[to]))
        }
        _ => collective.operands().map(|operands| operands.mine.clone()),
    }
}

/// What `rank` expects of `from`.
fn expected(collective: &Collective, rank: usize, from: usize) -> Option<Buffer> {
    match collective {
        Collective::Broadcast { data, .. } => Some(data.clone()),
        Collective::Scatter { part: Rooted::Leaf { own, .. }, .. } => Some(own.clone()),
        Collective::Scatter { part: Rooted::Root { own, .. }, .. } => own.clone(),
        Collective::Gather { part: Rooted::Root { all, .. }, .. }
        | Collective::Allgather { all, .. }
        | Collective::Alltoall { incoming: all, .. } => Some(all.block(from)),
        Collective::Gather { .. } => None,
        _ => sent(collective, from, rank),
    }
}

/// The buffers that a call only reads, and those that it writes.
pub(crate) fn buffers(collective: &Collective) -> [Vec<Buffer>; 2] {
    let all = Blocks::buffers;
    let one = |data: &Buffer| vec![data.clone()];
    let maybe = |data: &Option<Buffer>| Vec::from_iter(data.clone());
    match collective {
        Collective::Broadcast { data, root: None }
        | Collective::Gather { part: Rooted::Leaf { own: data, .. }, .. } => [one(data), vec![]],
        Collective::Broadcast { data, .. }
        | Collective::Scatter { part: Rooted::Leaf { own: data, .. }, .. } => [vec![], one(data)],
        Collective::Gather { part: Rooted::Root { all: blocks, own }, .. }
        | Collective::Allgather { own, all: blocks } => [maybe(own), all(blocks)],
        Collective::Scatter { part: Rooted::Root { all: blocks, own }, .. } => {
            [all(blocks), maybe(own)]
        }
        Collective::Alltoall { outgoing, incoming } => {
            [outgoing.as_ref().map(all).unwrap_or_default(), all(incoming)]
        }
        Collective::Neighbours { outgoing, incoming, .. } => [all(outgoing), all(incoming)],
        _ => match collective.operands() {
            Some(it) if it.mine.base() == it.out.base() => [vec![], one(&it.mine)],
            Some(it) => [one(&it.mine), one(&it.out)],
            None => Default::default(),
        },
    }
}

/// For a library that makes the calls on the program's behalf: the latest was made from `site`.
pub fn latest_was_made_from(site: usize) {
    if let Some(process) = pmrt_runtime::Process::get().filter(|_| !Engine::admits_threads()) {
        let journal = process.journal();
        journal.record(Call { site: site as u64, ..journal.latest() });
    }
}
