//! The table of the processes that this one can reach.
//!
//! The ranks of its own job come first, and what is known of those is read from the job's block, so
//! they cost nothing here. The [`Connected`] processes of other jobs follow.

use crate::connected::{Connected, Near, Site};
use crate::interconnect::Interconnect;
use crate::shm::Domain;
use parking_lot::RwLock;
use pmrt_job::{JobBlock, Phase, RankCell};
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// A process, as this one numbers it. Other processes know it by its [`Peer`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Endpoint(u32);

impl Endpoint {
    #[inline(always)]
    pub fn index(self) -> usize {
        self.0 as usize
    }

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

/// The processes of other jobs.
#[derive(Default)]
struct Others {
    /// In the order of their endpoints.
    entries: Vec<Option<Arc<Connected>>>,
    places: HashMap<Peer, usize>,
    /// Of the own job's hosts, as far as their ranks have met those processes too.
    own_sites: HashMap<usize, Site>,
}

pub struct Endpoints {
    me: Endpoint,
    job: u64,
    block: &'static JobBlock,
    media: Vec<Medium>,
    network: Option<&'static dyn Interconnect>,
    own_host: usize,
    has_others: AtomicBool,
    others: RwLock<Others>,
}

impl Endpoints {
    /// The table of rank `rank`, with its own job in it.
    pub fn new(
        block: &'static JobBlock,
        rank: usize,
        domain: &'static Domain,
        network: Option<&'static dyn Interconnect>,
    ) -> Endpoints {
        Endpoints {
            me: Endpoint(rank as u32),
            job: job_id(block),
            block,
            media: [Medium::Shm(domain)].into_iter().chain(network.map(Medium::Net)).collect(),
            network,
            own_host: host_of(block, rank),
            has_others: AtomicBool::new(false),
            others: RwLock::default(),
        }
    }

    #[inline]
    pub fn me(&self) -> Endpoint {
        self.me
    }

    /// The endpoint of a rank of this process's own job.
    #[inline]
    pub fn of_rank(&self, rank: usize) -> Endpoint {
        assert!(rank < self.block.size());
        Endpoint::from_index(rank)
    }

    /// Its rank, if it belongs to this process's own job.
    #[inline]
    pub fn own_rank(&self, endpoint: Endpoint) -> Option<usize> {
        (endpoint.index() < self.block.size()).then_some(endpoint.index())
    }

    pub fn peer(&self, endpoint: Endpoint) -> Peer {
        match self.own_rank(endpoint) {
            Some(rank) => Peer { job: self.job, rank: rank as u32 },
            None => self.connected(endpoint).map_or(Peer { job: 0, rank: 0 }, |other| other.peer),
        }
    }

    /// `None` if it is not in the table.
    pub fn find(&self, peer: Peer) -> Option<Endpoint> {
        let (rank, size) = (peer.rank as usize, self.block.size());
        let index = match peer.job == self.job {
            true => (rank < size).then_some(rank),
            false => self.others.read().places.get(&peer).map(|place| size + place),
        };
        index.map(Endpoint::from_index)
    }

    /// Shows the block of its job on this host, and its cell there, unless this process has neither.
    #[inline]
    pub fn with_cell<T>(
        &self,
        endpoint: Endpoint,
        see: impl FnOnce(&JobBlock, &RankCell) -> T,
    ) -> Option<T> {
        if let Some(rank) = self.own_rank(endpoint) {
            return Some(see(self.block, self.block.rank(rank)));
        }
        let other = self.connected(endpoint)?;
        Some(see(&other.near.as_ref()?.block, other.cell()?))
    }

    /// A number that the own job's ranks have in common if they share memory. With a network
    /// transport forced on the job, each is a host of its own.
    #[inline]
    pub fn host(&self, rank: usize) -> usize {
        host_of(self.block, rank)
    }

    /// Known for all members of a communicator that has members of several jobs.
    pub fn site(&self, endpoint: Endpoint) -> Option<Site> {
        match self.own_rank(endpoint) {
            Some(rank) => self.others.read().own_sites.get(&self.host(rank)).copied(),
            None => self.connected(endpoint).map(|other| other.site),
        }
    }

    /// For each of `members`, the place of the first with which it shares memory.
    pub fn first_on_host(&self, members: impl Iterator<Item = Endpoint>) -> Vec<usize> {
        let host = |member| match self.site(member) {
            Some(site) => site.machine,
            None => self.own_rank(member).map_or(0, |rank| self.host(rank) as u64),
        };
        let mut firsts = HashMap::new();
        members
            .enumerate()
            .map(|(place, member)| *firsts.entry(host(member)).or_insert(place))
            .collect()
    }

    /// Whether it shares memory with this process. If not, only channels reach it: no doorbell does.
    #[inline]
    pub fn is_near(&self, endpoint: Endpoint) -> bool {
        match self.own_rank(endpoint) {
            Some(rank) => self.network.is_none() || self.host(rank) == self.own_host,
            None => self.connected(endpoint).is_none_or(|other| other.near.is_some()),
        }
    }

    pub fn state(&self, endpoint: Endpoint) -> State {
        let Some(rank) = self.own_rank(endpoint) else {
            return self.connected(endpoint).map_or(State::Left, |other| other.state());
        };
        let said_goodbye =
            |network: &dyn Interconnect| !self.is_near(endpoint) && network.has_left(endpoint);
        match self.block.rank(rank).phase() {
            Phase::Aborted(_) => State::Failed,
            Phase::Left => State::Left,
            _ if self.network.is_some_and(said_goodbye) => State::Left,
            Phase::Launched | Phase::Joined(_) => State::Alive,
        }
    }

    /// Its entry, if it belongs to another job.
    #[cold]
    pub fn connected(&self, endpoint: Endpoint) -> Option<Arc<Connected>> {
        let place = endpoint.index().checked_sub(self.block.size())?;
        self.others.read().entries.get(place)?.clone()
    }

    #[inline]
    pub fn has_connected(&self) -> bool {
        self.has_others.load(Ordering::Acquire)
    }

    pub fn all_connected(&self) -> Vec<Arc<Connected>> {
        match self.has_connected() {
            true => self.others.read().entries.iter().flatten().cloned().collect(),
            false => Vec::new(),
        }
    }

    /// Notes where a rank of the own job runs.
    pub fn locate_rank(&self, rank: usize, site: Site) {
        self.others.write().own_sites.insert(self.host(rank), site);
    }

    /// The entry of a process of another job, and whether it is new.
    pub fn admit(&self, peer: Peer, site: Site, near: Option<Near>) -> (Arc<Connected>, bool) {
        let Others { entries, places, .. } = &mut *self.others.write();
        if let Some(known) = places.get(&peer).and_then(|&place| entries[place].clone()) {
            return (known, false);
        }
        let place = entries.iter().position(Option::is_none).unwrap_or(entries.len());
        let endpoint = Endpoint::from_index(self.block.size() + place);
        let entry = Arc::new(Connected::new(peer, endpoint, site, near));
        entries.resize(entries.len().max(place + 1), None);
        entries[place] = Some(entry.clone());
        places.insert(peer, place);
        self.has_others.store(true, Ordering::Release);
        (entry, true)
    }

    /// Removes an entry if the caller's is the last hold on it. Returns whether it was.
    pub fn remove(&self, entry: Arc<Connected>) -> bool {
        let Others { entries, places, .. } = &mut *self.others.write();
        let is_last = Arc::strong_count(&entry) == 2;
        if is_last && let Some(place) = places.remove(&entry.peer) {
            entries[place] = None;
            self.has_others.store(!places.is_empty(), Ordering::Release);
        }
        is_last
    }

    pub(crate) fn media(&self) -> &[Medium] {
        &self.media
    }

    /// Which of the media leads to it. Only a channel knows the networks to other jobs.
    #[inline]
    pub(crate) fn medium(&self, endpoint: Endpoint) -> usize {
        if self.own_rank(endpoint).is_none() || self.is_near(endpoint) { OWN_SHM } else { OWN_NET }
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
