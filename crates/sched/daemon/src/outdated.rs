//! Stopping a daemon that an upgrade has left behind.
//!
//! Two protocols refuse each other. But the header and the request to stop have one form in all of
//! them, so that request can be put in the daemon's own.

use std::io::{self, Write};

use anyhow::{Context, Result};
use pmrt_base::framing;
use pmrt_nanos::frame::BadFrame;

use super::{address, session};

const STOP: &[u8] = b"\"Stop\"";

/// Stops the daemon if `refusal` says that it speaks another protocol, and is that error otherwise.
pub fn stop(refusal: anyhow::Error) -> Result<()> {
    let Some(&BadFrame::Version(protocol)) = refusal.downcast_ref() else { return Err(refusal) };
    let Some(mut daemon) = address::connect()? else { return Ok(()) };
    daemon.set_nonblocking(false)?;
    daemon.set_read_timeout(Some(session::PATIENCE))?;
    daemon.write_all(&framing::encode([*b"pmrt", protocol.to_le_bytes()].as_flattened(), STOP))?;
    // It hangs up as it ends.
    io::copy(&mut daemon, &mut io::sink()).map(drop).context("the daemon has not ended")
}
