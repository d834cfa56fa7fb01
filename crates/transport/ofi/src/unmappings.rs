//! Learning that the program has given pages back, however it did, from userfaultfd(2).
//!
//! Ranges are registered for write protection and never protected, so no access to them faults. The
//! kernel holds up a thread that unmaps or discards such pages until its event has been read. So the
//! thread that reads events allocates nothing, and nobody frees memory while holding its lock.

use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};

const USER_MODE_ONLY: i32 = 1;
const API: u64 = 0xaa;
/// Events for `mremap`, for `madvise` and for `munmap`.
const FEATURES: u64 = 1 << 2 | 1 << 3 | 1 << 6;
const MODE_WRITE_PROTECT: u64 = 2;
const IOCTL_API: u32 = 0xc018_aa3f;
const IOCTL_REGISTER: u32 = 0xc020_aa00;
const IOCTL_UNREGISTER: u32 = 0x8010_aa01;
const IOCTL_WRITEPROTECT: u32 = 0xc018_aa06;
const EVENT_REMAP: u8 = 0x14;
const MOST_EVENTS: usize = 32;

/// The ranges that have lost their pages. Beyond the most that it holds, all count as lost.
#[derive(Clone, Copy, Default)]
pub(crate) struct Losses {
    count: usize,
    ranges: [(usize, usize); MOST_EVENTS],
}

impl Losses {
    pub fn touch(&self, range: &Range<usize>) -> bool {
        let overlaps = |&(start, end): &(usize, usize)| start < range.end && range.start < end;
        self.ranges.get(..self.count).is_none_or(|known| known.iter().any(overlaps))
    }
}

pub(crate) struct Unmappings {
    fd: OwnedFd,
    /// The standard lock, since parking_lot's allocates.
    losses: Mutex<Losses>,
}

impl Unmappings {
    /// Starts a thread, which lasts as long as the process.
    pub fn start() -> io::Result<Arc<Unmappings>> {
        // SAFETY: the call takes no pointer.
        let open = |flags: i32| unsafe { libc::syscall(libc::SYS_userfaultfd, flags) };
        let flags = libc::O_CLOEXEC | libc::O_NONBLOCK;
        let fd = [flags | USER_MODE_ONLY, flags].into_iter().map(open).find(|&fd| fd >= 0);
        // SAFETY: the descriptor is new and ours.
        let fd = unsafe { OwnedFd::from_raw_fd(fd.ok_or_else(io::Error::last_os_error)? as i32) };
        let unmappings = Arc::new(Unmappings { fd, losses: Mutex::default() });
        unmappings.control(IOCTL_API, [API, FEATURES, 0, 0])?;
        let (reader, (running, is_running)) = (unmappings.clone(), mpsc::sync_channel(1));
        let thread = std::thread::Builder::new().name("pmrt-unmap".into()).stack_size(256 << 10);
        crate::library::unnoticed(|| {
            thread.spawn(move || {
                let _ = running.send(());
                reader.read_events()
            })
        })?;
        // A thread allocates as it starts.
        is_running.recv().map_err(io::Error::other)?;
        Ok(unmappings)
    }

    /// It fails for memory whose pages can change in other ways, such as a file's on a disk.
    pub fn watch(&self, pages: &Range<usize>) -> io::Result<()> {
        self.control(
            IOCTL_REGISTER,
            [pages.start as u64, pages.len() as u64, MODE_WRITE_PROTECT, 0],
        )
    }

    pub fn forget(&self, pages: &Range<usize>) {
        // It fails for pages that are gone.
        let _ = self.control(IOCTL_UNREGISTER, [pages.start as u64, pages.len() as u64, 0, 0]);
    }

    /// Whether `page` is watched, and every unmapping so far is among the losses. Another thread's
    /// `munmap` frees its addresses for reuse before it reports that.
    pub fn is_up_to_date(&self, page: &Range<usize>) -> bool {
        self.control(IOCTL_WRITEPROTECT, [page.start as u64, page.len() as u64, 0, 0]).is_ok()
    }

    pub fn take_losses(&self) -> Losses {
        std::mem::take(&mut *self.lock())
    }

    fn lock(&self) -> MutexGuard<'_, Losses> {
        self.losses.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn control(&self, request: u32, mut words: [u64; 4]) -> io::Result<()> {
        // SAFETY: none of the requests has an argument of more than four words.
        match unsafe { libc::ioctl(self.fd.as_raw_fd(), request as _, words.as_mut_ptr()) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    fn read_events(&self) {
        let mut input = libc::pollfd { fd: self.fd.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        while input.revents & libc::POLLNVAL == 0 {
            // SAFETY: there is one entry.
            unsafe { libc::poll(&mut input, 1, -1) };
            // The read lets the other thread go on, so the loss must be noted before anybody looks.
            let (mut losses, mut event) = (self.lock(), [0usize; 4]);
            // SAFETY: an event is four words.
            if unsafe { libc::read(input.fd, event.as_mut_ptr().cast(), size_of_val(&event)) } > 0 {
                let ([kind, start, end, len], count) = (event, losses.count);
                let end = if kind.to_ne_bytes()[0] == EVENT_REMAP { start + len } else { end };
                if let Some(place) = losses.ranges.get_mut(count) {
                    *place = (start, end);
                }
                losses.count += 1;
            }
        }
    }
}
