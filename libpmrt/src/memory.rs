//! Allocations whose size is the user's. When one fails, so does the call, and it names the limit.

use pmrt_mpi::{Error, Result, error};

/// The items in a vector, or the first error among them.
pub fn collect<T>(items: impl ExactSizeIterator<Item = Result<T>>) -> Result<Vec<T>> {
    let mut all = Vec::new();
    reserve(&mut all, items.len())?;
    for item in items {
        all.push(item?);
    }
    Ok(all)
}

/// Makes room for `more` items.
pub fn reserve<T>(items: &mut Vec<T>, more: usize) -> Result<()> {
    let bytes = items.len().saturating_add(more).saturating_mul(size_of::<T>());
    items.try_reserve(more).map_err(|_| exhausted(bytes))
}

/// The error for an allocation that has failed.
#[cold]
pub fn exhausted(bytes: usize) -> Error {
    error!(NoMem, "{bytes} bytes cannot be allocated: {}", pmrt_base::limits::of_memory())
}
