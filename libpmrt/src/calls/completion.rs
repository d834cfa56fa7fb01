//! Waiting for requests and testing them, one or many.
//!
//! The core says which requests of a list are complete, and [`List`] then takes their outcomes.
//! The `MPI_Request_get_status` calls are the tests, on a list that is left as it is.

use pmrt_mpi::request::{self, Quorum};
use pmrt_mpi::{Completion, Error, Request};

use super::prelude::*;
use crate::args::{Elements, RequestArray};
use crate::codes;

#[inline(always)]
fn empty(status: Option<Status>) -> Result<()> {
    status.inspect(|status| status.clear());
    Ok(())
}

#[inline(always)]
fn conclude_one(
    call: &Call,
    handle: InOut,
    completion: Completion,
    status: Option<Status>,
) -> Result<()> {
    if !completion.persists {
        handle.set(Handle::REQUEST_NULL)?;
    }
    call.conclude(completion, status)
}

#[inline(always)]
pub fn wait(call: &Call, handle: InOut, status: Option<Status>) -> Result<()> {
    let arg: Arg = handle.get()?;
    let Some(request) = arg.request() else { return empty(status) };
    if request::finish_plain(
        1,
        |_| Some(request),
        |_, found| status.into_iter().for_each(|status| status.set(found)),
    ) == 1
    {
        return handle.set(Handle::REQUEST_NULL);
    }
    let Ok(completion) = request::wait(request) else { return Err(arg.no_such_request()) };
    conclude_one(call, handle, completion, status)
}

#[inline(always)]
pub fn test(call: &Call, handle: InOut, flag: Out, status: Option<Status>) -> Result<()> {
    let arg: Arg = handle.get()?;
    let Some(request) = arg.request() else { return flag.set(true).and(empty(status)) };
    let Ok(completion) = request::test(request) else { return Err(arg.no_such_request()) };
    let is_held_up = |error: &Error| error.class() == ErrorClass::ProcFailedPending;
    flag.set(completion.as_ref().is_some_and(|it| !it.error.as_ref().is_some_and(is_held_up)))?;
    completion.map_or(Ok(()), |completion| conclude_one(call, handle, completion, status))
}

pub fn request_get_status(call: &Call, arg: Arg, flag: Out, status: Option<Status>) -> Result<()> {
    let Some(request) = arg.request() else { return flag.set(true).and(empty(status)) };
    let complete = request::test_all(1, |_| Some(request)).map_err(|_| arg.no_such_request())?;
    flag.set(complete)?;
    if complete { call.conclude(request::inspect(request)?, status) } else { Ok(()) }
}

/// The user's array of requests.
#[derive(Clone, Copy)]
struct List<'c> {
    call: &'c Call,
    requests: Elements<'c>,
    /// The same array, if completed requests are to be freed.
    handles: Option<OutArray<'c>>,
}

impl<'c> List<'c> {
    #[inline(always)]
    fn consuming(call: &'c Call, count: usize, handles: OutArray<'c>) -> Result<Self> {
        Ok(List { call, requests: handles.input().first(count)?, handles: Some(handles) })
    }

    fn inspecting(call: &'c Call, count: usize, requests: Array<'c>) -> Result<Self> {
        Ok(List { call, requests: requests.first(count)?, handles: None })
    }

    #[inline(always)]
    fn len(self) -> usize {
        self.requests.len()
    }

    #[inline(always)]
    fn at(self, place: usize) -> Option<Request> {
        RequestArray::new(self.requests).get(place)
    }

    /// Names the request that the core has refused.
    #[cold]
    fn blame(self, error: Error) -> Error {
        let is_bad =
            |arg: &Arg| arg.request().is_some_and(|request| request::owner(request).is_err());
        let bad = (0..self.len()).filter_map(|place| self.requests.get(place)).find(is_bad);
        bad.map_or(error, |arg| arg.no_such_request())
    }

    /// Takes the outcome of a request that is not active.
    #[inline(always)]
    fn take(self, place: usize, status: Option<Status>) -> Result<()> {
        let Some(request) = self.at(place) else { return empty(status) };
        let Some(handles) = self.handles else {
            return self.call.conclude(request::inspect(request)?, status);
        };
        let completion = request::finish(request)?;
        if !completion.persists {
            handles.set(place, Handle::REQUEST_NULL)?;
        }
        self.call.conclude(completion, status)
    }

    /// Takes `count` outcomes. The standard sets the error fields only if one of them is a failure.
    #[inline(always)]
    fn take_many(
        self,
        count: usize,
        place: impl Fn(usize) -> usize,
        statuses: Option<Status>,
    ) -> Result<()> {
        self.take_from(0, count, &place, statuses)?;
        if let Some(statuses) = statuses.filter(|_| self.call.face.descriptor().sets_error_fields) {
            (0..count).for_each(|nth| statuses.at(nth).set_error(0));
        }
        Ok(())
    }

    /// [`List::take_many`], of which the outcomes before `first` have been taken.
    #[inline(never)]
    fn take_from(
        self,
        first: usize,
        count: usize,
        place: &dyn Fn(usize) -> usize,
        statuses: Option<Status>,
    ) -> Result<()> {
        for nth in first..count {
            if let Err(error) = self.take(place(nth), statuses.map(|statuses| statuses.at(nth))) {
                return Err(self.take_after_failure((nth, error), count, place, statuses));
            }
        }
        Ok(())
    }

    #[cold]
    #[inline(never)]
    fn take_after_failure(
        self,
        (failed, error): (usize, Error),
        count: usize,
        place: &dyn Fn(usize) -> usize,
        statuses: Option<Status>,
    ) -> Error {
        let context = self.call.context();
        for nth in 0..count {
            let status = statuses.map(|statuses| statuses.at(nth));
            let outcome = match nth.cmp(&failed) {
                std::cmp::Ordering::Less => Ok(()),
                std::cmp::Ordering::Equal => Err(error.clone()),
                std::cmp::Ordering::Greater => self.take(place(nth), status),
            };
            status.inspect(|status| {
                status.set_error(outcome.err().map_or(0, |e| codes::record(self.call, &e)))
            });
        }
        self.call.raise_on(context);
        let class = abi::class_name(error.class());
        error!(InStatus, "array_of_requests[{}] failed with {class}: {error}", place(failed))
    }

    #[inline(always)]
    fn test_all(self, flag: Out, statuses: Option<Status>) -> Result<()> {
        let complete =
            request::test_all(self.len(), |place| self.at(place)).map_err(|e| self.blame(e))?;
        flag.set(complete)?;
        if complete { self.take_many(self.len(), |nth| nth, statuses) } else { Ok(()) }
    }

    /// Returns how many are complete, or none if no request is active.
    #[inline(always)]
    fn survey(
        self,
        waits: bool,
        quorum: Quorum,
        found: impl FnMut(usize),
    ) -> Result<Option<usize>> {
        let at = |place| self.at(place);
        let complete = match waits {
            true => request::wait_some(quorum, self.len(), at, found),
            false => request::test_some(quorum, self.len(), at, found),
        };
        complete.map_err(|error| self.blame(error))
    }

    /// Waits unless there is a flag.
    #[inline(always)]
    fn any(self, index: Out, flag: Option<Out>, status: Option<Status>) -> Result<()> {
        let mut found = None;
        let complete = self.survey(flag.is_none(), Quorum::Any, |place| found = Some(place))?;
        index.set(found)?;
        flag.map_or(Ok(()), |flag| flag.set(complete != Some(0)))?;
        match (found, complete) {
            (Some(place), _) => self.take(place, status),
            (None, None) => empty(status),
            (None, Some(_)) => Ok(()),
        }
    }

    fn some(
        self,
        waits: bool,
        outcount: Out,
        indices: OutArray,
        statuses: Option<Status>,
    ) -> Result<()> {
        // The user's array of indices is the only list of places that is needed.
        let places = indices.input().first(self.len())?;
        let (mut stored, mut next) = (Ok(()), 0..);
        let store = |place| stored = next.next().map_or(Ok(()), |nth| indices.set(nth, place));
        let complete = self.survey(waits, Quorum::Some, store)?;
        stored.and(outcount.set(complete))?;
        let place = |nth| places.get(nth).map_or(0, |index| index.word() as usize);
        self.take_many(complete.unwrap_or(0), place, statuses)
    }
}

/// The array of statuses, which may be null if it has no elements.
#[inline(always)]
fn statuses(count: usize, array: StatusArray) -> Result<Option<Status>> {
    if count == 0 { Ok(None) } else { array.get() }
}

type StatusArray<'c> = Arg<'c, crate::args::shape::OutputList>;

#[inline(always)]
pub fn waitall(call: &Call, count: usize, requests: OutArray, array: StatusArray) -> Result<()> {
    let (list, statuses) = (List::consuming(call, count, requests)?, statuses(count, array)?);
    let handles = RequestArray::new(list.requests);
    let at = move |place| handles.get(place);
    if let Err(error) = request::wait_all(count, at) {
        return Err(list.blame(error));
    }
    let finished = request::finish_plain(
        count,
        at,
        #[inline(always)]
        |place, found| {
            // SAFETY: MPI_Waitall updates its requests.
            unsafe { handles.clear(place) };
            if let Some(statuses) = statuses {
                statuses.at(place).set(found);
            }
        },
    );
    if finished < count {
        list.take_from(finished, count, &|nth| nth, statuses)?;
    }
    // The standard leaves the field alone, but MPICH and Open MPI set it and programs read it.
    statuses.inspect(|statuses| (0..count).for_each(|nth| statuses.at(nth).set_error(0)));
    Ok(())
}

#[inline(always)]
pub fn testall(
    call: &Call,
    count: usize,
    requests: OutArray,
    flag: Out,
    array: StatusArray,
) -> Result<()> {
    List::consuming(call, count, requests)?.test_all(flag, statuses(count, array)?)
}

pub fn request_get_status_all(
    call: &Call,
    count: usize,
    requests: Array,
    flag: Out,
    array: StatusArray,
) -> Result<()> {
    List::inspecting(call, count, requests)?.test_all(flag, statuses(count, array)?)
}

#[inline(always)]
pub fn waitany(
    call: &Call,
    count: usize,
    requests: OutArray,
    index: Out,
    status: Option<Status>,
) -> Result<()> {
    List::consuming(call, count, requests)?.any(index, None, status)
}

#[inline(always)]
pub fn testany(
    call: &Call,
    count: usize,
    requests: OutArray,
    index: Out,
    flag: Out,
    status: Option<Status>,
) -> Result<()> {
    List::consuming(call, count, requests)?.any(index, Some(flag), status)
}

pub fn request_get_status_any(
    call: &Call,
    count: usize,
    requests: Array,
    index: Out,
    flag: Out,
    status: Option<Status>,
) -> Result<()> {
    List::inspecting(call, count, requests)?.any(index, Some(flag), status)
}

pub fn waitsome(
    call: &Call,
    count: usize,
    requests: OutArray,
    outcount: Out,
    indices: OutArray,
    array: StatusArray,
) -> Result<()> {
    List::consuming(call, count, requests)?.some(true, outcount, indices, statuses(count, array)?)
}

pub fn testsome(
    call: &Call,
    count: usize,
    requests: OutArray,
    outcount: Out,
    indices: OutArray,
    array: StatusArray,
) -> Result<()> {
    List::consuming(call, count, requests)?.some(false, outcount, indices, statuses(count, array)?)
}

pub fn request_get_status_some(
    call: &Call,
    count: usize,
    requests: Array,
    outcount: Out,
    indices: OutArray,
    array: StatusArray,
) -> Result<()> {
    List::inspecting(call, count, requests)?.some(false, outcount, indices, statuses(count, array)?)
}
