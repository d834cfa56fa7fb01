//! Starting, cancelling and freeing requests; generalized requests; the fields of a status.

use std::cell::RefCell;
use std::mem::transmute;
use std::sync::Weak;
use std::sync::atomic::{AtomicBool, Ordering};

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

// The last argument is Fortran's `ierror`. A C function does not see it, and returns its code.
type QueryFunction = unsafe extern "C" fn(usize, *mut i32, *mut i32) -> i32;
type FreeFunction = unsafe extern "C" fn(usize, *mut i32) -> i32;
/// Takes a flag from C, and its address from Fortran.
type CancelFunction = unsafe extern "C" fn(usize, usize, *mut i32) -> i32;

thread_local! {
    /// A Fortran library says that a request is its own right after starting it.
    static NEWEST: RefCell<Weak<Callbacks>> = const { RefCell::new(Weak::new()) };
}

struct Callbacks {
    face: Face,
    query: Option<QueryFunction>,
    free: Option<FreeFunction>,
    cancel: Option<CancelFunction>,
    state: usize,
    in_fortran: AtomicBool,
}

impl Callbacks {
    fn in_fortran(&self) -> bool {
        self.in_fortran.load(Ordering::Relaxed)
    }

    /// Makes a call, if there is a function for it, and checks its code.
    fn run(&self, what: &str, call: impl FnOnce(*mut i32) -> Option<i32>) -> Result<()> {
        let mut ierror = 0;
        let returned = call(&raw mut ierror).unwrap_or(0);
        Error::check_callback(if self.in_fortran() { ierror } else { returned }, what)
    }
}

impl Generalized for Callbacks {
    fn query(&self) -> Result<pmrt_mpi::Status> {
        let mut room = StatusRoom::default();
        let address = room.as_mut_ptr();
        // SAFETY: the room outlives the status.
        let status = unsafe { Status::new(self.face, address) };
        status.clear();
        // SAFETY: the user gave the function and the state for this.
        let call = |ierror| self.query.map(|query| unsafe { query(self.state, address, ierror) });
        self.run("request's query function", call).map(|()| status.get())
    }

    fn free(&self) -> Result<()> {
        // SAFETY: as in `query`.
        let call = |ierror| self.free.map(|free| unsafe { free(self.state, ierror) });
        self.run("request's free function", call)
    }

    fn cancel(&self, complete: bool) -> Result<()> {
        let mut logical = i32::from(complete);
        let place = (&raw mut logical).expose_provenance();
        let flag = if self.in_fortran() { place } else { complete.into() };
        // SAFETY: as in `query`.
        let call = |ierror| self.cancel.map(|cancel| unsafe { cancel(self.state, flag, ierror) });
        self.run("request's cancel function", call)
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
            in_fortran: AtomicBool::new(false),
        }
    };
    let callbacks = Arc::new(callbacks);
    // A thread that is ending has no Fortran library to hear from.
    let _ = NEWEST.try_with(|newest| newest.replace(Arc::downgrade(&callbacks)));
    request.set(request::generalized(Handle::INVALID.owner(), callbacks)?)
}

pub fn grequest_set_lang_f77(_: &Call, request: Arg) -> Result<()> {
    let stale = || request.reject(ErrorClass::Request, "is not the request that was just started");
    NEWEST.take().upgrade().ok_or_else(stale)?.in_fortran.store(true, Ordering::Relaxed);
    Ok(())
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
