//! The ranks for which a call may have had to wait.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::sync::Arc;

use pmrt_period::Nature;

use super::memo::Memo;
use super::transfer::{Reader, Transfer};
use super::{Handle, Mpi};
use crate::entry::Frame;
use crate::function::{Function, Peer, Requests, Role, Scope};
use crate::record::{Call, spread};

/// A call that waits for more requests may wait for anyone.
const MOST_REQUESTS: usize = 64;
const SLOT_BITS: u32 = 10;
/// So may a collective on a larger communicator.
const LARGEST_GROUP: usize = 1024;

/// World ranks in order, or `None` for anyone.
pub type Partners = Option<Arc<[u32]>>;
pub type RequestRoom = MaybeUninit<[Handle; MOST_REQUESTS]>;

#[derive(Clone, Copy, Default)]
enum Partner {
    #[default]
    Nobody,
    Rank(u32),
    Anyone,
}

#[derive(Clone, Copy, Default)]
struct Posted {
    request: Handle,
    partner: Partner,
    bytes: u64,
}

pub struct Partnerships {
    /// The latest requests. A newer one takes an older one's slot.
    posted: Box<[Posted; 1 << SLOT_BITS]>,
    groups: Memo<Partners>,
}

impl Default for Partnerships {
    fn default() -> Partnerships {
        Partnerships {
            posted: Box::new([Posted::default(); 1 << SLOT_BITS]),
            groups: Memo::default(),
        }
    }
}

impl Mpi {
    /// Copies the requests that a call is about to wait for or test, since it will overwrite them.
    #[inline]
    pub fn awaited<'a>(
        &self,
        function: &Function,
        frame: &Frame,
        room: &'a mut RequestRoom,
    ) -> &'a [Handle] {
        let (array, count) = match function.requests {
            Requests::AwaitsOne => (frame.word(0), 1),
            Requests::AwaitsSome => (frame.word(1), frame.int(0).max(0) as usize),
            Requests::None | Requests::Posts => return &[],
        };
        let (count, room) = (count.min(MOST_REQUESTS), room.as_mut_ptr().cast::<Handle>());
        // SAFETY: the MPI is about to read as many itself, and they fit in the room.
        unsafe {
            let count = if array == 0 { 0 } else { count };
            (0..count).for_each(|at| room.add(at).write(self.handle_at(array, at)));
            std::slice::from_raw_parts(room, count)
        }
    }
}

impl Partnerships {
    /// After a call that has made a request.
    #[inline]
    pub fn post(
        &mut self,
        mpi: &Mpi,
        reader: &mut Reader,
        function: &Function,
        frame: &Frame,
        transfer: Transfer,
    ) {
        // SAFETY: the call has just written a request there.
        let request = unsafe { mpi.handle_at(frame.word(function.arity - 1), 0) };
        let partner = match (transfer.receiver, function.peer) {
            (Some(rank), _) => Partner::Rank(rank),
            (_, Peer::To(_) | Peer::From(_)) => {
                partner(mpi, reader, function, frame, transfer.peer)
            }
            _ if is_solitary(function) => Partner::Nobody,
            _ => Partner::Anyone,
        };
        self.posted[spread(request, SLOT_BITS)] =
            Posted { request, partner, bytes: transfer.bytes };
    }

    /// Those of a call that has moved `bytes`, and the mean size of its messages if it has any.
    pub fn of(
        &mut self,
        mpi: &Mpi,
        reader: &mut Reader,
        call: &Call,
        bytes: u64,
    ) -> (Partners, Option<u64>) {
        let Call { function, frame, .. } = *call;
        let bytes = Some(bytes).filter(|_| function.data.is_some() || function.role == Role::Start);
        let is_local = matches!(function.role, Role::Start | Role::StartAll | Role::FreeRequest);
        let partners = match (function.requests, function.peer, function.scope) {
            (Requests::AwaitsOne | Requests::AwaitsSome, ..) => {
                return self.of_requests(call.requests);
            }
            (Requests::Posts, ..) => listed([]),
            _ if is_local || is_solitary(function) || !call.succeeded => listed([]),
            (_, Peer::To(place) | Peer::From(place), _) => {
                let peers =
                    [place].into_iter().chain(function.source).map(|place| frame.int(place));
                listed(peers.map(|peer| partner(mpi, reader, function, frame, peer)))
            }
            (.., Scope::Comm(place)) if function.role != Role::FreePeers => {
                let comm = mpi.handle(frame.word(place));
                self.groups.get(comm, 0, || members(mpi, comm))
            }
            _ => None,
        };
        (partners, bytes)
    }

    fn of_requests(&self, requests: &[Handle]) -> (Partners, Option<u64>) {
        let find = |&request: &Handle| {
            Some(self.posted[spread(request, SLOT_BITS)]).filter(|posted| posted.request == request)
        };
        let known: Vec<_> = requests.iter().filter_map(find).collect();
        let bytes = known.iter().map(|posted| posted.bytes).fold(0, u64::saturating_add);
        let is_whole = !known.is_empty() && requests.len() < MOST_REQUESTS;
        let partners = listed(known.iter().map(|posted| posted.partner)).filter(|_| is_whole);
        (partners, bytes.checked_div(known.len() as u64))
    }
}

/// It reads or writes a file for this process alone.
fn is_solitary(function: &Function) -> bool {
    function.nature == Nature::File
        && function.data.is_some()
        && !["_all", "_ordered"].iter().any(|part| function.name.contains(part))
}

#[inline]
fn partner(
    mpi: &Mpi,
    reader: &mut Reader,
    function: &Function,
    frame: &Frame,
    peer: c_int,
) -> Partner {
    match reader.world_rank(mpi, function, frame, peer) {
        Some(rank) => Partner::Rank(rank),
        None if peer >= 0 || peer == mpi.abi.proc_null => Partner::Nobody,
        None => Partner::Anyone,
    }
}

fn listed(partners: impl IntoIterator<Item = Partner>) -> Partners {
    let mut ranks = Vec::new();
    for partner in partners {
        match partner {
            Partner::Nobody => {}
            Partner::Rank(rank) => ranks.push(rank),
            Partner::Anyone => return None,
        }
    }
    ranks.sort_unstable();
    ranks.dedup();
    Some(ranks.into())
}

fn members(mpi: &Mpi, comm: Handle) -> Partners {
    let size = mpi.peers(comm);
    if size > LARGEST_GROUP || size == mpi.size(mpi.abi.world) {
        return None;
    }
    let ranks = mpi.world_ranks(comm, false, &Vec::from_iter(0..size as c_int));
    listed(ranks.into_iter().map(|rank| rank.try_into().map_or(Partner::Nobody, Partner::Rank)))
}
