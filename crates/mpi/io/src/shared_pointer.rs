//! The shared file pointer: a counter that any rank can advance without the others' help.

use std::sync::atomic::{AtomicU64, Ordering};

use pmrt_datatype::{Buffer, Datatype, Named, Operator};
use pmrt_mpi::info::Info;
use pmrt_mpi::task::block_on;
use pmrt_mpi::window::{Exposure, Operation, Target, Window};
use pmrt_mpi::{Comm, Result};

/// The rank whose window holds the counter.
const HOME: usize = 0;

pub(crate) enum SharedPointer {
    /// The file has one rank.
    Private(AtomicU64),
    Window(Box<Window>),
}

impl SharedPointer {
    pub fn new(comm: &Comm, start: u64) -> Result<SharedPointer> {
        if comm.size() == 1 {
            return Ok(SharedPointer::Private(start.into()));
        }
        let size = if comm.rank() == HOME { size_of::<u64>() } else { 0 };
        let window = Window::create(comm, Exposure::Allocated { size, unit: 1 }, &Info::new())?;
        window.lock_all(true)?;
        if comm.rank() == HOME {
            fetch_and_apply(&window, Operator::Replace, start)?;
        }
        block_on(pmrt_collective::barrier(&comm.link()))?;
        Ok(SharedPointer::Window(Box::new(window)))
    }

    pub fn get(&self) -> Result<u64> {
        self.advance(0)
    }

    /// Adds `etypes`, wrapping, and returns the value from before.
    pub fn advance(&self, etypes: u64) -> Result<u64> {
        match self {
            SharedPointer::Private(counter) => Ok(counter.fetch_add(etypes, Ordering::Relaxed)),
            SharedPointer::Window(window) => fetch_and_apply(window, Operator::Sum, etypes),
        }
    }

    /// Ends its use, together with the other ranks.
    pub fn close(&self) -> Result<()> {
        match self {
            SharedPointer::Private(_) => Ok(()),
            SharedPointer::Window(window) => window.unlock_all().and_then(|()| window.close()),
        }
    }
}

fn fetch_and_apply(window: &Window, operator: Operator, operand: u64) -> Result<u64> {
    let (mut words, datatype) = ([operand, 0], Datatype::named(Named::Uint64));
    // SAFETY: the flush ends the window's use of the words.
    let both = unsafe { Buffer::new(words.as_mut_ptr().cast(), 2, datatype.clone()) };
    let (operand, result) = (&both.elements(0, 1), &both.elements(1, 1));
    let target = Target { rank: HOME, displacement: 0, count: 1, datatype: &datatype };
    window.issue(Operation::Accumulate { operator, operand, result: Some(result) }, &target)?;
    window.flush(HOME)?;
    Ok(words[1])
}
