//! A simulated cluster. Messages and posts carry no data, only the length of the chain that led to them.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet, VecDeque};
use std::convert::Infallible;
use std::ops::Range;
use std::pin::Pin;
use std::task::{Context, Poll};

use pmrt_collective::shared::{Board, Hierarchy, Locality, Post, Readers, Span};
use pmrt_collective::{Hosts, Link};
use pmrt_datatype::{Buffer, Kernel};

const LINE: usize = 64;
/// A message or a post up to this length lies in the cache line of its head.
const INLINE: usize = 32;
/// That of the shortest board.
const CAPACITY: usize = 64 << 10;

/// How ranks are bound on a host with 8 cores to a level 3 cache, 32 to a NUMA node and 128 to a socket.
#[derive(Clone, Copy)]
pub enum Binding {
    ByCore,
    /// To each of two sockets in turn.
    BySocket,
}

impl Binding {
    fn locality(self, member: usize) -> Locality {
        let core = match self {
            Binding::ByCore => member,
            Binding::BySocket => member % 2 * 128 + member / 2,
        };
        Locality([128, 32, 8].map(|cores| (core / cores) as u16))
    }
}

/// The messages from one rank to another.
#[derive(Default)]
struct Pair {
    /// The round in which each arrives.
    rounds: Vec<u32>,
    receives: usize,
}

#[derive(Default)]
struct Posted {
    len: usize,
    /// The label and the round, once it is published.
    published: Option<(usize, u32)>,
    waiting: Vec<usize>,
}

/// A post by its writer and its step.
type Key = (usize, u32);
/// The latest read: by whom, of what, its length, and the lines looked at if those are not all.
type Reading = (usize, Key, usize, HashSet<usize>);

#[derive(Default)]
pub struct Tally {
    pub round: Cell<u32>,
    pub lines: Cell<usize>,
    step: Cell<u32>,
    is_ready: Cell<bool>,
}

pub struct Cluster {
    ranks_each: usize,
    binding: Binding,
    hosts: Option<Hosts>,
    /// For each host, unless the ranks have no boards.
    hierarchies: Vec<Hierarchy>,
    pairs: RefCell<HashMap<(usize, usize), Pair>>,
    posts: RefCell<HashMap<Key, Posted>>,
    reading: RefCell<Option<Reading>>,
    /// All posts are read in its first half, and written in its second.
    memory: Vec<Cell<u8>>,
    /// The ranks that have something new.
    ready: RefCell<VecDeque<usize>>,
    /// The lines of posts that a cache has fetched from another.
    fetched: RefCell<HashSet<(Key, usize, [u16; 3])>>,
    pub ranks: Vec<Tally>,
    pub messages_between_hosts: Cell<usize>,
    pub lines_between_caches: Cell<usize>,
}

/// The lines of a body, where the head's is line 0.
fn body_lines(len: usize, part: Range<usize>) -> Range<usize> {
    if len > INLINE { 1 + part.start / LINE..1 + part.end.div_ceil(LINE) } else { 0..0 }
}

impl Cluster {
    pub fn new((hosts, ranks_each): (usize, usize), binding: Binding, has_boards: bool) -> Cluster {
        let size = hosts * ranks_each;
        let firsts = Vec::from_iter((0..size).map(|rank| rank - rank % ranks_each));
        let hosts = Hosts::new(&firsts);
        let bounds = (size, hosts.as_ref().map_or(usize::MAX, Hosts::run));
        let hierarchy = |first: usize| {
            let ranks = Vec::from_iter(first..first + ranks_each);
            Hierarchy::new(ranks, bounds, |member| binding.locality(member), false)
        };
        Cluster {
            ranks_each,
            binding,
            hierarchies: (0..size)
                .step_by(ranks_each)
                .filter(|_| has_boards)
                .map(hierarchy)
                .collect(),
            hosts,
            pairs: RefCell::default(),
            posts: RefCell::default(),
            reading: RefCell::default(),
            memory: vec![Cell::new(0); 2 * CAPACITY],
            ready: RefCell::new((0..size).collect()),
            fetched: RefCell::default(),
            ranks: (0..size).map(|_| Tally::default()).collect(),
            messages_between_hosts: Cell::new(0),
            lines_between_caches: Cell::new(0),
        }
    }

    /// The next rank that has something new.
    pub fn next_ready(&self) -> Option<usize> {
        self.count_read();
        self.ready.borrow_mut().pop_front().inspect(|&rank| self.ranks[rank].is_ready.set(false))
    }

    fn wake(&self, rank: usize) {
        if !self.ranks[rank].is_ready.replace(true) {
            self.ready.borrow_mut().push_back(rank);
        }
    }

    fn cache_of(&self, rank: usize) -> [u16; 3] {
        self.binding.locality(rank % self.ranks_each).0
    }

    fn count_read(&self) {
        let Some((reader, key, len, mut lines)) = self.reading.take() else { return };
        if lines.is_empty() {
            lines.extend(body_lines(len, 0..len).chain([0]));
        }
        self.ranks[reader].lines.update(|sum| sum + lines.len());
        let (cache, mut fetched) = (self.cache_of(reader), self.fetched.borrow_mut());
        if self.hierarchies.len() == 1 && cache != self.cache_of(key.0) {
            let new = lines.iter().filter(|&&line| fetched.insert((key, line, cache))).count();
            self.lines_between_caches.update(|sum| sum + new);
        }
    }

    fn span(&self, start: usize, len: usize) -> Span {
        // SAFETY: the cells outlive the run.
        unsafe { Span::new(self.memory[start..][..len].as_ptr().cast_mut().cast(), len) }
    }
}

#[derive(Clone, Copy)]
pub struct Rank<'a>(pub &'a Cluster, pub usize);

/// A send is over at once. A receive names its sender, and which of that one's messages it takes.
pub struct Transfer<'a>(Rank<'a>, Option<(usize, usize)>);

impl Future for Transfer<'_> {
    type Output = Result<(), Infallible>;

    fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Self::Output> {
        if let Transfer(Rank(cluster, rank), Some((from, nth))) = *self {
            let pairs = cluster.pairs.borrow();
            let Some(&round) = pairs[&(from, rank)].rounds.get(nth) else { return Poll::Pending };
            cluster.ranks[rank].round.update(|own| own.max(round));
        }
        Poll::Ready(Ok(()))
    }
}

impl<'a> Link for Rank<'a> {
    type Error = Infallible;
    type Transfer = Transfer<'a>;
    type Board = Rank<'a>;

    fn rank(&self) -> usize {
        self.1
    }

    fn size(&self) -> usize {
        self.0.ranks.len()
    }

    fn crowded(&self) -> bool {
        false
    }

    fn hosts(&self) -> Option<&Hosts> {
        self.0.hosts.as_ref()
    }

    fn board(&self) -> Option<&Rank<'a>> {
        (!self.0.hierarchies.is_empty()).then_some(self)
    }

    fn send(&self, to: usize, data: &Buffer) -> Transfer<'a> {
        let Rank(cluster, from) = *self;
        let round = cluster.ranks[from].round.get() + 1;
        cluster.pairs.borrow_mut().entry((from, to)).or_default().rounds.push(round);
        if from / cluster.ranks_each == to / cluster.ranks_each {
            let lines = 1 + body_lines(data.len(), 0..data.len()).len();
            [from, to].iter().for_each(|&end| cluster.ranks[end].lines.update(|sum| sum + lines));
            if cluster.cache_of(from) != cluster.cache_of(to) {
                cluster.lines_between_caches.update(|sum| sum + lines);
            }
        } else {
            cluster.messages_between_hosts.update(|sum| sum + 1);
        }
        cluster.wake(to);
        Transfer(*self, None)
    }

    fn recv(&self, from: usize, _: &Buffer) -> Transfer<'a> {
        let mut pairs = self.0.pairs.borrow_mut();
        let receives = &mut pairs.entry((from, self.1)).or_default().receives;
        *receives += 1;
        Transfer(*self, Some((from, *receives - 1)))
    }

    fn recv_reducing(
        &self,
        from: usize,
        _: Kernel,
        _: &Buffer,
        out: &Buffer,
        _: bool,
    ) -> Transfer<'a> {
        self.recv(from, out)
    }
}

impl Rank<'_> {
    fn tally(&self) -> &Tally {
        &self.0.ranks[self.1]
    }

    fn key(&self, member: usize) -> Key {
        (self.hierarchy().rank_of(member), self.tally().step.get())
    }
}

impl Board for Rank<'_> {
    type Error = Infallible;

    fn member(&self) -> usize {
        self.1 % self.0.ranks_each
    }

    fn hierarchy(&self) -> &Hierarchy {
        &self.0.hierarchies[self.1 / self.0.ranks_each]
    }

    fn capacity(&self) -> usize {
        CAPACITY
    }

    fn crowded(&self) -> bool {
        false
    }

    fn reserve(&self, len: usize, _: Readers) -> Poll<Result<Span, Infallible>> {
        self.0.posts.borrow_mut().entry(self.key(self.member())).or_default().len = len;
        self.tally().lines.update(|sum| sum + 1 + body_lines(len, 0..len).len());
        Poll::Ready(Ok(self.0.span(CAPACITY, len)))
    }

    fn publish(&self, label: usize) {
        let mut posts = self.0.posts.borrow_mut();
        let post = posts.get_mut(&self.key(self.member())).expect("it was reserved");
        post.published = Some((label, self.tally().round.get() + 1));
        post.waiting.drain(..).for_each(|rank| self.0.wake(rank));
    }

    fn read(&self, member: usize) -> Poll<Result<Post, Infallible>> {
        let (Rank(cluster, rank), key) = (*self, self.key(member));
        let mut posts = cluster.posts.borrow_mut();
        let post = posts.entry(key).or_default();
        let Some((label, round)) = post.published else {
            post.waiting.push(rank);
            return Poll::Pending;
        };
        cluster.count_read();
        if member != self.member() {
            self.tally().round.update(|own| own.max(round));
            cluster.reading.replace(Some((rank, key, post.len, HashSet::new())));
        }
        Poll::Ready(Ok(Post { data: cluster.span(0, post.len), label }))
    }

    fn looks_at(&self, part: Span) {
        if let Some((.., len, lines)) = &mut *self.0.reading.borrow_mut() {
            let start = part.start().addr() - self.0.memory.as_ptr().addr();
            lines.extend(body_lines(*len, start..start + part.len()).chain([0]));
        }
    }

    fn advance(&self) {
        self.tally().step.update(|step| step + 1);
    }

    fn mismatch(&self, _: usize, sent: usize, room: usize) {
        panic!("{sent} bytes have come for a buffer of {room}");
    }
}
