//! A command's conversation with the daemon: one request, one reply, and a limit on the wait.

use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use pmrt_sched_protocol::{Reply, Request};

use super::address;
use super::connection::{Connection, Heard, LONGEST_REPLY};

pub const PATIENCE: Duration = Duration::from_secs(10);

/// The daemon's reply, or `None` if no daemon runs. A refusal is an error.
pub fn ask(request: &Request) -> Result<Option<Reply>> {
    // A daemon that hangs up is leaving, and its jobs may have started the next one.
    for _ in 0..3 {
        let Some(stream) = address::connect()? else { return Ok(None) };
        if let Some(reply) = exchange(stream, request)? {
            return Ok(Some(reply));
        }
    }
    bail!("the daemon hangs up without an answer")
}

/// Like `ask`, but starts the daemon if need be.
pub fn ask_a_new_one_if_need_be(request: &Request) -> Result<Reply> {
    for _ in 0..3 {
        let (stream, starter) = address::connect_or_start()?;
        let reply = exchange(stream, request)?;
        if let Some(starter) = starter {
            starter.collect();
        }
        if let Some(reply) = reply {
            return Ok(reply);
        }
    }
    bail!("the daemon ends as soon as it starts")
}

/// `None` if the daemon hung up.
fn exchange(stream: UnixStream, request: &Request) -> Result<Option<Reply>> {
    let mut daemon = Connection::new(stream, LONGEST_REPLY);
    daemon.send(request);
    await_reply(&mut daemon, Some(Instant::now() + PATIENCE))
}

/// `None` if the daemon hung up.
pub fn await_reply(daemon: &mut Connection, deadline: Option<Instant>) -> Result<Option<Reply>> {
    loop {
        match daemon.receive() {
            Heard::Message(Reply::Refused(cause) | Reply::Dismissed(cause)) => bail!(cause),
            Heard::Message(reply) => return Ok(Some(reply)),
            Heard::Garbage(cause) => return Err(cause.into()),
            Heard::Closed => return Ok(None),
            Heard::Nothing => {}
        }
        let left = deadline.map_or(PATIENCE, |end| end.saturating_duration_since(Instant::now()));
        ensure!(!left.is_zero(), "the daemon has not answered in {} s", PATIENCE.as_secs());
        let readable = PollFd::new(daemon.as_fd(), PollFlags::POLLIN);
        // An interruption only sends us round the loop.
        let _ = poll(&mut [readable], PollTimeout::try_from(left)?);
    }
}
