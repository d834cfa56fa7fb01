//! The system's failures as MPI's errors, running out of memory included.

use std::io;
use std::path::Path;

use pmrt_base::limits;
use pmrt_mpi::{Error, ErrorClass};

/// The MPI error for a failed attempt to `action` the file.
pub(crate) fn failure(action: &str, path: &Path, cause: io::Error) -> Error {
    let code = cause.raw_os_error().unwrap_or(0);
    let class = match code {
        libc::ENOENT => ErrorClass::NoSuchFile,
        libc::EEXIST => ErrorClass::FileExists,
        libc::EACCES | libc::EPERM => ErrorClass::Access,
        libc::EROFS => ErrorClass::ReadOnly,
        libc::ENOSPC | libc::EFBIG => ErrorClass::NoSpace,
        libc::EDQUOT => ErrorClass::Quota,
        libc::EBUSY | libc::ETXTBSY => ErrorClass::FileInUse,
        libc::ENAMETOOLONG | libc::ENOTDIR | libc::EISDIR | libc::ELOOP => ErrorClass::BadFile,
        libc::ENOMEM | libc::EMFILE | libc::ENFILE => ErrorClass::NoMem,
        libc::EFAULT => ErrorClass::Buffer,
        _ => ErrorClass::Io,
    };
    let cause = if class == ErrorClass::NoMem { limits::named(cause) } else { cause };
    let advice = match code {
        libc::ENOLCK => "; on NFS, start the lock service, or mount with the option nolock",
        libc::EFBIG => "; see ulimit -f",
        _ => "",
    };
    Error::new(class, format_args!("cannot {action} {}: {cause}{advice}", path.display()))
}

/// Lets `bytes` grow to `len` without another allocation.
pub(crate) fn reserve(bytes: &mut Vec<u8>, len: usize) -> io::Result<()> {
    let missing = len.saturating_sub(bytes.len());
    bytes.try_reserve_exact(missing).map_err(|_| io::Error::from_raw_os_error(libc::ENOMEM))
}
