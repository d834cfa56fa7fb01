//! Point-to-point operations. Ranks and tags have been checked against the communicator.

use crate::check::requests::Uses;
use crate::check::signature::Signature;
use crate::comm::Comm;
use crate::engine::receive::{Arrival, Selector};
use crate::engine::send::{Address, SendDescriptor};
use crate::engine::sink::Sink;
use crate::engine::{Engine, engine};
use crate::envelope::{Envelope, Partner, Plane, Status, Tag};
use crate::progress::{look_in_engine, wait_for_match};
use crate::request::{self, Completion, Nature, Request};
use crate::{Error, ErrorClass, Result, check, error, task};
use pmrt_datatype::Buffer;

/// When a send may complete. A ready send is a standard one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Standard,
    /// Not before it is matched.
    Synchronous,
}

/// A message that a matched probe has taken out of matching.
pub struct Message {
    envelope: Envelope,
    arrival: Arrival,
    owner: u64,
}

impl Message {
    pub fn status(&self) -> Status {
        self.envelope.status(self.arrival.len)
    }

    /// The owner of the communicator on which it came.
    pub fn owner(&self) -> u64 {
        self.owner
    }

    pub fn receive(self, into: &Buffer) -> Result<Request> {
        let mut engine = engine();
        let request = engine.requests.open(self.owner)?;
        if check::is_on() {
            check::requests::begin(request, [vec![], vec![into.clone()]]);
        }
        engine.deliver(request, Sink::storing(into), self.envelope, self.arrival);
        Ok(request)
    }
}

#[inline(always)]
pub fn send(comm: &Comm, data: &Buffer, dest: Partner, tag: Tag, mode: Mode) -> Result<()> {
    let Some(to) = address(comm, Plane::PointToPoint, dest, tag)? else { return Ok(()) };
    match start_send(comm.owner(), &to, data, mode)? {
        None => Ok(()),
        Some(request) => request::wait(request)?.into_result().map(drop),
    }
}

#[inline(always)]
pub fn isend(comm: &Comm, data: &Buffer, dest: Partner, tag: Tag, mode: Mode) -> Result<Request> {
    isend_on(Plane::PointToPoint, comm, data, dest, tag, mode)
}

#[inline(always)]
pub fn isend_on(
    plane: Plane,
    comm: &Comm,
    data: &Buffer,
    dest: Partner,
    tag: Tag,
    mode: Mode,
) -> Result<Request> {
    let Some(to) = address(comm, plane, dest, tag)? else {
        return request::completed(comm.owner(), Status::EMPTY);
    };
    let mut engine = engine();
    let request = engine.requests.open(comm.owner())?;
    if mode == Mode::Standard && engine.send_at_once(&to, data) {
        engine.requests.complete_fresh(request, Status::EMPTY);
    } else {
        begin_send(&mut engine, request, describe_pending(&to, data, mode));
    }
    Ok(request)
}

#[inline(never)]
fn begin_send(engine: &mut Engine, request: Request, send: SendDescriptor) {
    if check::is_on() && send.to.envelope.context.plane() == Plane::PointToPoint {
        check::requests::begin(request, [vec![send.data.clone()], vec![]]);
    }
    engine.start_send(request, send);
}

/// Sends `copy`, the packed bytes of `original`, whose buffer is free at once.
pub(crate) fn isend_copy(
    comm: &Comm,
    [copy, original]: [&Buffer; 2],
    dest: Partner,
    tag: Tag,
) -> Result<Request> {
    match address(comm, Plane::PointToPoint, dest, tag)?.filter(|_| check::is_on()) {
        Some(to) => {
            let mut engine = engine();
            let request = engine.requests.open(comm.owner())?;
            let note = Some(check::messages::write_note(request, &to.envelope, original, false));
            engine.start_send(
                request,
                SendDescriptor { note, ..describe(&to, copy, Mode::Standard) },
            );
            Ok(request)
        }
        None => isend(comm, copy, dest, tag, Mode::Standard),
    }
}

/// A persistent request with these buffers, unless its partner is null.
fn persistent(comm: &Comm, nature: Nature, uses: impl FnOnce() -> Uses) -> Result<Request> {
    let is_checked = check::is_on() && !matches!(nature, Nature::Null(_));
    let request = request::persistent(comm.owner(), nature)?;
    if is_checked {
        check::requests::declare_persistent(request, uses());
    }
    Ok(request)
}

pub fn send_init(
    comm: &Comm,
    data: &Buffer,
    dest: Partner,
    tag: Tag,
    mode: Mode,
) -> Result<Request> {
    let nature = match address(comm, Plane::PointToPoint, dest, tag)? {
        Some(to) => Nature::Send(Box::new(describe_pending(&to, data, mode))),
        None => Nature::Null(Status::EMPTY),
    };
    persistent(comm, nature, || [vec![data.clone()], vec![]])
}

/// A truncated receive has both a status and an error, so this gives a whole [`Completion`].
#[inline(always)]
pub fn recv(comm: &Comm, into: &Buffer, source: Partner, tag: Tag) -> Result<Completion> {
    if let (Partner::Rank(rank), Some(selector)) =
        (source, comm.selector(Plane::PointToPoint, source, tag))
        && !task::any_woken()
        && let Some(status) = engine().receive_at_once(
            comm.address(Plane::PointToPoint, rank as usize, tag).peer,
            (&selector.pattern, Signature::NONE),
            into,
        )
    {
        return Ok(Completion { status, error: None, owner: comm.owner(), persists: false });
    }
    recv_by_request(comm, into.clone(), source, tag)
}

#[inline(never)]
fn recv_by_request(comm: &Comm, into: Buffer, source: Partner, tag: Tag) -> Result<Completion> {
    let request = irecv(comm, &into, source, tag)?;
    let completion = request::wait(request)?;
    if completion.persists { give_up(request, completion) } else { Ok(completion) }
}

/// A blocking receive from any source cannot stay pending after a failure.
#[cold]
fn give_up(request: Request, held_up: Completion) -> Result<Completion> {
    request::cancel(request)?;
    let completion = request::wait(request)?;
    let failed = |cause| Error::new(ErrorClass::ProcFailed, format_args!("{cause}"));
    Ok(match completion.status.cancelled {
        true => Completion { error: held_up.error.map(failed), persists: false, ..held_up },
        false => completion,
    })
}

#[inline(always)]
pub fn irecv(comm: &Comm, into: &Buffer, source: Partner, tag: Tag) -> Result<Request> {
    irecv_on(Plane::PointToPoint, comm, into, source, tag)
}

#[inline(always)]
pub fn irecv_on(
    plane: Plane,
    comm: &Comm,
    into: &Buffer,
    source: Partner,
    tag: Tag,
) -> Result<Request> {
    match comm.selector(plane, source, tag) {
        Some(selector) if check::is_on() && plane == Plane::PointToPoint => {
            start_checked_receive(comm.owner(), selector, into.clone())
        }
        Some(selector) => start_receive(comm.owner(), selector, Sink::storing(into)),
        None => {
            comm.require_unrevoked().and_then(|()| request::completed(comm.owner(), Status::NULL))
        }
    }
}

#[cold]
fn start_checked_receive(owner: u64, selector: Selector, into: Buffer) -> Result<Request> {
    let (mut engine, sink) = (engine(), Sink::storing(&into));
    let request = engine.requests.open(owner)?;
    check::requests::begin(request, [vec![], vec![into]]);
    check::messages::post(request, selector.pattern);
    engine.start_receive(request, selector, sink);
    Ok(request)
}

pub fn recv_init(comm: &Comm, into: &Buffer, source: Partner, tag: Tag) -> Result<Request> {
    let nature = match comm.selector(Plane::PointToPoint, source, tag) {
        Some(selector) => Nature::Receive(Box::new((selector, Sink::storing(into)))),
        None => Nature::Null(Status::NULL),
    };
    persistent(comm, nature, || [vec![], vec![into.clone()]])
}

#[inline(always)]
pub fn sendrecv(
    comm: &Comm,
    (data, dest, send_tag): (&Buffer, Partner, Tag),
    (into, source, recv_tag): (&Buffer, Partner, Tag),
) -> Result<Completion> {
    let sending = match address(comm, Plane::PointToPoint, dest, send_tag)? {
        Some(to) => start_send(comm.owner(), &to, data, Mode::Standard)?,
        None => None,
    };
    let received = recv(comm, into, source, recv_tag);
    if let Some(request) = sending {
        request::wait(request)?.into_result()?;
    }
    received
}

pub fn probe(comm: &Comm, source: Partner, tag: Tag) -> Result<Status> {
    let Some(selector) = comm.selector(Plane::PointToPoint, source, tag) else {
        return Ok(Status::NULL);
    };
    wait_for_match(selector.pattern, |engine| peek(engine, &selector))
}

pub fn iprobe(comm: &Comm, source: Partner, tag: Tag) -> Result<Option<Status>> {
    let Some(selector) = comm.selector(Plane::PointToPoint, source, tag) else {
        return Ok(Some(Status::NULL));
    };
    look_in_engine(|engine| peek(engine, &selector)).transpose()
}

/// `None` for [`Partner::Null`].
pub fn mprobe(comm: &Comm, source: Partner, tag: Tag) -> Result<Option<Message>> {
    let Some(selector) = comm.selector(Plane::PointToPoint, source, tag) else { return Ok(None) };
    wait_for_match(selector.pattern, |engine| claim(engine, comm, &selector)).map(Some)
}

/// What [`mprobe`] would give, if it need not wait.
pub fn improbe(comm: &Comm, source: Partner, tag: Tag) -> Result<Option<Option<Message>>> {
    let Some(selector) = comm.selector(Plane::PointToPoint, source, tag) else {
        return Ok(Some(None));
    };
    Ok(look_in_engine(|engine| claim(engine, comm, &selector)).transpose()?.map(Some))
}

/// Returns the send's request, unless it is complete already.
#[inline(always)]
pub(crate) fn start_send(
    owner: u64,
    to: &Address,
    data: &Buffer,
    mode: Mode,
) -> Result<Option<Request>> {
    let mut engine = engine();
    if mode == Mode::Standard && engine.send_at_once(to, data) {
        return Ok(None);
    }
    let request = engine.requests.open(owner)?;
    begin_send(&mut engine, request, describe(to, data, mode));
    Ok(Some(request))
}

#[inline(always)]
pub(crate) fn start_receive(owner: u64, selector: Selector, sink: Sink) -> Result<Request> {
    let mut engine = engine();
    let request = engine.requests.open(owner)?;
    engine.start_receive(request, selector, sink);
    Ok(request)
}

#[inline(always)]
fn address(comm: &Comm, plane: Plane, dest: Partner, tag: Tag) -> Result<Option<Address>> {
    match dest {
        Partner::Rank(rank) => Ok(Some(comm.address(plane, rank as usize, tag))),
        Partner::Null => comm.require_unrevoked().map(|()| None),
        Partner::Any => Err(error!(Rank, "MPI_ANY_SOURCE is not a destination")),
    }
}

#[inline(always)]
fn describe(to: &Address, data: &Buffer, mode: Mode) -> SendDescriptor {
    SendDescriptor {
        to: *to,
        data: data.clone(),
        synchronous: mode == Mode::Synchronous,
        outlives_call: false,
        note: None,
    }
}

#[inline(always)]
fn describe_pending(to: &Address, data: &Buffer, mode: Mode) -> SendDescriptor {
    SendDescriptor { outlives_call: true, ..describe(to, data, mode) }
}

fn peek(engine: &mut Engine, selector: &Selector) -> Option<Result<Status>> {
    engine.require_probable(&selector.pattern).map(|()| engine.probe(selector)).transpose()
}

fn claim(engine: &mut Engine, comm: &Comm, selector: &Selector) -> Option<Result<Message>> {
    let message = |(envelope, arrival)| Message { envelope, arrival, owner: comm.owner() };
    let outcome = engine.require_probable(&selector.pattern);
    outcome.map(|()| engine.claim(selector).map(message)).transpose()
}
