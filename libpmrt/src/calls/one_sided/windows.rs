//! Making, describing and freeing windows.

use std::sync::Arc;

use pmrt_mpi::Comm;
use pmrt_mpi::window::{Exposure, Window};

use crate::calls::prelude::*;
use crate::objects::win::Win;

fn extent(size: Arg, disp_unit: Arg) -> Result<(usize, usize)> {
    let bytes = size.get().map_err(|_| size.reject(ErrorClass::Size, "is negative"))?;
    match disp_unit.get::<i64>()? {
        unit @ 1.. => Ok((bytes, unit as usize)),
        _ => Err(disp_unit.reject(ErrorClass::Disp, "is not positive")),
    }
}

/// Makes the window and its handle, and returns its base.
fn create(
    comm: &Arc<Comm>,
    exposure: Exposure,
    flavor: abi::Flavor,
    info: &Info,
    win: Out,
) -> Result<*mut u8> {
    let window = Window::create(comm, exposure, info)?;
    let own = window.own_part();
    let object = objects::insert(Win::new(window, info))?;
    object.value.window.set_owner(object.handle.owner());
    object.attributes.describe_window(own.base, own.size, own.unit, flavor);
    win.set(object.handle)?;
    Ok(own.base as *mut u8)
}

pub fn win_create(
    _: &Call,
    base: Address,
    size: Arg,
    disp_unit: Arg,
    info: Info,
    comm: &Arc<Comm>,
    win: Out,
) -> Result<()> {
    let (size, unit) = extent(size, disp_unit)?;
    if base.value() == 0 && size > 0 {
        return Err(error!(Base, "base is a null pointer, but size = {size}"));
    }
    let exposure = Exposure::Given { base: base.value(), size, unit };
    create(comm, exposure, abi::Flavor::Create, &info, win).map(drop)
}

pub fn win_allocate(
    _: &Call,
    size: Arg,
    disp_unit: Arg,
    info: Info,
    comm: &Arc<Comm>,
    baseptr: Out,
    win: Out,
) -> Result<()> {
    let (size, unit) = extent(size, disp_unit)?;
    baseptr.set(create(
        comm,
        Exposure::Allocated { size, unit },
        abi::Flavor::Allocate,
        &info,
        win,
    )?)
}

pub fn win_allocate_shared(
    _: &Call,
    size: Arg,
    disp_unit: Arg,
    info: Info,
    comm: &Arc<Comm>,
    baseptr: Out,
    win: Out,
) -> Result<()> {
    let (size, unit) = extent(size, disp_unit)?;
    baseptr.set(create(comm, Exposure::Shared { size, unit }, abi::Flavor::Shared, &info, win)?)
}

pub fn win_create_dynamic(_: &Call, info: Info, comm: &Arc<Comm>, win: Out) -> Result<()> {
    create(comm, Exposure::Dynamic, abi::Flavor::Dynamic, &info, win).map(drop)
}

pub fn win_free(_: &Call, win: InOut) -> Result<()> {
    let object = win.freeable::<Win>()?;
    object.value.window.check_idle()?;
    objects::attribute::clear(object)?;
    let closed = object.value.window.close();
    closed.and(win.free::<Win>())
}

pub fn win_attach(_: &Call, win: &Window, base: Address, size: Arg) -> Result<()> {
    win.attach(base.value(), size.get().map_err(|_| size.reject(ErrorClass::Size, "is negative"))?)
}

pub fn win_detach(_: &Call, win: &Window, base: Address) -> Result<()> {
    win.detach(base.value())
}

pub fn win_shared_query(
    _: &Call,
    win: &Window,
    rank: Option<usize>,
    size: Out,
    disp_unit: Out,
    baseptr: Out,
) -> Result<()> {
    let part = win.shared_part(rank)?;
    size.set(part.size)?;
    disp_unit.set(part.unit)?;
    // Only where parts follow each other has an empty one a place.
    baseptr.set(if part.size == 0 && win.has_gaps() { 0 } else { part.base })
}

pub fn win_get_group(_: &Call, win: &Window, group: Out) -> Result<()> {
    group.create_group(win.group().clone())
}

pub fn win_set_info(_: &Call, win: &Object<Win>, info: Info) -> Result<()> {
    win.value.set_hints(&info);
    Ok(())
}

pub fn win_get_info(_: &Call, win: &Object<Win>, info: Out) -> Result<()> {
    info.create_info(win.value.hints())
}
