//! This process as a member of its job.
//!
//! Every API joins before its first call and leaves after its last; the rank has left when all have.
//! A process that no launcher started, or that a rank started, is a job of one. A forked child is no
//! member at all.

use crate::layout;
use crate::membership::{self, find_job, launched_rank};
use crate::pace::Habits;

use crate::thread::spawn_quiet;
use crate::wait::Progress;
use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use pmrt_base::{limits, logger, settings};
use pmrt_job::addresses::AddressTable;
use pmrt_job::journal::Journal;
use pmrt_job::memory::Mapping;
use pmrt_job::{Api, Doorbell, JobBlock, JobSpec, Phase, RankCell};
use pmrt_transport::net::Network;
use pmrt_transport::net::ofi::Rdma;
use pmrt_transport::shm::Domain;
use pmrt_transport::{Channel, Endpoint, Endpoints, Interconnect, Port};
use std::fmt::Display;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

static PROCESS: OnceCell<Process> = OnceCell::new();
static FORKED: AtomicBool = AtomicBool::new(false);

pub struct Process {
    block: &'static JobBlock,
    cells: &'static [RankCell],
    /// The cells of this host's other ranks, starting with the next.
    neighbours: Vec<&'static RankCell>,
    journal: &'static Journal,
    rank: usize,
    endpoints: Endpoints,
    network: Option<&'static dyn Interconnect>,
    /// For each API, how often it has joined and not left.
    members: Mutex<[usize; Api::ALL.len()]>,

    pub(crate) habits: Habits,
}

impl Process {
    pub fn join(api: Api) -> io::Result<&'static Process> {
        if Process::is_forked() {
            return Err(io::Error::other(
                "this process was forked from a rank, and is no part of its job",
            ));
        }
        let process = PROCESS.get_or_try_init(Process::start)?;
        let mut members = process.members.lock();
        members[api as usize] += 1;
        process.cell().set_phase(Phase::Joined(api));
        Ok(process)
    }

    /// The last to leave waits until all that the rank has sent has arrived.
    pub fn leave(&self, api: Api) {
        let mut members = self.members.lock();
        members[api as usize] -= 1;
        if let Some(open) = Api::ALL.into_iter().find(|&api| members[api as usize] > 0) {
            self.cell().set_phase(Phase::Joined(open));
        } else {
            if let Some(network) = self.network.filter(|_| !Process::is_forked()) {
                network.say_goodbye();
                self.wait(&mut || {
                    if network.is_drained() { Progress::Done } else { Progress::Stuck }
                });
            }
            self.cell().set_phase(Phase::Left);
            if !Process::is_forked() {
                crate::dynamic::leave(self);
                membership::leave();
            }
        }
    }

    /// The process, if this process has ever joined.
    #[inline]
    pub fn get() -> Option<&'static Process> {
        PROCESS.get().filter(|_| !Process::is_forked())
    }

    #[inline]
    pub fn is_forked() -> bool {
        FORKED.load(Ordering::Relaxed)
    }

    /// The rank by which messages name this process, also before it has joined.
    pub fn rank_for_messages() -> usize {
        PROCESS.get().map(Process::rank).or_else(launched_rank).unwrap_or(0)
    }

    /// Says why, and ends the whole job.
    pub fn fail(cause: &dyn Display) -> ! {
        let line = format!("pmrt: rank {}: {cause}\n", Process::rank_for_messages());
        let _ = io::stderr().write_all(line.as_bytes());
        Process::abort(1)
    }

    /// Ends the whole job with status `code`. The caller has said why.
    pub fn abort(code: i32) -> ! {
        // SAFETY: a null stream means all of them.
        unsafe { libc::fflush(std::ptr::null_mut()) };
        pmrt_job::debug::pmrt_debug_aborting();
        crate::crash::report_abort();
        if let Some(process) = Process::get() {
            process.cell().set_phase(Phase::Aborted(code));
        }
        // Only the low byte of a status survives, and a failure must not turn into a success.
        let status = if code != 0 && code as u8 == 0 { 1 } else { code };
        if !Process::is_forked() {
            membership::abort(status);
        }
        // SAFETY: it never returns. Exit handlers could call back into the runtime, so none runs.
        unsafe { libc::_exit(status) }
    }

    #[inline]
    pub fn rank(&self) -> usize {
        self.rank
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.cells.len()
    }

    #[inline]
    pub fn endpoint(&self) -> Endpoint {
        self.endpoints.me()
    }

    #[inline]
    pub fn endpoints(&self) -> &Endpoints {
        &self.endpoints
    }

    /// See [`Endpoints::host`].
    pub fn host(&self) -> usize {
        self.endpoints.host(self.rank)
    }

    /// A port is opened once.
    pub fn open(&'static self, port: Port) -> io::Result<Channel> {
        Channel::open(&self.endpoints, port)
    }

    /// Whether some host has more of the job's ranks than CPUs. All ranks agree on it.
    #[inline]
    pub fn is_crowded(&self) -> bool {
        self.block.is_crowded()
    }

    pub fn network(&self) -> Option<&'static dyn Interconnect> {
        self.network
    }

    /// `None` unless the network can reach other ranks' memory.
    pub fn rdma(&self) -> Option<Rdma> {
        Rdma::of(self.network?)
    }

    pub(crate) fn neighbours(&self) -> &[&'static RankCell] {
        &self.neighbours
    }

    #[inline]
    pub fn block(&self) -> &'static JobBlock {
        self.block
    }

    #[inline]
    pub fn cells(&self) -> &'static [RankCell] {
        self.cells
    }

    #[inline]
    pub fn cell(&self) -> &'static RankCell {
        &self.cells[self.rank]
    }

    #[inline]
    pub fn journal(&self) -> &'static Journal {
        self.journal
    }

    /// The bell on which this process's threads sleep.
    #[inline]
    pub fn bell(&self) -> &'static Doorbell {
        &self.cell().door.bell
    }

    /// Rings the bell of a process that is near.
    #[inline]
    pub fn wake(&self, endpoint: Endpoint) {
        self.endpoints.with_cell(endpoint, |_, cell| cell.door.bell.ring());
    }

    /// Whether the job is this process alone, which no launcher has started.
    pub fn is_singleton(&self) -> bool {
        self.size() == 1 && self.block.maker() == std::process::id()
    }

    /// Maps a part of the memory that `api` has in common with the job's other ranks on this host.
    pub fn map(&self, api: Api, offset: u64, len: usize) -> io::Result<Mapping> {
        self.block.region(layout::offset(api, self.block.local_ranks().len()) + offset, len)
    }

    fn start() -> io::Result<Process> {
        settings::check().map_err(io::Error::other)?;
        let (block, rank) = match find_job()? {
            Some(membership) => {
                crate::stdio::flush_each_line();
                membership
            }
            None => {
                let block = JobBlock::create(JobSpec { size: 1, cpus: 1 })?;
                block.rank(0).claim(std::process::id()).expect("a new block has no owner");
                (block, 0)
            }
        };
        let block = &*Box::leak(Box::new(block));
        logger::start(&format!("rank-{rank}"))?;
        let mut neighbours = block.local_ranks().to_vec();
        neighbours.retain(|&other| other != rank);
        neighbours.sort_by_key(|&other| other < rank);
        let neighbours = neighbours.into_iter().map(|other| block.rank(other)).collect();
        let table = block.address_table().filter(|_| block.size() > 1);
        let network = table.map(|table| open_network(block, table, rank)).transpose()?;
        if let Some(network) = network {
            spawn_quiet("pmrt-network", || network.serve()).map_err(limits::named)?;
        }
        let local = block.local_ranks().len();
        log::debug!(target: "transport", "{local} of {} ranks are on this host", block.size());
        let memory =
            Box::new(move |offset, len| block.region(layout::ports_offset(local) + offset, len));
        let me = Endpoint::from_index(rank);
        let domain = Domain::new(members(block).collect(), me, memory, Process::fail);
        let process = Process {
            block,
            cells: block.ranks(),
            neighbours,
            journal: block.journal(rank),
            rank,
            endpoints: Endpoints::new(block, rank, domain, network),
            network,
            members: Mutex::default(),
            habits: Habits::default(),
        };
        if process.size() > 1 {
            crate::direct::permit(&process);
        }
        if membership::is_behind_wrapper() {
            // The launcher then ties this process to its own life now, and not at its next look.
            crate::reporter::wake_launcher(&process);
        }
        crate::crash::watch(&process);

        extern "C" fn detach() {
            FORKED.store(true, Ordering::Relaxed);
        }
        // SAFETY: the handler only stores to an atomic.
        unsafe { libc::pthread_atfork(None, None, Some(detach)) };
        Ok(process)
    }
}

fn open_network(
    block: &'static JobBlock,
    table: &'static AddressTable,
    rank: usize,
) -> io::Result<&'static dyn Interconnect> {
    if settings::uses_ofi() {
        return Ok(Network::open_ofi(block, table, rank, Process::fail)?);
    }
    Ok(Network::open(block, table, rank, Process::fail)?)
}

/// The ranks of a job on this host.
fn members(block: &JobBlock) -> impl Iterator<Item = (Endpoint, &Doorbell)> {
    let member = |&rank: &usize| (Endpoint::from_index(rank), &block.rank(rank).door.bell);
    block.local_ranks().iter().map(member)
}
