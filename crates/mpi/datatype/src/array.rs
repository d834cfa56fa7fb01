//! Subarrays and distributed arrays.
//!
//! Both are built a dimension at a time, fastest first. After each, the type is resized to the
//! whole of that dimension, so that it is the item of the next.

use crate::construct::{Blocks, TypeMap, same_lengths};
use crate::error::{Result, TypeError};
use crate::{Datatype, Distribution, Order};

fn require(holds: bool, complaint: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(TypeError::Argument(complaint())) }
}

/// Applies `select` to the item of each dimension.
fn by_dimension(
    sizes: &[i64],
    order: Order,
    old: &Datatype,
    select: impl Fn(usize, TypeMap) -> Result<TypeMap>,
) -> Result<TypeMap> {
    require(!sizes.is_empty(), || "ndims is 0, but an array needs a dimension".into())?;
    (0..sizes.len()).try_fold(TypeMap::of(old), |item, step| {
        let d = if order == Order::C { sizes.len() - 1 - step } else { step };
        require(sizes[d] >= 0, || format!("dimension {d} has the negative size {}", sizes[d]))?;
        let extent = item.extents(sizes[d])?;
        select(d, item)?.resized(0, extent)
    })
}

pub(crate) fn subarray(
    sizes: &[i64],
    subsizes: &[i64],
    starts: &[i64],
    order: Order,
    old: &Datatype,
) -> Result<TypeMap> {
    same_lengths(&[sizes.len(), subsizes.len(), starts.len()])?;
    by_dimension(sizes, order, old, |d, item| {
        let (size, subsize, start) = (sizes[d], subsizes[d], starts[d]);
        require((0..=size).contains(&subsize), || {
            format!("array_of_subsizes[{d}] is {subsize}, outside 0 to {size}")
        })?;
        require((0..=size - subsize).contains(&start), || {
            format!("array_of_starts[{d}] is {start}, outside 0 to {}", size - subsize)
        })?;
        let offset = item.extents(start)?;
        item.contiguous(subsize as usize)?.shifted(offset)
    })
}

pub(crate) fn darray(
    size: i64,
    rank: i64,
    sizes: &[i64],
    distributions: &[Distribution],
    grid: &[i64],
    order: Order,
    old: &Datatype,
) -> Result<TypeMap> {
    same_lengths(&[sizes.len(), distributions.len(), grid.len()])?;
    require((0..size).contains(&rank), || format!("rank is {rank}, but size is {size}"))?;
    let processes = grid.iter().try_fold(1i64, |all, &n| all.checked_mul(n).filter(|_| n > 0));
    require(processes == Some(size), || {
        format!("array_of_psizes is {grid:?}, which is no grid of {size} processes")
    })?;
    by_dimension(sizes, order, old, |d, item| {
        // The process grid is in row-major order whatever the order of the array.
        let coordinate = rank / grid[d + 1..].iter().product::<i64>() % grid[d];
        let block = block_size(d, distributions[d], sizes[d], grid[d])?;
        deal(item, sizes[d], block, grid[d], coordinate)
    })
}

/// The block size with which a cyclic distribution equals `distribution`.
fn block_size(d: usize, distribution: Distribution, size: i64, processes: i64) -> Result<i64> {
    let even = (size as u64).div_ceil(processes as u64).max(1) as i64;
    let (block, least) = match distribution {
        Distribution::Block(block) => (block.unwrap_or(even), even),
        Distribution::Cyclic(block) => (block.unwrap_or(1), 1),
        Distribution::None(_) => (even, even),
    };
    require(block >= least, || format!("array_of_dargs[{d}] is {block}, less than {least}"))?;
    Ok(block)
}

/// What process `coordinate` gets when `size` items are dealt out in blocks.
fn deal(item: TypeMap, size: i64, block: i64, processes: i64, coordinate: i64) -> Result<TypeMap> {
    let (full_blocks, rest) = (size / block, size % block);
    let mine = full_blocks / processes + i64::from(coordinate < full_blocks % processes);
    let mut blocks = Blocks::default();
    if mine > 0 {
        let stride = if mine > 1 { item.extents(block * processes)? } else { 0 };
        let all = item.clone().contiguous(block as usize)?.repeated(mine as usize, stride)?;
        blocks.push(all, 1, item.extents(coordinate * block)?)?;
    }
    if coordinate == full_blocks % processes {
        let offset = item.extents(size - rest)?;
        blocks.push(item, rest as usize, offset)?;
    }
    Ok(blocks.finish())
}
