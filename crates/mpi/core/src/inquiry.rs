//! What a blocked MPI call says when it is asked: peers, tags and communicators, in the program's terms.

mod origin;
pub mod snapshot;

pub use origin::Origin;

use crate::comm::Comm;
use crate::engine::inspect::Operation;
use crate::engine::requests::Request;
use crate::engine::send::Address;
use crate::engine::{Engine, engine};
use crate::envelope::{Context, Envelope, Partner, Plane, Tag};
use crate::group::Group;
use crate::window::Stall;
use crate::{partitioned, runtime};
use once_cell::sync::OnceCell;
use pmrt_job::ranks::RankSet;
use pmrt_job::wait_report::{Communicator, Message, Need, Party, Wait, WaitReport};
use pmrt_runtime::reporter::Reporter;
use pmrt_transport::Endpoint;
use std::sync::Arc;

/// Beyond this a list of members is of no use to a reader.
const MOST_RANGES: usize = 32;
const MOST_LOOKED_UP: usize = 4096;

/// Lists the program's communicators with their names.
pub type Lister = fn() -> Vec<(Arc<Comm>, String)>;

static LISTER: OnceCell<Lister> = OnceCell::new();

/// For the maker of handles, which alone knows what the program holds.
pub fn list_communicators_with(lister: Lister) {
    let _ = LISTER.set(lister);
}

/// The predefined communicators, and all that the program holds.
pub(crate) fn communicators() -> impl Iterator<Item = Arc<Comm>> {
    Directory::new().0.into_iter().map(|(comm, _)| comm)
}

/// What a call knows of its own wait.
#[derive(Clone, Copy)]
pub(crate) enum Subject {
    Request(Request),
    /// Some of the open requests.
    Requests,
    Probe(Envelope),
    /// A collective operation, or something in shared memory.
    Other,
}

impl Reporter for Subject {
    fn describe(&mut self, wait: &mut Wait) -> bool {
        crate::check::at_standstill();
        let directory = Directory::new();
        if !matches!(self, Subject::Probe(_)) {
            crate::check::collectives::tell_latest_call(directory.0.iter().map(|(comm, _)| comm));
        }
        let engine = engine();
        match Stall::current() {
            Some(stall) => list(wait, window_needs(&stall, &engine).into_iter()),
            None => self.list_needs(wait, &engine, &directory),
        }
        let unmatched = engine
            .unmatched()
            .filter(|(envelope, _)| envelope.context.plane() == Plane::PointToPoint);
        let message = |(envelope, bytes)| directory.arrival(&envelope, bytes);
        wait.unmatched = unmatched.take(WaitReport::LONGEST_LIST).map(message).collect();
        wait.lacks_credit = engine.lacks_credit();
        engine.has_generalized_request()
    }

    fn relieve(&mut self) {
        engine().relieve();
    }
}

impl Subject {
    fn list_needs(self, wait: &mut Wait, engine: &Engine, directory: &Directory) {
        let single = match self {
            Subject::Request(request) => engine.operation(request),
            Subject::Probe(pattern) => Some(Operation::Receive(pattern)),
            Subject::Requests | Subject::Other => None,
        };
        let tasks = engine.tasks().filter(|&task| match self {
            Subject::Request(request) => task == request,
            Subject::Requests => true,
            Subject::Probe(_) | Subject::Other => false,
        });
        list(wait, tasks.take(MOST_LOOKED_UP).filter_map(|task| directory.task(task)));
        // The messages of those operations are not the program's.
        let has_named = !wait.needs.is_empty();
        let open = engine.operations().filter(|operation| match operation.context().plane() {
            _ if single.is_some() => false,
            Plane::Collective | Plane::Aside => !has_named,
            Plane::Partitioned => false,
            _ => matches!(self, Subject::Requests),
        });
        let mut operations = single.into_iter().chain(open);
        // Finding an operation's communicator takes a search, and there may be millions.
        list(
            wait,
            operations.by_ref().take(MOST_LOOKED_UP).map(|operation| directory.need(&operation)),
        );
        wait.omitted += operations.count();
        if matches!(self, Subject::Other) {
            list(wait, directory.meetings());
        }
    }
}

fn list(wait: &mut Wait, needs: impl Iterator<Item = Need>) {
    for need in needs {
        match wait.needs.contains(&need) {
            true => {}
            false if wait.needs.len() < WaitReport::LONGEST_LIST => wait.needs.push(need),
            false => wait.omitted += 1,
        }
    }
}

fn window_needs(stall: &Stall, engine: &Engine) -> Vec<Need> {
    match stall {
        Stall::Lock(target) => vec![Need::WindowLock { target: rank_in_job(*target) }],
        Stall::Handshake(comm) => {
            let awaited = |operation| match operation {
                Operation::Receive(pattern) if same(pattern.context, comm.context()) => {
                    Some(Need::WindowEpoch {
                        peer: rank_in_job(comm.group().peers().nth(pattern.source as usize)?),
                    })
                }
                _ => None,
            };
            engine.operations().filter_map(awaited).collect()
        }
    }
}

fn is_collective(operation: &Operation) -> bool {
    matches!(operation.context().plane(), Plane::Collective | Plane::Aside)
}

struct Directory(Vec<(Arc<Comm>, String)>);

impl Directory {
    fn new() -> Directory {
        let mut known = LISTER.get().map(|lister| lister()).unwrap_or_default();
        for (comm, name) in [
            (runtime::world(), "MPI_COMM_WORLD"),
            (runtime::alone(), "MPI_COMM_SELF"),
            (runtime::farewell(), "MPI_COMM_WORLD"),
        ] {
            if !known.iter().any(|(listed, _)| Arc::ptr_eq(listed, comm)) {
                known.push((comm.clone(), name.into()));
            }
        }
        Directory(known)
    }

    fn need(&self, operation: &Operation) -> Need {
        let need = match *operation {
            Operation::Receive(pattern) => {
                let Message { party, comm, .. } = self.arrival(&pattern, 0);
                let from = (pattern.source != Envelope::ANY_SOURCE).then_some(party);
                Need::Receive {
                    from,
                    tag: (pattern.tag != Tag::ANY).then_some(pattern.tag.0),
                    comm,
                }
            }
            Operation::Send(to, bytes) => Need::Send(self.departure(&to, bytes)),
        };
        match need {
            Need::Receive { comm, .. } | Need::Send(Message { comm, .. })
                if is_collective(operation) =>
            {
                Need::Collective { comm }
            }
            need => need,
        }
    }

    /// A non-blocking or persistent collective, or a partitioned request.
    fn task(&self, request: Request) -> Option<Need> {
        let message = |context, rank: u32, tag, bytes| {
            self.arrival(&Envelope { context, source: rank, tag }, bytes)
        };
        if let Some(outline) = partitioned::outline(request) {
            let Partner::Rank(rank) = outline.partner else { return None };
            let missing = outline.missing.iter().map(|&partition| partition as u32);
            return Some(Need::Partitioned {
                message: message(outline.comm.context(), rank, outline.tag, outline.bytes),
                sends: outline.sends,
                missing: missing.take(MOST_LOOKED_UP).collect(),
            });
        }
        let Origin { call, context, root, bytes } = Origin::of(request)?;
        let Message { party, comm, .. } = message(context, root.unwrap_or(0) as u32, Tag::ANY, 0);
        Some(Need::Started { call: call.into(), root: root.map(|_| party), bytes, comm })
    }

    /// The collective operations that wait on a board, and so have no request.
    fn meetings(&self) -> impl Iterator<Item = Need> {
        let meeting =
            self.0.iter().filter(|(comm, _)| comm.board().is_some_and(|board| board.is_meeting()));
        meeting.map(|entry| Need::Collective { comm: communicator(entry) })
    }

    fn arrival(&self, envelope: &Envelope, bytes: usize) -> Message {
        let entry = self.0.iter().find(|(comm, _)| same(comm.context(), envelope.context));
        let group = entry
            .map(|(comm, _)| partners(comm))
            .filter(|group| (envelope.source as usize) < group.size());
        let in_job = group.and_then(|group| number(group.peer(envelope.source as usize)));
        let party = Party { in_job, in_comm: Some(envelope.source) };
        Message {
            party,
            tag: envelope.tag.0,
            bytes,
            comm: entry.map(communicator).unwrap_or_default(),
        }
    }

    fn departure(&self, to: &Address, bytes: usize) -> Message {
        let peer = to.peer;
        let found = self.0.iter().find_map(|entry @ (comm, _)| {
            let rank = partners(comm).rank_of(peer)?;
            same(context_of(comm, rank), to.envelope.context).then_some((entry, rank as u32))
        });
        let party = Party { in_job: number(peer), in_comm: found.map(|(_, rank)| rank) };
        let comm = found.map(|(entry, _)| communicator(entry)).unwrap_or_default();
        Message { party, tag: to.envelope.tag.0, bytes, comm }
    }
}

fn communicator((comm, name): &(Arc<Comm>, String)) -> Communicator {
    let remote = comm.remote_group().into_iter().flat_map(Group::peers);
    let members: Option<RankSet> = comm.group().peers().chain(remote).map(number).collect();
    Communicator {
        identity: Some((rank_in_job(partners(comm).peer(0)), context_of(comm, 0).0)),
        name: name.clone(),
        members: members.filter(|members| members.ranges() <= MOST_RANGES).unwrap_or_default(),
    }
}

/// How a report names a process. One of another job has a number only if both jobs are being asked.
fn number(endpoint: Endpoint) -> Option<u32> {
    let endpoints = runtime::process().endpoints();
    let first = endpoints.with_cell(endpoint, |block, _| block.family().first_number()).flatten();
    Some(first.or(endpoints.own_rank(endpoint).map(|_| 0))? + endpoints.peer(endpoint).rank)
}

fn rank_in_job(endpoint: Endpoint) -> u32 {
    number(endpoint).unwrap_or_else(|| runtime::process().endpoints().peer(endpoint).rank)
}

/// The group whose ranks a send or receive names.
fn partners(comm: &Comm) -> &Group {
    comm.remote_group().unwrap_or(comm.group())
}

fn context_of(comm: &Comm, partner: usize) -> Context {
    comm.address(Plane::PointToPoint, partner, Tag::ANY).envelope.context
}

fn same(one: Context, other: Context) -> bool {
    one.on(Plane::PointToPoint) == other.on(Plane::PointToPoint)
}
