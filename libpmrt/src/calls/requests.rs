//! Starting, cancelling and freeing requests; generalized requests; the fields of a status.

use std::mem::transmute;

use pmrt_mpi::request::{self, Generalized};
use pmrt_mpi::{Error, Request};

use super::prelude::*;
use crate::abi::status::StatusRoom;

pub fn start(_: &Call, request: InOut) -> Result<()> {
    request::start(request.get()?)
}

pub fn startall(_: &Call, count: usize, requests: OutArray) -> Result<()> {
    requests.input().args(count)?.try_for_each(|request| request::start(request.get()?))
}

pub fn cancel(_: &Call, request: InOut) -> Result<()> {
    request::cancel(request.get()?)
}

pub fn request_free(_: &Call, handle: InOut) -> Result<()> {
    let request = handle.get()?;
    handle.set(Handle::REQUEST_NULL)?;
    request::free(request)
}

type QueryFunction = unsafe extern "C" fn(usize, *mut i32) -> i32;
type FreeFunction = unsafe extern "C" fn(usize) -> i32;
type CancelFunction = unsafe extern "C" fn(usize, i32) -> i32;

struct Callbacks {
    face: Face,
    query: Option<QueryFunction>,
    free: Option<FreeFunction>,
    cancel: Option<CancelFunction>,
    state: usize,
}

fn checked(code: Option<i32>, function: &str) -> Result<()> {
    code.map_or(Ok(()), |code| Error::check_callback(code, function))
}

impl Generalized for Callbacks {
    fn query(&self) -> Result<pmrt_mpi::Status> {
        let mut room = StatusRoom::default();
        let address = room.as_mut_ptr();
        // SAFETY: the room outlives the status.
        let status = unsafe { Status::new(self.face, address) };
        status.clear();
        // SAFETY: the user gave the function and the state for this.
        let code = self.query.map(|query| unsafe { query(self.state, address) });
        checked(code, "request's query function").map(|()| status.get())
    }

    fn free(&self) -> Result<()> {
        // SAFETY: as in `query`.
        checked(self.free.map(|free| unsafe { free(self.state) }), "request's free function")
    }

    fn cancel(&self, complete: bool) -> Result<()> {
        // SAFETY: as in `query`.
        let code = self.cancel.map(|cancel| unsafe { cancel(self.state, complete.into()) });
        checked(code, "request's cancel function")
    }
}

pub fn grequest_start(
    call: &Call,
    query: Address,
    free: Address,
    cancel: Address,
    state: Address,
    request: Out,
) -> Result<()> {
    // SAFETY: the standard gives the functions these types.
    let callbacks = unsafe {
        Callbacks {
            face: call.face,
            query: transmute::<*mut u8, Option<QueryFunction>>(query.pointer()),
            free: transmute::<*mut u8, Option<FreeFunction>>(free.pointer()),
            cancel: transmute::<*mut u8, Option<CancelFunction>>(cancel.pointer()),
            state: state.value(),
        }
    };
    request.set(request::generalized(Handle::INVALID.owner(), Arc::new(callbacks))?)
}

pub fn grequest_complete(_: &Call, request: Arg) -> Result<()> {
    request::complete_generalized(request.get::<Request>()?)
}

pub fn test_cancelled(_: &Call, status: Status, flag: Out) -> Result<()> {
    flag.set(status.cancelled())
}

pub fn status_get_source(_: &Call, status: Status, source: Out) -> Result<()> {
    source.set(status.source())
}

pub fn status_get_tag(_: &Call, status: Status, tag: Out) -> Result<()> {
    tag.set(status.tag())
}

pub fn status_get_error(_: &Call, status: Status, error: Out) -> Result<()> {
    error.set(status.error())
}

pub fn status_set_cancelled(_: &Call, status: Status, cancelled: bool) -> Result<()> {
    status.set_transfer(status.bytes(), cancelled);
    Ok(())
}

pub fn status_set_source(_: &Call, status: Status, source: Word) -> Result<()> {
    status.set_source(source);
    Ok(())
}

pub fn status_set_tag(_: &Call, status: Status, tag: Word) -> Result<()> {
    status.set_tag(tag);
    Ok(())
}

pub fn status_set_error(_: &Call, status: Status, error: i32) -> Result<()> {
    status.set_error(error);
    Ok(())
}
