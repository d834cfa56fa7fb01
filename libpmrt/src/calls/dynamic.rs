//! Dynamic processes.

use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use pmrt_mpi::dynamic::spawn::{self, Program, Spawned};
use pmrt_mpi::dynamic::{self, ports};

use super::constructors::hand_out_child;
use super::prelude::*;
use crate::objects::comm::Communicator;

/// Until the program frees or disconnects it.
static PARENT: Mutex<Option<Handle>> = Mutex::new(None);

/// A spawned job does this when it first initializes MPI.
pub(super) fn meet_parents() -> Result<()> {
    static HAS_MET: AtomicBool = AtomicBool::new(false);
    if !HAS_MET.swap(true, Ordering::Relaxed)
        && let Some(parents) = spawn::meet_parents()?
    {
        let object = Communicator::create(Handle::ERRORS_ARE_FATAL)?;
        *object.name.lock() = b"MPI_COMM_PARENT".into();
        object.fulfil(Arc::new(parents));
        *PARENT.lock() = Some(object.handle);
    }
    Ok(())
}

pub(super) fn free(comm: InOut) -> Result<()> {
    let handle = comm.freeable::<Communicator>()?.handle;
    comm.free::<Communicator>()?;
    PARENT.lock().take_if(|parent| *parent == handle);
    Ok(())
}

pub fn comm_get_parent(_: &Call, parent: Out) -> Result<()> {
    parent.set(*PARENT.lock())
}

pub fn comm_disconnect(_: &Call, handle: InOut) -> Result<()> {
    handle.freeable::<Communicator>()?;
    dynamic::disconnect(handle.get::<&Arc<Comm>>()?)?;
    free(handle)
}

pub fn comm_spawn(
    call: &Call,
    command: Address,
    argv: Address,
    maxprocs: Arg,
    info: Arg,
    root: usize,
    parent: CommArg,
    new: Out,
    errcodes: OutArray,
) -> Result<()> {
    let programs = || {
        let (command, arguments) = (command.string()?, argv.strings()?);
        Ok(vec![Program { command, arguments, maxprocs: maxprocs.get()?, info: info.get()? }])
    };
    let spawned = spawn::spawn(parent.comm, root, (parent.comm.rank() == root).then(programs));
    hand_out_children(call, spawned, parent, new, errcodes)
}

pub fn comm_spawn_multiple(
    call: &Call,
    count: Arg,
    commands: Address,
    argvs: Address,
    maxprocs: Array,
    infos: Array,
    root: usize,
    parent: CommArg,
    new: Out,
    errcodes: OutArray,
) -> Result<()> {
    let program = |(index, (maxprocs, info)): (usize, (Arg, Arg))| {
        let argv = if argvs.value() == 0 { argvs } else { argvs.element(index)? };
        let (command, arguments) = (commands.element(index)?.string()?, argv.strings()?);
        Ok(Program { command, arguments, maxprocs: maxprocs.get()?, info: info.get()? })
    };
    let programs = || match count.get()? {
        0 => Err(count.reject(ErrorClass::Arg, "is not positive")),
        count => maxprocs.args(count)?.zip(infos.args(count)?).enumerate().map(program).collect(),
    };
    let spawned = spawn::spawn(parent.comm, root, (parent.comm.rank() == root).then(programs));
    hand_out_children(call, spawned, parent, new, errcodes)
}

fn hand_out_children(
    call: &Call,
    spawned: Result<Spawned>,
    parent: CommArg,
    new: Out,
    errcodes: OutArray,
) -> Result<()> {
    new.set(None::<Handle>)?;
    let Spawned { counts, children } = spawned?;
    if !errcodes.is_null() {
        let code = |has_started| {
            if has_started { 0 } else { abi::class_value(ErrorClass::Spawn).of(call.face) }
        };
        let codes = |(asked, running)| (0..asked).map(move |nth| code(nth < running));
        errcodes.write(counts.into_iter().flat_map(codes))?;
    }
    hand_out_child(Some(children?), parent, new)
}

pub fn open_port(_: &Call, _: Info, name: Text) -> Result<()> {
    // A port whose name nobody has could not be closed.
    name.write(b"", abi::MAX_PORT_NAME)?;
    name.write(ports::open()?.as_bytes(), abi::MAX_PORT_NAME).map(drop)
}

pub fn close_port(_: &Call, name: &CStr) -> Result<()> {
    ports::close(name.to_bytes())
}

pub fn comm_accept(
    _: &Call,
    name: Address,
    info: Arg,
    root: usize,
    parent: CommArg,
    new: Out,
) -> Result<()> {
    new.set(None::<Handle>)?;
    let name = (parent.comm.rank() == root).then(|| info.get::<Info>().and(name.string()));
    hand_out_child(Some(ports::accept(parent.comm, root, name)?), parent, new)
}

pub fn comm_connect(
    _: &Call,
    name: Address,
    info: Arg,
    root: usize,
    parent: CommArg,
    new: Out,
) -> Result<()> {
    new.set(None::<Handle>)?;
    let port = (parent.comm.rank() == root).then(|| Ok((name.string()?, info.get()?)));
    hand_out_child(Some(ports::connect(parent.comm, root, port)?), parent, new)
}

pub fn comm_join(call: &Call, socket: i32, new: Out) -> Result<()> {
    new.set(None::<Handle>)?;
    let comm = ports::join(socket)?;
    let inherited = call.common(Handle::COMM_SELF).map(|alone| alone.errhandler.get());
    let object = Communicator::create(inherited.unwrap_or(Handle::ERRORS_ARE_FATAL))?;
    object.fulfil(Arc::new(comm));
    new.set(object.handle)
}

pub fn publish_name(_: &Call, service: &CStr, _: Info, port: &CStr) -> Result<()> {
    ports::publish(service.to_bytes(), port.to_bytes())
}

pub fn unpublish_name(_: &Call, service: &CStr, _: Info, port: &CStr) -> Result<()> {
    ports::unpublish(service.to_bytes(), port.to_bytes())
}

pub fn lookup_name(_: &Call, service: &CStr, _: Info, port: Text) -> Result<()> {
    port.write(&ports::look_up(service.to_bytes())?, abi::MAX_PORT_NAME).map(drop)
}
