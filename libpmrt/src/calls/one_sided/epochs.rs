//! The calls that open, flush and close epochs. Nothing happens for `MPI_PROC_NULL`.

use pmrt_mpi::Group;
use pmrt_mpi::window::{Lock, Window};

use crate::abi::{
    Constant, MODE_NOCHECK, MODE_NOPRECEDE, MODE_NOPUT, MODE_NOSTORE, MODE_NOSUCCEED,
};
use crate::calls::prelude::*;

/// Whether `mode` is asserted. The other modes change nothing.
fn asserts(assert: Arg, mode: Constant) -> Result<bool> {
    const MODES: [Constant; 5] =
        [MODE_NOCHECK, MODE_NOPRECEDE, MODE_NOPUT, MODE_NOSTORE, MODE_NOSUCCEED];
    match MODES.iter().fold(assert.word(), |rest, mode| rest & !mode.of(assert.face())) {
        0 => Ok(assert.word() & mode.of(assert.face()) != 0),
        _ => Err(assert.reject(ErrorClass::Assert, "is not a combination of the window modes")),
    }
}

pub fn win_fence(_: &Call, assert: Arg, win: &Window) -> Result<()> {
    let last = asserts(assert, MODE_NOSUCCEED)?;
    win.fence(!last)
}

pub fn win_post(_: &Call, group: &Group, assert: Arg, win: &Window) -> Result<()> {
    win.post(group, asserts(assert, MODE_NOCHECK)?)
}

pub fn win_start(_: &Call, group: &Group, assert: Arg, win: &Window) -> Result<()> {
    win.start(group, asserts(assert, MODE_NOCHECK)?)
}

pub fn win_complete(_: &Call, win: &Window) -> Result<()> {
    win.complete()
}

pub fn win_wait(_: &Call, win: &Window) -> Result<()> {
    win.wait()
}

pub fn win_test(_: &Call, win: &Window, flag: Out) -> Result<()> {
    flag.set(win.test()?)
}

pub fn win_lock(
    _: &Call,
    lock_type: Arg,
    rank: Option<usize>,
    assert: Arg,
    win: &Window,
) -> Result<()> {
    let lock = match abi::LockType::decode(lock_type.face(), lock_type.word()) {
        Some(abi::LockType::Shared) => Lock::Shared,
        Some(abi::LockType::Exclusive) => Lock::Exclusive,
        None => return Err(lock_type.reject(ErrorClass::Locktype, "is no type of lock")),
    };
    let unchecked = asserts(assert, MODE_NOCHECK)?;
    rank.map_or(Ok(()), |rank| win.lock(rank, lock, unchecked))
}

pub fn win_unlock(_: &Call, rank: Option<usize>, win: &Window) -> Result<()> {
    rank.map_or(Ok(()), |rank| win.unlock(rank))
}

pub fn win_lock_all(_: &Call, assert: Arg, win: &Window) -> Result<()> {
    win.lock_all(asserts(assert, MODE_NOCHECK)?)
}

pub fn win_unlock_all(_: &Call, win: &Window) -> Result<()> {
    win.unlock_all()
}

#[inline(always)]
pub fn win_flush(_: &Call, rank: Option<usize>, win: &Window) -> Result<()> {
    let Some(rank) = rank else { return Ok(()) };
    win.flush(rank)
}

pub fn win_flush_all(_: &Call, win: &Window) -> Result<()> {
    win.flush_all()
}

pub fn win_flush_local(_: &Call, rank: Option<usize>, win: &Window) -> Result<()> {
    rank.map_or(Ok(()), |rank| win.flush_local(Some(rank)))
}

pub fn win_flush_local_all(_: &Call, win: &Window) -> Result<()> {
    win.flush_local(None)
}

pub fn win_sync(_: &Call, win: &Window) -> Result<()> {
    win.sync();
    Ok(())
}
