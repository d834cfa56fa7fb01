//! What PM's handles stand for. A handle from C is looked up and never followed, so a wild or stale
//! one is an error and not a crash.

use super::codes::*;
use libc::c_int;
use parking_lot::Mutex;
use pmrt_job::Api;
use pmrt_pm::PmChannel;
use pmrt_pm::mailbox::Context;
use pmrt_runtime::Process;
use std::collections::BTreeMap;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::{fmt, ptr};

pub(super) type Outcome<T> = Result<T, Code>;

/// One of a process's channels. At a time, one thread may build a message on it and one may read one.
pub struct pm_channel {
    /// It outlives a close, and with it the unread messages.
    opened: OnceLock<PmChannel>,
    open: AtomicBool,
}

/// The messages that were moved out of a channel.
pub struct pm_context(Context);

static CHANNELS: [pm_channel; PM_CHANNELS as usize] =
    [const { pm_channel { opened: OnceLock::new(), open: AtomicBool::new(false) } };
        PM_CHANNELS as usize];
/// Calls of `pm_init` without their `pm_finalize`.
static USERS: AtomicUsize = AtomicUsize::new(0);
/// Held while `USERS` or a channel's `open` changes.
static CHANGING: Mutex<()> = Mutex::new(());
static CONTEXTS: Mutex<BTreeMap<usize, pm_context>> = Mutex::new(BTreeMap::new());

/// The boundary of every call that can fail.
#[inline(always)]
pub(super) fn guarded(body: impl FnOnce() -> Outcome<()>) -> c_int {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => PM_SUCCESS,
        Ok(Err(Code(code))) => code,
        Err(_) => PM_ERR_INTERNAL,
    }
}

pub(super) fn complain(cause: fmt::Arguments<'_>) {
    let line = format!("pmrt: rank {}: {cause}\n", Process::rank_for_messages());
    let _ = std::io::stderr().write_all(line.as_bytes());
}

pub(super) fn system_failure(call: &str, cause: std::io::Error) -> Code {
    complain(format_args!("{call}: {cause}"));
    Code(PM_ERR_SYSTEM)
}

pub(super) fn init() -> Outcome<()> {
    Process::join(Api::Pm).map_err(|cause| system_failure("pm_init", cause))?;
    let _changing = CHANGING.lock();
    USERS.fetch_add(1, Ordering::Release);
    Ok(())
}

pub(super) fn finalize() -> Outcome<()> {
    let _changing = CHANGING.lock();
    let process = process()?;
    if USERS.fetch_sub(1, Ordering::Release) == 1 {
        CHANNELS.iter().for_each(pm_channel::close);
    }
    process.leave(Api::Pm);
    Ok(())
}

pub(super) fn process() -> Outcome<&'static Process> {
    Process::get().filter(|_| USERS.load(Ordering::Acquire) > 0).ok_or(Code(PM_ERR_NOT_INITIALIZED))
}

pub(super) fn open(number: c_int) -> Outcome<*mut pm_channel> {
    let _changing = CHANGING.lock();
    let process = process()?;
    let channel = CHANNELS.get(number as usize).ok_or(Code(PM_ERR_CHANNEL_NUMBER))?;
    if channel.opened.get().is_none() {
        let opened = PmChannel::open(process, number as u8)
            .map_err(|cause| system_failure("pm_open_channel", cause))?;
        channel.opened.get_or_init(|| opened);
    }
    match channel.open.swap(true, Ordering::Release) {
        true => Err(Code(PM_ERR_ALREADY_OPEN)),
        false => Ok(ptr::from_ref(channel).cast_mut()),
    }
}

pub(super) fn close(handle: *const pm_channel) -> Outcome<()> {
    let _changing = CHANGING.lock();
    find(handle).map(pm_channel::close)
}

#[inline(always)]
pub(super) fn opened(handle: *const pm_channel) -> Outcome<&'static PmChannel> {
    find(handle)?.opened.get().ok_or(Code(PM_ERR_NOT_OPEN))
}

#[inline(always)]
fn find(handle: *const pm_channel) -> Outcome<&'static pm_channel> {
    let number = handle.addr().wrapping_sub(CHANNELS.as_ptr().addr()) / size_of::<pm_channel>();
    match CHANNELS.get(number) {
        Some(channel)
            if ptr::eq(channel, handle)
                && channel.open.load(Ordering::Acquire)
                && !Process::is_forked() =>
        {
            Ok(channel)
        }
        _ => process().and(Err(Code(if handle.is_null() { PM_ERR_NULL } else { PM_ERR_NOT_OPEN }))),
    }
}

impl pm_channel {
    fn close(&self) {
        self.open.store(false, Ordering::Release);
        self.opened.get().map(PmChannel::let_go);
    }
}

/// A context's handle is a number that is never used again.
pub(super) fn keep(context: Context) -> *mut pm_context {
    static NEXT: AtomicUsize = AtomicUsize::new(16);
    let handle = NEXT.fetch_add(16, Ordering::Relaxed);
    CONTEXTS.lock().insert(handle, pm_context(context));
    ptr::without_provenance_mut(handle)
}

/// Frees a context if `last_use` succeeds.
pub(super) fn give_up(
    handle: *mut pm_context,
    last_use: impl FnOnce(&mut Context) -> Outcome<()>,
) -> Outcome<()> {
    let mut contexts = CONTEXTS.lock();
    let missing = if handle.is_null() { PM_ERR_NULL } else { PM_ERR_CONTEXT };
    last_use(&mut contexts.get_mut(&handle.addr()).ok_or(Code(missing))?.0)?;
    contexts.remove(&handle.addr());
    Ok(())
}
