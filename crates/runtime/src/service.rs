//! Threads that serve SMS's port while the application computes, or waits for something else.
//!
//! Whoever puts a frame into one of the port's rings calls at the rank's *desk*. That wakes the clerk,
//! unless a thread attends the port already. A second thread, the lookout, sleeps on the sockets
//! themselves, so that a request from another host costs one wake-up and waits for no tick.

use crate::channel::{Channel, Inlet};
use crate::layout::{Layout, Port};
use crate::process::Process;
use crate::thread::spawn_quiet;
use crate::wait::Progress;
use parking_lot::Mutex;
use pmrt_job::Doorbell;
use pmrt_job::memory::{GRANULE, Mapping, Shared};
use pmrt_job::sync::{AtomicU32, Ordering::SeqCst, fence};
use std::cell::Cell;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;

/// The slice of CPU time that the threads ask for. A short one lets them preempt the application.
const SLICE_NANOS: u64 = 100_000;

static OWN_DESK: OnceLock<&'static Desk> = OnceLock::new();
static HAS_LOOKOUT: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// Whether this thread is about to read the frames that it brings in.
    static IS_READING: Cell<bool> = const { Cell::new(false) };
}

#[repr(C, align(128))]
struct Desk {
    bell: Doorbell,
    /// Threads that will look at the port before they leave it.
    attendants: AtomicU32,
    /// Set when a frame has come, and cleared before the rings are read.
    called: AtomicU32,
}

// SAFETY: it holds only atomics.
unsafe impl Shared for Desk {}

impl Desk {
    fn call(&self) {
        self.called.store(1, SeqCst);
        if self.attendants.load(SeqCst) == 0 {
            self.bell.ring();
        }
    }
}

/// The network has put a frame into a ring.
#[inline]
pub(crate) fn note_frame(port: Port) {
    if port == Port::Sms
        && !IS_READING.get()
        && let Some(desk) = OWN_DESK.get()
    {
        desk.call();
    }
}

/// Whether a thread of ours reads the sockets whenever the application does not.
pub(crate) fn has_lookout() -> bool {
    HAS_LOOKOUT.load(SeqCst)
}

fn desks_len(process: &Process) -> usize {
    (process.size() * size_of::<Desk>()).next_multiple_of(GRANULE)
}

/// Maps `len` bytes, zero at first, that SMS has in common with the other ranks of this host.
pub fn map_commons(process: &Process, len: usize) -> io::Result<Mapping> {
    process.block().region(Layout::end(process.size()) + desks_len(process) as u64, len)
}

/// What is served.
pub trait Client: Sync {
    /// Handles all frames that have come, from [`Service::inlets`]. It is `Done` unless something
    /// waits for room to be sent.
    fn serve(&self) -> Progress;
}

pub struct Service {
    process: &'static Process,
    desks: &'static Mapping,
    /// An epoll instance, and the network's descriptor in it.
    watch: Option<(OwnedFd, RawFd)>,
    /// Threads of the application that read the sockets themselves.
    readers: Mutex<usize>,
    has_stopped: AtomicBool,
}

impl Service {
    pub fn open(process: &'static Process) -> io::Result<Service> {
        let mapping = process.block().region(Layout::end(process.size()), desks_len(process))?;
        let desks = &*Box::leak(Box::new(mapping));
        OWN_DESK.get_or_init(|| desks.get(process.rank() * size_of::<Desk>()));
        let watch = process.network().map(|network| watch(network.as_raw_fd())).transpose()?;
        Ok(Service {
            process,
            desks,
            watch,
            readers: Mutex::new(0),
            has_stopped: AtomicBool::new(false),
        })
    }

    pub fn start(&'static self, client: &'static dyn Client) -> io::Result<()> {
        spawn_quiet("pmrt-sms", || self.clerk(client))?;
        if let Some((epoll, _)) = &self.watch {
            spawn_quiet("pmrt-sms-net", || self.lookout(epoll, client))?;
            HAS_LOOKOUT.store(true, SeqCst);
        }
        Ok(())
    }

    /// The threads end when they next wake.
    pub fn stop(&self) {
        self.has_stopped.store(true, SeqCst);
        HAS_LOOKOUT.store(false, SeqCst);
        self.desk().bell.ring();
    }

    /// Follows a frame to a rank that shares memory with this one, and a message that found no room.
    pub fn call(&self, rank: usize) {
        self.desks.get::<Desk>(rank * size_of::<Desk>()).call();
    }

    /// The port's rings, for a caller that will read them all to their ends.
    pub fn inlets<'a>(&self, channel: &'a mut Channel) -> &'a mut [Inlet] {
        if self.desk().called.load(SeqCst) != 0 {
            self.desk().called.store(0, SeqCst);
            fence(SeqCst);
        }
        IS_READING.set(true);
        let inlets = channel.inlets();
        IS_READING.set(false);
        inlets
    }

    /// Runs a wait of the application's that serves the port itself, and keeps our threads asleep.
    pub fn attend(&self, client: &dyn Client, wait: impl FnOnce()) {
        self.count_reader(true);
        self.at_desk(client, wait);
        self.count_reader(false);
    }

    fn at_desk(&self, client: &dyn Client, work: impl FnOnce()) {
        let desk = self.desk();
        desk.attendants.fetch_add(1, SeqCst);
        work();
        let is_behind = desk.called.load(SeqCst) != 0 && client.serve() != Progress::Done;
        desk.attendants.fetch_sub(1, SeqCst);
        if is_behind || desk.called.load(SeqCst) != 0 {
            desk.call();
        }
    }

    fn desk(&self) -> &Desk {
        self.desks.get(self.process.rank() * size_of::<Desk>())
    }

    fn count_reader(&self, comes: bool) {
        let Some((epoll, network)) = &self.watch else { return };
        let mut readers = self.readers.lock();
        *readers = if comes { *readers + 1 } else { *readers - 1 };
        if *readers == usize::from(comes) {
            // It cannot fail for a descriptor that is in the set.
            let _ = control(epoll, libc::EPOLL_CTL_MOD, *network, !comes);
        }
    }

    fn clerk(&self, client: &dyn Client) {
        ask_for_short_slices();
        loop {
            self.process.block().gate().pass();
            self.at_desk(client, || {
                if client.serve() != Progress::Done {
                    self.process.stand_in(|| match self.has_stopped.load(SeqCst) {
                        true => Progress::Done,
                        false => client.serve(),
                    });
                }
            });
            let desk = self.desk();
            let ticket = desk.bell.arm();
            if self.has_stopped.load(SeqCst) {
                return;
            } else if desk.called.load(SeqCst) == 0 {
                desk.bell.sleep(ticket, None);
            }
        }
    }

    fn lookout(&self, epoll: &OwnedFd, client: &dyn Client) {
        ask_for_short_slices();
        loop {
            let mut event = libc::epoll_event { events: 0, u64: 0 };
            // SAFETY: there is room for the one event that is asked for.
            let count = unsafe { libc::epoll_wait(epoll.as_raw_fd(), &mut event, 1, -1) };
            let failed =
                count < 0 && io::Error::last_os_error().kind() != io::ErrorKind::Interrupted;
            if failed || self.has_stopped.load(SeqCst) {
                return;
            }
            self.process.block().gate().pass();
            self.at_desk(client, || {
                if client.serve() != Progress::Done {
                    self.desk().call();
                }
            });
        }
    }
}

fn watch(network: RawFd) -> io::Result<(OwnedFd, RawFd)> {
    // SAFETY: the call takes no pointer.
    let epoll = match unsafe { libc::epoll_create1(libc::EPOLL_CLOEXEC) } {
        -1 => return Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new and ours.
        epoll => unsafe { OwnedFd::from_raw_fd(epoll) },
    };
    control(&epoll, libc::EPOLL_CTL_ADD, network, true)?;
    Ok((epoll, network))
}

fn control(epoll: &OwnedFd, operation: libc::c_int, fd: RawFd, watched: bool) -> io::Result<()> {
    let events = if watched { libc::EPOLLIN } else { libc::EPOLLONESHOT };
    let mut event = libc::epoll_event { events: events as u32, u64: 0 };
    // SAFETY: the call only reads the event.
    match unsafe { libc::epoll_ctl(epoll.as_raw_fd(), operation, fd, &mut event) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Linux heeds it from 6.12 on, for any user.
fn ask_for_short_slices() {
    // SAFETY: the structure is plain numbers, and both calls stay within the size that it is given.
    unsafe {
        let mut attributes = std::mem::zeroed::<libc::sched_attr>();
        let size = size_of_val(&attributes);
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size, 0) == 0
            && attributes.sched_policy == libc::SCHED_OTHER as u32
        {
            attributes.sched_runtime = SLICE_NANOS;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}
