//! Boards: a barrier or a small reduction in one step through shared memory.
//!
//! Each member writes its operand and a stamp on a sheet of its own, and reads all the others'. That
//! takes one cache miss of latency and, on a crowded machine, one turn on a CPU for each rank. A
//! member has two sheets and uses them in turn: it can only be one round ahead of the slowest reader.
//!
//! A rank has a fixed number of boards, which it leases to communicators. One that was given up is
//! leased again only when all of its readers have given up theirs.

mod inspect;

use crate::check::{self, signature::Signature};
use crate::engine::engine;
use crate::failure::has_struck;
use crate::{Comm, Result, Tag, progress, runtime};
use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use pmrt_datatype::{Buffer, Kernel};
use pmrt_job::memory::{Mapping, Shared};
use pmrt_job::{Api, Doorbell};
use pmrt_runtime::layout::MPI_BYTES;
use pmrt_transport::Endpoint;
use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

/// Everybody reads everybody, so beyond these sizes a tree of messages is faster.
const MOST_MEMBERS: usize = 32;
const LONGEST_OPERAND: usize = 1024;
const BOARDS: usize = MPI_BYTES / size_of::<Panel>();

#[repr(C, align(128))]
struct Sheet {
    /// The tenancy, and the call's place in the communicator's sequence.
    stamp: AtomicU64,
    signature: AtomicU64,
    operand: UnsafeCell<[u8; LONGEST_OPERAND]>,
}

#[repr(C, align(128))]
struct Panel {
    /// How many leases of this board have ended.
    tenancy: AtomicU32,
    /// How many barriers of `MPI_Finalize` its owner has come to. Only the world's board has any.
    farewells: AtomicU32,
    sheets: [Sheet; 2],
}

// SAFETY: atomics, and bytes in a cell.
unsafe impl Shared for Panel {}
// SAFETY: stamps order all access to the operands.
unsafe impl Sync for Panel {}

/// One member's board during one lease.
#[derive(Clone, Copy)]
struct Tenant {
    panel: &'static Panel,
    tenancy: u32,
    bell: &'static Doorbell,
}

impl Tenant {
    /// What the member's sheet bears once it has been given `stamp` under this lease.
    #[inline(always)]
    fn mark(&self, stamp: u32) -> u64 {
        u64::from(self.tenancy) << 32 | u64::from(stamp)
    }
}

/// Drops those who have come from the front of `absent`.
#[inline(always)]
fn all_came(absent: &mut &[Tenant], round: u32, stamp: u32) -> bool {
    while let [first, rest @ ..] = absent
        && first.panel.sheets[round as usize % 2].stamp.load(Ordering::Acquire) == first.mark(stamp)
    {
        *absent = rest;
    }
    absent.is_empty()
}

#[inline(never)]
fn wait_for_all(comm: &Comm, tag: Tag, mut absent: &[Tenant], round: u32) -> Result<()> {
    let stamp = stamp_of(tag);
    progress::wait_for(|| match all_came(&mut absent, round, stamp) {
        true => Some(Ok(())),
        false if has_struck() => {
            let (health, first) = (comm.health(), comm.size() - absent.len());
            let never_comes = |&rank: &usize| {
                rank >= first && !all_came(&mut &absent[rank - first..][..1], round, stamp)
            };
            if health.lock().failed.iter().any(never_comes) {
                engine().break_off(health, tag);
            }
            health.require_unbroken(tag).err().map(Err)
        }
        false => None,
    })
}

/// It is never 0.
#[inline(always)]
fn stamp_of(Tag(place): Tag) -> u32 {
    place << 1 | 1
}

static MAPPING: OnceCell<Mapping> = OnceCell::new();
/// For each of our boards: `None` while it is leased, otherwise who may still be reading it.
static VACANCIES: Mutex<[Option<Vec<Tenant>>; BOARDS]> =
    Mutex::new([const { Some(Vec::new()) }; BOARDS]);

pub(crate) fn map(process: &pmrt_runtime::Process) -> std::io::Result<()> {
    MAPPING
        .get_or_try_init(|| {
            process.map(Api::Mpi, 0, process.block().local_ranks().len() * MPI_BYTES)
        })
        .map(drop)
}

/// `None` unless `owner` is a rank of this job that shares memory with this one.
fn panel(owner: Endpoint, index: usize) -> Option<&'static Panel> {
    let (process, mapping) = (runtime::process(), MAPPING.get().expect("MPI is initialized"));
    let rank =
        process.endpoints().own_rank(owner).filter(|_| process.endpoints().is_near(owner))?;
    let place = process.block().local_ranks().binary_search(&rank).ok()?;
    mapping.slice(place * MPI_BYTES, BOARDS).get(index)
}

/// One of this rank's boards.
pub(crate) struct Lease {
    index: usize,
    panel: &'static Panel,
    members: Vec<Tenant>,
}

impl Lease {
    pub fn take() -> Option<Lease> {
        let has_gone =
            |member: &Tenant| member.panel.tenancy.load(Ordering::Acquire) != member.tenancy;
        let mut vacancies = VACANCIES.lock();
        let index = vacancies
            .iter()
            .position(|readers| readers.as_ref().is_some_and(|all| all.iter().all(has_gone)))?;
        let panel = panel(runtime::process().endpoint(), index)?;
        vacancies[index] = None;
        Some(Lease { index, panel, members: Vec::new() })
    }

    /// How a binding names the lease; never 0.
    pub fn to_bits(&self) -> u64 {
        u64::from(self.panel.tenancy.load(Ordering::Relaxed)) << 32 | (self.index as u64 + 1)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.panel.tenancy.fetch_add(1, Ordering::Release);
        VACANCIES.lock()[self.index] = Some(std::mem::take(&mut self.members));
    }
}

pub struct Board {
    lease: Lease,
    rank: usize,
    round: AtomicU32,
}

impl Board {
    /// `None` unless all members share memory, and each has a lease.
    pub(crate) fn new(
        mut lease: Lease,
        rank: usize,
        bindings: impl ExactSizeIterator<Item = (Endpoint, u64)>,
    ) -> Option<Board> {
        if !(2..=MOST_MEMBERS).contains(&bindings.len()) {
            return None;
        }
        let member = |(peer, bits): (Endpoint, u64)| {
            let panel = panel(peer, (bits as u32).checked_sub(1)? as usize)?;
            Some(Tenant {
                panel,
                tenancy: (bits >> 32) as u32,
                bell: &runtime::process().cells()[peer.index()].door.bell,
            })
        };
        lease.members = bindings.map(member).collect::<Option<_>>()?;
        Some(Board { lease, rank, round: AtomicU32::new(0) })
    }

    #[inline(always)]
    pub(crate) fn barrier(&self, comm: &Comm, site: usize) -> Result<()> {
        let (tag, round) = self.begin(comm, Signature::BARRIER, site)?;
        self.meet(comm, tag, round, Signature::BARRIER)
    }

    /// A barrier in `MPI_Finalize`, which must not pass for one of the program's. It needs no sheet,
    /// since those of a revoked communicator are out of step.
    pub(crate) fn farewell(&self) {
        let count = self.lease.panel.farewells.fetch_add(1, Ordering::AcqRel) + 1;
        progress::wait_until(|| self.have_said_farewell(count));
        self.lease.members.iter().for_each(|member| member.bell.tap());
    }

    fn have_said_farewell(&self, count: u32) -> bool {
        self.lease.members.iter().all(|it| it.panel.farewells.load(Ordering::Acquire) >= count)
    }

    /// Whether [`Board::allreduce`] takes operands of `len` bytes.
    #[inline]
    pub fn holds(&self, len: usize) -> bool {
        len <= LONGEST_OPERAND
    }

    /// Reduces in the order of `pmrt_collective`, so with the same bits. `out` is contiguous, and may
    /// be `mine`.
    #[inline(always)]
    pub(crate) fn allreduce(
        &self,
        (comm, signature, site): (&Comm, Signature, usize),
        kernel: Kernel,
        mine: &Buffer,
        out: &Buffer,
    ) -> Result<()> {
        let ((tag, round), len) = (self.begin(comm, signature, site)?, mine.len());
        assert!(self.holds(len) && out.len() == len);
        let sheet = self.sheet(self.rank, round);
        // SAFETY: the sheet holds `len` bytes, and all have read what it held two rounds ago.
        unsafe { mine.pack_raw(0, sheet.operand.get().cast(), len) };
        self.meet(comm, tag, round, signature)?;
        let out = out.contiguous().expect("a kernel takes contiguous operands");
        // SAFETY: `out` and every sheet hold `len` bytes, and no sheet changes until we meet again.
        unsafe {
            match self.lease.members.len() {
                2 => kernel.apply(self.operand(0, round), self.operand(1, round), out, len),
                members => _ = self.fold(round, 0..members, kernel, out, len),
            }
        }
        Ok(())
    }

    /// The reduction over `ranks`: in `out`, or on its sheet if it is only one.
    unsafe fn fold(
        &self,
        round: u32,
        ranks: std::ops::Range<usize>,
        kernel: Kernel,
        out: *mut u8,
        len: usize,
    ) -> *const u8 {
        if ranks.len() == 1 {
            return self.operand(ranks.start, round);
        }
        let middle = ranks.start + ranks.len().next_power_of_two() / 2;
        let mut spare = MaybeUninit::<[u8; LONGEST_OPERAND]>::uninit();
        // SAFETY: the caller's promise covers `out` and the sheets, and `spare` is as long as a sheet.
        unsafe {
            let left = self.fold(round, ranks.start..middle, kernel, out, len);
            let right = self.fold(round, middle..ranks.end, kernel, spare.as_mut_ptr().cast(), len);
            kernel.apply(left, right, out, len);
        }
        out
    }

    /// Gives a call its tag and its round.
    #[inline(always)]
    fn begin(&self, comm: &Comm, signature: Signature, site: usize) -> Result<(Tag, u32)> {
        let tag = comm.next_call(false, signature, site);
        if has_struck() {
            // Others may still read the sheets of the call that this rank has broken off.
            comm.health().require_unbroken(tag)?;
        }
        Ok((tag, self.next_round()))
    }

    /// Stamps our sheet and waits for all the others. Ranks at different places never meet.
    #[inline(always)]
    fn meet(&self, comm: &Comm, tag: Tag, round: u32, mine: Signature) -> Result<()> {
        let (members, stamp) = (&self.lease.members[..], stamp_of(tag));
        let sheet = self.sheet(self.rank, round);
        sheet.signature.store(mine.0, Ordering::Relaxed);
        sheet.stamp.store(members[self.rank].mark(stamp), Ordering::Release);
        let mut absent = members;
        if runtime::process()
            .watch(
                #[inline(always)]
                || all_came(&mut absent, round, stamp).then_some(()),
            )
            .is_none()
        {
            wait_for_all(comm, tag, absent, round)?;
        }
        for (rank, member) in members.iter().enumerate() {
            // The last to arrive cannot tell that it is the last, so whoever leaves wakes the rest.
            member.bell.tap();
            let theirs = member.panel.sheets[round as usize % 2].signature.load(Ordering::Relaxed);
            if theirs != mine.0 {
                check::collectives::judge(comm.group().peer(rank), tag, mine, Signature(theirs));
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn operand(&self, rank: usize, round: u32) -> *const u8 {
        self.sheet(rank, round).operand.get().cast()
    }

    #[inline]
    fn next_round(&self) -> u32 {
        let round = self.round.load(Ordering::Relaxed);
        self.round.store(round.wrapping_add(1), Ordering::Relaxed);
        round
    }

    #[inline(always)]
    fn sheet(&self, rank: usize, round: u32) -> &Sheet {
        &self.lease.members[rank].panel.sheets[round as usize % 2]
    }
}
