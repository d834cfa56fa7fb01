//! Making a window: its memory, and the route that all ranks can take.
//!
//! Whatever may fail on one rank alone is followed by an exchange, so that all ranks fail, or fall
//! back, together.

use std::alloc::{self, Layout};
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::ptr::NonNull;
use std::sync::Arc;

use pmrt_base::{limits, settings};
use pmrt_job::memory::{Mapping, Segment};
use pmrt_job::sync::{AtomicU64, Ordering};

use super::direct::{self, Direct, Served};
use super::epochs::Epochs;
use super::heap::{Location, View};
use super::messages::Messages;
use super::rdma::RdmaRoute;
use super::{Part, Route, Window};
use crate::collective::{Plain, allgather_values, exchange_lists};
use crate::info::Info;
use crate::{Comm, Error, ErrorClass, Result, construct, error};

/// Allocated memory starts at a multiple of this, and so does each part that has gaps around it.
const ALIGNMENT: usize = 4096;

/// The memory that one rank brings to a window.
#[derive(Clone, Copy)]
pub enum Exposure {
    /// The program's own, which stays valid until the window is closed.
    Given {
        base: usize,
        size: usize,
        unit: usize,
    },
    Allocated {
        size: usize,
        unit: usize,
    },
    /// Allocated so that every rank can load and store it.
    Shared {
        size: usize,
        unit: usize,
    },
    /// Whatever the program attaches later.
    Dynamic,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Offer {
    base: usize,
    size: usize,
    unit: usize,
    location: Location,
    /// Whether it would take the direct route, and whether it can copy to all through the kernel.
    wants_direct: u16,
    reaches_all: u16,
    allows_gaps: u32,
}

// SAFETY: integers without padding.
unsafe impl Plain for Offer {}

/// The memory that a window owns.
pub(super) enum Storage {
    None,
    Private(#[expect(dead_code, reason = "held to be dropped")] Allocation),
    Shared {
        mapping: Arc<Mapping>,
        offsets: Vec<usize>,
        gaps: bool,
    },
    /// The program's own memory, all of it from `MPI_Alloc_mem`.
    Viewed {
        bases: Vec<usize>,
        _views: Vec<View>,
    },
}

impl Storage {
    /// Where this process has a rank's part mapped.
    pub fn shared_base(&self, rank: usize) -> Option<usize> {
        match self {
            Storage::Shared { mapping, offsets, .. } => {
                Some(mapping.base() as usize + offsets[rank])
            }
            Storage::Viewed { bases, .. } => Some(bases[rank]),
            Storage::None | Storage::Private(_) => None,
        }
    }

    pub fn has_gaps(&self) -> bool {
        matches!(self, Storage::Shared { gaps: true, .. })
    }
}

impl Window {
    pub fn create(comm: &Comm, exposure: Exposure, info: &Info) -> Result<Window> {
        comm.require_intra()?;
        let comm = Arc::new(construct::duplicate(comm)?);
        let (base, size, unit) = match exposure {
            Exposure::Given { base, size, unit } => (base, size, unit),
            Exposure::Allocated { size, unit } | Exposure::Shared { size, unit } => (0, size, unit),
            Exposure::Dynamic => (0, 0, 1),
        };
        let (shared, dynamic) =
            (matches!(exposure, Exposure::Shared { .. }), matches!(exposure, Exposure::Dynamic));
        let allocated = shared || matches!(exposure, Exposure::Allocated { .. });
        let near = !comm.spans_hosts();
        let may_be_direct = near && settings::ONE_SIDED.text() == "direct";
        let processes = (may_be_direct && !allocated)
            .then(|| direct::reach(&comm, base..base + size))
            .flatten();
        let allows_gaps = !shared || info.flag("alloc_shared_noncontig") == Some(true);
        let offer = Offer {
            base,
            size,
            unit,
            location: if size > 0 && !allocated {
                Location::of(base..base + size)
            } else {
                Location::default()
            },
            wants_direct: may_be_direct.into(),
            reaches_all: processes.is_some().into(),
            allows_gaps: allows_gaps.into(),
        };
        let offers = allgather_values(&comm, offer)?;
        let wants_direct = offers.iter().all(|offer| offer.wants_direct != 0);
        let viewed = if wants_direct && !allocated { view_together(&comm, &offers)? } else { None };
        let processes = processes.filter(|_| viewed.is_none());
        let reaches_all = offers.iter().all(|offer| offer.reaches_all != 0);
        let wants_direct = wants_direct && (allocated || viewed.is_some() || reaches_all);
        let gaps = offers.iter().all(|offer| offer.allows_gaps != 0);

        let sizes = offers.iter().map(|offer| if allocated && near { offer.size } else { 0 });
        let (offsets, len) = lay_out(sizes, gaps)?;
        let mapping =
            match (wants_direct || shared && near).then(|| map_together(&comm, len)).transpose()? {
                Some(Err(cause)) if shared => return Err(cause),
                // Messages need no mapping.
                mapped => mapped.and_then(Result::ok),
            };
        let storage = match &mapping {
            Some(mapping) if allocated => {
                Storage::Shared { mapping: mapping.clone(), offsets, gaps }
            }
            None if shared => {
                return Err(error!(RmaShared, "the ranks of comm cannot share memory"));
            }
            Some(_) => viewed.unwrap_or(Storage::None),
            None => Storage::None,
        };
        let part = |(rank, offer): (usize, &Offer)| Part {
            base: storage.shared_base(rank).unwrap_or(offer.base),
            size: offer.size,
            unit: offer.unit,
        };
        let mut parts: Box<[Part]> = offers.iter().enumerate().map(part).collect();
        let (route, storage) = match mapping.filter(|_| wants_direct) {
            Some(mapping) => (
                Route::Direct(Served::new(Direct::new(&comm, mapping, processes, dynamic))),
                storage,
            ),
            None => {
                let private = (allocated && !shared).then(|| Allocation::new(size));
                let base = match &private {
                    Some(allocation) => {
                        allocation.as_ref().map(|memory| memory.start.as_ptr() as usize)
                    }
                    None => Some(parts[comm.rank()].base),
                };
                let mut messages = Messages::open(&comm, base, &mut parts)?;
                if !dynamic {
                    messages.rdma = RdmaRoute::open(&comm, &parts)?;
                }
                (Route::Messages(messages), private.flatten().map_or(storage, Storage::Private))
            }
        };
        let (epochs, accesses) = (Epochs::new(&comm), Default::default());
        Ok(Window { epochs, comm, parts, dynamic, route, storage, accesses })
    }
}

/// Maps the parts of the other ranks, if all are on their heaps and every rank can.
fn view_together(comm: &Comm, offers: &[Offer]) -> Result<Option<Storage>> {
    let mut filled = offers.iter().filter(|offer| offer.size > 0).peekable();
    if filled.peek().is_none() || !filled.all(|offer| offer.location.is_shared()) {
        return Ok(None);
    }
    let mut views = Vec::new();
    let base = |(rank, offer): (usize, &Offer)| {
        if rank == comm.rank() || offer.size == 0 {
            return Some(offer.base);
        }
        views.push(offer.location.map(offer.size)?);
        views.last().map(View::base)
    };
    let bases: Option<Vec<usize>> = offers.iter().enumerate().map(base).collect();
    let everyone = !allgather_values(comm, usize::from(bases.is_some()))?.contains(&0);
    Ok(bases.filter(|_| everyone).map(|bases| Storage::Viewed { bases, _views: views }))
}

/// The offsets of the parts in a segment that starts with the ranks' slots, and its length.
fn lay_out(sizes: impl ExactSizeIterator<Item = usize>, gaps: bool) -> Result<(Vec<usize>, usize)> {
    let (most, mut end) =
        (host_memory(), direct::control_bytes(sizes.len()).next_multiple_of(ALIGNMENT));
    let place = |size: usize| {
        let start = if gaps { end.next_multiple_of(ALIGNMENT) } else { end };
        end = start.checked_add(size).filter(|&end| end <= most).ok_or_else(|| {
            error!(NoMem, "the window needs more than the {most} bytes that this host has")
        })?;
        Ok(start)
    };
    Ok((sizes.map(place).collect::<Result<_>>()?, end))
}

/// Shared memory is granted in any amount, and a process is killed when it touches too much.
pub(super) fn host_memory() -> usize {
    // SAFETY: the structure is plain data, and the call fills it.
    let info = unsafe {
        let mut info: libc::sysinfo = std::mem::zeroed();
        (libc::sysinfo(&mut info) == 0).then_some(info)
    };
    info.map_or(isize::MAX as usize, |info| {
        (info.totalram + info.totalswap) as usize * info.mem_unit as usize
    })
}

/// Where rank 0 holds a new segment. Its first word is `mark`, which proves that the others found it.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Locator {
    mark: u64,
    pid: u32,
    fd: i32,
}

// SAFETY: integers without padding.
unsafe impl Plain for Locator {}

/// One segment, mapped by all ranks or by none.
fn map_together(comm: &Comm, len: usize) -> Result<Result<Arc<Mapping>>> {
    let make = || {
        let segment = Segment::create(c"pmrt-window")?;
        let mapping = segment.grow(len as u64).and_then(|()| segment.map(0, len))?;
        let (pid, fd) = (std::process::id(), segment.as_fd().as_raw_fd());
        let mark = u64::from(pid) << 32 ^ comm.context().0;
        mapping.get::<AtomicU64>(0).store(mark, Ordering::Release);
        Ok((Locator { mark, pid, fd }, segment, mapping))
    };
    let made: Option<io::Result<_>> = (comm.rank() == 0).then(make);
    let mine = made.iter().flatten().next().map_or_else(Locator::default, |made| made.0);
    let Locator { mark, pid, fd } = allgather_values(comm, mine)?[0];
    let open = || {
        let mapping = Segment::open_in(pid, fd)?.map(0, len)?;
        let is_found = mapping.get::<AtomicU64>(0).load(Ordering::Acquire) == mark;
        if is_found { Ok(mapping) } else { Err(io::ErrorKind::NotFound.into()) }
    };
    let (_kept_open, mapping) = match made {
        Some(Ok((_, segment, mapping))) => (Some(segment), Ok(mapping)),
        Some(Err(cause)) => (None, Err(cause)),
        None => (None, open()),
    };
    agree(comm, mapping.map(Arc::new).map_err(unshared))
}

fn unshared(cause: io::Error) -> Error {
    let cause = limits::named(cause);
    // A limit comes with its name in the place of the system's code.
    let is_limit = cause.raw_os_error().is_none() && cause.get_ref().is_some();
    let class = if is_limit { ErrorClass::NoMem } else { ErrorClass::RmaShared };
    Error::new(class, format_args!("cannot share the window's memory: {cause}"))
}

/// Makes the failure of the lowest rank that has one that of all, with its words.
pub(super) fn agree<T>(comm: &Comm, outcome: Result<T>) -> Result<Result<T>> {
    const CLASSES: [ErrorClass; 3] = [ErrorClass::Other, ErrorClass::NoMem, ErrorClass::RmaShared];
    let class =
        |error: &Error| CLASSES.iter().position(|&class| class == error.class()).unwrap_or(0);
    let verdicts = allgather_values(comm, outcome.as_ref().map_or_else(class, |_| CLASSES.len()))?;
    let Some(rank) = verdicts.iter().position(|&class| class < CLASSES.len()) else {
        return Ok(outcome);
    };
    let words = match outcome {
        Err(error) if rank == comm.rank() => error.to_string().into_bytes(),
        _ => Vec::new(),
    };
    let words = exchange_lists(comm, &vec![words; comm.size()])?;
    let words = String::from_utf8_lossy(&words);
    Ok(Err(Error::new(CLASSES[verdicts[rank]], format_args!("on rank {rank}, {words}"))))
}

pub(super) struct Allocation {
    start: NonNull<u8>,
    layout: Layout,
}

// SAFETY: it owns its memory, and never touches it.
unsafe impl Send for Allocation {}
// SAFETY: as above.
unsafe impl Sync for Allocation {}

impl Allocation {
    fn new(size: usize) -> Option<Allocation> {
        let layout = Layout::from_size_align(size.max(1), ALIGNMENT).ok()?;
        // SAFETY: the size is not zero.
        Some(Allocation { start: NonNull::new(unsafe { alloc::alloc(layout) })?, layout })
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: it was allocated with this layout.
        unsafe { alloc::dealloc(self.start.as_ptr(), self.layout) };
    }
}
