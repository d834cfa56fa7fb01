//! Collectives between the two groups of an intercommunicator.
//!
//! Data that a whole group needs crosses once, between the ranks 0, and spreads from there. The
//! ranks beside a root take no part, and call nothing here.

use pmrt_datatype::{Buffer, Reduction};

use crate::exchange::Exchange;
use crate::workspace::Workspace;
use crate::{Blocks, Link, Rooted, alltoall, barrier, reduce_scatter};

/// One operation's links to both groups. `remote.size()` is the size of the other group.
#[derive(Clone)]
pub struct Bridge<L> {
    pub local: L,
    pub remote: L,
}

impl<L: Link> Bridge<L> {
    pub async fn barrier(&self) -> Result<(), L::Error> {
        let mut exchange = Exchange::new(&self.local);
        barrier::arrive(&mut exchange).await;
        let nothing = Buffer::empty();
        let swapped = self.swap_and_spread(&nothing, &nothing).await;
        exchange.outcome().and(swapped)
    }

    /// `root` is the root's rank in the other group, or `None` at the root itself.
    pub async fn broadcast(&self, data: &Buffer, root: Option<usize>) -> Result<(), L::Error> {
        let Some(root) = root else { return self.remote.send(0, data).await };
        let crossed = if self.leads() { self.remote.recv(root, data).await } else { Ok(()) };
        crossed.and(crate::broadcast(&self.local, data, 0).await)
    }

    pub async fn gather(&self, part: &Rooted) -> Result<(), L::Error> {
        let mut exchange = Exchange::new(&self.remote);
        match part {
            Rooted::Leaf { root, own } => _ = exchange.send(*root, own),
            Rooted::Root { all, .. } => {
                (0..self.remote.size()).for_each(|rank| _ = exchange.recv(rank, &all.block(rank)));
            }
        }
        exchange.complete().await;
        exchange.outcome()
    }

    pub async fn scatter(&self, part: &Rooted) -> Result<(), L::Error> {
        let mut exchange = Exchange::new(&self.remote);
        match part {
            Rooted::Leaf { root, own } => _ = exchange.recv(*root, own),
            Rooted::Root { all, .. } => {
                (0..self.remote.size()).for_each(|rank| _ = exchange.send(rank, &all.block(rank)));
            }
        }
        exchange.complete().await;
        exchange.outcome()
    }

    /// With [`Blocks::Repeated`] going out, this is an allgather.
    pub async fn alltoall(&self, outgoing: &Blocks, incoming: &Blocks) -> Result<(), L::Error> {
        let mut exchange = Exchange::new(&self.remote);
        let seats = self.local.size().max(self.remote.size());
        let partners = alltoall::partners(self.local.rank(), seats)
            .filter(|&partner| partner < self.remote.size());
        alltoall::pairwise(&mut exchange, partners, Some(outgoing), incoming, || ()).await;
        exchange.outcome()
    }

    /// `root` is the root's rank in the other group, or `None` at the root itself, whose `data`
    /// gets the result.
    pub async fn reduce(
        &self,
        reduction: &Reduction,
        data: &Buffer,
        root: Option<usize>,
    ) -> Result<(), L::Error> {
        let Some(root) = root else { return self.remote.recv(0, data).await };
        let mut room = Workspace::new();
        let ours = self.leads().then(|| room.like(data));
        let reduced = crate::reduce(&self.local, reduction, data, ours.as_ref(), 0).await;
        match &ours {
            Some(ours) => reduced.and(self.remote.send(root, ours).await),
            None => reduced,
        }
    }

    pub async fn allreduce(
        &self,
        reduction: &Reduction,
        mine: &Buffer,
        out: &Buffer,
    ) -> Result<(), L::Error> {
        let mut room = Workspace::new();
        let ours = self.leads().then(|| room.like(mine));
        let reduced = crate::reduce(&self.local, reduction, mine, ours.as_ref(), 0).await;
        reduced.and(self.swap_and_spread(ours.as_ref().unwrap_or(mine), out).await)
    }

    /// The other group's result is divided among this group by `counts`.
    pub async fn reduce_scatter(
        &self,
        reduction: &Reduction,
        mine: &Buffer,
        out: &Buffer,
        counts: &[usize],
    ) -> Result<(), L::Error> {
        let (mut our_room, mut their_room) = (Workspace::new(), Workspace::new());
        let ours = self.leads().then(|| our_room.like(mine));
        let theirs = self.leads().then(|| their_room.like(mine));
        let mut outcome = crate::reduce(&self.local, reduction, mine, ours.as_ref(), 0).await;
        if let (Some(ours), Some(theirs)) = (&ours, &theirs) {
            outcome = outcome.and(self.swap(ours, theirs).await);
        }
        outcome.and(reduce_scatter::deal_out(&self.local, theirs.as_ref(), out, counts).await)
    }

    /// Every rank's `theirs` gets the `ours` of the other group's rank 0.
    pub async fn swap_and_spread(&self, ours: &Buffer, theirs: &Buffer) -> Result<(), L::Error> {
        let swapped = if self.leads() { self.swap(ours, theirs).await } else { Ok(()) };
        swapped.and(crate::broadcast(&self.local, theirs, 0).await)
    }

    async fn swap(&self, ours: &Buffer, theirs: &Buffer) -> Result<(), L::Error> {
        let mut exchange = Exchange::new(&self.remote);
        exchange.send(0, ours).complete_with(0, theirs).await;
        exchange.outcome()
    }

    fn leads(&self) -> bool {
        self.local.rank() == 0
    }
}
