//! Info objects.

use parking_lot::Mutex;
use pmrt_mpi::Error;

use super::prelude::*;
use crate::objects::info::{InfoObject, environment, environment_of};

pub fn info_create(_: &Call, info: Out) -> Result<()> {
    info.create_info(Info::new())
}

pub fn info_create_env(_: &Call, argc: usize, argv: Address, info: Out) -> Result<()> {
    let argv = argv.pointer().cast::<*const std::ffi::c_char>();
    if argc == 0 || argv.is_null() {
        return info.create_info(environment());
    }
    // SAFETY: these are the arguments of `main`.
    let argument = |index| unsafe { CStr::from_ptr(*argv.add(index)) }.to_bytes().to_vec();
    info.create_info(environment_of((0..argc).map(argument).collect()))
}

pub fn info_dup(_: &Call, info: &InfoObject, newinfo: Out) -> Result<()> {
    let copy = info.value.lock().clone();
    newinfo.create_info(copy)
}

pub fn info_free(_: &Call, info: InOut) -> Result<()> {
    info.free::<Mutex<Info>>()
}

pub fn info_set(call: &Call, info: &InfoObject, key: &CStr, value: &CStr) -> Result<()> {
    let abi = call.face.descriptor();
    for (name, text, most, class) in [
        ("key", key, abi.longest_info_key, ErrorClass::InfoKey),
        ("value", value, abi.longest_info_value, ErrorClass::InfoValue),
    ] {
        let len = text.count_bytes();
        if len > most {
            return Err(Error::new(
                class,
                format_args!("{name} has {len} bytes, more than {most}"),
            ));
        }
    }
    info.value.lock().set(key.to_bytes(), value.to_bytes())
}

pub fn info_delete(_: &Call, info: &InfoObject, key: &CStr) -> Result<()> {
    info.value.lock().delete(key.to_bytes())
}

/// Sets the flag, and passes the value on if there is one.
fn with_value(
    info: &InfoObject,
    key: &CStr,
    flag: Out,
    take: impl FnOnce(&[u8]) -> Result<()>,
) -> Result<()> {
    let info = info.value.lock();
    let value = info.get(key.to_bytes())?;
    flag.set(value.is_some())?;
    value.map_or(Ok(()), take)
}

pub fn info_get(
    _: &Call,
    info: &InfoObject,
    key: &CStr,
    len: usize,
    out: Text,
    flag: Out,
) -> Result<()> {
    with_value(info, key, flag, |value| out.write_within(value, len + 1).map(drop))
}

pub fn info_get_string(
    _: &Call,
    info: &InfoObject,
    key: &CStr,
    len: InOut,
    out: Text,
    flag: Out,
) -> Result<()> {
    let room = len.get()?;
    with_value(info, key, flag, |value| {
        out.write_within(value, room)?;
        len.set(value.len() + 1)
    })
}

pub fn info_get_valuelen(
    _: &Call,
    info: &InfoObject,
    key: &CStr,
    len: Out,
    flag: Out,
) -> Result<()> {
    with_value(info, key, flag, |value| len.set(value.len()))
}

pub fn info_get_nkeys(_: &Call, info: &InfoObject, nkeys: Out) -> Result<()> {
    nkeys.set(info.value.lock().entries().len())
}

pub fn info_get_nthkey(call: &Call, info: &InfoObject, n: usize, out: Text) -> Result<()> {
    let info = info.value.lock();
    let beyond = || error!(Arg, "n = {n}, but there are {} keys", info.entries().len());
    let (key, _) = info.entries().nth(n).ok_or_else(beyond)?;
    out.write_within(key, call.face.descriptor().longest_info_key + 1).map(drop)
}
