//! Partitioned communication.

use pmrt_mpi::{Partner, Request, Tag, partitioned};

use super::prelude::*;

fn all_partitions(buf: Address, partitions: usize, count: usize, datatype: Arg) -> Result<Buffer> {
    let overflow = || error!(Count, "{partitions} partitions of count = {count} overflow");
    buf.buffer(count.checked_mul(partitions).ok_or_else(overflow)?, datatype.committed()?)
}

pub fn psend_init(
    _: &Call,
    buf: Address,
    partitions: usize,
    count: usize,
    datatype: Arg,
    dest: Partner,
    tag: Tag,
    comm: &Arc<Comm>,
    _: Info,
    request: Out,
) -> Result<()> {
    let data = all_partitions(buf, partitions, count, datatype)?;
    request.set(partitioned::send_init(comm, data, partitions, dest, tag)?)
}

pub fn precv_init(
    _: &Call,
    buf: Address,
    partitions: usize,
    count: usize,
    datatype: Arg,
    source: Partner,
    tag: Tag,
    comm: &Arc<Comm>,
    _: Info,
    request: Out,
) -> Result<()> {
    let data = all_partitions(buf, partitions, count, datatype)?;
    request.set(partitioned::recv_init(comm, data, partitions, source, tag)?)
}

pub fn pready(_: &Call, partition: Arg, request: Request) -> Result<()> {
    partitioned::ready(request, [partition.get()?])
}

pub fn pready_range(_: &Call, low: Arg, high: Arg, request: Request) -> Result<()> {
    partitioned::ready(request, low.get()?..=high.get()?)
}

pub fn pready_list(_: &Call, len: Arg, partitions: Array, request: Request) -> Result<()> {
    partitioned::ready(request, partitions.read(len.get()?)?)
}

pub fn parrived(_: &Call, request: Arg, partition: Arg, flag: Out) -> Result<()> {
    match request.request() {
        Some(_) => flag.set(partitioned::arrived(request.get()?, partition.get()?)?),
        None => flag.set(true),
    }
}
