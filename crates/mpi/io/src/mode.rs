//! The access mode of an open file.

use pmrt_mpi::{Result, error};

/// The flags `MPI_MODE_*` of `MPI_File_open`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mode(u32);

impl Mode {
    pub const CREATE: Mode = Mode(1);
    pub const RDONLY: Mode = Mode(2);
    pub const WRONLY: Mode = Mode(4);
    pub const RDWR: Mode = Mode(8);
    pub const DELETE_ON_CLOSE: Mode = Mode(16);
    pub const UNIQUE_OPEN: Mode = Mode(32);
    pub const EXCL: Mode = Mode(64);
    pub const APPEND: Mode = Mode(128);
    pub const SEQUENTIAL: Mode = Mode(256);

    /// Joins flags, if they go together.
    pub fn new(flags: impl IntoIterator<Item = Mode>) -> Result<Mode> {
        let bits = flags.into_iter().fold(0, |bits, flag| bits | flag.0);
        let mode = Mode(bits);
        let directions = bits & (Mode::RDONLY.0 | Mode::WRONLY.0 | Mode::RDWR.0);
        let fault = if directions.count_ones() != 1 {
            "needs exactly one of MPI_MODE_RDONLY, MPI_MODE_WRONLY and MPI_MODE_RDWR"
        } else if mode.has(Mode::RDONLY) && (mode.has(Mode::CREATE) || mode.has(Mode::EXCL)) {
            "joins MPI_MODE_RDONLY with MPI_MODE_CREATE or MPI_MODE_EXCL"
        } else if mode.has(Mode::RDWR) && mode.has(Mode::SEQUENTIAL) {
            "joins MPI_MODE_RDWR with MPI_MODE_SEQUENTIAL"
        } else {
            return Ok(mode);
        };
        Err(error!(Amode, "amode {fault}"))
    }

    pub(crate) fn bits(self) -> u32 {
        self.0
    }

    pub fn has(self, flag: Mode) -> bool {
        self.0 & flag.0 != 0
    }
}
