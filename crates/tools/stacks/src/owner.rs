//! Whose code an executable or library holds, as far as its name tells.

use pmrt_job::stack::Frame;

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

pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
