//! Ports: a local socket and a TCP socket, at which callers who know the name queue up.

use super::line::{Line, Stream};
use super::port_name::PortName;
use crate::thread::spawn_quiet;
use parking_lot::Mutex;
use pmrt_job::addresses::JobKey;
use pmrt_net::Choice;
use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener};
use std::os::fd::{AsRawFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

/// Callers beyond these wait in the kernel until one has proved that it knows the name, or failed to.
const MOST_UNPROVEN: usize = 32;
const PAUSE: Duration = Duration::from_millis(10);

/// Those that the program has opened.
static OPEN: Mutex<Vec<Arc<Port>>> = Mutex::new(Vec::new());

pub struct Port {
    name: PortName,
    listeners: Vec<Arc<Listener>>,
    /// `None` once it is closed.
    callers: Mutex<Option<VecDeque<Line>>>,
}

enum Listener {
    Local(UnixListener),
    Tcp(TcpListener),
}

impl Port {
    pub fn open(to_other_hosts: bool) -> io::Result<Arc<Port>> {
        let random = JobKey::random()?.0;
        let mut name = PortName {
            secret: std::array::from_fn(|at| random[at]),
            id: u64::from_le_bytes(std::array::from_fn(|at| random[16 + at])),
            machine: super::machine(),
            tcp_port: 0,
            addresses: Vec::new(),
        };
        let local = UnixListener::bind_addr(&local_address(&name)?)?;
        let mut listeners = vec![Arc::new(Listener::Local(local))];
        if to_other_hosts {
            let choice = Choice::from_settings()?;
            name.addresses = choice.addresses()?;
            let listener = listen(&name.addresses, &choice)?;
            name.tcp_port = listener.local_addr()?.port();
            listeners.push(Arc::new(Listener::Tcp(listener)));
        }
        let port = Arc::new(Port { name, listeners, callers: Mutex::new(Some(VecDeque::new())) });
        for listener in &port.listeners {
            let (listener, secret, port) =
                (listener.clone(), port.name.secret, Arc::downgrade(&port));
            spawn_quiet("pmrt-port", move || listener.serve(secret, &port))?;
        }
        Ok(port)
    }

    pub fn name(&self) -> &PortName {
        &self.name
    }

    /// The caller who has waited longest. The process's bell rings when one comes.
    pub fn next_caller(&self) -> io::Result<Option<Line>> {
        let closed = || io::Error::other("the port was closed");
        self.callers.lock().as_mut().map(VecDeque::pop_front).ok_or_else(closed)
    }

    fn close(&self) {
        self.callers.lock().take();
        for listener in &self.listeners {
            // SAFETY: the call takes no pointer. It ends the thread's `accept`.
            unsafe { libc::shutdown(listener.fd(), libc::SHUT_RDWR) };
        }
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        self.close();
    }
}

impl Listener {
    fn fd(&self) -> RawFd {
        match self {
            Listener::Local(listener) => listener.as_raw_fd(),
            Listener::Tcp(listener) => listener.as_raw_fd(),
        }
    }

    fn accept(&self) -> io::Result<Stream> {
        match self {
            Listener::Local(listener) => Ok(Stream::new(listener.accept()?.0)),
            Listener::Tcp(listener) => {
                let (stream, _) = listener.accept()?;
                stream.set_nodelay(true).map(|()| Stream::new(stream))
            }
        }
    }

    /// Each caller is greeted on a thread of its own, so that a silent one holds up no other.
    fn serve(&self, secret: [u8; 16], port: &Weak<Port>) {
        let unproven = Arc::new(AtomicUsize::new(0));
        while port.upgrade().is_some_and(|port| port.callers.lock().is_some()) {
            let has_room = unproven.load(Ordering::Acquire) < MOST_UNPROVEN;
            let stream = match has_room.then(|| self.accept()) {
                Some(Ok(stream)) => stream,
                Some(Err(cause)) if cause.kind() == ErrorKind::InvalidInput => return,
                _ => {
                    std::thread::sleep(PAUSE);
                    continue;
                }
            };
            unproven.fetch_add(1, Ordering::AcqRel);
            let (count, port) = (unproven.clone(), port.clone());
            let greeter = spawn_quiet("pmrt-port", move || {
                let line = Line::greet(stream, &secret, false);
                count.fetch_sub(1, Ordering::AcqRel);
                if let (Ok(line), Some(port)) = (line, port.upgrade())
                    && let Some(callers) = port.callers.lock().as_mut()
                {
                    callers.push_back(line);
                    super::wake();
                }
            });
            unproven.fetch_sub(greeter.is_err().into(), Ordering::AcqRel);
        }
    }
}

pub(super) fn local_address(name: &PortName) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("pmrt-port-{:016x}", name.id))
}

/// A host with one address listens only there.
fn listen(addresses: &[IpAddr], choice: &Choice) -> io::Result<TcpListener> {
    let bind = |port: u16| match addresses {
        [only] => TcpListener::bind((*only, port)),
        _ => TcpListener::bind((Ipv6Addr::UNSPECIFIED, port))
            .or_else(|_| TcpListener::bind((Ipv4Addr::UNSPECIFIED, port))),
    };
    let Some(range) = choice.ports else { return bind(0) };
    let free = (range.first..=range.last).find_map(|port| bind(port).ok());
    free.ok_or_else(|| io::Error::other(format!("no TCP port in {range} is free")))
}

/// Opens a port that stays until [`close`].
pub fn open() -> io::Result<String> {
    let port = Port::open(true)?;
    OPEN.lock().push(port.clone());
    Ok(port.name.to_string())
}

pub fn find(name: &PortName) -> Option<Arc<Port>> {
    OPEN.lock().iter().find(|port| port.name.secret == name.secret).cloned()
}

pub fn close(port: &Arc<Port>) {
    OPEN.lock().retain(|other| !Arc::ptr_eq(other, port));
    port.close();
    super::wake();
}

pub(super) fn close_all() {
    OPEN.lock().drain(..).for_each(|port| port.close());
}
