//! Moving the individual and the shared file pointer. Both count etypes of the current view.

use pmrt_mpi::task::block_on;
use pmrt_mpi::{Error, Result, error};

use crate::{File, team};

/// What a seek counts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Whence {
    Start,
    Current,
    End,
}

/// Where a read that meets the end of the file leaves the individual file pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ShortRead {
    /// After what was asked for, as the standard says and Open MPI does.
    AfterRequest,
    /// After the last byte read, if the call blocks, neither buffer nor view has gaps, and no other
    /// rank's access is interleaved. This is what MPICH does.
    AfterData,
}

fn outside(offset: i64) -> Error {
    error!(Arg, "offset = {offset} leads outside the view")
}

fn displaced(origin: u64, offset: i64) -> Option<u64> {
    (origin as i64).checked_add(offset)?.try_into().ok()
}

impl File {
    pub fn position(&self) -> Result<u64> {
        self.check_seekable()?;
        let state = self.state.lock();
        Ok((state.pointer / state.view.unit) as u64)
    }

    pub fn shared_position(&self) -> Result<u64> {
        self.shared.get()
    }

    pub fn seek(&self, offset: i64, whence: Whence) -> Result<()> {
        self.check_seekable()?;
        let origin = self.fixed_origin(whence)?;
        let mut state = self.state.lock();
        let origin = origin.unwrap_or((state.pointer / state.view.unit) as u64);
        let target = displaced(origin, offset).ok_or_else(|| outside(offset))?;
        state.pointer = state.view.position_of(target)?;
        Ok(())
    }

    pub fn seek_shared(&self, offset: i64, whence: Whence) -> Result<()> {
        self.check_seekable()?;
        self.check_same("offset", offset as u64)?;
        let origin = self.fixed_origin(whence)?;
        let moved =
            self.move_shared_pointer(|current| displaced(origin.unwrap_or(current), offset))?;
        moved.map(drop).ok_or_else(|| outside(offset))
    }

    /// Where a seek starts, unless that is the pointer itself.
    fn fixed_origin(&self, whence: Whence) -> Result<Option<u64>> {
        Ok(match whence {
            Whence::Start => Some(0),
            Whence::Current => None,
            Whence::End => Some(self.view().end_offset(self.size()?)),
        })
    }

    /// Moves the shared pointer, which no rank may be using, and gives all ranks its old value.
    /// `None` if the first rank's `target` has no place for it.
    pub(crate) fn move_shared_pointer(
        &self,
        target: impl FnOnce(u64) -> Option<u64>,
    ) -> Result<Option<u64>> {
        let mut news = [0, 0];
        if self.comm.rank() == 0 {
            let old = self.shared.get()?;
            if let Some(new) = target(old) {
                self.shared.advance(new.wrapping_sub(old))?;
                news = [1, old];
            }
        }
        let [moved, old] = block_on(team::greatest(&self.comm.link(), news))?;
        Ok((moved != 0).then_some(old))
    }

    /// Takes `etypes` from the shared pointer for each rank in turn; returns where this rank's start.
    pub(crate) fn take_in_order(&self, etypes: u64) -> Result<u64> {
        let all = block_on(team::gather(&self.comm.link(), [etypes]))?;
        let sum = |ranks: &[[u64; 1]]| ranks.as_flattened().iter().sum::<u64>();
        let start = self.move_shared_pointer(|old| old.checked_add(sum(&all)))?;
        let start = start.ok_or_else(|| error!(Io, "the shared file pointer overflows"))?;
        Ok(start + sum(&all[..self.comm.rank()]))
    }
}
