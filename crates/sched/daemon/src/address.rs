//! Finding the daemon, and starting it.
//!
//! Its socket is in the abstract namespace, so no file is left behind and `bind` alone settles a
//! race to start it. The winner hands the listening socket to the new daemon, and clients queue in
//! it meanwhile, so nobody waits for the daemon to come up. Anybody may connect to such a socket
//! or take its name, so both sides check the other's uid.

use std::os::fd::{AsRawFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::errno::Errno;
use nix::sys::socket::{self, AddressFamily, Backlog, SockFlag, SockType, UnixAddr};
use pmrt_job::JobId;
pub use pmrt_nanos::socket::own_peer;
use pmrt_nanos::socket::{daemon_name, realm};

/// How long a rival may take from `bind` to `listen` on a loaded machine.
const RACE: Duration = Duration::from_secs(2);

/// The process that starts a daemon. It exits as soon as the daemon has forked from it.
pub struct Starter(Child);

impl Starter {
    /// Call it once the daemon has been heard from, or lost.
    pub fn collect(mut self) {
        let _ = self.0.wait();
    }
}

/// A non-blocking connection to the daemon, if there is one.
pub fn connect() -> Result<Option<UnixStream>> {
    let stream = new_socket()?;
    match socket::connect(stream.as_raw_fd(), &address()?) {
        Ok(()) => {}
        Err(Errno::ECONNREFUSED) => return Ok(None),
        Err(Errno::EAGAIN) => bail!("the daemon accepts no connections"),
        Err(error) => return Err(error).context("cannot connect to the daemon"),
    }
    ensure!(own_peer(&stream).is_some(), "another user holds the daemon's socket");
    Ok(Some(stream.into()))
}

pub fn connect_or_start() -> Result<(UnixStream, Option<Starter>)> {
    let give_up = Instant::now() + RACE;
    loop {
        if let Some(stream) = connect()? {
            return Ok((stream, None));
        }
        let listener = new_socket()?;
        match socket::bind(listener.as_raw_fd(), &address()?) {
            Ok(()) => {
                socket::listen(&listener, Backlog::MAXALLOWABLE).context("cannot listen")?;
                let stream = connect()?.context("the daemon's socket refuses connections")?;
                return Ok((stream, Some(start(listener)?)));
            }
            Err(Errno::EADDRINUSE) if Instant::now() < give_up => {
                std::thread::sleep(Duration::from_micros(200));
            }
            Err(error) => return Err(error).context("cannot make the daemon's socket"),
        }
    }
}

/// The socket on which this process answers commands about its job's other hosts.
pub fn listen_as_job() -> Result<UnixListener> {
    Ok(UnixListener::bind_addr(&job_address(JobId(std::process::id()))?)?)
}

pub fn connect_to_job(job: JobId) -> Result<UnixStream> {
    let stream = UnixStream::connect_addr(&job_address(job)?)?;
    ensure!(own_peer(&stream) == Some(job.0), "another process holds the job's socket");
    Ok(stream)
}

/// A name that the daemon holds while it has a limit or a number of CPUs that a launch must ask
/// about. All other launches are spared the round trip.
pub fn raise_flag() -> Option<UnixDatagram> {
    UnixDatagram::bind_addr(&flag_address().ok()?).ok()
}

pub fn is_flag_raised() -> bool {
    let probe = || Ok(UnixDatagram::unbound()?.connect_addr(&flag_address()?)?);
    Result::<()>::is_ok(&probe())
}

fn start(listener: OwnedFd) -> Result<Starter> {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("pmrt").args(["daemon", "serve"]).env_remove("LD_PRELOAD").env_remove("LD_AUDIT");
    command.stdin(listener).stdout(Stdio::null()).stderr(super::logging::stderr());
    command.spawn().map(Starter).context("cannot start the daemon")
}

fn new_socket() -> Result<OwnedFd> {
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    socket::socket(AddressFamily::Unix, SockType::Stream, flags, None)
        .context("cannot make a socket")
}

fn address() -> Result<UnixAddr> {
    Ok(UnixAddr::new_abstract(daemon_name()?.as_bytes())?)
}

fn flag_address() -> Result<SocketAddr> {
    Ok(SocketAddr::from_abstract_name(format!("?{}", daemon_name()?))?)
}

fn job_address(job: JobId) -> Result<SocketAddr> {
    Ok(SocketAddr::from_abstract_name(format!("pmrt-job/{}/{job}", realm()?))?)
}
