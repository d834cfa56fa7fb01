//! The operations on windows. A call and its request-based twin describe the same operation.

use pmrt_datatype::Operator;
use pmrt_mpi::window::{Operation, Target, Window};

use crate::calls::prelude::*;

/// `None` for `MPI_PROC_NULL`, whose other arguments are not looked at.
#[inline(always)]
fn target<'c>(
    rank: Option<usize>,
    displacement: isize,
    count: usize,
    datatype: Arg<'c>,
) -> Result<Option<Target<'c>>> {
    let Some(rank) = rank else { return Ok(None) };
    Ok(Some(Target { rank, displacement, count, datatype: datatype.committed()? }))
}

#[inline(always)]
fn issue(win: &Window, operation: Operation, target: Option<Target>) -> Result<()> {
    let Some(target) = target else { return Ok(()) };
    win.issue(operation, &target)
}

/// The origin's buffer, which `MPI_NO_OP` does without.
fn operand(origin: Data, operator: Operator) -> Result<Buffer> {
    if operator == Operator::NoOp { Ok(Buffer::empty()) } else { origin.get() }
}

#[inline(always)]
pub fn put(
    _: &Call,
    origin: Buffer,
    rank: Option<usize>,
    disp: isize,
    count: usize,
    datatype: Arg,
    win: &Window,
) -> Result<()> {
    issue(win, Operation::Put(&origin), target(rank, disp, count, datatype)?)
}

pub fn rput(
    _: &Call,
    origin: Buffer,
    rank: Option<usize>,
    disp: isize,
    count: usize,
    datatype: Arg,
    win: &Window,
    request: Out,
) -> Result<()> {
    request.set(win.request(Operation::Put(&origin), target(rank, disp, count, datatype)?)?)
}

#[inline(always)]
pub fn get(
    _: &Call,
    origin: Buffer,
    rank: Option<usize>,
    disp: isize,
    count: usize,
    datatype: Arg,
    win: &Window,
) -> Result<()> {
    issue(win, Operation::Get(&origin), target(rank, disp, count, datatype)?)
}

pub fn rget(
    _: &Call,
    origin: Buffer,
    rank: Option<usize>,
    disp: isize,
    count: usize,
    datatype: Arg,
    win: &Window,
    request: Out,
) -> Result<()> {
    request.set(win.request(Operation::Get(&origin), target(rank, disp, count, datatype)?)?)
}

pub fn accumulate(
    _: &Call,
    origin: Buffer,
    rank: Option<usize>,
    disp: isize,
    count: usize,
    datatype: Arg,
    operator: Operator,
    win: &Window,
) -> Result<()> {
    let operation = Operation::Accumulate { operator, operand: &origin, result: None };
    issue(win, operation, target(rank, disp, count, datatype)?)
}

pub fn raccumulate(
    _: &Call,
    origin: Buffer,
    rank: Option<usize>,
    disp: isize,
    count: usize,
    datatype: Arg,
    operator: Operator,
    win: &Window,
    request: Out,
) -> Result<()> {
    let operation = Operation::Accumulate { operator, operand: &origin, result: None };
    request.set(win.request(operation, target(rank, disp, count, datatype)?)?)
}

pub fn get_accumulate(
    _: &Call,
    origin: Data,
    result: Buffer,
    rank: Option<usize>,
    disp: isize,
    count: usize,
    datatype: Arg,
    operator: Operator,
    win: &Window,
) -> Result<()> {
    let operand = &operand(origin, operator)?;
    let operation = Operation::Accumulate { operator, operand, result: Some(&result) };
    issue(win, operation, target(rank, disp, count, datatype)?)
}

pub fn rget_accumulate(
    _: &Call,
    origin: Data,
    result: Buffer,
    rank: Option<usize>,
    disp: isize,
    count: usize,
    datatype: Arg,
    operator: Operator,
    win: &Window,
    request: Out,
) -> Result<()> {
    let operand = &operand(origin, operator)?;
    let operation = Operation::Accumulate { operator, operand, result: Some(&result) };
    request.set(win.request(operation, target(rank, disp, count, datatype)?)?)
}

pub fn fetch_and_op(
    _: &Call,
    origin: Address,
    result: Address,
    datatype: Arg,
    rank: Option<usize>,
    disp: isize,
    operator: Operator,
    win: &Window,
) -> Result<()> {
    let Some(target) = target(rank, disp, 1, datatype)? else { return Ok(()) };
    let operand = &origin.buffer(usize::from(operator != Operator::NoOp), target.datatype)?;
    let result = Some(&result.buffer(1, target.datatype)?);
    win.issue(Operation::Accumulate { operator, operand, result }, &target)
}

pub fn compare_and_swap(
    _: &Call,
    origin: Address,
    compare: Address,
    result: Address,
    datatype: Arg,
    rank: Option<usize>,
    disp: isize,
    win: &Window,
) -> Result<()> {
    let Some(target) = target(rank, disp, 1, datatype)? else { return Ok(()) };
    let one = |address: Address| address.buffer(1, target.datatype);
    let (new, expected, result) = (&one(origin)?, &one(compare)?, &one(result)?);
    win.issue(Operation::CompareAndSwap { new, expected, result }, &target)
}
