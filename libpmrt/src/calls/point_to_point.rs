//! Sends, receives and probes.

use parking_lot::Mutex;
use pmrt_mpi::p2p::{self, Message, Mode};
use pmrt_mpi::{Partner, Tag, exchange, request};

use super::prelude::*;
use crate::objects::Payload;

/// Empty once it has been received.
type MessageSlot = Mutex<Option<Message>>;

// SAFETY: the only payload of its kind.
unsafe impl Payload for MessageSlot {
    const KIND: Kind = Kind::Message;
}

#[inline(always)]
pub fn send(_: &Call, data: Buffer, dest: Partner, tag: Tag, comm: &Arc<Comm>) -> Result<()> {
    p2p::send(comm, &data, dest, tag, Mode::Standard)
}

pub fn ssend(_: &Call, data: Buffer, dest: Partner, tag: Tag, comm: &Arc<Comm>) -> Result<()> {
    p2p::send(comm, &data, dest, tag, Mode::Synchronous)
}

#[inline(always)]
pub fn isend(
    _: &Call,
    data: Buffer,
    dest: Partner,
    tag: Tag,
    comm: &Arc<Comm>,
    request: Out,
) -> Result<()> {
    request.set(p2p::isend(comm, &data, dest, tag, Mode::Standard)?)
}

pub fn issend(
    _: &Call,
    data: Buffer,
    dest: Partner,
    tag: Tag,
    comm: &Arc<Comm>,
    request: Out,
) -> Result<()> {
    request.set(p2p::isend(comm, &data, dest, tag, Mode::Synchronous)?)
}

pub fn send_init(
    _: &Call,
    data: Buffer,
    dest: Partner,
    tag: Tag,
    comm: &Arc<Comm>,
    request: Out,
) -> Result<()> {
    request.set(p2p::send_init(comm, &data, dest, tag, Mode::Standard)?)
}

pub fn ssend_init(
    _: &Call,
    data: Buffer,
    dest: Partner,
    tag: Tag,
    comm: &Arc<Comm>,
    request: Out,
) -> Result<()> {
    request.set(p2p::send_init(comm, &data, dest, tag, Mode::Synchronous)?)
}

#[inline(always)]
pub fn recv(
    call: &Call,
    into: Buffer,
    source: Partner,
    tag: Tag,
    comm: &Arc<Comm>,
    status: Option<Status>,
) -> Result<()> {
    call.conclude(p2p::recv(comm, &into, source, tag)?, status)
}

#[inline(always)]
pub fn irecv(
    _: &Call,
    into: Buffer,
    source: Partner,
    tag: Tag,
    comm: &Arc<Comm>,
    request: Out,
) -> Result<()> {
    request.set(p2p::irecv(comm, &into, source, tag)?)
}

pub fn recv_init(
    _: &Call,
    into: Buffer,
    source: Partner,
    tag: Tag,
    comm: &Arc<Comm>,
    request: Out,
) -> Result<()> {
    request.set(p2p::recv_init(comm, &into, source, tag)?)
}

#[inline(always)]
pub fn sendrecv(
    call: &Call,
    data: Buffer,
    dest: Partner,
    send_tag: Tag,
    into: Buffer,
    source: Partner,
    recv_tag: Tag,
    comm: &Arc<Comm>,
    status: Option<Status>,
) -> Result<()> {
    call.conclude(p2p::sendrecv(comm, (&data, dest, send_tag), (&into, source, recv_tag))?, status)
}

pub fn isendrecv(
    _: &Call,
    data: Buffer,
    dest: Partner,
    send_tag: Tag,
    into: Buffer,
    source: Partner,
    recv_tag: Tag,
    comm: &Arc<Comm>,
    request: Out,
) -> Result<()> {
    request.set(exchange::isendrecv(comm, &data, (dest, send_tag), &into, (source, recv_tag))?)
}

pub fn sendrecv_replace(
    call: &Call,
    data: Buffer,
    dest: Partner,
    send_tag: Tag,
    source: Partner,
    recv_tag: Tag,
    comm: &Arc<Comm>,
    status: Option<Status>,
) -> Result<()> {
    call.conclude(
        exchange::sendrecv_replace(comm, &data, (dest, send_tag), (source, recv_tag))?,
        status,
    )
}

pub fn isendrecv_replace(
    _: &Call,
    data: Buffer,
    dest: Partner,
    send_tag: Tag,
    source: Partner,
    recv_tag: Tag,
    comm: &Arc<Comm>,
    request: Out,
) -> Result<()> {
    request.set(exchange::isendrecv_replace(comm, &data, (dest, send_tag), (source, recv_tag))?)
}

fn tell(status: Option<Status>, found: pmrt_mpi::Status) -> Result<()> {
    status.inspect(|status| status.set(&found));
    Ok(())
}

pub fn probe(
    _: &Call,
    source: Partner,
    tag: Tag,
    comm: &Arc<Comm>,
    status: Option<Status>,
) -> Result<()> {
    tell(status, p2p::probe(comm, source, tag)?)
}

pub fn iprobe(
    _: &Call,
    source: Partner,
    tag: Tag,
    comm: &Arc<Comm>,
    flag: Out,
    status: Option<Status>,
) -> Result<()> {
    let found = p2p::iprobe(comm, source, tag)?;
    flag.set(found.is_some())?;
    found.map_or(Ok(()), |found| tell(status, found))
}

/// `found` is none for a probe of `MPI_PROC_NULL`.
fn give_message(found: Option<Message>, message: Out, status: Option<Status>) -> Result<()> {
    tell(status, found.as_ref().map_or(pmrt_mpi::Status::NULL, Message::status))?;
    match found {
        Some(_) => message.create(Mutex::new(found)),
        None => message.set(Handle::MESSAGE_NO_PROC),
    }
}

pub fn mprobe(
    _: &Call,
    source: Partner,
    tag: Tag,
    comm: &Arc<Comm>,
    message: Out,
    status: Option<Status>,
) -> Result<()> {
    // Another thread may free the handle while this one waits.
    let comm = comm.clone();
    give_message(p2p::mprobe(&comm, source, tag)?, message, status)
}

pub fn improbe(
    _: &Call,
    source: Partner,
    tag: Tag,
    comm: &Arc<Comm>,
    flag: Out,
    message: Out,
    status: Option<Status>,
) -> Result<()> {
    let found = p2p::improbe(comm, source, tag)?;
    flag.set(found.is_some())?;
    found.map_or_else(|| message.set(None::<Handle>), |found| give_message(found, message, status))
}

/// The message stays the user's if the buffer is refused.
fn receive_message(call: &Call, into: Data, message: InOut) -> Result<pmrt_mpi::Request> {
    if message.get::<Handle>()? == Handle::MESSAGE_NO_PROC {
        into.get::<Buffer>()?;
        message.set(None::<Handle>)?;
        return request::completed(Handle::INVALID.owner(), pmrt_mpi::Status::NULL);
    }
    let mut slot = message.get::<&Object<MessageSlot>>()?.value.lock();
    slot.as_ref().inspect(|found| call.raise_on(Handle::of_owner(found.owner())));
    let into = into.get()?;
    let found =
        slot.take().ok_or_else(|| error!(Request, "another thread receives the message"))?;
    drop(slot);
    message.free::<MessageSlot>()?;
    found.receive(&into)
}

pub fn mrecv(call: &Call, into: Data, message: InOut, status: Option<Status>) -> Result<()> {
    call.conclude(request::wait(receive_message(call, into, message)?)?, status)
}

pub fn imrecv(call: &Call, into: Data, message: InOut, request: Out) -> Result<()> {
    request.set(receive_message(call, into, message)?)
}
