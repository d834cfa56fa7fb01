//! The calls of ULFM, with which a program goes on after a process has failed.

use std::sync::atomic::{AtomicI32, Ordering};

use pmrt_mpi::{Group, construct, failure};

use super::constructors::hand_out_child;
use super::prelude::*;
use crate::objects::comm::Communicator;

pub fn comm_revoke(_: &Call, comm: &Arc<Comm>) -> Result<()> {
    comm.revoke();
    Ok(())
}

pub fn comm_is_revoked(_: &Call, comm: &Arc<Comm>, flag: Out) -> Result<()> {
    flag.set(comm.is_revoked())
}

pub fn comm_get_failed(_: &Call, comm: &Arc<Comm>, failed: Out) -> Result<()> {
    failed.create_group(comm.failed().0)
}

pub fn comm_ack_failed(_: &Call, comm: &Arc<Comm>, most: usize, acknowledged: Out) -> Result<()> {
    acknowledged.set(comm.acknowledge(most))
}

pub fn comm_failure_ack(_: &Call, comm: &Arc<Comm>) -> Result<()> {
    comm.acknowledge(usize::MAX);
    Ok(())
}

pub fn comm_failure_get_acked(_: &Call, comm: &Arc<Comm>, acknowledged: Out) -> Result<()> {
    let (failed, count) = comm.failed();
    acknowledged.create_group(Group::of(failed.peers().take(count)))
}

pub fn comm_agree(_: &Call, comm: &Arc<Comm>, flag: InOut) -> Result<()> {
    let mut stored = Ok(());
    failure::agree(comm, flag.get()?, |agreed| stored = flag.set(agreed)).and(stored)
}

pub fn comm_iagree(_: &Call, comm: &Arc<Comm>, flag: InOut, request: Out) -> Result<()> {
    // SAFETY: it is a checked `int`, which the program leaves alone until the request is complete.
    let place: &'static AtomicI32 = unsafe { AtomicI32::from_ptr(flag.address().cast()) };
    let deliver = |agreed| place.store(agreed, Ordering::Relaxed);
    request.set(failure::start_agreement(comm, flag.get()?, deliver)?)
}

pub fn comm_shrink(_: &Call, parent: CommArg, new: Out) -> Result<()> {
    hand_out_child(Some(construct::shrink(parent.comm)?), parent, new)
}

pub fn comm_ishrink(_: &Call, parent: CommArg, new: Out, request: Out) -> Result<()> {
    let object = Communicator::create(parent.object.errhandler.get())?;
    new.set(object.handle)?;
    request.set(construct::start_shrink(parent.comm, move |comm| object.fulfil(Arc::new(comm)))?)
}
