//! The daemon's socket, and how a library has a daemon started.
//!
//! Anybody may connect to an abstract socket or take its name, so both sides check the other's uid.

use std::ffi::{CStr, OsStr};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind, Read};
use std::os::fd::{AsFd, AsRawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use pmrt_base::settings;

/// The daemon's abstract name.
pub fn daemon_name() -> io::Result<String> {
    const LONGEST_INSTANCE: usize = 64;
    let mut instance = settings::INSTANCE.text();
    if instance.len() > LONGEST_INSTANCE {
        let mut hasher = DefaultHasher::new();
        instance.hash(&mut hasher);
        instance = format!("#{:x}", hasher.finish());
    }
    Ok(format!("pmrt/{}/{instance}", realm()?))
}

/// Containers can share sockets without sharing process ids, so those are part of every name.
pub fn realm() -> io::Result<String> {
    let processes = std::fs::metadata("/proc/self/ns/pid");
    let processes = processes.map_err(|error| because("cannot read /proc", error))?;
    Ok(format!("{}/{}", user(), processes.ino()))
}

/// The process at the other end, if it is this user's.
pub fn own_peer(stream: &impl AsFd) -> Option<u32> {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let (socket, mut length) = (stream.as_fd().as_raw_fd(), size_of_val(&peer) as libc::socklen_t);
    // SAFETY: the call fills at most `length` bytes of `peer`.
    let failed = unsafe {
        libc::getsockopt(
            socket,
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            (&raw mut peer).cast(),
            &mut length,
        )
    };
    (failed == 0 && peer.uid == user()).then_some(peer.pid as u32)
}

/// A blocking connection. If `may_start`, a daemon is started where there is none.
pub(crate) fn connect(may_start: bool) -> io::Result<UnixStream> {
    let address = SocketAddr::from_abstract_name(daemon_name()?)?;
    let stream = match UnixStream::connect_addr(&address) {
        Err(error) if error.kind() == ErrorKind::ConnectionRefused && may_start => {
            summon()?;
            UnixStream::connect_addr(&address)
        }
        other => other,
    };
    let stream = stream.map_err(|error| because("cannot connect to the daemon", error))?;
    match own_peer(&stream) {
        Some(_) => Ok(stream),
        None => Err(io::Error::other("another user holds the daemon's socket")),
    }
}

fn summon() -> io::Result<()> {
    let mut command = Command::new(installed_pmrt()?);
    command.args(["daemon", "summon"]).stdin(Stdio::null()).stdout(Stdio::null());
    let mut child = spawn(command.stderr(Stdio::piped()))?;
    let mut complaint = String::new();
    child.stderr.take().map(|mut stderr| stderr.read_to_string(&mut complaint));
    // The program's own SIGCHLD handler may have taken the status.
    match child.wait() {
        Ok(status) if !status.success() => {
            Err(io::Error::other(format!("cannot start the daemon: {}", complaint.trim())))
        }
        _ => Ok(()),
    }
}

/// Starts a command without what has been loaded into this process.
pub(crate) fn spawn(command: &mut Command) -> io::Result<std::process::Child> {
    let child = command.env_remove("LD_PRELOAD").env_remove("LD_AUDIT").spawn();
    child.map_err(|error| because(&format!("cannot run {:?}", command.get_program()), error))
}

/// The `pmrt` of the tree that this library is in.
pub(crate) fn installed_pmrt() -> io::Result<PathBuf> {
    // SAFETY: the call fills `found`, whose name lives as long as the library.
    let library = unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        let is_known = libc::dladdr(installed_pmrt as *const _, &mut found) != 0;
        (is_known && !found.dli_fname.is_null()).then(|| CStr::from_ptr(found.dli_fname))
    };
    let library =
        library.and_then(|name| std::fs::canonicalize(OsStr::from_bytes(name.to_bytes())).ok());
    let prefix = library.as_deref().and_then(|library| library.parent()?.parent());
    let pmrt = prefix.map(|prefix| prefix.join("bin/pmrt"));
    pmrt.ok_or_else(|| io::Error::other("cannot find where pmrt is installed"))
}

pub(crate) fn because(what: &str, cause: io::Error) -> io::Error {
    io::Error::new(cause.kind(), format!("{what}: {cause}"))
}

fn user() -> libc::uid_t {
    // SAFETY: the call takes nothing.
    unsafe { libc::geteuid() }
}
