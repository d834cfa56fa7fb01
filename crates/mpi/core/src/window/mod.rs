//! One-sided communication.
//!
//! A window takes one of two routes, the same on all ranks. On the [`direct`] route an origin does
//! everything itself, and an operation is complete when its call returns. On the route by
//! [`messages`] the target's runtime does the work, or the network does by [`rdma`]. Neither needs the target to call MPI.
//! [`epochs`] keeps the standard's rules of synchronization over both.

mod create;
mod delegation;
mod direct;
mod epochs;
mod free_list;
pub mod heap;
mod lock_queue;
mod memory;
mod messages;
mod operation;
mod rdma;
mod stall;
mod wire;

use std::sync::Arc;

use pmrt_datatype::Buffer;

pub use create::Exposure;
pub(crate) use direct::Direct;
pub use operation::{Operation, Target};
pub use stall::Stall;

use crate::check::{
    self,
    one_sided::{Accesses, Begun},
};
use crate::collective::Collective;
use crate::{Comm, Group, Request, Result, Status, error, failure, request, task};
use create::Storage;
use direct::Served;
use epochs::Epochs;
use messages::{Messages, Receipt};
use operation::Region;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lock {
    Shared,
    Exclusive,
}

/// One rank's share of a window.
#[derive(Clone, Copy, Debug)]
pub struct Part {
    pub base: usize,
    pub size: usize,
    /// The bytes of one displacement.
    pub unit: usize,
}

enum Route {
    Direct(Served),
    Messages(Messages),
}

pub struct Window {
    /// A duplicate that serves no other purpose.
    comm: Arc<Comm>,
    /// Each base is an address in the process whose memory an operation on that part goes through.
    parts: Box<[Part]>,
    dynamic: bool,
    route: Route,
    epochs: Epochs,
    storage: Storage,
    accesses: Accesses,
}

impl Window {
    pub fn group(&self) -> &Group {
        self.comm.group()
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.parts.len()
    }

    /// The word that comes back with this window's requests.
    pub fn set_owner(&self, owner: u64) {
        self.comm.set_owner(owner);
    }

    pub fn own_part(&self) -> Part {
        self.parts[self.comm.rank()]
    }

    /// A rank's part as this process can load and store it, which is empty if it cannot. Without a
    /// rank it is the first part that is not empty.
    pub fn shared_part(&self, rank: Option<usize>) -> Result<Part> {
        if self.dynamic {
            return Err(error!(RmaFlavor, "a dynamic window has no memory of its own"));
        }
        let visible = |rank: usize| {
            let part = self.parts[rank];
            match self.storage.shared_base(rank) {
                Some(base) => Part { base, ..part },
                None if rank == self.comm.rank() => part,
                None => Part { base: 0, size: 0, ..part },
            }
        };
        let first = || (0..self.size()).find(|&rank| self.parts[rank].size > 0).unwrap_or(0);
        Ok(visible(rank.unwrap_or_else(first)))
    }

    /// Whether the parts of a shared window are spaced apart.
    pub fn has_gaps(&self) -> bool {
        self.storage.has_gaps()
    }

    pub fn attach(&self, base: usize, size: usize) -> Result<()> {
        self.change_attachments(|attachments| attachments.attach(base, size))
    }

    pub fn detach(&self, base: usize) -> Result<()> {
        self.change_attachments(|attachments| attachments.detach(base))
    }

    /// Starts an operation, which the next synchronization with its target completes.
    #[inline(always)]
    pub fn issue(&self, operation: Operation<'_>, target: &Target<'_>) -> Result<()> {
        let (from, to, len) = match operation {
            Operation::Put(data) => {
                (data.contiguous(), self.mapped_run(target, data.len()), data.len())
            }
            Operation::Get(into) => {
                (self.mapped_run(target, into.len()), into.contiguous(), into.len())
            }
            _ => (None, None, 0),
        };
        let (Some(from), Some(to)) = (from, to) else {
            return self.begin(operation, *target, false).map(drop);
        };
        // SAFETY: both are runs of `len` bytes, and MPI forbids them to overlap.
        unsafe {
            match len {
                8 => to.copy_from(from, 8),
                _ => pmrt_base::copy::copy(from, to, len),
            }
        }
        Ok(())
    }

    /// Starts an operation whose request is complete when the origin's buffers are free. Without a
    /// target nothing happens.
    pub fn request(&self, operation: Operation<'_>, target: Option<Target<'_>>) -> Result<Request> {
        let begin = |target| self.begin(operation, target, true);
        let request = match target.map(begin).transpose()?.flatten() {
            Some(receipt) => {
                task::spawn(self.comm.owner(), async { receipt.await.map(|()| Status::EMPTY) })
            }
            None => {
                complete_reads();
                request::completed(self.comm.owner(), Status::EMPTY)
            }
        }?;
        // A flush frees these buffers too, so they are only compared with those of other operations.
        if check::is_on() && target.is_some() {
            check::requests::use_now(&check::one_sided::uses(operation));
        }
        Ok(request)
    }

    /// Ends all use of the window, together with the other ranks. No epoch may be open.
    pub fn close(&self) -> Result<()> {
        if failure::is_tolerated() {
            // After a failure epochs cannot be closed. The memory must stay until all survivors are here.
            self.check_idle().or_else(|open| {
                self.comm.health().require_alive(None).map_or(Ok(()), |()| Err(open))
            })?;
            return failure::meet(&self.comm);
        }
        self.check_idle()?;
        self.meet()
    }

    /// The barrier of a fence, and that at the window's end.
    #[inline(always)]
    fn meet(&self) -> Result<()> {
        match check::covers(&self.comm) {
            true => self.accesses.compare(&self.comm),
            false => Collective::Barrier.run(&self.comm),
        }
    }

    /// The common case: the target is `len` bytes in one run, which may be loaded and stored now.
    #[inline(always)]
    fn mapped_run(&self, target: &Target<'_>, len: usize) -> Option<*mut u8> {
        let &Target { rank, displacement, count, datatype } = target;
        let part = &self.parts[rank];
        let start = usize::try_from(displacement).ok()?.checked_mul(part.unit)?;
        let plain = matches!(&self.route, Route::Direct(direct) if direct.is_mapped())
            && datatype.is_gapless()
            && datatype.true_lb() == 0
            && count.checked_mul(datatype.size()) == Some(len)
            && len > 0
            && !check::is_on()
            && start.checked_add(len)? <= part.size;
        (plain && self.epochs.admits_at_once(rank)).then(|| (part.base + start) as *mut u8)
    }

    #[inline(never)]
    fn begin(
        &self,
        operation: Operation<'_>,
        target: Target<'_>,
        is_request: bool,
    ) -> Result<Option<Receipt>> {
        let len = operation.check(&target)?;
        self.comm.health().require_alive(Some(target.rank))?;
        self.admit(target.rank)?;
        if len == 0 {
            return Ok(None);
        }
        let region = self.locate(&target)?;
        if check::is_on() {
            let offset = region.address.wrapping_sub(self.parts[target.rank].base);
            let (offset, datatype) = (std::ptr::without_provenance_mut(offset), target.datatype);
            // SAFETY: the checker looks only at its layout.
            let data = unsafe { Buffer::new(offset, target.count, datatype.clone()) };
            let (target, lock) = (target.rank, self.epochs.lock_on(target.rank));
            self.accesses
                .begin(Begun { operation, target, data, lock, has_request: is_request }, len);
        }
        match &self.route {
            Route::Direct(direct) => {
                let outcome = direct.perform(target.rank, operation, &region, len);
                outcome.map(|()| None).map_err(|error| self.unless_failed(target.rank, error))
            }
            Route::Messages(messages) => {
                messages.begin(target.rank, operation, &region, len, is_request)
            }
        }
    }

    /// The kernel knows of a death a moment before the launcher tells.
    #[cold]
    fn unless_failed(&self, rank: usize, error: crate::Error) -> crate::Error {
        const PATIENCE: std::time::Duration = std::time::Duration::from_millis(500);
        let (start, health) = (std::time::Instant::now(), self.comm.health());
        while failure::is_tolerated()
            && start.elapsed() < PATIENCE
            && health.require_alive(Some(rank)).is_ok()
        {
            crate::progress::step();
            std::thread::sleep(PATIENCE / 500);
        }
        health.require_alive(Some(rank)).err().unwrap_or(error)
    }

    /// Only a route can tell what a dynamic window holds, so it checks the range of those.
    fn locate<'a>(&self, target: &Target<'a>) -> Result<Region<'a>> {
        let &Target { rank, displacement, count, datatype } = target;
        let part = self.parts[rank];
        let fits = || {
            let (offset, span) =
                (displacement.checked_mul(part.unit as isize)?, datatype.span(count)?);
            let (start, end) = (offset.checked_add(span.start)?, offset.checked_add(span.end)?);
            (self.dynamic || offset >= 0 && start >= 0 && end as usize <= part.size)
                .then_some(offset)
        };
        match fits() {
            Some(offset) => {
                Ok(Region { address: part.base.wrapping_add_signed(offset), count, datatype })
            }
            None => Err(self.out_of_range(target)),
        }
    }

    #[cold]
    fn out_of_range(&self, target: &Target<'_>) -> crate::Error {
        let &Target { rank, displacement, count, .. } = target;
        if displacement < 0 && !self.dynamic {
            return error!(Disp, "target_disp = {displacement} is negative");
        }
        let size = self.parts[rank].size;
        error!(
            RmaRange,
            "target_count = {count} at target_disp = {displacement} is outside the {size} bytes of rank {rank}"
        )
    }

    fn change_attachments(
        &self,
        change: impl FnOnce(&mut memory::Attachments) -> Result<()>,
    ) -> Result<()> {
        match &self.route {
            _ if !self.dynamic => Err(error!(RmaFlavor, "the window is not dynamic")),
            Route::Direct(direct) => direct.change_attachments(change),
            Route::Messages(messages) => messages.change_attachments(change),
        }
    }
}

/// A get from mapped memory is plain loads, which Arm may let those of the next get overtake. A
/// program that has got a flag would then get the data from before the flag was set.
#[inline(always)]
fn complete_reads() {
    std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
}

impl Route {
    fn lock(&self, rank: usize, lock: Lock) -> Result<()> {
        match self {
            Route::Direct(direct) => direct.lock(rank, lock),
            Route::Messages(messages) => messages.lock(rank, lock),
        }
    }

    /// Completes the operations on these ranks, and releases the lock held on each.
    fn unlock(&self, ranks: std::ops::Range<usize>, lock: Lock) -> Result<()> {
        match self {
            Route::Direct(direct) => {
                ranks.for_each(|rank| direct.unlock(rank, lock));
                Ok(())
            }
            Route::Messages(messages) => messages.unlock(ranks),
        }
    }

    /// Completes the operations on these ranks.
    #[inline(always)]
    fn flush(&self, ranks: impl Iterator<Item = usize> + Clone) -> Result<()> {
        match self {
            Route::Direct(_) => {
                std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
                Ok(())
            }
            Route::Messages(messages) => messages.flush(ranks),
        }
    }

    /// Frees the origin's buffers of the operations on these ranks.
    fn flush_local(&self, ranks: std::ops::Range<usize>) -> Result<()> {
        match self {
            Route::Direct(_) => {
                complete_reads();
                Ok(())
            }
            Route::Messages(messages) => messages.await_fetches(ranks),
        }
    }
}
