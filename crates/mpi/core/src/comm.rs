//! Communicators.
//!
//! Each member chooses for itself the context under which it receives, and a sender uses its
//! receiver's. Making a communicator thus takes one exchange of [`Binding`]s and no agreement, whatever
//! other threads are making meanwhile.

use crate::board::{Board, Lease};
use crate::check::{self, signature::Signature};
use crate::engine::receive::Selector;
use crate::engine::send::Address;
use crate::envelope::{Context, Envelope, Partner, Plane, Tag};
use crate::failure::health::{Health, Registration, Side};
use crate::group::Group;
use crate::link::CommLink;
use crate::runtime;
use crate::topology::Topology;
use pmrt_collective::{Hosts, Merging};
use pmrt_transport::Endpoint;
use pmrt_transport::connected::Tie;
use std::ops::Deref;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

/// What the other members need to know of one member of a new communicator. It is plain data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[repr(C)]
pub struct Binding {
    context: u64,
    board: u64,
}

/// This process's binding in a communicator that is being made.
pub struct Reservation {
    context: Context,
    lease: Option<Lease>,
    registration: Registration,
}

impl Reservation {
    pub fn new() -> Reservation {
        // The checker follows messages, and a board would hide some.
        let lease = (!check::is_on()).then(Lease::take).flatten();
        Reservation { lease, ..Reservation::without_board() }
    }

    pub fn without_board() -> Reservation {
        Reservation::with(Arc::default())
    }

    /// For an intercommunicator that will have this one's communicator behind it.
    pub fn twin(&self) -> Reservation {
        Reservation::with(self.registration.1.clone())
    }

    fn with(health: Arc<Health>) -> Reservation {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let context = Context(NEXT.fetch_add(Context::PLANES, Ordering::Relaxed));
        Reservation { context, lease: None, registration: Registration::new(context, health) }
    }

    pub fn binding(&self) -> Binding {
        Binding { context: self.context.0, board: self.lease.as_ref().map_or(0, Lease::to_bits) }
    }
}

impl Default for Reservation {
    fn default() -> Reservation {
        Reservation::new()
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Route {
    pub peer: Endpoint,
    pub is_remote: bool,
    pub context: Context,
}

pub struct Comm {
    group: Group,
    rank: usize,
    context: Context,
    /// To the members that can be addressed: the remote group, if there is one.
    routes: Arc<[Route]>,
    /// Whether any of those is on another host.
    spans_hosts: bool,
    hosts: OnceLock<Option<Hosts>>,
    merging: [Merging; 2],
    is_crowded: bool,
    /// To those of them that belong to other jobs.
    ties: Box<[Tie]>,
    inter: Option<Inter>,
    /// Collective operations so far. Users call them one at a time.
    /// Blocking ones count apart from the others. As on other MPIs, a program then works even if its
    /// ranks start one of each kind in different orders.
    sequences: [AtomicU32; 2],
    owner: AtomicU64,
    board: Option<Board>,
    topology: Option<Arc<Topology>>,
    registration: Registration,
}

struct Inter {
    remote: Group,
    local: Arc<Comm>,
}

impl Comm {
    /// An intracommunicator of `group`, which holds this process, from its members' bindings in order.
    pub fn new(group: Group, mine: Reservation, bindings: &[Binding]) -> Comm {
        let mut comm =
            Comm::addressing(group.clone(), &group, mine.registration, mine.context, bindings);
        comm.health().settle(vec![comm.side(&group, true)], comm.rank);
        let boards = bindings.iter().map(|binding| binding.board);
        comm.board =
            mine.lease.and_then(|lease| Board::new(lease, &comm, group.peers().zip(boards)));
        comm
    }

    /// An intercommunicator, from the bindings of the remote group. `local` is an intracommunicator of
    /// this side that serves no other purpose.
    pub fn new_inter(
        local: Arc<Comm>,
        remote: Group,
        mine: Reservation,
        remote_bindings: &[Binding],
    ) -> Comm {
        let mut comm = Comm::addressing(
            local.group.clone(),
            &remote,
            mine.registration,
            mine.context,
            remote_bindings,
        );
        comm.health()
            .settle(vec![local.side(&local.group, true), comm.side(&remote, false)], comm.rank);
        comm.inter = Some(Inter { remote, local });
        comm
    }

    pub fn with_topology(self, topology: Topology) -> Comm {
        Comm { topology: Some(Arc::new(topology)), ..self }
    }

    pub fn with_topology_of(self, other: &Comm) -> Comm {
        Comm { topology: other.topology.clone(), ..self }
    }

    pub fn topology(&self) -> Option<&Topology> {
        self.topology.as_deref()
    }

    /// The local group.
    pub fn group(&self) -> &Group {
        &self.group
    }

    #[inline]
    pub fn rank(&self) -> usize {
        self.rank
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.group.size()
    }

    /// How many ranks can be addressed: the size of the remote group, if there is one.
    #[inline]
    pub fn partners(&self) -> usize {
        self.routes.len()
    }

    #[inline]
    pub fn is_inter(&self) -> bool {
        self.inter.is_some()
    }

    pub fn remote_group(&self) -> Option<&Group> {
        self.inter.as_ref().map(|inter| &inter.remote)
    }

    /// For an intercommunicator, the private intracommunicator of this side.
    pub fn local(&self) -> Option<&Arc<Comm>> {
        self.inter.as_ref().map(|inter| &inter.local)
    }

    /// Whether a rank that can be addressed shares no memory with this process.
    #[inline]
    pub fn spans_hosts(&self) -> bool {
        self.spans_hosts
    }

    /// Whether some host has more of the members than CPUs. All agree on it.
    #[inline]
    pub fn is_crowded(&self) -> bool {
        self.is_crowded
    }

    pub(crate) fn ties(&self) -> &[Tie] {
        &self.ties
    }

    /// Which members share a host, where that matters to a collective: see [`Hosts::new`].
    #[inline]
    pub fn hosts(&self) -> Option<&Hosts> {
        let find = || Hosts::new(&runtime::process().endpoints().first_on_host(self.group.peers()));
        (self.spans_hosts && !self.is_inter()).then(|| self.hosts.get_or_init(find))?.as_ref()
    }

    /// That of the blocking calls, or of the non-blocking ones.
    pub(crate) fn merging(&self, outlives_call: bool) -> &Merging {
        &self.merging[usize::from(outlives_call)]
    }

    /// The context under which this process receives.
    pub fn context(&self) -> Context {
        self.context
    }

    /// A word that the maker of handles may set. It comes back with every request made here.
    #[inline]
    pub fn owner(&self) -> u64 {
        self.owner.load(Ordering::Relaxed)
    }

    pub fn set_owner(&self, owner: u64) {
        self.owner.store(owner, Ordering::Relaxed);
    }

    /// The link for the next collective operation, to the ranks that can be addressed.
    #[inline]
    pub fn link(&self) -> CommLink<&Comm> {
        Comm::next_link(self, false, Signature::OTHER, 0)
    }

    /// [`Comm::link`], for an operation that outlives the call.
    pub fn owned_link(self: &Arc<Comm>) -> CommLink<Arc<Comm>> {
        Comm::next_link(self.clone(), true, Signature::OTHER, 0)
    }

    /// The link for a call that was made from `site`.
    #[inline(always)]
    pub(crate) fn next_link<C: Deref<Target = Comm>>(
        comm: C,
        outlives_call: bool,
        signature: Signature,
        site: usize,
    ) -> CommLink<C> {
        let tag = comm.next_call(outlives_call, signature, site);
        CommLink::new(comm, Plane::Collective, tag).signed(signature)
    }

    /// A link apart from the sequence of collective operations, for those among some members only.
    pub fn aside(&self, tag: Tag) -> CommLink<&Comm> {
        CommLink::new(self, Plane::Aside, tag)
    }

    #[inline]
    pub(crate) fn health(&self) -> &Arc<Health> {
        &self.registration.1
    }

    fn side(&self, members: &Group, is_local: bool) -> Side {
        Side {
            context: self.context,
            routes: self.routes.clone(),
            is_local,
            _members: members.clone(),
        }
    }

    /// Shared memory for blocking collectives. All members on a host have it, or none.
    #[inline]
    pub(crate) fn board(&self) -> Option<&Board> {
        self.board.as_ref()
    }

    #[inline(always)]
    pub(crate) fn address(&self, plane: Plane, rank: usize, tag: Tag) -> Address {
        let Route { peer, context, .. } = self.routes[rank];
        Address {
            peer,
            envelope: Envelope { context: context.on(plane), source: self.rank as u32, tag },
            signature: Signature::NONE,
            home: self.context,
        }
    }

    /// What a receive accepts; `None` for [`Partner::Null`].
    #[inline(always)]
    pub(crate) fn selector(&self, plane: Plane, source: Partner, tag: Tag) -> Option<Selector> {
        let source = match source {
            Partner::Rank(rank) => rank,
            Partner::Any => Envelope::ANY_SOURCE,
            Partner::Null => return None,
        };
        let is_remote = self.spans_hosts
            && self.routes.get(source as usize).is_none_or(|route| route.is_remote);
        Some(Selector {
            pattern: Envelope { context: self.context.on(plane), source, tag },
            is_remote,
        })
    }

    /// Gives a collective call its place in the sequence, and in the journal.
    #[inline(always)]
    pub(crate) fn next_call(&self, outlives_call: bool, signature: Signature, site: usize) -> Tag {
        let sequence = &self.sequences[usize::from(outlives_call)];
        let place = sequence.load(Ordering::Relaxed);
        sequence.store(place.wrapping_add(1), Ordering::Relaxed);
        let tag = Tag((place << 1 | u32::from(outlives_call)) & Tag::MAX.0);
        check::collectives::record(self.context, tag, signature, site);
        tag
    }

    fn addressing(
        group: Group,
        partners: &Group,
        registration: Registration,
        context: Context,
        bindings: &[Binding],
    ) -> Comm {
        assert_eq!(partners.size(), bindings.len());
        let rank = group.rank_of(runtime::process().endpoint()).expect("this process is a member");
        let route = |(peer, binding): (Endpoint, &Binding)| Route {
            peer,
            is_remote: !runtime::process().endpoints().is_near(peer),
            context: Context(binding.context),
        };
        let routes: Arc<[Route]> = partners.peers().zip(bindings).map(route).collect();
        let (sequences, owner) = Default::default();
        Comm {
            is_crowded: crate::dynamic::is_crowded(&group, partners),
            ties: partners.connected().iter().cloned().map(Tie::new).collect(),
            group,
            rank,
            context,
            spans_hosts: routes.iter().any(|route| route.is_remote),
            hosts: OnceLock::new(),
            merging: Default::default(),
            routes,
            inter: None,
            sequences,
            owner,
            board: None,
            topology: None,
            registration,
        }
    }
}
