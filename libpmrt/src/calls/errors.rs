//! Error handlers, classes, codes and strings.

use std::mem::transmute;
use std::sync::OnceLock;
use std::sync::atomic::Ordering;

use super::prelude::*;
use crate::call::Failure;
use crate::codes;
use crate::objects::errhandler::{
    Callback, CxxProxy, Errhandler, FILE_DEFAULT, Function, FunctionWithState, Slot, THROWER,
    Thrower, UserState,
};

fn create(call: &Call, kind: Kind, function: Address, errhandler: Out) -> Result<()> {
    // SAFETY: the standard gives the function this type.
    let function = unsafe { transmute::<*mut u8, Function>(function.non_null()?) };
    errhandler.create(Errhandler::User {
        kind,
        face: call.face,
        callback: Callback::Plain(function, OnceLock::new()),
        in_fortran: false.into(),
    })
}

pub fn comm_create_errhandler(call: &Call, function: Address, errhandler: Out) -> Result<()> {
    create(call, Kind::Comm, function, errhandler)
}

pub fn file_create_errhandler(call: &Call, function: Address, errhandler: Out) -> Result<()> {
    create(call, Kind::File, function, errhandler)
}

pub fn session_create_errhandler(call: &Call, function: Address, errhandler: Out) -> Result<()> {
    create(call, Kind::Session, function, errhandler)
}

pub fn win_create_errhandler(call: &Call, function: Address, errhandler: Out) -> Result<()> {
    create(call, Kind::Win, function, errhandler)
}

fn create_with_state(
    call: &Call,
    kind: Kind,
    [function, destructor, state]: [Address; 3],
    out: Out,
) -> Result<()> {
    // SAFETY: MPICH gives the function this type.
    let function = unsafe { transmute::<*mut u8, FunctionWithState>(function.non_null()?) };
    let callback = Callback::WithState(function, UserState::new(state, destructor));
    out.create(Errhandler::User { kind, face: call.face, callback, in_fortran: false.into() })
}

pub fn comm_create_errhandler_x(
    call: &Call,
    run: Address,
    end: Address,
    state: Address,
    out: Out,
) -> Result<()> {
    create_with_state(call, Kind::Comm, [run, end, state], out)
}

pub fn file_create_errhandler_x(
    call: &Call,
    run: Address,
    end: Address,
    state: Address,
    out: Out,
) -> Result<()> {
    create_with_state(call, Kind::File, [run, end, state], out)
}

pub fn session_create_errhandler_x(
    call: &Call,
    run: Address,
    end: Address,
    state: Address,
    out: Out,
) -> Result<()> {
    create_with_state(call, Kind::Session, [run, end, state], out)
}

pub fn win_create_errhandler_x(
    call: &Call,
    run: Address,
    end: Address,
    state: Address,
    out: Out,
) -> Result<()> {
    create_with_state(call, Kind::Win, [run, end, state], out)
}

pub fn errhandler_set_cxx(_: &Call, errhandler: &Object<Errhandler>, proxy: Address) -> Result<()> {
    // SAFETY: MPICH gives the function this type.
    let proxy = unsafe { transmute::<*mut u8, CxxProxy>(proxy.non_null()?) };
    if let Errhandler::User { callback: Callback::Plain(_, place), .. } = &errhandler.value {
        place.get_or_init(|| proxy);
    }
    Ok(())
}

pub fn errhandler_set_fortran(_: &Call, errhandler: &Object<Errhandler>) -> Result<()> {
    if let Errhandler::User { in_fortran, .. } = &errhandler.value {
        in_fortran.store(true, Ordering::Relaxed);
    }
    Ok(())
}

pub fn errhandler_set_thrower(_: &Call, thrower: Address) -> Result<()> {
    // SAFETY: our C++ library gives the function this type.
    let thrower = unsafe { transmute::<*mut u8, Thrower>(thrower.non_null()?) };
    THROWER.get_or_init(|| thrower);
    Ok(())
}

/// A predefined handler can be freed too, since the `get_errhandler` calls return them.
pub fn errhandler_free(_: &Call, errhandler: InOut) -> Result<()> {
    objects::release(errhandler.get::<&Object<Errhandler>>()?.handle);
    errhandler.set(None::<Handle>)
}

fn slot<'c>(object: Arg<'c>) -> Result<&'c Slot> {
    match (object.kind(), object.handle()) {
        (Kind::File, Handle::FILE_NULL) => Ok(&FILE_DEFAULT),
        _ => Ok(&object.get::<&Common>()?.errhandler),
    }
}

pub fn get_errhandler(_: &Call, object: Arg, errhandler: Out) -> Result<()> {
    errhandler.set(objects::retain(slot(object)?.get()))
}

pub fn set_errhandler(_: &Call, object: Arg, errhandler: Arg) -> Result<()> {
    slot(object)?.set(errhandler.errhandler_for(object.kind())?);
    Ok(())
}

pub fn call_errhandler(call: &Call, object: Arg, code: i32) -> Result<()> {
    slot(object)?;
    Err(call.fail(Failure::Signal(code), &format!("the program raised the error code {code}")))
}

fn unknown(code: Arg) -> pmrt_mpi::Error {
    code.reject(ErrorClass::Arg, "is not an error code")
}

pub fn error_class(call: &Call, code: Arg, class: Out) -> Result<()> {
    class.set(codes::class(call.face, code.get()?).ok_or_else(|| unknown(code))?)
}

pub fn error_string(call: &Call, code: Arg, string: Text, len: Out) -> Result<()> {
    let text = codes::string(call.face, code.get()?).ok_or_else(|| unknown(code))?;
    len.set(string.write(&text, abi::MAX_ERROR_STRING)?)
}

pub fn add_error_class(call: &Call, class: Out) -> Result<()> {
    class.set(codes::add(call.face, None))
}

pub fn add_error_code(call: &Call, class: i32, code: Out) -> Result<()> {
    if class == 0 || codes::class(call.face, class) != Some(class) {
        return Err(error!(Arg, "errorclass = {class} is not an error class"));
    }
    code.set(codes::add(call.face, Some(class)))
}

pub fn add_error_string(call: &Call, code: i32, string: &CStr) -> Result<()> {
    let (len, room) = (string.count_bytes(), abi::MAX_ERROR_STRING.of(call.face) as usize);
    if len > room {
        return Err(error!(Arg, "string has {len} bytes, more than MPI_MAX_ERROR_STRING"));
    }
    codes::set_string(code, Some(string.to_bytes()))
}

pub fn remove_error_class(_: &Call, class: i32) -> Result<()> {
    codes::remove(class, true)
}

pub fn remove_error_code(_: &Call, code: i32) -> Result<()> {
    codes::remove(code, false)
}

pub fn remove_error_string(_: &Call, code: i32) -> Result<()> {
    codes::set_string(code, None)
}
