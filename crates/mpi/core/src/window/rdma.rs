//! The operations that the network performs itself, in a window that takes the route by messages.
//!
//! A put or a get qualifies if both its ends are in one piece. The network's atomic operations are not
//! atomic against the target's runtime, so each value is left to just one of the two: to the network
//! if it has every operator for that type, and the value is aligned. Locks stay with the messages.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use pmrt_datatype::{Buffer, Kernel, Named, Number, Operator};
use pmrt_transport::Endpoint;
use pmrt_transport::net::ofi::{
    Access, Atomic, AtomicOp, AtomicType, Completion, Exposed, Intent, Rdma,
};

use super::Part;
use super::operation::{Action, Operation, Piece, Region};
use crate::collective::{allgather_values, exchange_lists};
use crate::failure::health::{failure_of, has_failed};
use crate::{Comm, Error, Result, error, progress, runtime};

/// Up to this length a put or a get is copied, and spares its buffer a registration.
const MOST_COPIED: usize = 8 << 10;
/// How many accesses to one target are open before the origin waits for them.
const MOST_OPEN: usize = 256;

pub(super) struct RdmaRoute {
    rdma: Rdma,
    targets: Box<[Target]>,
    /// For each predefined type that is left to the network: its name there, and the most bytes at once.
    atomics: Box<[Option<(AtomicType, usize)>]>,
    _own: Option<Exposed>,
}

struct Target {
    peer: Endpoint,
    is_near: bool,
    base: usize,
    key: Box<[u8]>,
    open: Mutex<Open>,
}

#[derive(Default)]
struct Open {
    accesses: Vec<Pending>,
    /// How many were ever begun.
    count: u64,
    /// The first that has not been reported.
    failure: Option<Error>,
}

struct Pending {
    number: u64,
    completion: Arc<Completion>,
    /// Whether it still needs a buffer of the origin's.
    holds_buffer: bool,
    /// The buffer for what it fetches, and the packed offset there.
    result: Option<(Buffer, usize)>,
}

impl RdmaRoute {
    /// Collective. `None`, on all ranks, unless the network can reach every part.
    pub fn open(comm: &Comm, parts: &[Part]) -> Result<Option<RdmaRoute>> {
        let (process, Part { base, size, .. }) = (runtime::process(), parts[comm.rank()]);
        let peers = Vec::from_iter((0..comm.size()).map(|rank| comm.group().peer(rank)));
        let is_one_job = peers.iter().all(|&peer| process.endpoints().own_rank(peer).is_some());
        if !is_one_job || !comm.spans_hosts() || !pmrt_base::settings::uses_ofi() {
            return Ok(None);
        }
        let rdma = process.rdma().filter(|_| pmrt_base::settings::ONE_SIDED.text() == "direct");
        // SAFETY: the memory is the window's, which drops this before it.
        let expose = |rdma: Rdma| unsafe { rdma.expose(base..base + size, Intent::Window) };
        let own = rdma.filter(|_| size > 0).and_then(expose);
        let key = own.as_ref().map_or(Vec::new(), |own| own.key.clone());
        let is_able = rdma.is_some() && (size == 0 || own.is_some());
        let lengths = allgather_values(comm, if is_able { key.len() } else { usize::MAX })?;
        let Some(rdma) = rdma.filter(|_| !lengths.contains(&usize::MAX)) else { return Ok(None) };
        let keys = exchange_lists(comm, &vec![key; comm.size()])?;
        let mut keys = &keys[..];
        let target = |((peer, part), len): ((Endpoint, &Part), usize)| Target {
            peer,
            is_near: process.endpoints().is_near(peer),
            base: part.base,
            key: keys.split_off(..len).unwrap_or_default().into(),
            open: Mutex::default(),
        };
        let targets = peers.into_iter().zip(parts).zip(lengths).map(target).collect();
        let atomics = Named::ALL.iter().map(|&named| atomics_of(rdma, named)).collect();
        Ok(Some(RdmaRoute { rdma, targets, atomics, _own: own }))
    }

    /// Returns whether it has begun the operation, if that is a put or a get.
    pub fn transfer(
        &self,
        rank: usize,
        operation: Operation<'_>,
        region: &Region<'_>,
        len: usize,
    ) -> bool {
        let (Operation::Put(buffer) | Operation::Get(buffer)) = operation else { return false };
        let run = region.addresses(0..len).next().filter(|run| run.len() == len);
        let Some(run) = run.filter(|_| !self.targets[rank].is_near) else { return false };
        match (operation, buffer.contiguous()) {
            (Operation::Put(_), _) if len <= MOST_COPIED => {
                self.begin(rank, run, Access::Store(&buffer.to_vec()), None)
            }
            (_, _) if len <= MOST_COPIED => self.begin(rank, run, Access::Fetch, Some((buffer, 0))),
            (Operation::Put(_), Some(start)) => self.begin(rank, run, Access::Write(start), None),
            (_, Some(start)) => self.begin(rank, run, Access::Read(start), None),
            (_, None) => false,
        }
    }

    /// Whether some of the operation's values may be the network's.
    pub fn combines(&self, operation: Operation<'_>, region: &Region<'_>) -> bool {
        !matches!(operation, Operation::Put(_) | Operation::Get(_))
            && self.atomics(region).is_some()
    }

    /// Begins a piece of one run, of an operation that the network [`combines`](Self::combines). Returns
    /// false if its values are not aligned. `result` is the buffer and the piece's packed offset in it.
    pub fn combine(
        &self,
        rank: usize,
        region: &Region<'_>,
        piece: &Piece<'_>,
        result: Option<(&Buffer, usize)>,
    ) -> bool {
        let (Some((datatype, most)), [run]) = (self.atomics(region), piece.runs) else {
            return false;
        };
        let op = match piece.action {
            Action::Combine { operator, .. } => op_of(operator),
            _ => Some(AtomicOp::CompareAndSwap),
        };
        let Some(op) = op.filter(|_| run.start.is_multiple_of(datatype.size())) else {
            return false;
        };
        let (atomic, operand) = (Atomic { datatype, op, fetches: result.is_some() }, piece.operand);
        // To read without fetching is to do nothing.
        for done in (0..run.len()).step_by(most).filter(|_| atomic.fetches || op != AtomicOp::Read)
        {
            let len = most.min(run.len() - done);
            let operand =
                if operand.len() == run.len() { &operand[done..][..len] } else { operand };
            let (place, copy) = (run.start + done..run.start + done + len, operand.to_vec());
            let result = result.map(|(buffer, offset)| (buffer, offset + done));
            if !self.begin(rank, place, Access::Atomic(atomic, &copy), result) {
                let failure =
                    error!(Other, "libfabric has refused the key of rank {rank}'s window");
                self.targets[rank].open.lock().failure.get_or_insert(failure);
            }
        }
        true
    }

    /// Waits for the accesses to `rank` that have begun, or for those that hold a buffer of the origin's.
    pub fn complete(&self, rank: usize, only_locally: bool) -> Result<()> {
        self.wait(rank, only_locally);
        self.targets[rank].open.lock().failure.take().map_or(Ok(()), Err)
    }

    fn wait(&self, rank: usize, only_locally: bool) {
        let Target { peer, open, .. } = &self.targets[rank];
        let count = open.lock().count;
        let is_awaited =
            |access: &Pending| access.number < count && (access.holds_buffer || !only_locally);
        let is_over = || {
            let mut open = open.lock();
            open.reap(*peer);
            !open.accesses.iter().any(is_awaited)
        };
        if !is_over() {
            progress::wait_until(is_over);
        }
    }

    fn atomics(&self, region: &Region<'_>) -> Option<(AtomicType, usize)> {
        self.atomics[region.datatype.basic()? as usize]
    }

    fn begin(
        &self,
        rank: usize,
        run: Range<usize>,
        access: Access<'_>,
        result: Option<(&Buffer, usize)>,
    ) -> bool {
        let Target { peer, base, key, open, .. } = &self.targets[rank];
        // SAFETY: the origin's buffers are MPI's until the access is complete, and operands are copies.
        let begun =
            unsafe { self.rdma.access(*peer, key, run.start - base..run.end - base, access) };
        let Some(completion) = begun else { return false };
        let holds_buffer = result.is_some() || matches!(access, Access::Read(_) | Access::Write(_));
        let result = result.map(|(buffer, offset)| (buffer.clone(), offset));
        let mut open = open.lock();
        let number = open.count;
        open.count += 1;
        open.accesses.push(Pending { number, completion, holds_buffer, result });
        if open.accesses.len() >= MOST_OPEN {
            drop(open);
            self.wait(rank, false);
        }
        true
    }
}

impl Open {
    /// After a failed access, either the target is found dead or the network ends the job.
    fn reap(&mut self, target: Endpoint) {
        self.accesses.retain(|Pending { completion, result, .. }| {
            if completion.outcome() != Some(true) {
                return true;
            }
            if let Some((buffer, offset)) = result {
                buffer.unpack(*offset, completion.fetched());
            }
            false
        });
        if !self.accesses.is_empty() && crate::failure::has_struck() && has_failed(target) {
            self.accesses.clear();
            self.failure.get_or_insert(failure_of(target));
        }
    }
}

fn op_of(operator: Operator) -> Option<AtomicOp> {
    Some(match operator {
        Operator::Max => AtomicOp::Max,
        Operator::Min => AtomicOp::Min,
        Operator::Sum => AtomicOp::Sum,
        Operator::Prod => AtomicOp::Prod,
        Operator::Land => AtomicOp::Land,
        Operator::Band => AtomicOp::Band,
        Operator::Lor => AtomicOp::Lor,
        Operator::Bor => AtomicOp::Bor,
        Operator::Lxor => AtomicOp::Lxor,
        Operator::Bxor => AtomicOp::Bxor,
        Operator::Replace => AtomicOp::Write,
        Operator::NoOp => AtomicOp::Read,
        Operator::Minloc | Operator::Maxloc => return None,
    })
}

/// `None` unless the network has all that MPI can do with such values.
fn atomics_of(rdma: Rdma, named: Named) -> Option<(AtomicType, usize)> {
    use AtomicType::*;
    let candidates: &[AtomicType] = match named.number()? {
        Number::Signed => &[Int8, Int16, Int32, Int64],
        Number::Unsigned => &[Uint8, Uint16, Uint32, Uint64],
        Number::Real => &[Float, Double],
    };
    let datatype = *candidates.iter().find(|datatype| datatype.size() == named.size())?;
    let operators =
        Operator::ALL.iter().filter(|&&operator| Kernel::new(operator, named).is_some());
    let ops: Vec<AtomicOp> = operators.map(|&operator| op_of(operator)).collect::<Option<_>>()?;
    let forms = ops.into_iter().flat_map(|op| [(op, true), (op, op == AtomicOp::Read)]);
    let swap = named.is_comparable().then_some((AtomicOp::CompareAndSwap, true));
    let longest = |(op, fetches)| rdma.longest_atomic(Atomic { datatype, op, fetches });
    swap.map(longest).is_none_or(|most| most > 0).then_some(())?;
    let most = forms.map(longest).min()?;
    (most > 0).then_some((datatype, most))
}
