//! The tool interface, `MPI_T`. Its control variables are pmrt's settings.
//!
//! These calls return their own codes and never reach an error handler.

pub mod absent;
pub mod variables;

use std::sync::atomic::{AtomicUsize, Ordering};

use super::prelude::*;
use crate::abi::{Constant, ThreadLevel};
use crate::call::Failure;

/// How many `MPI_T_init_thread` calls are not yet matched by `MPI_T_finalize`.
static USERS: AtomicUsize = AtomicUsize::new(0);

pub fn t_init_thread(_: &Call, required: ThreadLevel, provided: Out) -> Result<()> {
    USERS.fetch_add(1, Ordering::Relaxed);
    provided.set(required)
}

pub fn t_finalize(call: &Call) -> Result<()> {
    let fewer =
        USERS.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |users| users.checked_sub(1));
    fewer.map(drop).or_else(|_| refuse(call, abi::T_ERR_NOT_INITIALIZED))
}

fn refuse<T>(call: &Call, code: Constant) -> Result<T> {
    Err(call.fail(Failure::Return(code.of(call.face) as i32), "refused by the tool interface"))
}

fn initialized(call: &Call) -> Result<()> {
    if USERS.load(Ordering::Relaxed) > 0 {
        Ok(())
    } else {
        refuse(call, abi::T_ERR_NOT_INITIALIZED)
    }
}

/// Stores a result that the caller need not want.
fn offer(out: Option<Out>, value: impl crate::args::Store) -> Result<()> {
    out.map_or(Ok(()), |out| out.set(value))
}

/// The interface's rule for strings: without room, the length that is needed.
fn offer_string(out: Text, len: Option<InOut>, text: &str) -> Result<()> {
    let Some(len) = len else { return Ok(()) };
    match len.get()? {
        room if room > 0 && !out.is_null() => len.set(out.write_within(text.as_bytes(), room)? + 1),
        _ => len.set(text.len() + 1),
    }
}
