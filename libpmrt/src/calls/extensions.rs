//! The `MPIX_` functions of MPICH and Open MPI that belong to no chapter of the standard.

use pmrt_datatype::Datatype;

use super::prelude::*;
use crate::objects::info::InfoObject;

pub fn comm_test_threadcomm(_: &Call, _: &Arc<Comm>, flag: Out) -> Result<()> {
    flag.set(false)
}

pub fn info_set_hex(
    _: &Call,
    info: &InfoObject,
    key: &CStr,
    value: Address,
    size: usize,
) -> Result<()> {
    // SAFETY: the caller gives a value of that size.
    let bytes = unsafe { std::slice::from_raw_parts(value.non_null()?, size) };
    let digits: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    info.value.lock().set(key.to_bytes(), digits.as_bytes())
}

/// Counts the whole runs within `most` bytes. A negative limit is none.
pub fn type_iov_len(_: &Call, datatype: &Datatype, most: i64, runs: Out, bytes: Out) -> Result<()> {
    let most = usize::try_from(most).unwrap_or(usize::MAX);
    let (mut count, mut total) = (0usize, 0);
    for run in datatype.runs(0..datatype.size()) {
        if run.len > most - total {
            break;
        }
        (count, total) = (count + 1, total + run.len);
    }
    runs.set(count)?;
    bytes.set(total)
}

/// Each `MPIX_Iov` is two words: an offset from the buffer, and a length.
pub fn type_iov(
    _: &Call,
    datatype: &Datatype,
    first: usize,
    iov: OutArray,
    most: usize,
    given: Out,
) -> Result<()> {
    let runs = datatype.runs(0..datatype.size()).skip(first).take(most);
    let mut count = 0usize;
    iov.write(runs.inspect(|_| count += 1).flat_map(|run| [run.offset as Word, run.len as Word]))?;
    given.set(count)
}
