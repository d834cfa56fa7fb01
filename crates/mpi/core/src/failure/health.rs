//! What is known of failures in each communicator, by the contexts under which it receives.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};

use parking_lot::{Mutex, MutexGuard};
use pmrt_transport::Endpoint;
use rustc_hash::FxHashMap;

use super::agreement::{Agreement, Decision, Message};
use super::{has_struck, is_tolerated, revoked};
use crate::comm::Route;
use crate::envelope::{Context, Envelope, Plane, Tag};
use crate::{Error, Group, Request, Result, error, runtime};

/// A freed communicator may have operations pending, and others may still ask for its decisions.
const MOST_FREED: usize = 128;

#[derive(Default)]
struct Registry {
    known: FxHashMap<Context, Arc<Health>>,
    freed: VecDeque<Context>,
    /// In the order in which that became known. The group keeps the endpoint from being used again.
    failed: Vec<(Endpoint, Group)>,
}

static REGISTRY: LazyLock<Mutex<Registry>> = LazyLock::new(Mutex::default);

/// It exists from the moment that a context is reserved, since others may use that at once.
#[derive(Default)]
pub(crate) struct Health {
    is_revoked: AtomicBool,
    members: Mutex<Members>,
}

/// One group of a communicator, with the context under which this process hears from it.
#[derive(Clone)]
pub(crate) struct Side {
    pub context: Context,
    pub routes: Arc<[Route]>,
    pub is_local: bool,
    /// Keeps the endpoints of the routes from being given to other processes.
    pub _members: Group,
}

/// Members are numbered through both groups of an intercommunicator, in the same way by all.
#[derive(Default)]
pub(crate) struct Members {
    sides: Vec<Side>,
    pub me: usize,
    pub failed: Vec<usize>,
    pub acknowledged: usize,
    /// For blocking and for other collective calls: the first that cannot complete.
    pub broken: [Option<Tag>; 2],
    /// Those who have said so, or revoked it. One that fails may not have told all.
    pub informers: Vec<Endpoint>,
    pub agreements: BTreeMap<u32, Instance>,
    pub agreements_begun: u32,
}

/// One agreement.
pub(crate) enum Instance {
    /// This process has yet to begin it.
    Early(Vec<(usize, Message)>),
    Begun(Agreement, Option<(Request, Arc<OnceLock<Decision>>)>),
}

/// Keeps a context in the registry.
pub(crate) struct Registration(Context, pub Arc<Health>);

impl Registration {
    pub fn new(context: Context, health: Arc<Health>) -> Registration {
        REGISTRY.lock().known.insert(context, health.clone());
        Registration(context, health)
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let mut registry = REGISTRY.lock();
        let is_kept = (is_tolerated() || has_struck()) && !self.1.lock().sides.is_empty();
        let gone = match is_kept {
            true => {
                registry.freed.push_back(self.0);
                (registry.freed.len() > MOST_FREED).then(|| registry.freed.pop_front()).flatten()
            }
            false => Some(self.0),
        };
        gone.map(|context| registry.known.remove(&context));
    }
}

pub(crate) fn find(context: Context) -> Option<Arc<Health>> {
    REGISTRY.lock().known.get(&context.on(Plane::PointToPoint)).cloned()
}

#[inline(always)]
pub(crate) fn has_failed(peer: Endpoint) -> bool {
    #[cold]
    fn look(peer: Endpoint) -> bool {
        REGISTRY.lock().failed.iter().any(|(failed, _)| *failed == peer)
    }
    has_struck() && look(peer)
}

/// Returns the communicators in which it is a member, each with its number there.
pub(crate) fn note_failure(peer: Endpoint) -> Vec<(Arc<Health>, usize)> {
    let mut registry = REGISTRY.lock();
    registry.failed.push((peer, Group::of([peer])));
    let note = |health: &Arc<Health>| Some((health.clone(), health.lock().note_failure(peer)?));
    registry.known.values().filter_map(note).collect()
}

#[cold]
pub(crate) fn failure_of(peer: Endpoint) -> Error {
    let endpoints = runtime::process().endpoints();
    let job = if endpoints.own_rank(peer).is_some() { "the" } else { "a connected" };
    error!(ProcFailed, "rank {} of {job} job has failed", endpoints.peer(peer).rank)
}

impl Health {
    pub fn lock(&self) -> MutexGuard<'_, Members> {
        self.members.lock()
    }

    /// The communicator has been made. This process has `rank` in the local one of the `sides`.
    pub fn settle(&self, mut sides: Vec<Side>, rank: usize) {
        let endpoints = runtime::process().endpoints();
        sides.sort_by_key(|side| side.routes.first().map(|route| endpoints.peer(route.peer)));
        let (registry, mut members) = (REGISTRY.lock(), self.lock());
        (members.sides, members.failed) = (sides, Vec::new());
        members.me = members.local().start + rank;
        registry.failed.iter().for_each(|(peer, _)| _ = members.note_failure(*peer));
    }

    /// Returns whether that is news.
    pub fn revoke(&self) -> bool {
        !self.is_revoked.swap(true, Ordering::AcqRel)
    }

    pub fn require_unrevoked(&self) -> Result<()> {
        if self.is_revoked.load(Ordering::Acquire) { Err(revoked()) } else { Ok(()) }
    }

    /// For what needs one member or, without one, may need any.
    #[inline(always)]
    pub fn require_alive(&self, member: Option<usize>) -> Result<()> {
        if has_struck() { self.look_for_failure(member) } else { Ok(()) }
    }

    #[cold]
    fn look_for_failure(&self, member: Option<usize>) -> Result<()> {
        self.require_unrevoked()?;
        let members = self.lock();
        let failed = members.failed.iter().find(|&&it| member.is_none_or(|member| member == it));
        failed.map_or(Ok(()), |&failed| Err(members.failure_of(failed)))
    }

    /// For the collective call with this tag.
    pub fn require_unbroken(&self, tag: Tag) -> Result<()> {
        self.require_unrevoked()?;
        let members = self.lock();
        match members.failed.first().filter(|_| members.is_broken(tag)) {
            Some(&failed) => Err(members.failure_of(failed)),
            None if members.is_broken(tag) => Err(error!(ProcFailed, "a member has failed")),
            None => Ok(()),
        }
    }
}

impl Members {
    fn range_of(&self, is_it: impl Fn(&Side) -> bool) -> Range<usize> {
        let start = self.sides.iter().take_while(|side| !is_it(side)).map(|it| it.routes.len());
        let start = start.sum();
        start..start + self.sides.iter().find(|side| is_it(side)).map_or(0, |it| it.routes.len())
    }

    pub fn local(&self) -> Range<usize> {
        self.range_of(|side| side.is_local)
    }

    /// Those that can be addressed.
    pub fn partners(&self) -> Range<usize> {
        self.range_of(|side| side.is_local == (self.sides.len() == 1))
    }

    pub fn routes(&self) -> impl Iterator<Item = &Route> {
        self.sides.iter().flat_map(|side| side.routes.iter())
    }

    pub fn route(&self, member: usize) -> Route {
        let first = &self.sides[0].routes;
        first.get(member).copied().unwrap_or_else(|| self.sides[1].routes[member - first.len()])
    }

    pub fn peer(&self, member: usize) -> Endpoint {
        self.route(member).peer
    }

    pub fn failure_of(&self, member: usize) -> Error {
        failure_of(self.peer(member))
    }

    /// The process from which a receive expects its message, unless any will do.
    pub fn source(&self, pattern: &Envelope) -> Option<Endpoint> {
        let context = pattern.context.on(Plane::PointToPoint);
        let side = self.sides.iter().find(|side| side.context == context)?;
        Some(side.routes.get(pattern.source as usize)?.peer)
    }

    /// A failure that a receive from any source has to report.
    pub fn unacknowledged(&self) -> Option<usize> {
        let mut news = self.failed.iter().skip(self.acknowledged).copied();
        news.find(|member| self.partners().contains(member))
    }

    /// Both groups of an intercommunicator have a sequence, so there all calls are affected.
    pub fn is_broken(&self, Tag(tag): Tag) -> bool {
        let is_later = |Tag(first): Tag| tag.wrapping_sub(first) & Tag::MAX.0 < Tag::MAX.0 / 2;
        self.broken[tag as usize % 2].is_some_and(is_later)
            || self.sides.len() > 1 && self.broken.iter().any(Option::is_some)
    }

    /// Returns its number, if it is a member and this is news.
    fn note_failure(&mut self, peer: Endpoint) -> Option<usize> {
        let member = self.routes().position(|route| route.peer == peer)?;
        (!self.failed.contains(&member)).then(|| self.failed.push(member)).map(|()| member)
    }
}
