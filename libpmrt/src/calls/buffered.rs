//! Buffered sends, and the buffers of the process, of a communicator and of a session.

use std::sync::LazyLock;

use pmrt_mpi::buffered::{Attachment, Pool};
use pmrt_mpi::{Partner, Tag, request, task};

use super::prelude::*;
use super::sessions::{Session, session_pools};
use crate::objects::comm::Communicator;

static PROCESS: LazyLock<Arc<Pool>> = LazyLock::new(Arc::default);

/// Uses the communicator's buffer if it has one, or else the first with room among the others.
fn send_buffered(
    own: &Arc<Pool>,
    comm: &Comm,
    data: &Buffer,
    dest: Partner,
    tag: Tag,
) -> Result<()> {
    if dest == Partner::Null {
        return Ok(());
    }
    let room = match own.is_attached() {
        true => own.reserve(data.len()),
        false => (session_pools().iter().filter(|pool| pool.is_attached()))
            .find_map(|pool| pool.reserve(data.len()).ok())
            .map_or_else(|| PROCESS.reserve(data.len()), Ok),
    };
    room?.send(comm, data, dest, tag)
}

pub fn bsend(_: &Call, data: Buffer, dest: Partner, tag: Tag, on: CommArg) -> Result<()> {
    send_buffered(&on.object.value.pool, on.comm, &data, dest, tag)
}

pub fn ibsend(
    call: &Call,
    data: Buffer,
    dest: Partner,
    tag: Tag,
    on: CommArg,
    request: Out,
) -> Result<()> {
    bsend(call, data, dest, tag, on)?;
    request.set(request::completed(on.comm.owner(), pmrt_mpi::Status::EMPTY)?)
}

pub fn bsend_init(
    _: &Call,
    data: Buffer,
    dest: Partner,
    tag: Tag,
    on: CommArg,
    request: Out,
) -> Result<()> {
    let (pool, comm) = (on.object.value.pool.clone(), on.comm.clone());
    request.set(task::persistent(comm.owner(), move || {
        let sent = send_buffered(&pool, &comm, &data, dest, tag);
        Box::pin(std::future::ready(sent.map(|()| pmrt_mpi::Status::EMPTY)))
    })?)
}

fn pool_of<'c>(object: Arg<'c>) -> Result<&'c Arc<Pool>> {
    match object.kind() {
        Kind::Session => Ok(&object.get::<&Object<Session>>()?.value.pool),
        _ => Ok(&object.get::<&Object<Communicator>>()?.value.pool),
    }
}

fn attach(call: &Call, pool: &Pool, buffer: Address, size: Arg) -> Result<()> {
    if buffer.value() as Word == abi::BUFFER_AUTOMATIC.of(call.face) {
        return pool.attach(Attachment::Automatic);
    }
    let len = size.word().try_into().map_err(|_| size.reject(ErrorClass::Arg, "is negative"))?;
    if len > 0 && buffer.value() == 0 {
        return Err(error!(Buffer, "buffer is a null pointer, but size = {len}"));
    }
    pool.attach(Attachment::Memory { address: buffer.value(), len })
}

/// With nothing attached it gives null and 0, as programs written for MPICH expect.
fn detach(call: &Call, pool: &Arc<Pool>, buffer: Out, size: Out) -> Result<()> {
    let (address, len) = match pool.detach() {
        Some(Attachment::Memory { address, len }) => (address, len),
        Some(Attachment::Automatic) => (abi::BUFFER_AUTOMATIC.of(call.face) as usize, 0),
        None => (0, 0),
    };
    buffer.set(address)?;
    size.set_or_undefined(len)
}

fn start_flush(call: &Call, pool: &Arc<Pool>, request: Out) -> Result<()> {
    let flushed = pool.flush();
    request.set(task::spawn(call.context().owner(), async {
        flushed.await;
        Ok(pmrt_mpi::Status::EMPTY)
    })?)
}

pub fn buffer_attach(call: &Call, buffer: Address, size: Arg) -> Result<()> {
    attach(call, &PROCESS, buffer, size)
}

pub fn attach_buffer(call: &Call, object: Arg, buffer: Address, size: Arg) -> Result<()> {
    attach(call, pool_of(object)?, buffer, size)
}

pub fn buffer_detach(call: &Call, buffer: Out, size: Out) -> Result<()> {
    detach(call, &PROCESS, buffer, size)
}

pub fn detach_buffer(call: &Call, object: Arg, buffer: Out, size: Out) -> Result<()> {
    detach(call, pool_of(object)?, buffer, size)
}

pub fn buffer_flush(_: &Call) -> Result<()> {
    task::block_on(PROCESS.flush());
    Ok(())
}

pub fn flush_buffer(_: &Call, object: Arg) -> Result<()> {
    task::block_on(pool_of(object)?.flush());
    Ok(())
}

pub fn buffer_iflush(call: &Call, request: Out) -> Result<()> {
    start_flush(call, &PROCESS, request)
}

pub fn iflush_buffer(call: &Call, object: Arg, request: Out) -> Result<()> {
    start_flush(call, pool_of(object)?, request)
}
