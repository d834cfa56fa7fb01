//! The table of the processes that this one can reach.
//!
//! It grows a job at a time and never shrinks. A job's ranks get consecutive endpoints, and what is
//! known of each is read from its job's block, so the table costs nothing for each rank.

use crate::interconnect::Interconnect;
use crate::shm::Domain;
use parking_lot::RwLock;
use pmrt_job::{JobBlock, Phase, RankCell};

/// A process, as this one numbers it. Other processes know it by its [`Peer`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Endpoint(u32);

impl Endpoint {
    #[inline(always)]
    pub fn index(self) -> usize {
        self.0 as usize
    }

    /// The table panics when it is asked for an endpoint that it has not given out.
    #[inline(always)]
    pub fn from_index(index: usize) -> Endpoint {
        Endpoint(index as u32)
    }
}

/// A process, as all name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Peer {
    /// Drawn at random when the job was launched.
    pub job: u64,
    pub rank: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Alive,
    /// It has finalized, and expects nothing more.
    Left,
    Failed,
}

/// What carries the frames of all ports to some endpoints.
#[derive(Clone, Copy)]
pub enum Medium {
    Shm(&'static Domain),
    Net(&'static dyn Interconnect),
}

/// The places in [`Endpoints::media`] of those that serve the process's own job.
pub(crate) const OWN_SHM: usize = 0;
const OWN_NET: usize = 1;

#[derive(Clone, Copy)]
struct Job {
    id: u64,
    first: usize,
    block: &'static JobBlock,
    /// The medium for its ranks on this host.
    shm: usize,
}

impl Job {
    fn holds(&self, endpoint: Endpoint) -> bool {
        (self.first..self.first + self.block.size()).contains(&endpoint.index())
    }
}

pub struct Endpoints {
    me: Endpoint,
    own: Job,
    network: Option<&'static dyn Interconnect>,
    own_host: usize,
    /// The other jobs, and all media.
    grown: RwLock<(Vec<Job>, Vec<Medium>)>,
}

impl Endpoints {
    /// The table of rank `rank`, with its own job in it. That job's endpoints come first.
    pub fn new(
        block: &'static JobBlock,
        rank: usize,
        domain: &'static Domain,
        network: Option<&'static dyn Interconnect>,
    ) -> Endpoints {
        let media = [Medium::Shm(domain)].into_iter().chain(network.map(Medium::Net)).collect();
        let own = Job { id: job_id(block), first: 0, block, shm: OWN_SHM };
        Endpoints {
            me: Endpoint(rank as u32),
            own,
            network,
            own_host: host_of(block, rank),
            grown: RwLock::new((vec![], media)),
        }
    }

    /// Adds a job whose ranks are all on this host. `domain` gets the endpoint of its rank 0, which
    /// is also returned, and makes the shared memory that leads to them.
    pub fn add_job(
        &self,
        block: &'static JobBlock,
        domain: impl FnOnce(Endpoint) -> &'static Domain,
    ) -> Endpoint {
        let (jobs, media) = &mut *self.grown.write();
        let last = jobs.last().unwrap_or(&self.own);
        let first = last.first + last.block.size();
        jobs.push(Job { id: job_id(block), first, block, shm: media.len() });
        media.push(Medium::Shm(domain(Endpoint::from_index(first))));
        Endpoint::from_index(first)
    }

    #[inline]
    pub fn me(&self) -> Endpoint {
        self.me
    }

    /// The endpoint of a rank of this process's own job.
    #[inline]
    pub fn of_rank(&self, rank: usize) -> Endpoint {
        assert!(rank < self.own.block.size());
        Endpoint::from_index(rank)
    }

    /// Its rank, if it belongs to this process's own job.
    #[inline]
    pub fn own_rank(&self, endpoint: Endpoint) -> Option<usize> {
        self.own.holds(endpoint).then_some(endpoint.index())
    }

    pub fn peer(&self, endpoint: Endpoint) -> Peer {
        let (job, rank) = self.locate(endpoint);
        Peer { job: job.id, rank: rank as u32 }
    }

    /// `None` if its job is not in the table.
    pub fn find(&self, peer: Peer) -> Option<Endpoint> {
        let is_it = |job: &Job| job.id == peer.job && (peer.rank as usize) < job.block.size();
        let job = Some(self.own).filter(is_it);
        let job = job.or_else(|| self.grown.read().0.iter().copied().find(is_it))?;
        Some(Endpoint::from_index(job.first + peer.rank as usize))
    }

    /// The block of its job on this host, and its cell there.
    #[inline]
    pub fn cell(&self, endpoint: Endpoint) -> (&'static JobBlock, &'static RankCell) {
        let (job, rank) = self.locate(endpoint);
        (job.block, job.block.rank(rank))
    }

    /// A number that endpoints have in common if they share memory. With a network transport forced
    /// on a job, each of its ranks is a host of its own.
    #[inline]
    pub fn host(&self, endpoint: Endpoint) -> usize {
        self.own_rank(endpoint).map_or(self.own_host, |rank| host_of(self.own.block, rank))
    }

    /// For each of `members`, the place of the first that has its [`host`](Endpoints::host).
    pub fn first_on_host(&self, members: impl Iterator<Item = Endpoint>) -> Vec<usize> {
        let mut firsts = std::collections::HashMap::new();
        members
            .enumerate()
            .map(|(place, member)| *firsts.entry(self.host(member)).or_insert(place))
            .collect()
    }

    /// Whether it shares memory with this process. If not, only channels reach it: no doorbell does.
    #[inline]
    pub fn is_near(&self, endpoint: Endpoint) -> bool {
        self.network.is_none() || self.host(endpoint) == self.own_host
    }

    pub fn state(&self, endpoint: Endpoint) -> State {
        let said_goodbye =
            |network: &dyn Interconnect| !self.is_near(endpoint) && network.has_left(endpoint);
        match self.cell(endpoint).1.phase() {
            Phase::Aborted(_) => State::Failed,
            Phase::Left => State::Left,
            _ if self.network.is_some_and(said_goodbye) => State::Left,
            Phase::Launched | Phase::Joined(_) => State::Alive,
        }
    }

    pub(crate) fn media(&self) -> Vec<Medium> {
        self.grown.read().1.clone()
    }

    /// Which of the media leads to it.
    #[inline]
    pub(crate) fn medium(&self, endpoint: Endpoint) -> usize {
        if self.is_near(endpoint) { self.locate(endpoint).0.shm } else { OWN_NET }
    }

    #[inline]
    fn locate(&self, endpoint: Endpoint) -> (Job, usize) {
        let job = if self.own.holds(endpoint) { self.own } else { self.other_job(endpoint) };
        (job, endpoint.index() - job.first)
    }

    #[cold]
    fn other_job(&self, endpoint: Endpoint) -> Job {
        let job = self.grown.read().0.iter().copied().find(|job| job.holds(endpoint));
        job.expect("every endpoint is in the table")
    }
}

#[inline]
fn host_of(block: &JobBlock, rank: usize) -> usize {
    match block.address_table() {
        None => 0,
        Some(table) if table.forced => rank,
        Some(table) => table.ranks[rank].host,
    }
}

/// The same on all hosts of the job.
pub fn job_id(block: &JobBlock) -> u64 {
    block.address_table().map_or(block.token().0, pmrt_net::job_id)
}

/// State for the endpoints that need any. The others cost a word each, at most.
pub struct PerEndpoint<T>(Vec<Option<Box<T>>>);

impl<T> Default for PerEndpoint<T> {
    fn default() -> Self {
        PerEndpoint(Vec::new())
    }
}

impl<T> PerEndpoint<T> {
    #[inline(always)]
    pub fn get(&self, endpoint: Endpoint) -> Option<&T> {
        self.0.get(endpoint.index())?.as_deref()
    }

    #[inline(always)]
    pub fn get_mut(&mut self, endpoint: Endpoint) -> Option<&mut T> {
        self.0.get_mut(endpoint.index())?.as_deref_mut()
    }

    #[inline(always)]
    pub fn get_or_insert_with(&mut self, endpoint: Endpoint, new: impl FnOnce() -> T) -> &mut T {
        if self.get(endpoint).is_none() {
            self.insert(endpoint, new());
        }
        self.get_mut(endpoint).expect("it is there by now")
    }

    #[cold]
    pub fn insert(&mut self, endpoint: Endpoint, value: T) {
        self.0.resize_with(self.0.len().max(endpoint.index() + 1), || None);
        self.0[endpoint.index()] = Some(Box::new(value));
    }

    pub fn remove(&mut self, endpoint: Endpoint) -> Option<T> {
        Some(*self.0.get_mut(endpoint.index())?.take()?)
    }

    pub fn endpoints(&self) -> impl Iterator<Item = Endpoint> {
        (0..self.0.len()).filter(|&index| self.0[index].is_some()).map(Endpoint::from_index)
    }
}
