//! Links in memory, with every freedom that the [`Link`] contract leaves.
//!
//! A send is buffered or not at random, and ranks and deliveries take turns at random. A run
//! fails on a deadlock, a stray message, a transfer that is not awaited, or a buffer that changes
//! while it is being sent.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use fastrand::Rng;
use pmrt_datatype::{Buffer, Kernel};

use super::board::{Memory, TestBoard};
use crate::{Hosts, Link};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WrongLength;

type Outcome = Result<(), WrongLength>;
type Slot = Rc<Cell<Option<Outcome>>>;
/// A sender, a receiver and an operation.
type Pair = (usize, usize, u8);
type Store = Box<dyn FnOnce(&[u8])>;

struct Send {
    bytes: Vec<u8>,
    /// The buffer and the transfer of a send that waits for its receive.
    unbuffered: Option<(Buffer, Slot)>,
}

struct Recv {
    len: usize,
    store: Store,
    done: Slot,
}

struct Network {
    rng: Rng,
    pairs: BTreeMap<Pair, (VecDeque<Send>, VecDeque<Recv>)>,
    /// One entry for each send whose receive is posted.
    matched: Vec<Pair>,
    /// The sender and the receiver of every message so far.
    sent: Vec<Pair>,
}

#[derive(Clone)]
pub struct TestLink {
    network: Rc<RefCell<Network>>,
    process: usize,
    tag: u8,
    addressable: Range<usize>,
    crowded: bool,
    hosts: Rc<Option<Hosts>>,
    board: Option<TestBoard>,
}

pub struct Transfer {
    done: Slot,
    awaited: bool,
}

impl Future for Transfer {
    type Output = Outcome;

    fn poll(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Outcome> {
        self.awaited = self.done.get().is_some();
        self.done.get().map_or(Poll::Pending, Poll::Ready)
    }
}

impl Drop for Transfer {
    fn drop(&mut self) {
        assert!(self.awaited || std::thread::panicking(), "a transfer was not awaited");
    }
}

fn packed(data: &Buffer) -> Vec<u8> {
    let mut bytes = vec![0; data.len()];
    data.pack(0, &mut bytes);
    bytes
}

impl TestLink {
    /// A link from the same process to some of the processes.
    pub fn among(&self, addressable: Range<usize>) -> TestLink {
        TestLink { addressable, ..self.clone() }
    }

    /// A link for another operation.
    pub fn tagged(&self, tag: u8) -> TestLink {
        TestLink { tag, ..self.clone() }
    }

    fn process_at(&self, rank: usize) -> usize {
        assert!(rank < self.size());
        self.addressable.start + rank
    }

    fn post(&self, from: usize, len: usize, store: impl FnOnce(&[u8]) + 'static) -> Transfer {
        let (pair, done) = ((self.process_at(from), self.process, self.tag), Slot::default());
        let network = &mut *self.network.borrow_mut();
        let (sends, recvs) = network.pairs.entry(pair).or_default();
        recvs.push_back(Recv { len, store: Box::new(store), done: done.clone() });
        network.matched.extend((recvs.len() <= sends.len()).then_some(pair));
        Transfer { done, awaited: false }
    }
}

impl Link for TestLink {
    type Error = WrongLength;
    type Transfer = Transfer;
    type Board = TestBoard;

    fn rank(&self) -> usize {
        self.process - self.addressable.start
    }

    fn size(&self) -> usize {
        self.addressable.len()
    }

    fn crowded(&self) -> bool {
        self.crowded
    }

    fn hosts(&self) -> Option<&Hosts> {
        self.hosts.as_ref().as_ref()
    }

    fn mismatch(&self, _: usize, _: usize, _: usize) -> Outcome {
        Err(WrongLength)
    }

    fn board(&self) -> Option<&TestBoard> {
        self.board.as_ref()
    }

    fn send(&self, to: usize, data: &Buffer) -> Transfer {
        let network = &mut *self.network.borrow_mut();
        let (pair, buffered) =
            ((self.process, self.process_at(to), self.tag), network.rng.u8(..3) == 0);
        let done = Rc::new(Cell::new(buffered.then_some(Ok(()))));
        let (sends, recvs) = network.pairs.entry(pair).or_default();
        network.sent.push(pair);
        let unbuffered = (!buffered).then(|| (data.clone(), done.clone()));
        sends.push_back(Send { bytes: packed(data), unbuffered });
        network.matched.extend((sends.len() <= recvs.len()).then_some(pair));
        Transfer { done, awaited: false }
    }

    fn recv(&self, from: usize, into: &Buffer) -> Transfer {
        let into = into.clone();
        self.post(from, into.len(), move |bytes| into.unpack(0, bytes))
    }

    fn recv_reducing(
        &self,
        from: usize,
        kernel: Kernel,
        mine: &Buffer,
        out: &Buffer,
        theirs_first: bool,
    ) -> Transfer {
        let (len, mine, out) = (mine.len(), mine.contiguous(), out.contiguous());
        let (mine, out) = (mine.unwrap().cast_const(), out.unwrap());
        self.post(from, len, move |bytes| {
            let theirs = bytes.as_ptr();
            let (left, right) = if theirs_first { (theirs, mine) } else { (mine, theirs) };
            // SAFETY: all three are runs of `len` bytes.
            unsafe { kernel.apply(left, right, out, len) };
        })
    }
}

impl Network {
    fn deliver_one(&mut self) {
        let pair = self.matched.swap_remove(self.rng.usize(..self.matched.len()));
        let (sends, recvs) = self.pairs.get_mut(&pair).unwrap();
        let (send, recv) = (sends.pop_front().unwrap(), recvs.pop_front().unwrap());
        if let Some((data, done)) = send.unbuffered {
            assert_eq!(packed(&data), send.bytes, "a buffer changed while it was being sent");
            done.set(Some(Ok(())));
        }
        if send.bytes.len() == recv.len {
            (recv.store)(&send.bytes);
            recv.done.set(Some(Ok(())));
        } else {
            recv.done.set(Some(Err(WrongLength)));
        }
    }
}

/// Runs `program` on `size` ranks, to the end.
pub fn run(size: usize, rng: &mut Rng, program: impl AsyncFn(&TestLink)) {
    run_on(&vec![0; size], rng, program);
}

/// The same with the least rank of each rank's host. Returns how many messages went between hosts.
pub fn run_on(placement: &[usize], rng: &mut Rng, program: impl AsyncFn(&TestLink)) -> usize {
    let (size, hosts) = (placement.len(), Rc::new(Hosts::new(placement)));
    let network =
        Network { rng: rng.fork(), pairs: BTreeMap::new(), matched: Vec::new(), sent: Vec::new() };
    let (network, crowded) = (Rc::new(RefCell::new(network)), rng.bool());
    let (changes, widest) =
        (Rc::new(Cell::new(0)), hosts.as_ref().as_ref().map_or(usize::MAX, Hosts::run));
    // Among several hosts, some do without a board.
    let memory = |first: usize| {
        let ranks = Vec::from_iter((0..size).filter(|&rank| placement[rank] == first));
        (ranks.len() > 1 && (hosts.is_none() || rng.u8(..4) > 0))
            .then(|| Memory::new(ranks, (size, widest), changes.clone(), rng))
    };
    let memories = Vec::from_iter((0..size).map(memory));
    let link = |process: usize| TestLink {
        network: network.clone(),
        process,
        tag: 0,
        addressable: 0..size,
        crowded,
        hosts: hosts.clone(),
        board: memories[placement[process]].as_ref().map(|memory| memory.board_of(process)),
    };
    let links: Vec<_> = (0..size).map(link).collect();
    let rank = async |link: &TestLink| {
        program(link).await;
        link.board.iter().for_each(TestBoard::end);
    };
    let mut running: Vec<_> = links.iter().map(|link| Box::pin(rank(link))).collect();
    let mut context = Context::from_waker(Waker::noop());
    while !running.is_empty() {
        let everyone = network.borrow().matched.is_empty();
        rng.shuffle(&mut running);
        running.retain_mut(|rank| {
            let skipped = !everyone && rng.bool();
            skipped || rank.as_mut().poll(&mut context).is_pending()
        });
        let network = &mut *network.borrow_mut();
        let has_moved = changes.take() > 0 || !network.matched.is_empty();
        assert!(!everyone || running.is_empty() || has_moved, "deadlock");
        for _ in 0..rng.usize(..=network.matched.len()) {
            network.deliver_one();
        }
    }
    let stray = network.borrow().pairs.values().any(|(sends, _)| !sends.is_empty());
    assert!(!stray, "a message was never received");
    network.borrow().sent.iter().filter(|&&(from, to, _)| placement[from] != placement[to]).count()
}
