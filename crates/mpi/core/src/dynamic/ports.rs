//! Ports, published names, and the calls that meet through a port.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::fs::FileTypeExt;
use std::time::{Duration, Instant};

use pmrt_runtime::dynamic::line::{Line, Stream};
use pmrt_runtime::dynamic::port::{self, Port};
use pmrt_runtime::dynamic::port_name::{self, PortName};
use pmrt_runtime::dynamic::services;

use super::{beside, wait_outside};
use crate::construct::meeting::{Counterpart, Meeting, announce};
use crate::info::Info;
use crate::{Comm, Result, error, runtime};

/// The leader's line. Another thread has it during a swap.
struct Leaders(Option<Line>);

impl Counterpart for Leaders {
    fn swap(&mut self, ours: Vec<u8>) -> Result<Vec<u8>> {
        let gone = || error!(Port, "the other group has gone away");
        let mut line = self.0.take().ok_or_else(gone)?;
        let (theirs, line) = beside(move || (line.swap(ours), line))?;
        self.0 = Some(line);
        theirs.map_err(|_| gone())
    }
}

/// The `root`, and only the root, passes what has come of its search for the other group.
pub(super) fn meet(comm: &Comm, root: usize, line: Option<Result<Line>>) -> Result<Comm> {
    let (link, mut leaders) = (comm.link(), None);
    let found = line.map(|line| line.map(|line| leaders = Some(Leaders(Some(line)))));
    announce::<u8, _>(&link, root, found.map(|found| found.map(|()| Vec::new())))?;
    let counterpart = leaders.as_mut().map(|leaders| leaders as _);
    Meeting { link: &link, leader: root, counterpart }.hold()
}

pub fn open() -> Result<String> {
    port::open().map_err(|cause| error!(Other, "cannot open a port: {cause}"))
}

pub fn close(name: &[u8]) -> Result<()> {
    own(name).map(|port| port::close(&port))
}

/// The root, and only the root, passes the port's name.
pub fn accept(comm: &Comm, root: usize, name: Option<Result<&[u8]>>) -> Result<Comm> {
    comm.require_intra()?;
    meet(comm, root, name.map(|name| take_call(&*own(name?)?, || Ok(()))))
}

/// The root, and only the root, passes the port's name.
pub fn connect(comm: &Comm, root: usize, port: Option<Result<(&[u8], Info)>>) -> Result<Comm> {
    comm.require_intra()?;
    let line = |(name, info): (&[u8], Info)| call(name, Some(patience(&info)?));
    meet(comm, root, port.map(|port| port.and_then(line)))
}

/// The two ends of a connected socket tell each other a port's name, and the lesser name accepts.
pub fn join(socket: RawFd) -> Result<Comm> {
    let no_socket = || error!(Arg, "fd = {socket} is not an open socket");
    // SAFETY: the borrow only serves to copy the descriptor, which fails if it is closed.
    let copy =
        (socket >= 0).then(|| unsafe { BorrowedFd::borrow_raw(socket) }.try_clone_to_owned());
    let copy = copy.and_then(io::Result::ok).map(File::from);
    let copy = copy.filter(|file| file.metadata().is_ok_and(|it| it.file_type().is_socket()));
    let copy = copy.ok_or_else(no_socket)?;
    let port = Port::open(true).map_err(|cause| error!(Other, "cannot open a port: {cause}"))?;
    let ours = format!("{:1$}", port.name().to_string(), port_name::LONGEST).into_bytes();
    let sent = ours.clone();
    let theirs = beside(move || swap_on(copy, &sent))?;
    let theirs = theirs.map_err(|cause| error!(Other, "the other end has not joined: {cause}"))?;
    parse(&theirs)?;
    let line = if ours < theirs { take_call(&port, || Ok(())) } else { call(&theirs, None) };
    meet(runtime::alone(), 0, Some(line))
}

pub fn publish(service: &[u8], port: &[u8]) -> Result<()> {
    match services::publish(service, port) {
        Ok(true) => Ok(()),
        Ok(false) => Err(error!(Service, "{} is published already", shown(service))),
        Err(cause) => Err(error!(Service, "cannot publish {}: {cause}", shown(service))),
    }
}

pub fn unpublish(service: &[u8], port: &[u8]) -> Result<()> {
    match services::unpublish(service, port) {
        Ok(true) => Ok(()),
        Ok(false) => Err(error!(Service, "{} is not published with that port", shown(service))),
        Err(cause) => Err(error!(Service, "cannot unpublish {}: {cause}", shown(service))),
    }
}

pub fn look_up(service: &[u8]) -> Result<Vec<u8>> {
    match services::look_up(service) {
        Ok(port) => port.ok_or_else(|| error!(Name, "{} is not published", shown(service))),
        Err(cause) => Err(error!(Name, "cannot look up {}: {cause}", shown(service))),
    }
}

/// Waits for a caller, as long as `has_hope` gives no error.
pub(super) fn take_call(port: &Port, has_hope: impl Fn() -> Result<()>) -> Result<Line> {
    loop {
        let caller = wait_outside(|| match port.next_caller() {
            Ok(None) => has_hope().err().map(Err),
            Ok(Some(line)) => Some(Ok(line)),
            Err(cause) => Some(Err(error!(Port, "{cause}"))),
        })?;
        if let Ok(line) = beside(|| caller.accept())? {
            return Ok(line);
        }
    }
}

pub(super) fn call(name: &[u8], patience: Option<Duration>) -> Result<Line> {
    let name = parse(name)?;
    beside(move || Line::call(&name, patience))?.map_err(|cause| error!(Port, "{cause}"))
}

/// The name is a secret, so no message shows it.
fn parse(name: &[u8]) -> Result<PortName> {
    PortName::parse(name)
        .ok_or_else(|| error!(Port, "port_name is not from MPI_Open_port, or is garbled"))
}

fn own(name: &[u8]) -> Result<std::sync::Arc<Port>> {
    port::find(&parse(name)?).ok_or_else(|| error!(Port, "this process has no such port open"))
}

fn patience(info: &Info) -> Result<Duration> {
    let read = |text: &str| {
        let time = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let time = time.filter(|time| Instant::now().checked_add(*time).is_some());
        let time = time.map(|time| time.max(Duration::from_millis(1)));
        time.ok_or_else(|| error!(InfoValue, "timeout = {text:?} is not a number of seconds"))
    };
    info.hint("timeout").map_or_else(|| Ok(pmrt_base::settings::CONNECT_TIMEOUT.duration()), read)
}

/// Reads no byte beyond the other end's, on a socket that may be non-blocking.
fn swap_on(socket: File, ours: &[u8]) -> io::Result<Vec<u8>> {
    let mut watched = libc::pollfd { fd: socket.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    let (stream, mut theirs, mut filled) = (Stream::new(socket), vec![0; ours.len()], 0);
    (&stream).write_all(ours)?;
    while filled < theirs.len() {
        // SAFETY: the call gets one entry.
        unsafe { libc::poll(&mut watched, 1, -1) };
        match (&stream).read(&mut theirs[filled..]) {
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            Ok(count) => filled += count,
            Err(cause)
                if matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            Err(cause) => return Err(cause),
        }
    }
    Ok(theirs)
}

fn shown(service: &[u8]) -> String {
    format!("{:?}", String::from_utf8_lossy(service))
}
