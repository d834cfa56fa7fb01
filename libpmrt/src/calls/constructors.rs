//! Making and comparing communicators, and asking for their groups.

use std::sync::Arc;

use pmrt_mpi::construct::{self, Contact};
use pmrt_mpi::{Comm, Group, Tag, dynamic, runtime};

use super::groups::comparison;
use super::prelude::*;
use crate::objects::attribute;
use crate::objects::comm::{CommArg, Communicator};

pub fn comm_group(_: &Call, comm: &Arc<Comm>, group: Out) -> Result<()> {
    group.create_group(comm.group().clone())
}

pub fn comm_test_inter(_: &Call, comm: &Arc<Comm>, flag: Out) -> Result<()> {
    flag.set(comm.is_inter())
}

pub fn comm_remote_size(_: &Call, comm: &Arc<Comm>, size: Out) -> Result<()> {
    size.set(comm.require_inter()?.size())
}

pub fn comm_remote_group(_: &Call, comm: &Arc<Comm>, group: Out) -> Result<()> {
    group.create_group(comm.require_inter()?.clone())
}

pub fn comm_compare(_: &Call, left: &Arc<Comm>, right: &Arc<Comm>, result: Out) -> Result<()> {
    result.set(comparison(left.compare(right)))
}

/// A new handle with its parent's error handler and attributes, and as yet no communicator.
fn heir(parent: CommArg, info: &Info) -> Result<Arc<Object<Communicator>>> {
    let object = Communicator::create(parent.object.errhandler.get())?;
    object.value.set_hints(info);
    attribute::copy(parent.object, &object)?;
    Ok(object)
}

pub fn comm_dup(call: &Call, parent: CommArg, new: Out) -> Result<()> {
    comm_dup_with_info(call, parent, Info::new(), new)
}

pub fn comm_dup_with_info(_: &Call, parent: CommArg, info: Info, new: Out) -> Result<()> {
    let duplicate = construct::duplicate(parent.comm)?;
    new.set(None::<Handle>)?;
    let object = heir(parent, &info)?;
    object.fulfil(Arc::new(duplicate));
    new.set(object.handle)
}

pub fn comm_idup(call: &Call, parent: CommArg, new: Out, request: Out) -> Result<()> {
    comm_idup_with_info(call, parent, Info::new(), new, request)
}

pub fn comm_idup_with_info(
    _: &Call,
    parent: CommArg,
    info: Info,
    new: Out,
    request: Out,
) -> Result<()> {
    let object = heir(parent, &info)?;
    new.set(object.handle)?;
    request.set(construct::start_duplicate(parent.comm, move |comm| object.fulfil(Arc::new(comm)))?)
}

/// Gives the user a new communicator, or `MPI_COMM_NULL`.
fn hand_out(made: Option<Comm>, errhandler: Handle, info: &Info, new: Out) -> Result<()> {
    let Some(comm) = made else { return new.set(None::<Handle>) };
    let object = Communicator::create(errhandler)?;
    object.value.set_hints(info);
    object.fulfil(Arc::new(comm));
    new.set(object.handle)
}

pub(super) fn hand_out_child(made: Option<Comm>, parent: CommArg, new: Out) -> Result<()> {
    new.create_comm(made.map(Arc::new), parent.object)
}

fn is_undefined(arg: Arg) -> bool {
    arg.word() == abi::UNDEFINED.of(arg.face())
}

pub fn comm_split(_: &Call, parent: CommArg, color: Arg, key: i32, new: Out) -> Result<()> {
    let colour = (!is_undefined(color)).then(|| color.get()).transpose()?;
    hand_out_child(construct::split(parent.comm, colour, key)?, parent, new)
}

/// Ranks are bound to no part of their host, so memory is the only hardware to split by.
pub fn comm_split_type(
    _: &Call,
    parent: CommArg,
    kind: Arg,
    key: i32,
    info: Info,
    new: Out,
) -> Result<()> {
    use abi::SplitType::*;
    let kind = (!is_undefined(kind)).then(|| kind.get()).transpose()?;
    let colour = match (kind, info.hint("mpi_hw_resource_type"), info.hint("mpi_pset_name")) {
        (Some(Shared | OmpiBoard | OmpiHost | OmpiCu | OmpiCluster), ..)
        | (Some(HwGuided | ResourceGuided), Some("mpi_shared_memory"), _) => {
            dynamic::machine_colour(parent.comm).or(Some(runtime::process().host()))
        }
        (Some(ResourceGuided), _, Some("mpi://WORLD")) => Some(0),
        (Some(ResourceGuided), _, Some("mpi://SELF"))
        | (Some(OmpiHwthread | OmpiCore | OmpiSocket | OmpiNuma), ..)
        | (Some(OmpiL1cache | OmpiL2cache | OmpiL3cache), ..) => Some(parent.comm.rank()),
        _ => None,
    };
    hand_out(
        construct::split(parent.comm, colour, key)?,
        parent.object.errhandler.get(),
        &info,
        new,
    )
}

pub fn comm_create(_: &Call, parent: CommArg, group: &Group, new: Out) -> Result<()> {
    hand_out_child(construct::create(parent.comm, group)?, parent, new)
}

pub fn comm_create_group(
    _: &Call,
    parent: CommArg,
    group: &Group,
    tag: i32,
    new: Out,
) -> Result<()> {
    hand_out_child(construct::create_group(parent.comm, group, Tag(tag as u32))?, parent, new)
}

/// The error handler of a communicator without a parent, which also gets this call's failures.
fn own_errhandler(call: &Call, errhandler: Arg) -> Result<Handle> {
    errhandler.errhandler_for(Kind::Comm).inspect(|&handle| call.raise_on(handle))
}

fn name<'c>(stringtag: Arg<'c>) -> Result<&'c [u8]> {
    let (name, most) =
        (stringtag.get::<&CStr>()?.to_bytes(), abi::MAX_STRINGTAG_LEN.of(stringtag.face()));
    match name.len() as Word > most {
        true => Err(error!(Arg, "stringtag is longer than {most} characters")),
        false => Ok(name),
    }
}

pub fn comm_create_from_group(
    call: &Call,
    group: Arg,
    stringtag: Arg,
    info: Arg,
    errhandler: Arg,
    new: Out,
) -> Result<()> {
    let (errhandler, info) = (own_errhandler(call, errhandler)?, info.get()?);
    hand_out(construct::create_from_group(group.get()?, name(stringtag)?)?, errhandler, &info, new)
}

fn leader(rank: Arg, among: usize) -> Result<usize> {
    let outside = || rank.reject(ErrorClass::Rank, &format!("is not one of {among} ranks"));
    rank.get().ok().filter(|&rank| rank < among).ok_or_else(outside)
}

pub fn intercomm_create(
    _: &Call,
    local: CommArg,
    local_leader: Arg,
    peer_comm: Arg,
    remote_leader: Arg,
    tag: Arg,
    new: Out,
) -> Result<()> {
    let local_leader = leader(local_leader, local.comm.size())?;
    let contact = || {
        let comm: &Arc<Comm> = peer_comm.get()?;
        let (rank, tag) = (leader(remote_leader, comm.partners())?, Tag(tag.get::<i32>()? as u32));
        Ok(Contact { comm, rank, tag })
    };
    let contact = (local.comm.rank() == local_leader).then(contact).transpose()?;
    hand_out_child(Some(construct::connect(local.comm, local_leader, contact)?), local, new)
}

pub fn intercomm_create_from_groups(
    call: &Call,
    local_group: Arg,
    local_leader: Arg,
    remote_group: Arg,
    remote_leader: Arg,
    stringtag: Arg,
    info: Arg,
    errhandler: Arg,
    new: Out,
) -> Result<()> {
    let (errhandler, info) = (own_errhandler(call, errhandler)?, info.get()?);
    let (local, name): (&Group, _) = (local_group.get()?, name(stringtag)?);
    if local.is_empty() || remote_group.handle() == Handle::GROUP_EMPTY {
        return new.set(None::<Handle>);
    }
    let local_leader = leader(local_leader, local.size())?;
    let remote_leader = || {
        let remote: &Group = remote_group.get()?;
        Ok(remote.peer(leader(remote_leader, remote.size())?))
    };
    let remote_leader = (local.own_rank() == Some(local_leader)).then(remote_leader).transpose()?;
    let comm = construct::connect_groups(local, local_leader, remote_leader, name)?;
    hand_out(Some(comm), errhandler, &info, new)
}

pub fn intercomm_merge(_: &Call, inter: CommArg, high: bool, new: Out) -> Result<()> {
    hand_out_child(Some(construct::merge(inter.comm, high)?), inter, new)
}
