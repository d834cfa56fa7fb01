//! This process as a member of its job.
//!
//! Every API joins before its first call and leaves after its last; the rank has left when all have.
//! A process that no launcher started, or that a rank started, is a job of one. A forked child is no
//! member at all.

use crate::layout::{BOARD_BYTES, Port};
use crate::membership::{self, find_job, launched_rank};
use crate::pace::Habits;
use crate::remote::Network;
use crate::wait::Progress;
use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use pmrt_base::settings;
use pmrt_job::addresses::AddressTable;
use pmrt_job::memory::Mapping;
use pmrt_job::{Api, Doorbell, JobBlock, JobSpec, Peer, Phase, RankCell};
use std::io;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

static PROCESS: OnceCell<Process> = OnceCell::new();
static FORKED: AtomicBool = AtomicBool::new(false);

pub struct Process {
    block: &'static JobBlock,
    cells: &'static [RankCell],
    /// The cells of this host's other ranks, starting with the next.
    neighbours: Vec<&'static RankCell>,
    rank: usize,
    network: Option<&'static Network>,
    /// For each API, how often it has joined and not left.
    members: Mutex<[usize; Api::ALL.len()]>,
    open_ports: AtomicU32,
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

    /// Ends the whole job with status `code`. The caller has said why.
    pub fn abort(code: i32) -> ! {
        // SAFETY: a null stream means all of them.
        unsafe { libc::fflush(std::ptr::null_mut()) };
        pmrt_job::debug::pmrt_debug_aborting();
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

    pub fn peer(&self) -> Peer {
        Peer { job: self.block.job(), rank: self.rank as u32 }
    }

    /// Whether some host has more of the job's ranks than CPUs. All ranks agree on it.
    #[inline]
    pub fn is_crowded(&self) -> bool {
        self.block.is_crowded()
    }

    /// The least rank with which `rank` may share memory. Those with the same one may all do so.
    pub fn island_of(&self, rank: usize) -> usize {
        match self.block.address_table() {
            None => 0,
            Some(address_table) if address_table.forced => rank,
            Some(AddressTable { ranks, .. }) => {
                ranks.iter().position(|other| other.host == ranks[rank].host).unwrap_or(rank)
            }
        }
    }

    /// Whether this rank may share memory with `rank`. If not, only channels reach it: no bell does.
    pub fn is_near(&self, rank: usize) -> bool {
        let forced = self.block.address_table().is_some_and(|address_table| address_table.forced);
        rank == self.rank || (!forced && self.block.is_local(rank))
    }

    /// Whether `rank` is known to have left the job.
    pub fn has_left(&self, rank: usize) -> bool {
        self.cells[rank].phase() == Phase::Left
            || self.network.is_some_and(|network| network.has_left(rank))
    }

    pub(crate) fn network(&self) -> Option<&'static Network> {
        self.network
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
    pub fn bell_of(&self, rank: usize) -> &'static Doorbell {
        &self.cells[rank].door.bell
    }

    /// Maps all ranks' boards, [`BOARD_BYTES`] each.
    pub fn map_boards(&self) -> io::Result<Mapping> {
        self.block.region(0, self.size() * BOARD_BYTES)
    }

    /// Returns whether `port` was still free.
    pub(crate) fn take_port(&self, port: Port) -> bool {
        let bit = 1 << port.index();
        self.open_ports.fetch_or(bit, Ordering::Relaxed) & bit == 0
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
        let (members, open_ports, habits) = Default::default();
        let mut neighbours = block.local_ranks().to_vec();
        neighbours.retain(|&other| other != rank);
        neighbours.sort_by_key(|&other| other < rank);
        let neighbours = neighbours.into_iter().map(|other| block.rank(other)).collect();
        let address_table = block.address_table().filter(|_| block.size() > 1);
        let network = address_table
            .map(|address_table| Network::start(block, address_table, rank))
            .transpose()?;
        let process = Process {
            block,
            cells: block.ranks(),
            neighbours,
            rank,
            network,
            members,
            open_ports,
            habits,
        };
        crate::direct::permit(&process);

        extern "C" fn detach() {
            FORKED.store(true, Ordering::Relaxed);
        }
        // SAFETY: the handler only stores to an atomic.
        unsafe { libc::pthread_atfork(None, None, Some(detach)) };
        Ok(process)
    }
}
