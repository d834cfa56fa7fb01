//! Attributes and names of communicators, datatypes and windows.

use std::mem::transmute;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};

use super::prelude::*;
use crate::abi::Builtin;
use crate::args::TAG_UB;
use crate::codes;
use crate::objects::attribute::{self, CopyProxy, DeleteProxy, Keyval, Language};

fn create_keyval(
    call: &Call,
    kind: Kind,
    [copy, delete, state]: [Address; 3],
    keyval: Out,
) -> Result<()> {
    keyval.create(Keyval {
        kind,
        face: call.face,
        copy: copy.value(),
        delete: delete.value(),
        extra_state: state.value(),
        proxies: OnceLock::new(),
        freed: AtomicBool::new(false),
    })
}

pub fn comm_create_keyval(
    call: &Call,
    copy: Address,
    delete: Address,
    keyval: Out,
    state: Address,
) -> Result<()> {
    create_keyval(call, Kind::Comm, [copy, delete, state], keyval)
}

pub fn type_create_keyval(
    call: &Call,
    copy: Address,
    delete: Address,
    keyval: Out,
    state: Address,
) -> Result<()> {
    create_keyval(call, Kind::Datatype, [copy, delete, state], keyval)
}

pub fn win_create_keyval(
    call: &Call,
    copy: Address,
    delete: Address,
    keyval: Out,
    state: Address,
) -> Result<()> {
    create_keyval(call, Kind::Win, [copy, delete, state], keyval)
}

pub fn keyval_set_proxy(
    _: &Call,
    keyval: &Object<Keyval>,
    copy: Address,
    delete: Address,
) -> Result<()> {
    let (copy, delete) = (copy.non_null()?, delete.non_null()?);
    // SAFETY: MPICH gives the functions these types.
    let proxies = unsafe {
        (transmute::<*mut u8, CopyProxy>(copy), transmute::<*mut u8, DeleteProxy>(delete))
    };
    keyval.value.proxies.get_or_init(|| proxies);
    Ok(())
}

/// MPICH's `MPI_DUP_FN`.
pub fn dup_fn(
    _: &Call,
    _: i32,
    _: i32,
    _: Address,
    value: Address,
    copy: Out,
    flag: Out,
) -> Result<()> {
    copy.set(value.pointer())?;
    flag.set(true)
}

/// A keyval that the user made for objects of this kind.
fn keyval_for<'c>(kind: Kind, arg: Arg<'c>) -> Result<&'c Object<Keyval>> {
    let problem = match arg.call().object::<Keyval>(arg.handle()) {
        Some(keyval) if keyval.value.kind == kind => return Ok(keyval),
        Some(_) => "was made for another kind of object",
        None if Builtin::decode(arg.face(), arg.word()).is_some() => "is predefined",
        None if arg.word() == abi::KEYVAL_INVALID.of(arg.face()) => "is MPI_KEYVAL_INVALID",
        None => "has been freed, or never was a keyval",
    };
    Err(arg.reject(ErrorClass::Keyval, problem))
}

fn free_keyval(kind: Kind, keyval: InOut) -> Result<()> {
    let arg: Arg = keyval.get()?;
    let object = keyval_for(kind, arg)?;
    // Delete callbacks often free their keyval, once for each attribute that still holds it.
    if !object.value.freed.swap(true, Ordering::Relaxed) {
        objects::release(object.handle);
    }
    keyval.set(abi::KEYVAL_INVALID)
}

pub fn comm_free_keyval(_: &Call, keyval: InOut) -> Result<()> {
    free_keyval(Kind::Comm, keyval)
}

pub fn type_free_keyval(_: &Call, keyval: InOut) -> Result<()> {
    free_keyval(Kind::Datatype, keyval)
}

pub fn win_free_keyval(_: &Call, keyval: InOut) -> Result<()> {
    free_keyval(Kind::Win, keyval)
}

fn language(number: i32) -> Language {
    let fortran = [Language::Fortran, Language::Fortran77];
    fortran.into_iter().find(|&language| language as i32 == number).unwrap_or(Language::C)
}

pub fn set_attr(call: &Call, object: &Common, keyval: Arg, value: Address) -> Result<()> {
    set_attr_as(call, object, keyval, value, Language::C as i32)
}

pub fn set_attr_as(
    _: &Call,
    object: &Common,
    keyval: Arg,
    value: Address,
    writer: i32,
) -> Result<()> {
    attribute::set(
        object,
        keyval_for(object.kind, keyval)?,
        value.value() as Word,
        language(writer),
    )
}

pub fn delete_attr(_: &Call, object: &Common, keyval: Arg) -> Result<()> {
    attribute::delete(object, keyval_for(object.kind, keyval)?)
}

pub fn get_attr(call: &Call, object: &Common, keyval: Arg, value: Out, flag: Out) -> Result<()> {
    get_attr_as(call, object, keyval, value, flag, Language::C as i32)
}

pub fn get_attr_as(
    call: &Call,
    object: &Common,
    keyval: Arg,
    value: Out,
    flag: Out,
    reader: i32,
) -> Result<()> {
    let reader = language(reader);
    // In MPICH's ABI a predefined key has the next number in Fortran.
    let key = Builtin::decode(call.face, keyval.word()).or_else(|| {
        Builtin::decode(call.face, keyval.word() - 1)
            .filter(|_| reader != Language::C && call.face == Face::Mpich)
    });
    let predefined = key.and_then(|key| match object.kind {
        Kind::Comm => of_communicator(key, call.face, reader),
        _ => object.attributes.of_window(key, call.face, reader),
    });
    let found = match predefined {
        Some(word) => Some(word),
        None => object.attributes.get(keyval_for(object.kind, keyval)?, reader),
    };
    flag.set(found.is_some())?;
    found.map_or(Ok(()), |word| value.set(word))
}

/// The predefined attributes of communicators, which all have the same.
fn of_communicator(key: Builtin, face: Face, reader: Language) -> Option<Word> {
    static PLACES: [[AtomicI32; 8]; Face::ALL.len()] =
        [const { [const { AtomicI32::new(0) }; 8] }; Face::ALL.len()];
    let from_launcher = |name| std::env::var(name).ok()?.parse().ok();
    let value = match key {
        Builtin::TagUb => TAG_UB,
        Builtin::Host => abi::PROC_NULL.of(face) as i32,
        Builtin::Io => abi::ANY_SOURCE.of(face) as i32,
        Builtin::Ft => pmrt_mpi::failure::is_tolerated().into(),
        Builtin::WtimeIsGlobal if face.descriptor().clock_starts_at_zero => 0,
        Builtin::WtimeIsGlobal => {
            let address_table =
                pmrt_runtime::Process::get().and_then(|process| process.block().address_table());
            address_table.is_none_or(|address_table| address_table.hosts.len() == 1).into()
        }
        Builtin::Appnum => pmrt_runtime::membership::program()
            .map(|program| program as _)
            .or_else(|| from_launcher("MPI_APPNUM"))
            .unwrap_or(0),
        Builtin::UniverseSize => pmrt_mpi::dynamic::spawn::universe_size() as i32,
        Builtin::Lastusedcode => codes::LAST_USED[face as usize].load(Ordering::Relaxed),
        _ => return None,
    };
    let place = match key {
        Builtin::Lastusedcode => &codes::LAST_USED[face as usize],
        _ => PLACES[face as usize]
            .get(key as usize)
            .inspect(|place| place.store(value, Ordering::Relaxed))?,
    };
    Some(if reader == Language::C { attribute::address_of(place) } else { value.into() })
}

/// Leading blanks are part of a name and trailing ones are not.
pub fn set_name(call: &Call, object: &Common, name: &CStr) -> Result<()> {
    let (name, room) = (name.to_bytes(), abi::MAX_OBJECT_NAME.of(call.face) as usize);
    let name = &name[..name.len().min(room - 1)];
    let len = name.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1);
    *object.name.lock() = name[..len].to_vec();
    Ok(())
}

pub fn get_name(_: &Call, object: Arg, name: Text, len: Out) -> Result<()> {
    let own = match object.handle().constant() {
        Some((_, null)) if object.handle() == Handle::null(object.kind()) => null.into(),
        _ => object.get::<&Common>()?.name.lock().clone(),
    };
    len.set(name.write(&own, abi::MAX_OBJECT_NAME)?)
}
