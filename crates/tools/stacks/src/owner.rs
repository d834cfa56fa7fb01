//! Whose code an executable or library holds, as far as its name tells.

use std::path::Path;

use pmrt_job::stack::Frame;

/// Code under these is not the user's, even where it has lines.
const SYSTEM_PATHS: [&str; 5] = ["/usr/lib", "/lib", "/usr/include/", "/rustc/", "<frozen "];
const PACKAGE_PATHS: [&str; 5] =
    ["/site-packages/", "/dist-packages/", "/lib/python3", "/include/c++/", "/bin/pytest"];
/// What conda, Spack, EasyBuild and `make install` leave in a prefix.
const PREFIX_MARKS: [&str; 5] = ["conda-meta", ".spack", "easybuild", "lib/pkgconfig", "lib/cmake"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Program,
    /// pmrt, and the layers that only pass on a call from another language.
    Runtime,
    /// The C library, the loader and the kernel.
    System,
}

impl Owner {
    pub fn of_library(path: &str) -> Owner {
        let is_one_of = |starts: &[&str]| starts.iter().any(|one| file_name(path).starts_with(one));
        if is_one_of(&["libpmrt", "libmpi.", "libmpi_", "libmpich", "libmpifort.", "libmpicxx."]) {
            Owner::Runtime
        } else if is_one_of(&["libc.so", "libc-", "libm.so", "libpthread", "libgcc_s", "ld-", "["])
        {
            Owner::System
        } else {
            Owner::Program
        }
    }

    /// For a report, in which mpi4py is only a layer too.
    pub fn of_frame(frame: &Frame) -> Owner {
        if frame.object.contains("/mpi4py/") {
            Owner::Runtime
        } else {
            Owner::of_library(&frame.object)
        }
    }

    /// Whether it is CPython's interpreter.
    pub fn is_python(path: &str) -> bool {
        file_name(path).trim_start_matches("lib").starts_with("python")
    }
}

pub(crate) fn is_installed(path: &str) -> bool {
    SYSTEM_PATHS.iter().any(|start| path.starts_with(start))
        || PACKAGE_PATHS.iter().any(|part| path.contains(part))
}

/// Whether a source file, executable or library is the user's own work, and was not installed.
pub fn is_users(path: &str) -> bool {
    let is_in_prefix = |directory: &Path| {
        ["bin", "lib", "lib64", "include"].iter().any(|name| directory.ends_with(name))
            && PREFIX_MARKS.iter().any(|mark| directory.with_file_name(mark).exists())
    };
    !is_installed(path) && !Path::new(path).ancestors().skip(1).any(is_in_prefix)
}

pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
