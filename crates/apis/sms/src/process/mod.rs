//! SMS in one process: the checks on every call, and the choice between real memory and the protocol.

mod fault;
mod host;
mod imports;
mod link;
mod member;
mod memory;
mod service;
mod space;
mod wrappers;

use crate::heap::Heap;
use crate::protocol::Request;
use crate::statistics::{self, Report};
use crate::{Call, Counts, Failure, IDS, Result, failure};
use host::Host;
use member::SiteProcess;
use parking_lot::{Mutex, RwLock};
use pmrt_base::settings;
use pmrt_job::Api;
use pmrt_job::memory::Segment;
use pmrt_job::wait_report::Need;
use pmrt_runtime::Process;
use pmrt_runtime::reporter::{self, Participant};
use space::{Geometry, Memory, View};
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};

/// The most locks that a deadlock report learns of from one process.
const MOST_HELD: usize = 1024;

static PROCESS: OnceLock<Dsm> = OnceLock::new();
/// For each lock that this process holds, the thread that took it.
static HOLDERS: [AtomicUsize; IDS] = [const { AtomicUsize::new(0) }; IDS];

/// Other work for a thread that waits for another process. It returns whether there was any.
pub type Chore = fn() -> bool;

pub struct Dsm {
    runtime: &'static Process,
    geometry: Geometry,
    host: Host,
    /// `None` if the whole job shares real memory.
    member: Option<&'static SiteProcess>,
    /// Held through a collective call. Without a member, the view is here.
    collective: Mutex<Option<View>>,
    heap: RwLock<Heap>,
    has_shut_down: AtomicBool,
}

/// Says why, and ends the job.
pub fn fail(Failure(cause): &Failure) -> ! {
    Process::fail(cause)
}

/// For each process, the first of those that share memory with it.
fn leaders(runtime: &Process) -> Vec<usize> {
    let endpoints = runtime.endpoints();
    endpoints.first_on_host((0..runtime.size()).map(|rank| endpoints.of_rank(rank)))
}

fn or_fail<T>(outcome: Result<T>) -> T {
    outcome.unwrap_or_else(|failure| fail(&failure))
}

impl Dsm {
    pub fn start(chore: Chore) -> Result<&'static Dsm> {
        static STARTED: AtomicBool = AtomicBool::new(false);
        if STARTED.swap(true, Relaxed) {
            return Err(failure!("it has been called before"));
        }
        let system = |cause: io::Error| Failure(cause.to_string());
        let (process, own) = Dsm::open(chore).map_err(system)?;
        let process = PROCESS.get_or_init(|| process);
        reporter::expect_threads();
        reporter::add_participant(process);
        let Geometry { base, page_size, .. } = process.geometry;
        let call = Call::Startup { base, page_size, statistics: settings::SMS_STATS.is_on() };
        process.meet(call)?;
        process.map(own).map_err(system)?;
        // A site's memory is opened through its first process, which must not end before that.
        if leaders(process.runtime).into_iter().enumerate().any(|(rank, leader)| rank != leader) {
            process.meet(call)?;
        }
        Ok(process)
    }

    /// The first process of a site makes its memory.
    fn open(chore: Chore) -> io::Result<(Dsm, Option<Memory>)> {
        let (runtime, geometry) = (Process::join(Api::Sms)?, Geometry::find()?);
        let (host, mut own) = (Host::open(runtime, chore)?, None);
        let leaders = leaders(runtime);
        if leaders[runtime.rank()] == runtime.rank() {
            let segment = &*Box::leak(Box::new(Segment::create(c"pmrt-sms")?));
            host.memory_of(runtime.rank()).store(segment.as_fd().as_raw_fd() as u32, Release);
            own = Some(Memory { geometry, segment });
        }
        let is_one_site = leaders.iter().all(|&leader| leader == 0);
        let member =
            if is_one_site { None } else { Some(SiteProcess::start(runtime, own, chore)?) };
        let (collective, heap, has_shut_down) = Default::default();
        Ok((Dsm { runtime, geometry, host, member, collective, heap, has_shut_down }, own))
    }

    fn map(&self, own: Option<Memory>) -> io::Result<()> {
        let (geometry, leader) = (self.geometry, leaders(self.runtime)[self.runtime.rank()]);
        let memory = match own {
            Some(memory) => memory,
            None => {
                let pid = self.runtime.cells()[leader].pid().unwrap_or(0);
                let segment =
                    Segment::open_in(pid, self.host.memory_of(leader).load(Acquire) as i32)
                        .map_err(|cause| {
                            io::Error::other(format!(
                                "cannot open the memory of process {leader}: {cause}"
                            ))
                        })?;
                Memory { geometry, segment: Box::leak(Box::new(segment)) }
            }
        };
        let Some(member) = self.member else {
            *self.collective.lock() = Some(View::new(memory, false));
            return Ok(());
        };
        member.set_view(View::new(memory, own.is_some()));
        pmrt_runtime::direct::withdraw(self.runtime);
        fault::watch(geometry.base, geometry.base + geometry.span)?;
        imports::redirect();
        Ok(())
    }

    /// The process, between its start-up and its shutdown.
    #[inline]
    pub fn get() -> Result<&'static Dsm> {
        match PROCESS.get() {
            Some(process) if !process.has_shut_down.load(Relaxed) && !Process::is_forked() => {
                Ok(process)
            }
            process => Err(Dsm::absence(process.is_some())),
        }
    }

    #[cold]
    fn absence(has_started: bool) -> Failure {
        Failure(String::from(match has_started {
            false => "called before sms_startup",
            true if Process::is_forked() => "called in a forked child, which is no part of the job",
            true => "called after sms_shutdown",
        }))
    }

    pub fn rank(&self) -> usize {
        self.runtime.rank()
    }

    pub fn size(&self) -> usize {
        self.runtime.size()
    }

    pub fn shut_down(&self) -> Result {
        let _turn = self.collective.lock();
        self.meet(Call::Shutdown)?;
        self.has_shut_down.store(true, Relaxed);
        if settings::SMS_STATS.is_on() {
            self.print_statistics();
        }
        self.member.inspect(|member| member.stop());
        self.runtime.leave(Api::Sms);
        Ok(())
    }

    fn print_statistics(&self) {
        let reports = match self.member {
            Some(member) => member.gather_reports(),
            None => (self.rank() == 0).then(|| {
                let locks = Report::new(Counts::default(), [].into_iter(), self.host.lock_uses());
                let mut reports = vec![Report::default(); self.size()];
                reports[0] = locks;
                reports
            }),
        };
        if let Some(reports) = reports {
            let table = statistics::table(&reports, |page| self.place(page));
            let _ = io::stderr().write_all(table.as_bytes());
        }
    }

    pub fn counts(&self) -> Counts {
        self.member.map(SiteProcess::counts).unwrap_or_default()
    }

    pub fn barrier(&self, manager: i32) -> Result {
        let call = Call::Barrier { manager: self.manager(manager)? };
        let _turn = self.collective.lock();
        self.meet(call)
    }

    fn meet(&self, call: Call) -> Result {
        let is_barrier = matches!(call, Call::Barrier { .. });
        let need = Need::SmsBarrier { manager: is_barrier.then_some(call.manager()) };
        let Some(member) = self.member else { return self.host.meet(call, need) };
        member.ask(Some(need), |caller| Request::Meet { caller, call });
        if fault::is_watched(self.geometry.base) {
            imports::redirect();
        }
        Ok(())
    }

    #[inline]
    pub fn lock(&self, lock: i32) -> Result {
        let (lock, thread) = (id("lock", lock)?, thread());
        if HOLDERS[lock as usize].load(Relaxed) == thread {
            return Err(failure!("this thread already holds lock {lock}"));
        }
        match self.member {
            None => self.host.lock(lock),
            Some(member) => {
                member.ask(Some(Need::SmsLock { lock }), |caller| Request::Lock { caller, lock })
            }
        }
        HOLDERS[lock as usize].store(thread, Relaxed);
        Ok(())
    }

    #[inline]
    pub fn unlock(&self, lock: i32) -> Result {
        let lock = give_up(lock)?;
        match self.member {
            None => self.host.unlock(lock),
            Some(member) => member.tell(Request::Unlock { lock }),
        }
        Ok(())
    }

    pub fn wait(&self, condition: i32, lock: i32) -> Result {
        let (condition, lock) = (id("condition", condition)?, give_up(lock)?);
        match self.member {
            None => self.host.sleep(condition, lock),
            Some(member) => member.ask(Some(Need::SmsCondition { condition, lock }), |caller| {
                Request::Wait { caller, condition, lock }
            }),
        }
        HOLDERS[lock as usize].store(thread(), Relaxed);
        Ok(())
    }

    pub fn signal(&self, condition: i32, all: bool) -> Result {
        let condition = id("condition", condition)?;
        match self.member {
            None => self.host.signal(condition, all),
            Some(member) => member.ask(None, |caller| Request::Signal { caller, condition, all }),
        }
        Ok(())
    }

    pub fn change_lock_manager(&self, lock: i32, manager: i32) -> Result {
        let (lock, manager) = (id("lock", lock)?, self.manager(manager)?);
        let _turn = self.collective.lock();
        self.meet(Call::LockManager { lock, manager, is_at_rest: false })?;
        self.meet(Call::LockManager { lock, manager, is_at_rest: true })
    }

    fn manager(&self, manager: i32) -> Result<u32> {
        let last = self.size() - 1;
        let known = u32::try_from(manager).ok().filter(|&manager| manager as usize <= last);
        known.ok_or_else(|| failure!("bad manager {manager}: the processes are 0 to {last}"))
    }
}

impl Participant for Dsm {
    fn catch_up(&self) -> bool {
        self.member.is_some_and(SiteProcess::catch_up)
    }

    fn held_locks(&self) -> Vec<u32> {
        let held = (0..).zip(&HOLDERS).filter(|(_, holder)| holder.load(Relaxed) != 0);
        held.map(|(lock, _)| lock).take(MOST_HELD).collect()
    }
}

#[inline]
fn id(kind: &str, id: i32) -> Result<u32> {
    let known = u32::try_from(id).ok().filter(|&id| (id as usize) < IDS);
    known.ok_or_else(|| failure!("bad {kind} id {id}: the ids are 0 to {}", IDS - 1))
}

/// Any thread of the process that holds a lock may release it.
#[inline]
fn give_up(lock: i32) -> Result<u32> {
    let lock = id("lock", lock)?;
    if HOLDERS[lock as usize].load(Relaxed) == 0 {
        return Err(failure!("lock {lock} is not held by this process"));
    }
    HOLDERS[lock as usize].store(0, Relaxed);
    Ok(lock)
}

#[inline]
fn thread() -> usize {
    // SAFETY: the call takes no pointer.
    unsafe { libc::pthread_self() as usize }
}
