//! Collective operations on communicators: described once, then run, started or made persistent.
//!
//! An operation takes its place in the communicator's sequence when it is called, so every member
//! must pass through here even if it has nothing to do.

use std::ops::Deref;
use std::sync::Arc;

use pmrt_collective::inter::Bridge;
use pmrt_collective::{self as algorithms, Link, Merging, Neighbours};
pub use pmrt_collective::{Blocks, Numbers, Rooted};
use pmrt_datatype::{Buffer, Reduction};

use crate::check::signature::{Form, Signature};
use crate::check::{self, collectives::buffers};
use crate::link::CommLink;
use crate::{Comm, Error, Request, Result, Status, task};

/// A `root` of `None` is this rank, and an absent buffer is `MPI_IN_PLACE`.
pub enum Collective {
    /// The part of a rank beside the root in an intercommunicator.
    Nothing,
    Barrier,
    Broadcast {
        data: Buffer,
        root: Option<usize>,
    },
    /// `even` says that all ranks know their blocks to have one size.
    Gather {
        part: Rooted,
        even: bool,
    },
    Scatter {
        part: Rooted,
        even: bool,
    },
    Allgather {
        own: Option<Buffer>,
        all: Blocks,
    },
    Alltoall {
        outgoing: Option<Blocks>,
        incoming: Blocks,
    },
    Reduce {
        operands: Operands,
        root: Option<usize>,
    },
    Allreduce(Operands),
    ReduceScatter {
        operands: Operands,
        counts: Vec<usize>,
    },
    Scan(Operands),
    Exscan(Operands),
    Neighbours {
        neighbours: Neighbours,
        outgoing: Blocks,
        incoming: Blocks,
    },
}

/// One rank's side of a reduction. In place, `out` is `mine`.
pub struct Operands {
    pub reduction: Reduction,
    pub mine: Buffer,
    pub out: Buffer,
}

impl Operands {
    /// A blocking allreduce, if all ranks are on the communicator's board.
    #[inline(always)]
    pub fn allreduce_on_board(&self, comm: &Comm, site: usize) -> Option<Result<()>> {
        Some(comm.board().filter(|board| board.is_whole())?.allreduce(self, comm, site))
    }
}

/// Calls that all ranks make in one order: those of one form, or the starts of one persistent request.
enum Order<'a> {
    Blocking,
    Nonblocking,
    Persistent(&'a Merging),
}

/// The links of one operation.
#[derive(Clone)]
pub(crate) enum Links<L> {
    Within(L),
    Between(Bridge<L>),
}

impl<'a> Links<CommLink<&'a Comm>> {
    #[inline]
    pub fn of(comm: &'a Comm) -> Self {
        Links::new(comm, comm.local().map(Arc::as_ref), false, Signature::OTHER, 0)
    }
}

impl Links<CommLink<Arc<Comm>>> {
    pub fn owning(comm: &Arc<Comm>) -> Self {
        Links::new(comm.clone(), comm.local().cloned(), true, Signature::OTHER, 0)
    }
}

impl<C: Deref<Target = Comm>> Links<CommLink<C>> {
    #[inline(always)]
    fn new(comm: C, local: Option<C>, outlives: bool, signature: Signature, site: usize) -> Self {
        let local = local.map(|local| Comm::next_link(local, outlives, signature, site));
        let link = Comm::next_link(comm, outlives, signature, site);
        match local {
            None => Links::Within(link),
            Some(local) => Links::Between(Bridge { local, remote: link }),
        }
    }
}

impl Collective {
    /// For a call of the runtime's own.
    #[inline(always)]
    pub fn run(&self, comm: &Comm) -> Result<()> {
        self.run_from(comm, 0)
    }

    /// `site`, here and below, is the address to which the program's call returns.
    #[inline(always)]
    pub fn run_from(&self, comm: &Comm, site: usize) -> Result<()> {
        match (self, comm.board()) {
            (Collective::Barrier, Some(board)) if board.is_whole() => board.barrier(comm, site),
            (Collective::Allreduce(operands), Some(board)) if board.is_whole() => {
                board.allreduce(operands, comm, site)
            }
            (_, Some(board)) => board.run(self, comm, site),
            (_, None) => self.run_by_messages(comm, site),
        }
    }

    pub fn start(self, comm: &Arc<Comm>, site: usize) -> Result<Request> {
        let links = self.links(comm.clone(), comm.local().cloned(), Form::Nonblocking, site);
        let uses = check::is_on().then(|| buffers(&self));
        let work =
            async move { self.perform(&links, Order::Nonblocking).await.map(|()| Status::EMPTY) };
        let request = task::spawn(comm.owner(), work)?;
        uses.into_iter().for_each(|uses| check::requests::begin(request, uses));
        Ok(request)
    }

    /// Every start uses the links taken now, so ranks may start their requests in any order.
    pub fn persistent(self, comm: &Arc<Comm>, site: usize) -> Result<Request> {
        let links = self.links(comm.clone(), comm.local().cloned(), Form::Persistent, site);
        let (uses, plan) =
            (check::is_on().then(|| buffers(&self)), Arc::new((self, links, Merging::default())));
        let request = task::persistent(comm.owner(), move || {
            let plan = plan.clone();
            Box::pin(async move {
                plan.0.perform(&plan.1, Order::Persistent(&plan.2)).await.map(|()| Status::EMPTY)
            })
        })?;
        uses.into_iter().for_each(|uses| check::requests::declare_persistent(request, uses));
        Ok(request)
    }

    pub(crate) fn operands(&self) -> Option<&Operands> {
        match self {
            Collective::Reduce { operands, .. }
            | Collective::Allreduce(operands)
            | Collective::ReduceScatter { operands, .. }
            | Collective::Scan(operands)
            | Collective::Exscan(operands) => Some(operands),
            _ => None,
        }
    }

    #[inline(always)]
    fn links<C>(&self, comm: C, local: Option<C>, form: Form, site: usize) -> Links<CommLink<C>>
    where
        C: Deref<Target = Comm>,
    {
        let signature = Signature::of(self, &comm, form);
        let links = Links::new(comm, local, form != Form::Blocking, signature, site);
        if let Links::Within(link) = &links {
            check::collectives::on_entry(self, link.comm(), link.tag(), signature);
        }
        links
    }

    #[inline(never)]
    fn run_by_messages(&self, comm: &Comm, site: usize) -> Result<()> {
        if check::is_on() && site != 0 {
            check::requests::use_now(&buffers(self));
        }
        let links = self.links(comm, comm.local().map(Arc::as_ref), Form::Blocking, site);
        task::block_on(self.perform(&links, Order::Blocking))
    }

    async fn perform<C: Deref<Target = Comm>>(
        &self,
        links: &Links<CommLink<C>>,
        order: Order<'_>,
    ) -> Result<()> {
        match links {
            Links::Within(link) => {
                link.comm().require_unrevoked()?;
                let is_checked = check::covers(link.comm());
                if is_checked {
                    Box::pin(check::collectives::compare_data(self, link)).await?;
                }
                let merging = match order {
                    Order::Blocking => link.comm().merging(false),
                    Order::Nonblocking => link.comm().merging(true),
                    Order::Persistent(merging) => merging,
                };
                // Calls can overtake each other in that comparison.
                self.within(link, Some(merging).filter(|_| !is_checked)).await
            }
            Links::Between(bridge) => Box::pin(self.between(bridge)).await,
        }
    }

    pub(crate) async fn within<L: Link<Error = Error>>(
        &self,
        link: &L,
        merging: Option<&Merging>,
    ) -> Result<()> {
        match self {
            Collective::Nothing => Ok(()),
            Collective::Barrier => algorithms::barrier(link).await,
            Collective::Broadcast { data, root } => {
                algorithms::broadcast(link, data, root.unwrap_or(link.rank())).await
            }
            Collective::Gather { part, even: true } => algorithms::gather(link, part).await,
            Collective::Gather { part, even: false } => {
                algorithms::gatherv(link, merging, part).await
            }
            Collective::Scatter { part, even: true } => algorithms::scatter(link, part).await,
            Collective::Scatter { part, even: false } => {
                algorithms::scatterv(link, merging, part).await
            }
            Collective::Allgather { own, all } => {
                algorithms::allgather(link, own.as_ref(), all).await
            }
            Collective::Alltoall { outgoing, incoming } if incoming.is_varying() => {
                algorithms::alltoallv(link, merging, outgoing.as_ref(), incoming).await
            }
            Collective::Alltoall { outgoing, incoming } => {
                algorithms::alltoall(link, outgoing.as_ref(), incoming).await
            }
            Collective::Reduce { operands: Operands { reduction, mine, out }, root } => {
                let out = root.is_none().then_some(out);
                algorithms::reduce(link, reduction, mine, out, root.unwrap_or(link.rank())).await
            }
            Collective::Allreduce(Operands { reduction, mine, out }) => {
                algorithms::allreduce(link, reduction, mine, out).await
            }
            Collective::ReduceScatter { operands: Operands { reduction, mine, out }, counts } => {
                algorithms::reduce_scatter(link, reduction, mine, out, counts).await
            }
            Collective::Scan(Operands { reduction, mine, out }) => {
                algorithms::scan(link, reduction, mine, out).await
            }
            Collective::Exscan(Operands { reduction, mine, out }) => {
                algorithms::exscan(link, reduction, mine, out).await
            }
            Collective::Neighbours { neighbours, outgoing, incoming } => {
                algorithms::neighbour_exchange(link, neighbours, outgoing, incoming).await
            }
        }
    }

    async fn between<L: Link<Error = Error>>(&self, bridge: &Bridge<L>) -> Result<()> {
        match self {
            Collective::Nothing => Ok(()),
            Collective::Barrier => bridge.barrier().await,
            Collective::Broadcast { data, root } => bridge.broadcast(data, *root).await,
            Collective::Gather { part, .. } => bridge.gather(part).await,
            Collective::Scatter { part, .. } => bridge.scatter(part).await,
            Collective::Allgather { own: Some(own), all } => {
                bridge.alltoall(&Blocks::Repeated(own.clone()), all).await
            }
            Collective::Alltoall { outgoing: Some(outgoing), incoming } => {
                bridge.alltoall(outgoing, incoming).await
            }
            Collective::Reduce { operands: Operands { reduction, mine, out }, root } => {
                bridge.reduce(reduction, if root.is_some() { mine } else { out }, *root).await
            }
            Collective::Allreduce(Operands { reduction, mine, out }) => {
                bridge.allreduce(reduction, mine, out).await
            }
            Collective::ReduceScatter { operands: Operands { reduction, mine, out }, counts } => {
                bridge.reduce_scatter(reduction, mine, out, counts).await
            }
            _ => Err(crate::error!(Comm, "the operation is not defined on an intercommunicator")),
        }
    }
}

/// A value that processes exchange as its bytes.
///
/// # Safety
/// It has no padding and no pointer, and every bit pattern is a value.
pub unsafe trait Plain: Copy + Default + Send {}

// SAFETY: an integer.
unsafe impl Plain for u8 {}
// SAFETY: an integer.
unsafe impl Plain for usize {}
// SAFETY: an integer.
unsafe impl Plain for i64 {}
// SAFETY: an integer.
unsafe impl Plain for u64 {}

/// # Safety
/// The buffer must not be used after `values` has moved, gone or been used otherwise.
pub(crate) unsafe fn buffer_of<T: Plain>(values: &mut [T]) -> Buffer {
    // SAFETY: the caller's promise, and any bytes are valid for a plain type.
    unsafe { Buffer::bytes(values.as_mut_ptr().cast(), size_of_val(values)) }
}

/// One value from each member of an intracommunicator, in the order of their ranks.
pub fn allgather_values<T: Plain>(comm: &Comm, mine: T) -> Result<Vec<T>> {
    task::block_on(census(&comm.link(), mine))
}

pub(crate) async fn census<T: Plain, L: Link<Error = Error>>(link: &L, mine: T) -> Result<Vec<T>> {
    let mut all = vec![mine; link.size()];
    // SAFETY: the vector is left alone until the operation is over.
    let blocks = Blocks::Even { all: unsafe { buffer_of(&mut all) }, count: size_of::<T>() };
    algorithms::allgather(link, None, &blocks).await?;
    Ok(all)
}

/// Sends each rank its list, and returns the lists that came, joined in the order of ranks.
pub(crate) fn exchange_lists<T: Plain>(comm: &Comm, lists: &[Vec<T>]) -> Result<Vec<T>> {
    let transpose =
        |outgoing, incoming| Collective::Alltoall { outgoing: Some(outgoing), incoming }.run(comm);
    let mut sent: Vec<usize> = lists.iter().map(|list| size_of_val(&list[..])).collect();
    let mut received = vec![0usize; lists.len()];
    // SAFETY: each vector is left alone until the operation that uses it is over.
    unsafe {
        let even =
            |sizes: &mut [usize]| Blocks::Even { all: buffer_of(sizes), count: size_of::<usize>() };
        transpose(even(&mut sent), even(&mut received))?;
        let mut outgoing = lists.concat();
        let mut incoming = vec![T::default(); received.iter().sum::<usize>() / size_of::<T>()];
        transpose(
            Blocks::consecutive(&buffer_of(&mut outgoing), sent),
            Blocks::consecutive(&buffer_of(&mut incoming), received),
        )?;
        Ok(incoming)
    }
}
