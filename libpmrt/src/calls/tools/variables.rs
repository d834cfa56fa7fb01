//! Control variables, and the one category that holds them.
//!
//! A setting lives in the environment and is read at initialization, so it can be written only
//! before that.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use pmrt_base::settings::{self, Setting, Value};

use super::{initialized, offer, offer_string, refuse};
use crate::call::is_running;
use crate::calls::prelude::*;

const CATEGORY: &str = "pmrt";
const CATEGORY_HELP: &str = "The settings of pmrt, which are also environment variables";
/// The room for the value of a text, with its terminator.
const TEXT_ROOM: usize = 1024;

fn by_index(call: &Call, index: i32) -> Result<&'static Setting> {
    initialized(call)?;
    let setting = usize::try_from(index).ok().and_then(|index| settings::ALL.get(index));
    setting.map_or_else(|| refuse(call, abi::T_ERR_INVALID_INDEX), |setting| Ok(*setting))
}

/// A handle is the index plus one, since no variable is bound to an object.
fn by_handle(call: &Call, handle: Address) -> Result<&'static Setting> {
    initialized(call)?;
    let setting = settings::ALL.get(handle.value().wrapping_sub(1));
    setting.map_or_else(|| refuse(call, abi::T_ERR_INVALID_HANDLE), |setting| Ok(*setting))
}

/// The datatype and the count of a variable's value.
fn representation(setting: &Setting) -> (Handle, usize) {
    match setting.value() {
        Value::Switch(_) => (Handle::INT, 1),
        Value::Bytes(_) => (Handle::UNSIGNED_LONG, 1),
        Value::Text(_) => (Handle::CHAR, TEXT_ROOM),
    }
}

pub fn t_cvar_get_num(call: &Call, count: Out) -> Result<()> {
    initialized(call)?;
    count.set(settings::ALL.len())
}

pub fn t_cvar_get_index(call: &Call, name: &CStr, index: Out) -> Result<()> {
    initialized(call)?;
    match settings::ALL.iter().position(|setting| setting.name.as_bytes() == name.to_bytes()) {
        Some(found) => index.set(found),
        None => refuse(call, abi::T_ERR_INVALID_NAME),
    }
}

pub fn t_cvar_get_info(
    call: &Call,
    index: i32,
    name: Text,
    name_len: Option<InOut>,
    verbosity: Option<Out>,
    datatype: Option<Out>,
    enumtype: Option<Out>,
    help: Text,
    help_len: Option<InOut>,
    bind: Option<Out>,
    scope: Option<Out>,
) -> Result<()> {
    let setting = by_index(call, index)?;
    offer_string(name, name_len, setting.name)?;
    offer_string(help, help_len, setting.help)?;
    offer(verbosity, abi::T_VERBOSITY_USER_BASIC)?;
    offer(datatype, representation(setting).0)?;
    offer(enumtype, abi::T_ENUM_NULL)?;
    offer(bind, abi::T_BIND_NO_OBJECT)?;
    offer(scope, abi::T_SCOPE_ALL_EQ)
}

pub fn t_cvar_handle_alloc(
    call: &Call,
    index: i32,
    _object: Address,
    handle: Out,
    count: Out,
) -> Result<()> {
    count.set(representation(by_index(call, index)?).1)?;
    handle.set(index + 1)
}

pub fn t_cvar_handle_free(call: &Call, handle: InOut) -> Result<()> {
    by_handle(call, handle.get()?)?;
    handle.set(abi::T_CVAR_HANDLE_NULL)
}

pub fn t_cvar_read(call: &Call, handle: Address, buf: Arg) -> Result<()> {
    let value = by_handle(call, handle)?.value();
    let place = buf.get::<Address>()?.non_null()?;
    // SAFETY: the caller gives room for the datatype and the count that we told.
    unsafe {
        match value {
            Value::Switch(on) => place.cast::<i32>().write_unaligned(on.into()),
            Value::Bytes(bytes) => place.cast::<usize>().write_unaligned(bytes),
            Value::Text(text) => drop(buf.get::<Text>()?.write_within(text.as_bytes(), TEXT_ROOM)?),
        }
    }
    Ok(())
}

pub fn t_cvar_write(call: &Call, handle: Address, buf: Address) -> Result<()> {
    let (setting, place) = (by_handle(call, handle)?, buf.non_null()?);
    if is_running() {
        return refuse(call, abi::T_ERR_CVAR_SET_NOT_NOW);
    }
    // SAFETY: the caller gives a value of the datatype that we told.
    let text: Vec<u8> = unsafe {
        match setting.value() {
            Value::Switch(_) => {
                u8::from(place.cast::<i32>().read_unaligned() != 0).to_string().into()
            }
            Value::Bytes(_) => place.cast::<usize>().read_unaligned().to_string().into(),
            Value::Text(_) => CStr::from_ptr(place.cast()).to_bytes().into(),
        }
    };
    if setting.kind.parse(&String::from_utf8_lossy(&text)).is_none() {
        return refuse(call, abi::T_ERR_INVALID);
    }
    // SAFETY: no thread of ours runs yet. The manual tells the user that this call is a `setenv`.
    unsafe { std::env::set_var(setting.name, OsStr::from_bytes(&text)) };
    Ok(())
}

fn category(call: &Call, index: i32) -> Result<()> {
    initialized(call)?;
    if index == 0 { Ok(()) } else { refuse(call, abi::T_ERR_INVALID_INDEX) }
}

pub fn t_category_get_num(call: &Call, count: Out) -> Result<()> {
    initialized(call)?;
    count.set(1)
}

pub fn t_category_changed(call: &Call, update_number: Out) -> Result<()> {
    initialized(call)?;
    update_number.set(0)
}

pub fn t_category_get_index(call: &Call, name: &CStr, index: Out) -> Result<()> {
    initialized(call)?;
    if name.to_bytes() == CATEGORY.as_bytes() {
        index.set(0)
    } else {
        refuse(call, abi::T_ERR_INVALID_NAME)
    }
}

pub fn t_category_get_info(
    call: &Call,
    index: i32,
    name: Text,
    name_len: Option<InOut>,
    help: Text,
    help_len: Option<InOut>,
    cvars: Option<Out>,
    pvars: Option<Out>,
    categories: Option<Out>,
) -> Result<()> {
    category(call, index)?;
    offer_string(name, name_len, CATEGORY)?;
    offer_string(help, help_len, CATEGORY_HELP)?;
    offer(cvars, settings::ALL.len())?;
    offer(pvars, 0)?;
    offer(categories, 0)
}

pub fn t_category_get_cvars(call: &Call, index: i32, len: usize, indices: OutArray) -> Result<()> {
    category(call, index)?;
    indices.write(0..len.min(settings::ALL.len()))
}

pub fn t_category_get_num_events(call: &Call, index: i32, count: Out) -> Result<()> {
    category(call, index)?;
    count.set(0)
}

/// The category's subcategories, performance variables or events.
pub fn t_category_list_none(
    call: &Call,
    index: i32,
    _len: usize,
    _indices: OutArray,
) -> Result<()> {
    category(call, index)
}
