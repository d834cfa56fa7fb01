//! The transfers that one rank has under way in one operation.
//!
//! Every transfer is awaited, and a failure is kept for the end instead of cutting the algorithm
//! short.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Poll, ready};

use pmrt_datatype::{Buffer, Reduction, Scratch};
use smallvec::SmallVec;

use crate::Link;
use crate::workspace::Workspace;

pub(crate) struct Exchange<'a, L: Link> {
    pub link: &'a L,
    /// The link's ranks that take part, by their ranks here, unless all do.
    members: Option<&'a [usize]>,
    /// This rank's place among those.
    rank: usize,
    pending: SmallVec<[L::Transfer; 4]>,
    failure: Option<L::Error>,
}

/// This rank's side of one step of a reduction. `out` may be `mine`.
#[derive(Clone, Copy)]
pub(crate) struct Operands<'a> {
    pub reduction: &'a Reduction,
    pub mine: &'a Buffer,
    pub out: &'a Buffer,
}

impl<'a, L: Link> Exchange<'a, L> {
    #[inline]
    pub fn new(link: &'a L) -> Self {
        Exchange { link, members: None, rank: 0, pending: SmallVec::new(), failure: None }
    }

    /// Among some ranks of the link, this one included, which are numbered as they are listed.
    pub fn among(link: &'a L, members: &'a [usize]) -> Self {
        let rank = members.iter().position(|&member| member == link.rank());
        Exchange {
            members: Some(members),
            rank: rank.expect("this rank takes part"),
            ..Exchange::new(link)
        }
    }

    #[inline]
    fn on_link(&self, rank: usize) -> usize {
        self.members.map_or(rank, |members| members[rank])
    }

    #[inline]
    pub fn rank(&self) -> usize {
        if self.members.is_some() { self.rank } else { self.link.rank() }
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.members.map_or(self.link.size(), <[usize]>::len)
    }

    #[inline]
    pub fn send(&mut self, to: usize, data: &Buffer) -> &mut Self {
        self.pending.push(self.link.send(self.on_link(to), data));
        self
    }

    #[inline]
    pub fn recv(&mut self, from: usize, into: &Buffer) -> &mut Self {
        self.pending.push(self.link.recv(self.on_link(from), into));
        self
    }

    /// Waits for one more receive, and for everything that was started.
    #[inline]
    pub fn complete_with(
        &mut self,
        from: usize,
        into: &Buffer,
    ) -> impl Future<Output = ()> + use<'_, 'a, L> {
        self.pending.push(self.link.recv_last(self.on_link(from), into));
        self.complete()
    }

    /// Waits for everything that was started.
    #[inline]
    pub fn complete(&mut self) -> impl Future<Output = ()> {
        poll_fn(|context| {
            while let Some(transfer) = self.pending.last_mut() {
                if let Err(error) = ready!(Pin::new(transfer).poll(context)) {
                    self.failure.get_or_insert(error);
                }
                self.pending.pop();
            }
            Poll::Ready(())
        })
    }

    /// Keeps the error of a step that was none of its transfers.
    pub fn note(&mut self, outcome: Result<(), L::Error>) {
        self.failure = self.failure.take().or(outcome.err());
    }

    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    #[inline]
    pub fn outcome(&mut self) -> Result<(), L::Error> {
        debug_assert!(self.pending.is_empty());
        self.failure.take().map_or(Ok(()), Err)
    }

    /// Combines what `from` sends with this rank's operand, the lower rank's on the left, and
    /// waits for everything that was started.
    pub async fn combine(&mut self, from: usize, operands: Operands<'_>) {
        let Operands { reduction, mine, out } = operands;
        let theirs_first = from < self.rank();
        if let Some(kernel) = reduction.kernel() {
            self.pending.push(self.link.recv_reducing(
                self.on_link(from),
                kernel,
                mine,
                out,
                theirs_first,
            ));
            return self.complete().await;
        }
        let mut room = Workspace::new();
        let theirs = if out.base() == mine.base() { room.like(mine) } else { out.clone() };
        self.complete_with(from, &theirs).await;
        match theirs_first {
            true => reduction.apply(&theirs, mine, out),
            false => reduction.apply(mine, &theirs, out),
        }
    }

    /// Reduces the operands of `ranks`, which ascend and include this rank, along the fixed tree,
    /// and waits for everything that was started.
    pub async fn fold(
        &mut self,
        mut ranks: impl ExactSizeIterator<Item = usize>,
        operands: Operands<'_>,
    ) {
        let Operands { reduction, mine, out } = operands;
        let me = self.rank();
        if ranks.len() == 2
            && let Some(other) = ranks.find(|&rank| rank != me)
        {
            return self.combine(other, operands).await;
        }
        let mut slots = Vec::with_capacity(ranks.len());
        for rank in ranks {
            let slot = Scratch::new(mine.count(), mine.datatype());
            // SAFETY: the slot lasts until the transfers are complete.
            let buffer = unsafe { slot.buffer() };
            if rank == me {
                buffer.copy_from(mine);
            } else {
                self.recv(rank, &buffer);
            }
            slots.push(slot);
        }
        self.complete().await;
        fold_slots(reduction, slots, out);
    }
}

/// Reduces operands along the fixed tree.
pub(crate) fn fold_slots(reduction: &Reduction, mut slots: Vec<Scratch>, out: &Buffer) {
    for distance in distances(slots.len()) {
        for left in (0..slots.len() - distance).step_by(2 * distance) {
            // SAFETY: the slots outlive the step.
            let [earlier, later] = [left, left + distance].map(|at| unsafe { slots[at].buffer() });
            reduction.apply(&earlier, &later, &later);
            slots.swap(left, left + distance);
        }
    }
    // SAFETY: the slots outlive the copy.
    out.copy_from(&unsafe { slots[0].buffer() });
}

/// The powers of two below `size`, ascending.
#[inline]
pub(crate) fn distances(size: usize) -> impl DoubleEndedIterator<Item = usize> + Clone {
    (0..size.next_power_of_two().trailing_zeros()).map(|level| 1 << level)
}
