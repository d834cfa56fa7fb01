//! Files: opening and closing, size, view, pointers and settings.

pub mod datarep;
pub mod transfers;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use pmrt_datatype::Datatype;
use pmrt_io::{File, Mode, ShortRead, Whence};
use pmrt_mpi::Comm;

use super::prelude::*;
use crate::abi::Constant;
use crate::objects::Payload;
use crate::objects::datatype::handle_of;

type FileObject = Object<Arc<File>>;

// SAFETY: the only payload of its kind.
unsafe impl Payload for Arc<File> {
    const KIND: Kind = Kind::File;
}

const MODES: [(Constant, Mode); 9] = [
    (abi::MODE_APPEND, Mode::APPEND),
    (abi::MODE_CREATE, Mode::CREATE),
    (abi::MODE_DELETE_ON_CLOSE, Mode::DELETE_ON_CLOSE),
    (abi::MODE_EXCL, Mode::EXCL),
    (abi::MODE_RDONLY, Mode::RDONLY),
    (abi::MODE_RDWR, Mode::RDWR),
    (abi::MODE_SEQUENTIAL, Mode::SEQUENTIAL),
    (abi::MODE_UNIQUE_OPEN, Mode::UNIQUE_OPEN),
    (abi::MODE_WRONLY, Mode::WRONLY),
];

fn decode_mode(amode: Arg) -> Result<Mode> {
    let given = MODES.into_iter().filter(|(bit, _)| amode.word() & bit.of(amode.face()) != 0);
    let mode = Mode::new(given.map(|(_, flag)| flag))?;
    if encode_mode(mode, amode.face()) != amode.word() {
        return Err(amode.reject(ErrorClass::Amode, "has bits that are no MPI_MODE of a file"));
    }
    Ok(mode)
}

fn encode_mode(mode: Mode, face: Face) -> Word {
    MODES.into_iter().filter(|&(_, flag)| mode.has(flag)).map(|(bit, _)| bit.of(face)).sum()
}

fn whence_of(whence: abi::Whence) -> Whence {
    match whence {
        abi::Whence::Set => Whence::Start,
        abi::Whence::Cur => Whence::Current,
        abi::Whence::End => Whence::End,
    }
}

fn short_read(face: Face) -> ShortRead {
    if face.descriptor().short_read_advances_fully {
        ShortRead::AfterRequest
    } else {
        ShortRead::AfterData
    }
}

pub fn file_open(
    call: &Call,
    comm: &Arc<Comm>,
    filename: &CStr,
    amode: Arg,
    info: Info,
    fh: Out,
) -> Result<()> {
    call.raise_on(Handle::FILE_NULL);
    fh.set(None::<Handle>)?;
    let name = OsStr::from_bytes(filename.to_bytes());
    fh.create(Arc::new(File::open(comm, name, decode_mode(amode)?, &info, short_read(call.face))?))
}

pub fn file_close(call: &Call, fh: InOut) -> Result<()> {
    let object: &FileObject = fh.get()?;
    let closed = object.value.close();
    if closed.is_err() {
        // The file is gone even so, and its error handler has to outlive it.
        call.raise_on(objects::retain(object.errhandler.get()));
    }
    fh.free::<Arc<File>>().and(closed)
}

pub fn file_delete(_: &Call, filename: &CStr, _: Info) -> Result<()> {
    pmrt_io::delete(OsStr::from_bytes(filename.to_bytes()))
}

pub fn file_get_amode(call: &Call, fh: &FileObject, amode: Out) -> Result<()> {
    amode.set(encode_mode(fh.value.mode(), call.face))
}

pub fn file_get_group(_: &Call, fh: &FileObject, group: Out) -> Result<()> {
    group.create_group(fh.value.comm().group().clone())
}

pub fn file_get_info(_: &Call, fh: &FileObject, info_used: Out) -> Result<()> {
    info_used.create_info(fh.value.info()?)
}

pub fn file_set_info(_: &Call, fh: &FileObject, info: Info) -> Result<()> {
    fh.value.set_info(&info);
    Ok(())
}

pub fn file_get_size(_: &Call, fh: &FileObject, size: Out) -> Result<()> {
    size.set(fh.value.size()?)
}

pub fn file_set_size(_: &Call, fh: &FileObject, size: usize) -> Result<()> {
    fh.value.set_size(size as u64)
}

pub fn file_preallocate(_: &Call, fh: &FileObject, size: usize) -> Result<()> {
    fh.value.preallocate(size as u64)
}

pub fn file_sync(_: &Call, fh: &FileObject) -> Result<()> {
    fh.value.sync()
}

pub fn file_get_atomicity(_: &Call, fh: &FileObject, flag: Out) -> Result<()> {
    flag.set(fh.value.is_atomic())
}

pub fn file_set_atomicity(_: &Call, fh: &FileObject, flag: bool) -> Result<()> {
    fh.value.set_atomic(flag)
}

pub fn file_set_view(
    call: &Call,
    fh: &FileObject,
    disp: Arg,
    etype: Arg,
    filetype: Arg,
    datarep: &CStr,
    info: Info,
) -> Result<()> {
    let is_current = disp.word() == abi::DISPLACEMENT_CURRENT.of(call.face);
    let disp = if is_current { None } else { Some(disp.get::<usize>()? as u64) };
    let datarep = datarep.to_string_lossy();
    fh.value.set_view(disp, etype.committed()?, filetype.committed()?, &datarep, &info)
}

pub fn file_get_view(
    _: &Call,
    fh: &FileObject,
    disp: Out,
    etype: Out,
    filetype: Out,
    datarep: Text,
) -> Result<()> {
    let view = fh.value.view();
    datarep.write(view.datarep.as_bytes(), abi::MAX_DATAREP_STRING)?;
    disp.set(view.displacement)?;
    etype.set(handle_of(&view.etype)?)?;
    filetype.set(handle_of(&view.filetype)?)
}

pub fn file_get_type_extent(
    _: &Call,
    fh: &FileObject,
    datatype: &Datatype,
    extent: Out,
) -> Result<()> {
    extent.set(fh.value.view().extent_of(datatype)?)
}

pub fn file_get_byte_offset(_: &Call, fh: &FileObject, offset: usize, disp: Out) -> Result<()> {
    disp.set(fh.value.view().byte_offset(offset as u64)?)
}

pub fn file_get_position(_: &Call, fh: &FileObject, offset: Out) -> Result<()> {
    offset.set(fh.value.position()?)
}

pub fn file_get_position_shared(_: &Call, fh: &FileObject, offset: Out) -> Result<()> {
    offset.set(fh.value.shared_position()?)
}

pub fn file_seek(_: &Call, fh: &FileObject, offset: i64, whence: abi::Whence) -> Result<()> {
    fh.value.seek(offset, whence_of(whence))
}

pub fn file_seek_shared(_: &Call, fh: &FileObject, offset: i64, whence: abi::Whence) -> Result<()> {
    fh.value.seek_shared(offset, whence_of(whence))
}
