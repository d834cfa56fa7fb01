//! Blocking collectives on a communicator that has a board.

use super::Board;
use super::turn::Turn;
use crate::check::signature::{Form, Kind, Signature};
use crate::collective::{Collective, Operands};
use crate::link::{CommLink, Transfer};
use crate::{Comm, Error, Result, check, task};
use pmrt_collective::{Hosts, Link, shared};
use pmrt_datatype::{Buffer, Kernel};

type Messages<'a> = CommLink<&'a Comm>;

impl Board {
    #[inline(never)]
    pub(crate) fn run(&self, collective: &Collective, comm: &Comm, site: usize) -> Result<()> {
        let signature = Signature::of(collective, comm, Form::Blocking);
        let link = Comm::next_link(comm, false, signature, site);
        check::collectives::on_entry(collective, comm, link.tag(), signature);
        let turn = self.turn(comm, link.tag(), signature)?;
        let is_done = match self.is_whole {
            true => on_one_host(collective, &link, &turn),
            false => between_hosts(collective, &link, &turn).map(|()| true),
        };
        if turn.end(is_done)? { Ok(()) } else { by_messages(collective, &link) }
    }

    /// [`Board::run`] for the two calls whose time programs feel most. The board is whole.
    #[inline(never)]
    pub(crate) fn barrier(&self, comm: &Comm, site: usize) -> Result<()> {
        let tag = comm.next_call(false, Signature::BARRIER, site);
        let turn = self.turn(comm, tag, Signature::BARRIER)?;
        let outcome = turn.block_on(shared::barrier(&turn));
        turn.end(outcome)
    }

    #[inline(never)]
    pub(crate) fn allreduce(&self, operands: &Operands, comm: &Comm, site: usize) -> Result<()> {
        let (Operands { reduction, mine, out }, signature) =
            (operands, Signature::reduction(Kind::Allreduce, operands));
        let link = Comm::next_link(comm, false, signature, site);
        let turn = self.turn(comm, link.tag(), signature)?;
        let is_done = turn.block_on(shared::allreduce(&turn, reduction, mine, out));
        if turn.end(is_done)? { Ok(()) } else { allreduce_by_messages(operands, &link) }
    }
}

/// Returns `false` for an operation that is left to messages.
#[inline(always)]
fn on_one_host(collective: &Collective, link: &Messages, turn: &Turn) -> Result<bool> {
    let (me, both) = (link.rank(), (link, turn));
    match collective {
        Collective::Broadcast { data, root } => {
            turn.block_on(shared::broadcast(turn, data, root.unwrap_or(me)))
        }
        Collective::Gather { part, even } => {
            let ((root, own), len) = (part.root_and_own(me), even.then(|| part.block_bytes()));
            let block = |rank| part.block_at_root(rank);
            turn.block_on(shared::gather(both, (root, len), own, block)).map(|()| true)
        }
        Collective::Scatter { part, .. } => {
            let ((root, own), block) = (part.root_and_own(me), |rank| part.block_at_root(rank));
            turn.block_on(shared::scatter(both, root, own, block)).map(|()| true)
        }
        Collective::Allgather { own, all } => {
            turn.block_on(shared::allgather(turn, own.as_ref(), all))
        }
        Collective::Alltoall { outgoing, incoming } => {
            turn.block_on(shared::alltoall(both, outgoing.as_ref(), incoming))
        }
        Collective::Reduce { operands: Operands { reduction, mine, out }, root } => {
            let (out, root) = (root.is_none().then_some(out), root.unwrap_or(me));
            turn.block_on(shared::reduce(turn, reduction, mine, out, root))
        }
        Collective::ReduceScatter { operands: Operands { reduction, mine, out }, counts } => {
            turn.block_on(shared::reduce_scatter(turn, reduction, mine, out, counts))
        }
        Collective::Scan(Operands { reduction, mine, out })
        | Collective::Exscan(Operands { reduction, mine, out }) => {
            let is_inclusive = matches!(collective, Collective::Scan(_));
            turn.block_on(shared::scan(turn, reduction, (mine, out), is_inclusive))
        }
        _ => Ok(false),
    }
}

#[inline(never)]
fn between_hosts(collective: &Collective, link: &Messages, turn: &Turn) -> Result<()> {
    turn.block_on(collective.within(&WithBoard(link, turn), Some(link.comm().merging(false))))
}

#[inline(never)]
fn by_messages(collective: &Collective, link: &Messages) -> Result<()> {
    task::block_on(collective.within(link, None))
}

#[inline(never)]
fn allreduce_by_messages(
    Operands { reduction, mine, out }: &Operands,
    link: &Messages,
) -> Result<()> {
    task::block_on(pmrt_collective::allreduce(link, reduction, mine, out))
}

struct WithBoard<'a>(&'a Messages<'a>, &'a Turn<'a>);

impl<'a> Link for WithBoard<'a> {
    type Error = Error;
    type Transfer = Transfer;
    type Board = Turn<'a>;

    fn rank(&self) -> usize {
        self.0.rank()
    }

    fn size(&self) -> usize {
        self.0.size()
    }

    fn crowded(&self) -> bool {
        self.0.crowded()
    }

    fn hosts(&self) -> Option<&Hosts> {
        self.0.hosts()
    }

    fn mismatch(&self, from: usize, sent: usize, room: usize) -> Result<()> {
        self.0.mismatch(from, sent, room)
    }

    fn board(&self) -> Option<&Turn<'a>> {
        Some(self.1)
    }

    fn send(&self, to: usize, data: &Buffer) -> Transfer {
        self.0.send(to, data)
    }

    fn recv(&self, from: usize, into: &Buffer) -> Transfer {
        self.0.recv(from, into)
    }

    fn recv_last(&self, from: usize, into: &Buffer) -> Transfer {
        self.0.recv_last(from, into)
    }

    fn recv_reducing(
        &self,
        from: usize,
        kernel: Kernel,
        mine: &Buffer,
        out: &Buffer,
        theirs_first: bool,
    ) -> Transfer {
        self.0.recv_reducing(from, kernel, mine, out, theirs_first)
    }
}
