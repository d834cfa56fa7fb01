//! Performance variables, enumerations, events and their sources, of which pmrt defines none.
//!
//! So no index, name or handle of one is valid. Sessions of performance variables exist, empty.

use std::collections::BTreeSet;

use parking_lot::Mutex;

use super::{initialized, refuse};
use crate::calls::prelude::*;

static SESSIONS: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());

/// A result that is never stored.
type Unset<'c> = Option<Out<'c>>;
type UnsetLen<'c> = Option<InOut<'c>>;

fn no_index(call: &Call) -> Result<()> {
    initialized(call).and_then(|()| refuse(call, abi::T_ERR_INVALID_INDEX))
}

fn no_name(call: &Call) -> Result<()> {
    initialized(call).and_then(|()| refuse(call, abi::T_ERR_INVALID_NAME))
}

fn no_handle(call: &Call) -> Result<()> {
    initialized(call).and_then(|()| refuse(call, abi::T_ERR_INVALID_HANDLE))
}

fn check_session(call: &Call, session: Address) -> Result<()> {
    initialized(call)?;
    if SESSIONS.lock().contains(&session.value()) {
        Ok(())
    } else {
        refuse(call, abi::T_ERR_INVALID_SESSION)
    }
}

pub fn t_count_none(call: &Call, count: Out) -> Result<()> {
    initialized(call)?;
    count.set(0)
}

pub fn t_pvar_session_create(call: &Call, session: Out) -> Result<()> {
    initialized(call)?;
    let mut sessions = SESSIONS.lock();
    let number = sessions.last().unwrap_or(&0) + 1;
    sessions.insert(number);
    session.set(number)
}

pub fn t_pvar_session_free(call: &Call, session: InOut) -> Result<()> {
    check_session(call, session.get()?)?;
    SESSIONS.lock().remove(&session.get()?);
    session.set(abi::T_PVAR_SESSION_NULL)
}

/// Starts, stops or resets.
pub fn t_pvar_control(call: &Call, session: Address, handle: Word) -> Result<()> {
    check_session(call, session)?;
    if handle == abi::T_PVAR_ALL_HANDLES.of(call.face) { Ok(()) } else { no_handle(call) }
}

/// Reads or writes.
pub fn t_pvar_access(call: &Call, session: Address, _: Arg, _: Arg) -> Result<()> {
    check_session(call, session).and_then(|()| no_handle(call))
}

pub fn t_pvar_handle_alloc(
    call: &Call,
    session: Address,
    _: Arg,
    _: Arg,
    _: Unset,
    _: Unset,
) -> Result<()> {
    check_session(call, session).and_then(|()| no_index(call))
}

pub fn t_pvar_handle_free(call: &Call, session: Address, _: UnsetLen) -> Result<()> {
    check_session(call, session).and_then(|()| no_handle(call))
}

pub fn t_pvar_get_index(call: &Call, _: Arg, _: Arg, _: Unset) -> Result<()> {
    no_name(call)
}

pub fn t_enum_get_info(call: &Call, _: Arg, _: Unset, _: Arg, _: UnsetLen) -> Result<()> {
    no_handle(call)
}

pub fn t_enum_get_item(call: &Call, _: Arg, _: Arg, _: Unset, _: Arg, _: UnsetLen) -> Result<()> {
    no_handle(call)
}

pub fn t_event_callback_get_info(call: &Call, _: Arg, _: Arg, _: Unset) -> Result<()> {
    no_handle(call)
}

pub fn t_event_callback_set_info(call: &Call, _: Arg, _: Arg, _: Arg) -> Result<()> {
    no_handle(call)
}

pub fn t_event_copy(call: &Call, _: Arg, _: Arg) -> Result<()> {
    no_handle(call)
}

pub fn t_event_get_index(call: &Call, _: Arg, _: Unset) -> Result<()> {
    no_name(call)
}

pub fn t_event_get_info(
    call: &Call,
    _: Arg,
    _: Arg,
    _: UnsetLen,
    _: Unset,
    _: OutArray,
    _: OutArray,
    _: Unset,
    _: Unset,
    _: Unset,
    _: Arg,
    _: UnsetLen,
    _: Unset,
) -> Result<()> {
    no_index(call)
}

pub fn t_event_query(call: &Call, _: Arg, _: Unset) -> Result<()> {
    no_handle(call)
}

pub fn t_event_handle_alloc(call: &Call, _: Arg, _: Arg, _: Arg, _: Unset) -> Result<()> {
    no_index(call)
}

pub fn t_event_handle_free(call: &Call, _: Arg, _: Arg, _: Arg) -> Result<()> {
    no_handle(call)
}

pub fn t_event_handle_set_info(call: &Call, _: Arg, _: Arg) -> Result<()> {
    no_handle(call)
}

pub fn t_event_read(call: &Call, _: Arg, _: Arg, _: Arg) -> Result<()> {
    no_handle(call)
}

pub fn t_event_register_callback(
    call: &Call,
    _: Arg,
    _: Arg,
    _: Arg,
    _: Arg,
    _: Arg,
) -> Result<()> {
    no_handle(call)
}

pub fn t_event_set_dropped_handler(call: &Call, _: Arg, _: Arg) -> Result<()> {
    no_handle(call)
}

pub fn t_pvar_get_info(
    call: &Call,
    _: Arg,
    _: Arg,
    _: UnsetLen,
    _: Unset,
    _: Unset,
    _: Unset,
    _: Unset,
    _: Arg,
    _: UnsetLen,
    _: Unset,
    _: Unset,
    _: Unset,
    _: Unset,
) -> Result<()> {
    no_index(call)
}

pub fn t_source_get_info(
    call: &Call,
    _: Arg,
    _: Arg,
    _: UnsetLen,
    _: Arg,
    _: UnsetLen,
    _: Unset,
    _: Unset,
    _: Unset,
    _: Unset,
) -> Result<()> {
    no_index(call)
}

pub fn t_source_get_timestamp(call: &Call, _: Arg, _: Unset) -> Result<()> {
    no_index(call)
}
