//! Threads that serve SMS's port while the application computes, or waits for something else.
//!
//! Whoever sends a frame to the port calls at the receiver's [`Signal`]. That wakes the *service thread*,
//! unless a thread serves the port already. The *socket thread* sleeps on the sockets themselves, so
//! that a request from another host costs one wake-up and waits for no tick.

use parking_lot::Mutex;
use pmrt_job::memory::{GRANULE, Mapping, Shared};
use pmrt_job::sync::{AtomicU32, Ordering::SeqCst, fence};
use pmrt_job::{Api, Doorbell};
use pmrt_runtime::layout::SMS_PORT;
use pmrt_runtime::thread::spawn_quiet;
use pmrt_runtime::{Process, Progress};
use pmrt_transport::{Channel, Source};
use std::cell::Cell;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;

/// The slice of CPU time that the threads ask for. A short one lets them preempt the application.
const SLICE_NANOS: u64 = 100_000;

static OWN_SIGNAL: OnceLock<&'static Signal> = OnceLock::new();

thread_local! {
    /// Whether this thread is about to read the frames that it brings in.
    static IS_READING: Cell<bool> = const { Cell::new(false) };
}

#[repr(C, align(128))]
struct Signal {
    bell: Doorbell,
    /// Threads that will look at the port before they leave it.
    servers: AtomicU32,
    /// Set when a frame has come, and cleared before the port is read.
    called: AtomicU32,
}

// SAFETY: it holds only atomics.
unsafe impl Shared for Signal {}

impl Signal {
    fn call(&self) {
        self.called.store(1, SeqCst);
        if self.servers.load(SeqCst) == 0 {
            self.bell.ring();
        }
    }
}

/// The network has brought a frame in.
fn note_frame() {
    if !IS_READING.get()
        && let Some(signal) = OWN_SIGNAL.get()
    {
        signal.call();
    }
}

fn signals_len(process: &Process) -> usize {
    (process.size() * size_of::<Signal>()).next_multiple_of(GRANULE)
}

/// Maps `len` bytes, zero at first, that SMS has in common with the other ranks of this host.
pub fn map_commons(process: &Process, len: usize) -> io::Result<Mapping> {
    process.map(Api::Sms, signals_len(process) as u64, len)
}

/// What is served.
pub trait Client: Sync {
    /// Handles all frames that have come, from [`Service::first_source`] on. It is `Done` unless something
    /// waits for room to be sent.
    fn serve(&self) -> Progress;
}

pub struct Service {
    process: &'static Process,
    signals: &'static Mapping,
    /// An epoll instance, and the network's descriptor in it.
    watch: Option<(OwnedFd, RawFd)>,
    /// Threads of the application that read the sockets themselves.
    readers: Mutex<usize>,
    has_stopped: AtomicBool,
}

impl Service {
    pub fn open(process: &'static Process) -> io::Result<Service> {
        let mapping = process.map(Api::Sms, 0, signals_len(process))?;
        let signals = &*Box::leak(Box::new(mapping));
        OWN_SIGNAL.get_or_init(|| signals.get(process.rank() * size_of::<Signal>()));
        process.network().inspect(|network| network.on_frame(SMS_PORT, note_frame));
        let watch =
            process.network().and_then(|network| network.descriptor()).map(watch).transpose()?;
        Ok(Service {
            process,
            signals,
            watch,
            readers: Mutex::new(0),
            has_stopped: AtomicBool::new(false),
        })
    }

    pub fn start(&'static self, client: &'static dyn Client) -> io::Result<()> {
        spawn_quiet("pmrt-sms", || self.service_thread(client))?;
        if let Some((epoll, _)) = &self.watch {
            spawn_quiet("pmrt-sms-net", || self.socket_thread(epoll, client))?;
        }
        self.process.network().inspect(|network| network.set_has_reader(true));
        Ok(())
    }

    /// The threads end when they next wake.
    pub fn stop(&self) {
        self.has_stopped.store(true, SeqCst);
        self.process.network().inspect(|network| network.set_has_reader(false));
        self.signal().bell.ring();
    }

    /// Follows a frame to a rank that shares memory with this one, and a message that found no room.
    pub fn call(&self, rank: usize) {
        self.signals.get::<Signal>(rank * size_of::<Signal>()).call();
    }

    /// Polls the port, for a caller that will go on until it finds no more.
    pub fn first_source(&self, channel: &mut Channel) -> Option<Source> {
        if self.signal().called.load(SeqCst) != 0 {
            self.signal().called.store(0, SeqCst);
            fence(SeqCst);
        }
        IS_READING.set(true);
        let source = channel.poll(|| true);
        IS_READING.set(false);
        source
    }

    /// Runs a wait of the application's that serves the port itself, and keeps our threads asleep.
    pub fn attend(&self, client: &dyn Client, wait: impl FnOnce()) {
        self.count_reader(true);
        self.on_duty(client, wait);
        self.count_reader(false);
    }

    fn on_duty(&self, client: &dyn Client, work: impl FnOnce()) {
        let signal = self.signal();
        signal.servers.fetch_add(1, SeqCst);
        work();
        let is_behind = signal.called.load(SeqCst) != 0 && client.serve() != Progress::Done;
        signal.servers.fetch_sub(1, SeqCst);
        if is_behind || signal.called.load(SeqCst) != 0 {
            signal.call();
        }
    }

    fn signal(&self) -> &Signal {
        self.signals.get(self.process.rank() * size_of::<Signal>())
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

    fn service_thread(&self, client: &dyn Client) {
        ask_for_short_slices();
        loop {
            self.process.block().gate().pass();
            self.on_duty(client, || {
                if client.serve() != Progress::Done {
                    self.process.stand_in(|| match self.has_stopped.load(SeqCst) {
                        true => Progress::Done,
                        false => client.serve(),
                    });
                }
            });
            let signal = self.signal();
            let ticket = signal.bell.arm();
            if self.has_stopped.load(SeqCst) {
                return;
            } else if signal.called.load(SeqCst) == 0 {
                signal.bell.sleep(ticket, None);
            }
        }
    }

    fn socket_thread(&self, epoll: &OwnedFd, client: &dyn Client) {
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
            self.on_duty(client, || {
                if client.serve() != Progress::Done {
                    self.signal().call();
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
