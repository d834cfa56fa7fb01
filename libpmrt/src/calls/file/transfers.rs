//! Reading and writing files. The calls differ in direction, in place and in how they complete.
//!
//! A non-blocking call moves its data before it returns, unless it needs other ranks for that.

use pmrt_io::Direction::{self, Read, Write};
use pmrt_io::Place::{self, Individual, Shared};
use pmrt_mpi::{request, task};

use super::FileObject;
use crate::calls::prelude::*;

fn at(offset: usize) -> Place {
    Place::At(offset as u64)
}

fn report(status: Option<Status>, bytes: usize) -> Result<()> {
    status.inspect(|status| status.set_transfer(bytes, false));
    Ok(())
}

fn moved(bytes: usize) -> pmrt_mpi::Status {
    pmrt_mpi::Status { bytes, ..pmrt_mpi::Status::EMPTY }
}

fn start(
    fh: &FileObject,
    direction: Direction,
    place: Place,
    buf: &Buffer,
    request: Out,
) -> Result<()> {
    let bytes = fh.value.start(direction, place, buf)?;
    request.set(request::completed(fh.handle.owner(), moved(bytes))?)
}

fn start_write_all(fh: &FileObject, place: Place, buf: &Buffer, request: Out) -> Result<()> {
    let write = fh.value.start_write_all(place, buf)?;
    request.set(task::spawn(fh.handle.owner(), async { write.await.map(moved) })?)
}

pub fn file_read(_: &Call, fh: &FileObject, buf: Buffer, status: Option<Status>) -> Result<()> {
    report(status, fh.value.transfer(Read, Individual, &buf)?)
}

pub fn file_iread(_: &Call, fh: &FileObject, buf: Buffer, request: Out) -> Result<()> {
    start(fh, Read, Individual, &buf, request)
}

pub fn file_read_at(
    _: &Call,
    fh: &FileObject,
    offset: usize,
    buf: Buffer,
    status: Option<Status>,
) -> Result<()> {
    report(status, fh.value.transfer(Read, at(offset), &buf)?)
}

pub fn file_iread_at(
    _: &Call,
    fh: &FileObject,
    offset: usize,
    buf: Buffer,
    request: Out,
) -> Result<()> {
    start(fh, Read, at(offset), &buf, request)
}

pub fn file_read_shared(
    _: &Call,
    fh: &FileObject,
    buf: Buffer,
    status: Option<Status>,
) -> Result<()> {
    report(status, fh.value.transfer(Read, Shared, &buf)?)
}

pub fn file_iread_shared(_: &Call, fh: &FileObject, buf: Buffer, request: Out) -> Result<()> {
    start(fh, Read, Shared, &buf, request)
}

pub fn file_read_all(_: &Call, fh: &FileObject, buf: Buffer, status: Option<Status>) -> Result<()> {
    report(status, fh.value.transfer_all(Read, Individual, &buf)?)
}

pub fn file_iread_all(_: &Call, fh: &FileObject, buf: Buffer, request: Out) -> Result<()> {
    start(fh, Read, Individual, &buf, request)
}

pub fn file_read_all_begin(_: &Call, fh: &FileObject, buf: Buffer) -> Result<()> {
    fh.value.begin(Read, Individual, &buf)
}

pub fn file_read_all_end(
    _: &Call,
    fh: &FileObject,
    _buf: Address,
    status: Option<Status>,
) -> Result<()> {
    report(status, fh.value.end(Read)?)
}

pub fn file_read_at_all(
    _: &Call,
    fh: &FileObject,
    offset: usize,
    buf: Buffer,
    status: Option<Status>,
) -> Result<()> {
    report(status, fh.value.transfer_all(Read, at(offset), &buf)?)
}

pub fn file_iread_at_all(
    _: &Call,
    fh: &FileObject,
    offset: usize,
    buf: Buffer,
    request: Out,
) -> Result<()> {
    start(fh, Read, at(offset), &buf, request)
}

pub fn file_read_at_all_begin(_: &Call, fh: &FileObject, offset: usize, buf: Buffer) -> Result<()> {
    fh.value.begin(Read, at(offset), &buf)
}

pub fn file_read_ordered(
    _: &Call,
    fh: &FileObject,
    buf: Buffer,
    status: Option<Status>,
) -> Result<()> {
    report(status, fh.value.transfer_all(Read, Shared, &buf)?)
}

pub fn file_read_ordered_begin(_: &Call, fh: &FileObject, buf: Buffer) -> Result<()> {
    fh.value.begin(Read, Shared, &buf)
}

pub fn file_write(_: &Call, fh: &FileObject, buf: Buffer, status: Option<Status>) -> Result<()> {
    report(status, fh.value.transfer(Write, Individual, &buf)?)
}

pub fn file_iwrite(_: &Call, fh: &FileObject, buf: Buffer, request: Out) -> Result<()> {
    start(fh, Write, Individual, &buf, request)
}

pub fn file_write_at(
    _: &Call,
    fh: &FileObject,
    offset: usize,
    buf: Buffer,
    status: Option<Status>,
) -> Result<()> {
    report(status, fh.value.transfer(Write, at(offset), &buf)?)
}

pub fn file_iwrite_at(
    _: &Call,
    fh: &FileObject,
    offset: usize,
    buf: Buffer,
    request: Out,
) -> Result<()> {
    start(fh, Write, at(offset), &buf, request)
}

pub fn file_write_shared(
    _: &Call,
    fh: &FileObject,
    buf: Buffer,
    status: Option<Status>,
) -> Result<()> {
    report(status, fh.value.transfer(Write, Shared, &buf)?)
}

pub fn file_iwrite_shared(_: &Call, fh: &FileObject, buf: Buffer, request: Out) -> Result<()> {
    start(fh, Write, Shared, &buf, request)
}

pub fn file_write_all(
    _: &Call,
    fh: &FileObject,
    buf: Buffer,
    status: Option<Status>,
) -> Result<()> {
    report(status, fh.value.transfer_all(Write, Individual, &buf)?)
}

pub fn file_iwrite_all(_: &Call, fh: &FileObject, buf: Buffer, request: Out) -> Result<()> {
    start_write_all(fh, Individual, &buf, request)
}

pub fn file_write_all_begin(_: &Call, fh: &FileObject, buf: Buffer) -> Result<()> {
    fh.value.begin(Write, Individual, &buf)
}

pub fn file_write_all_end(
    _: &Call,
    fh: &FileObject,
    _buf: Address,
    status: Option<Status>,
) -> Result<()> {
    report(status, fh.value.end(Write)?)
}

pub fn file_write_at_all(
    _: &Call,
    fh: &FileObject,
    offset: usize,
    buf: Buffer,
    status: Option<Status>,
) -> Result<()> {
    report(status, fh.value.transfer_all(Write, at(offset), &buf)?)
}

pub fn file_iwrite_at_all(
    _: &Call,
    fh: &FileObject,
    offset: usize,
    buf: Buffer,
    request: Out,
) -> Result<()> {
    start_write_all(fh, at(offset), &buf, request)
}

pub fn file_write_at_all_begin(
    _: &Call,
    fh: &FileObject,
    offset: usize,
    buf: Buffer,
) -> Result<()> {
    fh.value.begin(Write, at(offset), &buf)
}

pub fn file_write_ordered(
    _: &Call,
    fh: &FileObject,
    buf: Buffer,
    status: Option<Status>,
) -> Result<()> {
    report(status, fh.value.transfer_all(Write, Shared, &buf)?)
}

pub fn file_write_ordered_begin(_: &Call, fh: &FileObject, buf: Buffer) -> Result<()> {
    fh.value.begin(Write, Shared, &buf)
}
