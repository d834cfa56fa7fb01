//! The processes of other jobs: how one is introduced, and the thread that notices its death.

use crate::Process;
use crate::membership::is_alive;
use crate::thread::spawn_quiet;
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Registry, Token};
use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use pmrt_job::addresses::Transport;
use pmrt_job::family::ConnectedJob;
use pmrt_job::memory::Segment;
use pmrt_job::wait_report::WaitReport;
use pmrt_job::{JobBlock, JobId, Phase};
use pmrt_net::Choice;
use pmrt_transport::connected::{Connected, Near, Site};
use pmrt_transport::endpoint::job_id;
use pmrt_transport::{Peer, State};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(250);
/// How often processes on other hosts are asked for a sign of life.
const HEARTBEAT: Duration = Duration::from_secs(1);
/// How long a launcher has to end this job for the death of a connected process, which it does with
/// the better report.
const RESPITE: Duration = Duration::from_secs(2);
/// As many as a report has room for.
const MOST_REPORTED_JOBS: usize = 128;

/// How many of the connected processes had failed when the program's threads were last told.
static ANNOUNCED: AtomicUsize = AtomicUsize::new(0);

/// How a process introduces itself. It is plain data.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Card {
    job: u64,
    machine: u64,
    /// The same, whatever its job has chosen.
    real_machine: u64,
    shown_job: u32,
    rank: u32,
    cpus: u32,
    is_spawned: u16,
    wants_tcp: u16,
    pid: u32,
    block_fd: i32,
}

impl Card {
    pub fn of(process: &Process) -> Card {
        let Peer { job, rank } = process.endpoints().peer(process.endpoint());
        let (block, pid) = (process.block(), std::process::id());
        let cpus = if process.is_singleton() { super::spawn::cpus() } else { block.cpus() } as u32;
        Card {
            job,
            machine: machine_of(process),
            real_machine: super::machine(),
            shown_job: block.job().0,
            rank,
            is_spawned: block.family().is_spawned().into(),
            wants_tcp: Choice::from_settings()
                .is_ok_and(|it| it.transport == Transport::Tcp)
                .into(),
            cpus,
            pid,
            block_fd: block.fd().as_raw_fd(),
        }
    }

    pub fn peer(&self) -> Peer {
        Peer { job: self.job, rank: self.rank }
    }

    fn site(&self) -> Site {
        let (job, is_spawned) = (JobId(self.shown_job), self.is_spawned != 0);
        Site { machine: self.machine, cpus: self.cpus as usize, job, is_spawned }
    }

    pub(super) fn wants_tcp(&self) -> bool {
        self.wants_tcp != 0
    }

    pub(super) fn is_on_this_machine(&self) -> bool {
        self.real_machine == super::machine()
    }
}

/// Ranks that their own job keeps apart must not meet in the memory of a third. So of a job's hosts
/// on one machine only the first counts as that machine, and none if a network is forced on it.
fn machine_of(process: &Process) -> u64 {
    let is_apart = process.block().address_table().is_some_and(|table| {
        let host = table.ranks[process.rank()].host;
        let is_used = |other| table.ranks.iter().any(|rank| rank.host == other);
        let is_twin = |other: usize| table.hosts[other].addresses == table.hosts[host].addresses;
        table.forced || (0..host).any(|other| is_twin(other) && is_used(other))
    });
    let apart = [super::machine(), job_id(process.block()), process.host() as u64];
    if is_apart { super::digest(apart.map(u64::to_le_bytes).as_flattened()) } else { apart[0] }
}

/// Enters the processes with these `cards` in the table, and returns those of other jobs, in order.
pub fn admit(process: &'static Process, cards: &[Card]) -> io::Result<Vec<Arc<Connected>>> {
    let (endpoints, me) = (process.endpoints(), Card::of(process));
    crate::direct::permit(process);
    let mut admitted = Vec::new();
    let mut last_block: Option<Arc<JobBlock>> = None;
    for card in cards {
        if card.job == me.job {
            endpoints.locate_rank(card.rank as usize % process.size(), card.site());
            continue;
        }
        let mut near = None;
        if card.machine == me.machine {
            let known = last_block.take().filter(|block| job_id(block) == card.job);
            let block = last_block.insert(known.map_or_else(|| block_of(process, card), Ok)?);
            if card.rank as usize >= block.size() {
                return Err(io::Error::other("a process names a rank that its job does not have"));
            }
            near = Some(Near { block: block.clone(), pid: card.pid, block_fd: card.block_fd });
        }
        let (other, is_new) = endpoints.admit(card.peer(), card.site(), near);
        other.set_disconnected(false);
        if is_new {
            Watch::get(process)?.add(&other);
        }
        admitted.push(other);
    }
    Ok(admitted)
}

fn block_of(process: &Process, card: &Card) -> io::Result<Arc<JobBlock>> {
    let connected = process.endpoints().all_connected();
    let mut of_job = connected.iter().filter(|other| other.peer.job == card.job);
    if let Some(near) = of_job.find_map(|other| other.near.as_ref()) {
        return Ok(near.block.clone());
    }
    let block = Segment::open_in(card.pid, card.block_fd).and_then(JobBlock::attach);
    match block {
        Ok(block) if job_id(&block) == card.job => Ok(Arc::new(block)),
        Ok(_) => Err(io::Error::other(format!("process {} has ended", card.pid))),
        Err(cause) => {
            Err(io::Error::other(format!("cannot share memory with process {}: {cause}", card.pid)))
        }
    }
}

/// Adds the other jobs from which something may yet come. The death of a connected process is no
/// deadlock either, until it has begun to end this job or, where it is tolerated, has been announced.
pub(crate) fn describe(process: &Process, report: &mut WaitReport) {
    let (mut connected, has_traffic) =
        (process.endpoints().all_connected(), super::networks::have_traffic());
    let is_doomed =
        connected.iter().any(|it| is_missed(it)) && !process.block().family().is_ending();
    let has_news = failures_among(&connected) != ANNOUNCED.load(Ordering::Acquire);
    connected.retain(|other| other.may_send());
    connected.sort_by_key(|other| (other.peer.job, other.near.is_none()));
    connected.dedup_by_key(|other| other.peer.job);
    let job = |other: &Arc<Connected>| ConnectedJob {
        id: other.site.job,
        unique_id: other.peer.job,
        holder: other.near.as_ref().map(|near| (near.pid, near.block_fd)),
        has_traffic,
    };
    report.job = process.endpoints().peer(process.endpoint()).job;
    report.connected = connected.iter().take(MOST_REPORTED_JOBS).map(job).collect();
    report.pending_io += usize::from(is_doomed || has_news || connected.len() > MOST_REPORTED_JOBS);
}

fn failures_among(connected: &[Arc<Connected>]) -> usize {
    connected.iter().filter(|other| other.state() == State::Failed).count()
}

fn is_missed(other: &Connected) -> bool {
    !pmrt_base::settings::FAULT_TOLERANCE.is_on()
        && other.is_tied()
        && other.state() == State::Failed
}

/// Ends the job because `culprit` has failed, unless that is being done already.
pub(super) fn end_with(process: &Process, status: i32, culprit: &str) {
    if !process.block().family().is_ending() && process.cell().phase() != Phase::Left {
        let line = format!("pmrt: rank {}: {culprit} has failed\n", process.rank());
        let _ = io::stderr().write_all(line.as_bytes());
        Process::abort(status);
    }
}

struct Watch {
    registry: Registry,
    /// With a descriptor that becomes readable at its end, where the kernel has those.
    processes: Mutex<Vec<(Weak<Connected>, Option<OwnedFd>)>>,
}

impl Watch {
    fn get(process: &'static Process) -> io::Result<&'static Watch> {
        static WATCH: OnceCell<Watch> = OnceCell::new();
        WATCH.get_or_try_init(|| {
            let poll = Poll::new()?;
            let registry = poll.registry().try_clone()?;
            spawn_quiet("pmrt-connected", move || WATCH.wait().run(process, poll))?;
            Ok(Watch { registry, processes: Mutex::default() })
        })
    }

    fn add(&self, other: &Arc<Connected>) {
        let Some(near) = &other.near else { return };
        let mut processes = self.processes.lock();
        // SAFETY: the call takes no pointer, and a descriptor that it returns is new and ours.
        let pidfd = unsafe {
            let fd = libc::syscall(libc::SYS_pidfd_open, near.pid, 0) as i32;
            (fd >= 0).then(|| OwnedFd::from_raw_fd(fd))
        };
        let register = |fd: &OwnedFd| {
            let (fd, token) = (fd.as_raw_fd(), Token(fd.as_raw_fd() as usize));
            self.registry.register(&mut SourceFd(&fd), token, Interest::READABLE).is_ok()
        };
        processes.push((Arc::downgrade(other), pidfd.filter(register)));
    }

    fn run(&self, process: &Process, mut poll: Poll) {
        let (mut events, mut missed_since) = (Events::with_capacity(64), None);
        let mut last_heartbeat = Instant::now();
        loop {
            let _ = poll.poll(&mut events, Some(TICK));
            if last_heartbeat.elapsed() >= HEARTBEAT {
                last_heartbeat = Instant::now();
                super::networks::ask_for_life();
            }
            super::networks::survey(process);
            self.processes.lock().retain(|(other, pidfd)| {
                let Some(other) = other.upgrade() else { return false };
                let has_ended = match pidfd {
                    Some(fd) => events.iter().any(|it| it.token().0 == fd.as_raw_fd() as usize),
                    None => other.near.as_ref().is_some_and(|near| !is_alive(near.pid)),
                };
                if has_ended {
                    other.mark_ended();
                    if other.is_tied() {
                        super::wake();
                    }
                }
                !has_ended
            });
            let failures = failures_among(&process.endpoints().all_connected());
            if ANNOUNCED.load(Ordering::Relaxed) != failures {
                process.block().announcements().announce_failure();
                super::wake();
                ANNOUNCED.store(failures, Ordering::Release);
            }
            let missed = process.endpoints().all_connected().into_iter().find(|it| is_missed(it));
            missed_since = missed.as_ref().map(|_| missed_since.unwrap_or_else(Instant::now));
            if let Some(other) =
                missed.filter(|_| missed_since.is_some_and(|at: Instant| at.elapsed() >= RESPITE))
            {
                let status = match other.cell().map(|cell| cell.phase()) {
                    Some(Phase::Aborted(code)) if code != 0 => code,
                    _ => 1,
                };
                let culprit = format!("rank {} of a connected job", other.peer.rank);
                end_with(process, status, &culprit);
            }
        }
    }
}
