//! MPI-IO over POSIX files.
//!
//! Every rank has its own descriptor and no cache, and writes no byte but those that the program
//! gives it. Ranks coordinate through a private communicator, a window and the kernel's range
//! locks. No file is ever made but the one that the program names.

mod failure;
mod file;
mod hints;
mod independent;
mod lock;
mod mapped;
mod mode;
mod pointers;
mod representation;
mod selection;
mod shared_pointer;
mod stage;
mod storage;
mod team;
mod transfer;
mod two_phase;
mod view;

pub use file::{File, delete};
pub use mode::Mode;
pub use pointers::{ShortRead, Whence};
pub use representation::{Converter, register_representation};
pub use transfer::{Direction, Place};
pub use view::View;
