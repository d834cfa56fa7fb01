//! The collectives that move data unchanged.

use pmrt_mpi::collective::Rooted;

use super::*;

#[inline(always)]
pub fn barrier(_: &Call, comm: &Arc<Comm>, form: Form) -> Result<()> {
    run(comm, Collective::Barrier, form)
}

#[inline(always)]
pub fn bcast(_: &Call, data: Data, root: Arg, comm: &Arc<Comm>, form: Form) -> Result<()> {
    let collective = match Role::of(comm, root)? {
        Role::Root => Collective::Broadcast { data: data.get()?, root: None },
        Role::Leaf { root } => Collective::Broadcast { data: data.get()?, root: Some(root) },
        Role::Participant => Collective::Nothing,
    };
    run(comm, collective, form)
}

/// Checks the copy that a rank makes for itself, which no receive would.
#[inline]
fn check_own_block(sent: &Buffer, room: &Buffer) -> Result<()> {
    let (sent, room) = (sent.len(), room.len());
    if sent > room {
        return Err(error!(
            Truncate,
            "the rank sends itself {sent} bytes, and has room for {room}"
        ));
    }
    Ok(())
}

#[derive(Clone, Copy)]
enum Direction {
    ToRoot,
    FromRoot,
}

#[inline(always)]
fn rooted(
    direction: Direction,
    own: Data,
    all: impl FnOnce() -> Result<Blocks>,
    root: Arg,
    comm: &Arc<Comm>,
    form: Form,
    even: bool,
) -> Result<()> {
    let part = match Role::of(comm, root)? {
        Role::Participant => return run(comm, Collective::Nothing, form),
        Role::Leaf { root } => Rooted::Leaf { root, own: own.get()? },
        Role::Root if comm.is_inter() => Rooted::Root { all: all()?, own: None },
        Role::Root => Rooted::Root { all: all()?, own: own.get()? },
    };
    if let Rooted::Root { all, own: Some(own) } = &part {
        match direction {
            Direction::ToRoot => check_own_block(own, &all.block(comm.rank()))?,
            Direction::FromRoot => check_own_block(&all.block(comm.rank()), own)?,
        }
    }
    let collective = match direction {
        Direction::ToRoot => Collective::Gather { part, even },
        Direction::FromRoot => Collective::Scatter { part, even },
    };
    run(comm, collective, form)
}

#[inline(always)]
pub fn gather(
    _: &Call,
    send: Data,
    recv: Data,
    root: Arg,
    comm: &Arc<Comm>,
    form: Form,
) -> Result<()> {
    rooted(Direction::ToRoot, send, || even(recv.get()?, comm.partners()), root, comm, form, true)
}

pub fn gatherv(
    call: &Call,
    send: Data,
    recvbuf: Address,
    counts: Array,
    displs: Array,
    recvtype: Arg,
    root: Arg,
    comm: &Arc<Comm>,
    form: Form,
) -> Result<()> {
    let all = || listed(recvbuf, [counts, displs], recvtype, call.peers(), form);
    rooted(Direction::ToRoot, send, all, root, comm, form, false)
}

#[inline(always)]
pub fn scatter(
    _: &Call,
    send: Data,
    recv: Data,
    root: Arg,
    comm: &Arc<Comm>,
    form: Form,
) -> Result<()> {
    rooted(Direction::FromRoot, recv, || even(send.get()?, comm.partners()), root, comm, form, true)
}

pub fn scatterv(
    call: &Call,
    sendbuf: Address,
    counts: Array,
    displs: Array,
    sendtype: Arg,
    recv: Data,
    root: Arg,
    comm: &Arc<Comm>,
    form: Form,
) -> Result<()> {
    let all = || listed(sendbuf, [counts, displs], sendtype, call.peers(), form);
    rooted(Direction::FromRoot, recv, all, root, comm, form, false)
}

#[inline(always)]
fn gather_to_all(send: Data, all: Blocks, comm: &Arc<Comm>, form: Form) -> Result<()> {
    let own = unless_in_place(comm, send)?;
    if let (Some(own), false) = (&own, comm.is_inter()) {
        check_own_block(own, &all.block(comm.rank()))?;
    }
    run(comm, Collective::Allgather { own, all }, form)
}

pub fn allgather(_: &Call, send: Data, recv: Buffer, comm: &Arc<Comm>, form: Form) -> Result<()> {
    gather_to_all(send, even(recv, comm.partners())?, comm, form)
}

pub fn allgatherv(
    call: &Call,
    send: Data,
    recvbuf: Address,
    counts: Array,
    displs: Array,
    recvtype: Arg,
    comm: &Arc<Comm>,
    form: Form,
) -> Result<()> {
    gather_to_all(
        send,
        listed(recvbuf, [counts, displs], recvtype, call.peers(), form)?,
        comm,
        form,
    )
}

#[inline]
fn transpose(
    sendbuf: Address,
    outgoing: impl FnOnce() -> Result<Blocks>,
    incoming: Blocks,
    comm: &Arc<Comm>,
    form: Form,
) -> Result<()> {
    let outgoing = (comm.is_inter() || !sendbuf.is_in_place()).then(outgoing).transpose()?;
    if let (Some(outgoing), false) = (&outgoing, comm.is_inter()) {
        check_own_block(&outgoing.block(comm.rank()), &incoming.block(comm.rank()))?;
    }
    run(comm, Collective::Alltoall { outgoing, incoming }, form)
}

pub fn alltoall(_: &Call, send: Data, recv: Buffer, comm: &Arc<Comm>, form: Form) -> Result<()> {
    transpose(
        send.address,
        || even(send.get()?, comm.partners()),
        even(recv, comm.partners())?,
        comm,
        form,
    )
}

pub fn alltoallv(
    call: &Call,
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
    let outgoing = || listed(sendbuf, [sendcounts, sdispls], sendtype, call.peers(), form);
    let incoming = listed(recvbuf, [recvcounts, rdispls], recvtype, call.peers(), form)?;
    transpose(sendbuf, outgoing, incoming, comm, form)
}

pub fn alltoallw(
    call: &Call,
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
    let outgoing = || typed(sendbuf, sendcounts, sdispls, sendtypes, call.peers());
    let incoming = typed(recvbuf, recvcounts, rdispls, recvtypes, call.peers())?;
    transpose(sendbuf, outgoing, incoming, comm, form)
}
