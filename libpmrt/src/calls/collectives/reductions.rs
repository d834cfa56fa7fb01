//! The collectives that combine data.

use pmrt_datatype::Reduction;
use pmrt_mpi::collective::Operands;

use super::*;

/// This rank's operand, given the buffer for its result.
#[inline(always)]
fn operand(comm: &Comm, send: Data, out: &Buffer) -> Result<Buffer> {
    match unless_in_place(comm, send)? {
        Some(mine) if mine.base() == out.base() && !out.is_empty() => {
            let in_place =
                send.count.face().descriptor().reduces_aliased_buffers && !comm.is_inter();
            if in_place { Ok(mine) } else { Err(aliased()) }
        }
        Some(mine) => Ok(mine),
        None => Ok(out.clone()),
    }
}

#[cold]
fn aliased() -> pmrt_mpi::Error {
    error!(Buffer, "sendbuf and recvbuf are the same address: pass MPI_IN_PLACE as sendbuf")
}

#[inline(always)]
fn operands(comm: &Arc<Comm>, sendbuf: Address, recv: Data, op: Arg) -> Result<Operands> {
    let out: Buffer = recv.get()?;
    let mine = operand(comm, recv.at(sendbuf), &out)?;
    Ok(Operands { reduction: op.reduction(recv.datatype)?, mine, out })
}

#[inline(always)]
pub fn allreduce(
    _: &Call,
    sendbuf: Address,
    recv: Data,
    op: Arg,
    comm: &Arc<Comm>,
    form: Form,
) -> Result<()> {
    let operands = operands(comm, sendbuf, recv, op)?;
    // `run` would do the same, at twice the cost.
    if let Form::Blocking(site) = form
        && let Some(outcome) = operands.allreduce_on_board(comm, site)
    {
        return outcome;
    }
    run(comm, Collective::Allreduce(operands), form)
}

pub fn scan(
    _: &Call,
    sendbuf: Address,
    recv: Data,
    op: Arg,
    comm: &Arc<Comm>,
    form: Form,
) -> Result<()> {
    comm.require_intra()?;
    run(comm, Collective::Scan(operands(comm, sendbuf, recv, op)?), form)
}

pub fn exscan(
    _: &Call,
    sendbuf: Address,
    recv: Data,
    op: Arg,
    comm: &Arc<Comm>,
    form: Form,
) -> Result<()> {
    comm.require_intra()?;
    let operands = if comm.rank() == 0 && !sendbuf.is_in_place() {
        let (reduction, mine) = (op.reduction(recv.datatype)?, recv.at(sendbuf).get()?);
        Operands { reduction, mine, out: Buffer::empty() }
    } else {
        operands(comm, sendbuf, recv, op)?
    };
    run(comm, Collective::Exscan(operands), form)
}

#[inline(always)]
pub fn reduce(
    _: &Call,
    sendbuf: Address,
    recv: Data,
    op: Arg,
    root: Arg,
    comm: &Arc<Comm>,
    form: Form,
) -> Result<()> {
    let without =
        |mine, out| op.reduction(recv.datatype).map(|reduction| Operands { reduction, mine, out });
    let (operands, root) = match Role::of(comm, root)? {
        Role::Participant => return run(comm, Collective::Nothing, form),
        Role::Leaf { root } => (without(recv.at(sendbuf).get()?, Buffer::empty())?, Some(root)),
        Role::Root if comm.is_inter() => (without(Buffer::empty(), recv.get()?)?, None),
        Role::Root => (operands(comm, sendbuf, recv, op)?, None),
    };
    run(comm, Collective::Reduce { operands, root }, form)
}

pub fn reduce_scatter(
    _: &Call,
    sendbuf: Address,
    recvbuf: Address,
    counts: Array,
    datatype: Arg,
    op: Arg,
    comm: &Arc<Comm>,
    form: Form,
) -> Result<()> {
    let counts = counts.read(comm.size())?;
    reduce_and_scatter(sendbuf, recvbuf, counts, datatype, op.reduction(datatype)?, comm, form)
}

pub fn reduce_scatter_block(
    _: &Call,
    sendbuf: Address,
    recv: Data,
    op: Arg,
    comm: &Arc<Comm>,
    form: Form,
) -> Result<()> {
    let (counts, datatype) = (vec![recv.count.get()?; comm.size()], recv.datatype);
    reduce_and_scatter(sendbuf, recv.address, counts, datatype, op.reduction(datatype)?, comm, form)
}

fn reduce_and_scatter(
    sendbuf: Address,
    recvbuf: Address,
    counts: Vec<usize>,
    datatype: Arg,
    reduction: Reduction,
    comm: &Arc<Comm>,
    form: Form,
) -> Result<()> {
    let datatype = datatype.committed()?;
    let total = counts.iter().fold(0usize, |total, &count| total.saturating_add(count));
    let in_place = sendbuf.is_in_place() && !comm.is_inter();
    let mine = if in_place { recvbuf } else { sendbuf }.buffer(total, datatype)?;
    let out = recvbuf.buffer(counts[comm.rank()], datatype)?;
    run(
        comm,
        Collective::ReduceScatter { operands: Operands { reduction, mine, out }, counts },
        form,
    )
}
