//! The collectives among the neighbours of a topology.

use super::*;

/// Describes the two buffers, given how many blocks each has.
fn exchange(
    comm: &Arc<Comm>,
    form: Form,
    outgoing: impl FnOnce(usize) -> Result<Blocks>,
    incoming: impl FnOnce(usize) -> Result<Blocks>,
) -> Result<()> {
    let topology = comm.topology().ok_or_else(|| error!(Topology, "comm has no topology"))?;
    let (sources, destinations) = topology.degrees(comm.rank());
    let (outgoing, incoming) = (outgoing(destinations)?, incoming(sources)?);
    let neighbours = topology.neighbours(comm.rank());
    run(comm, Collective::Neighbours { neighbours, outgoing, incoming }, form)
}

/// A rank without neighbours needs no buffer.
fn first_of(data: Data, blocks: usize) -> Result<Buffer> {
    if blocks == 0 { Ok(Buffer::empty()) } else { data.get() }
}

pub fn neighbor_allgather(
    _: &Call,
    send: Data,
    recv: Data,
    comm: &Arc<Comm>,
    form: Form,
) -> Result<()> {
    let outgoing = |n| first_of(send, n).map(Blocks::Repeated);
    exchange(comm, form, outgoing, |n| even(first_of(recv, n)?, n))
}

pub fn neighbor_allgatherv(
    _: &Call,
    send: Data,
    recvbuf: Address,
    counts: Array,
    displs: Array,
    recvtype: Arg,
    comm: &Arc<Comm>,
    form: Form,
) -> Result<()> {
    let outgoing = |n| first_of(send, n).map(Blocks::Repeated);
    exchange(comm, form, outgoing, |n| listed(recvbuf, [counts, displs], recvtype, n, form))
}

pub fn neighbor_alltoall(
    _: &Call,
    send: Data,
    recv: Data,
    comm: &Arc<Comm>,
    form: Form,
) -> Result<()> {
    let outgoing = |n| even(first_of(send, n)?, n);
    exchange(comm, form, outgoing, |n| even(first_of(recv, n)?, n))
}

pub fn neighbor_alltoallv(
    _: &Call,
    sendbuf: Address,
    sendcounts: Array,
    sdispls: Array,
    sendtype: Arg,
    recvbuf: Address,
    recvcounts: Array,
    rdispls: Array,
    recvtype: Arg,
    comm: &Arc<Comm>,
    form: Form,
) -> Result<()> {
    let outgoing = |n| listed(sendbuf, [sendcounts, sdispls], sendtype, n, form);
    exchange(comm, form, outgoing, |n| listed(recvbuf, [recvcounts, rdispls], recvtype, n, form))
}

pub fn neighbor_alltoallw(
    _: &Call,
    sendbuf: Address,
    sendcounts: Array,
    sdispls: Array,
    sendtypes: Array,
    recvbuf: Address,
    recvcounts: Array,
    rdispls: Array,
    recvtypes: Array,
    comm: &Arc<Comm>,
    form: Form,
) -> Result<()> {
    let outgoing = |n| typed(sendbuf, sendcounts, sdispls, sendtypes, n);
    exchange(comm, form, outgoing, |n| typed(recvbuf, recvcounts, rdispls, recvtypes, n))
}
