//! Reading and writing, in all of MPI's forms.
//!
//! A transfer first converts its data and moves its file pointer, in the calling thread. What is
//! left of a collective write is a future that runs none of the program's code.

use std::ops::Range;
use std::sync::Arc;

use pmrt_datatype::Buffer;
use pmrt_mpi::task::block_on;
use pmrt_mpi::{ErrorClass, Result, error};

use crate::hints::Hints;
use crate::independent::Access;
use crate::team::Team;
use crate::two_phase::{Comparison, Plan};
use crate::view::Payload;
use crate::{File, ShortRead};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Read,
    Write,
}

/// Where in the view a transfer starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// At this many etypes.
    At(u64),
    /// At the individual file pointer.
    Individual,
    /// At the shared file pointer; in a collective call, in the order of the ranks.
    Shared,
}

/// A split collective that has begun. Its data has been moved already.
pub(crate) struct Split {
    direction: Direction,
    bytes: usize,
}

/// A transfer that has its place, and the settings that held when it got it.
struct Transfer {
    direction: Direction,
    payload: Payload,
    positions: Range<usize>,
    hints: Hints,
    atomic: bool,
    /// Whether the individual file pointer gives back what a read does not find.
    rewinds: bool,
}

impl File {
    /// An independent transfer. Returns the packed bytes of `data` that were moved.
    pub fn transfer(&self, direction: Direction, place: Place, data: &Buffer) -> Result<usize> {
        self.prepare(direction, place, data, |etypes| self.shared.advance(etypes))?.run_alone(self)
    }

    /// The same for a non-blocking call, whose file pointer never depends on the outcome.
    pub fn start(&self, direction: Direction, place: Place, data: &Buffer) -> Result<usize> {
        let transfer =
            self.prepare(direction, place, data, |etypes| self.shared.advance(etypes))?;
        Transfer { rewinds: false, ..transfer }.run_alone(self)
    }

    /// A collective transfer.
    pub fn transfer_all(&self, direction: Direction, place: Place, data: &Buffer) -> Result<usize> {
        let (mut transfer, prepared) = self.prepare_all(direction, place, data)?;
        let len = block_on(transfer.move_together(self, &self.comm.link()))?;
        prepared.and(transfer.finish(self, len))
    }

    /// A collective write that waits for no other rank until its future is polled.
    /// `place` cannot be the shared pointer.
    pub fn start_write_all(
        self: &Arc<File>,
        place: Place,
        data: &Buffer,
    ) -> Result<impl Future<Output = Result<usize>> + Send + use<>> {
        let (mut transfer, prepared) = self.prepare_all(Direction::Write, place, data)?;
        let (file, team) = (self.clone(), self.comm.owned_link());
        Ok(async move {
            let len = transfer.move_together(&file, &team).await?;
            prepared.and(transfer.finish(&file, len))
        })
    }

    /// The first half of a split collective, which does all the work.
    pub fn begin(&self, direction: Direction, place: Place, data: &Buffer) -> Result<()> {
        if self.state.lock().split.is_some() {
            return Err(error!(Io, "the last split collective on this file has not been ended"));
        }
        let bytes = self.transfer_all(direction, place, data)?;
        self.state.lock().split = Some(Split { direction, bytes });
        Ok(())
    }

    pub fn end(&self, direction: Direction) -> Result<usize> {
        let split = self.state.lock().split.take_if(|split| split.direction == direction);
        split
            .map(|split| split.bytes)
            .ok_or_else(|| error!(Io, "no such split collective has begun"))
    }

    /// A rank that has no memory takes part without data, so that the others do not wait for it,
    /// and fails afterwards.
    fn prepare_all(
        &self,
        direction: Direction,
        place: Place,
        data: &Buffer,
    ) -> Result<(Transfer, Result<()>)> {
        let prepare =
            |data| self.prepare(direction, place, data, |etypes| self.take_in_order(etypes));
        let nothing = Buffer::empty();
        match prepare(data) {
            Err(error) if error.class() == ErrorClass::NoMem => {
                Ok((prepare(&nothing)?, Err(error)))
            }
            outcome => Ok((outcome?, Ok(()))),
        }
    }

    fn prepare(
        &self,
        direction: Direction,
        place: Place,
        data: &Buffer,
        take_shared: impl FnOnce(u64) -> Result<u64>,
    ) -> Result<Transfer> {
        match direction {
            Direction::Read => self.check_readable()?,
            Direction::Write => self.check_writable()?,
        }
        if place != Place::Shared {
            self.check_seekable()?;
        }
        let (view, hints, atomic) = {
            let state = self.state.lock();
            (state.view.clone(), state.hints, state.atomic)
        };
        let rewinds = (direction, place) == (Direction::Read, Place::Individual)
            && self.short_read == ShortRead::AfterData
            && view.selection.is_gapless()
            && data.datatype().is_gapless();
        let payload = Payload::new(view, direction, data)?;
        let at = |offset| payload.positions(payload.view.position_of(offset)?);
        let positions = match place {
            Place::At(offset) => at(offset)?,
            Place::Shared => at(take_shared(payload.etypes())?)?,
            Place::Individual => {
                let pointer = &mut self.state.lock().pointer;
                payload.positions(*pointer).inspect(|positions| *pointer = positions.end)?
            }
        };
        Ok(Transfer { direction, payload, positions, hints, atomic, rewinds })
    }
}

impl Transfer {
    fn access<'a>(&self, file: &'a File) -> Access<'a> {
        Access { storage: &file.storage, hints: self.hints, atomic: self.atomic }
    }

    fn run_alone(self, file: &File) -> Result<usize> {
        let len = self.move_alone(file)?;
        self.finish(file, len)
    }

    /// Returns the bytes moved, as the file counts them.
    fn move_alone(&self, file: &File) -> Result<usize> {
        let (access, Payload { view, stored, .. }) = (self.access(file), &self.payload);
        let start = self.positions.start;
        match self.direction {
            Direction::Read => file.check("read", access.read(&view.selection, start, stored)),
            Direction::Write => file.check(
                "write",
                access.write(&view.selection, start, stored).map(|()| stored.len()),
            ),
        }
    }

    async fn move_together(&mut self, file: &File, team: &impl Team) -> Result<usize> {
        let (access, Payload { view, stored, .. }) = (self.access(file), &self.payload);
        let positions = self.positions.clone();
        let Comparison { plan, interleaved } =
            Plan::compare(team, &access, self.direction, &view.selection, positions).await?;
        self.rewinds &= !interleaved;
        match (plan, self.direction) {
            (None, _) => self.move_alone(file),
            (Some(plan), Direction::Read) => {
                file.check("read", plan.read(team, &access, stored).await?)
            }
            (Some(plan), Direction::Write) => {
                file.check("write", plan.write(team, &access, stored).await?).map(|()| stored.len())
            }
        }
    }

    fn finish(self, file: &File, len: usize) -> Result<usize> {
        if self.rewinds && len < self.positions.len() {
            let pointer = &mut file.state.lock().pointer;
            // Another thread may have moved it on.
            if *pointer == self.positions.end {
                *pointer = self.positions.start + len;
            }
        }
        match self.direction {
            Direction::Read => self.payload.deliver(len),
            Direction::Write => Ok(self.payload.written()),
        }
    }
}
