//! The job block: one shared segment a job and host, made by `pmrun` and inherited by its ranks.
//!
//! It opens with a header, a cell for each rank of the job and, if the job uses a network, its address table.
//! Channels map regions of their own behind those. The cells of ranks on other hosts stay blank,
//! except that the launcher marks them as left when they have ended.
//! Size and identity are read once, when a process attaches, so later garbage moves no bound.

use crate::addresses::AddressTable;
use crate::family::Family;
use crate::gate::Gate;
use crate::journal::Journal;
use crate::memory::{GRANULE, Mapping, Segment, Shared};
use crate::peer::JobId;
use crate::rank::RankCell;
use crate::sync::{AtomicU32, AtomicU64, Ordering};
use crate::wait_state::{Announcements, CHANNELS, Statement};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

/// Says where the block is: `PID:FD:TOKEN` of its maker.
pub const JOB_VARIABLE: &str = "PMRT_JOB";
pub const RANK_VARIABLE: &str = "PMRT_RANK";
/// The most ranks that a job can have.
pub const MAX_RANKS: usize = 4096;

/// What is set aside for the address table, if there is one.
const TABLE_SPACE: usize = 32 * GRANULE;
const MAGIC: u32 = u32::from_le_bytes(*b"pmrt");
/// Changes with the layout of anything in the segment.
const LAYOUT: u32 = 6;

#[derive(Clone, Copy, Debug)]
pub struct JobSpec {
    pub size: usize,
    /// The CPUs that the job may use at once.
    pub cpus: usize,
}

/// The first words of a block. They keep their place in every layout.
#[repr(C, align(128))]
struct Identity {
    magic: AtomicU32,
    layout: AtomicU32,
    token: AtomicU64,
    maker: AtomicU32,
    size: AtomicU32,
    cpus: AtomicU32,
    /// The length of the encoded address table, or 0.
    table_len: AtomicU32,
    host: AtomicU32,
}

#[repr(C)]
struct Header {
    identity: Identity,
    gate: Gate,
    yields: YieldRecord,
    announcements: Announcements,
    family: Family,
}

/// What the job's ranks have learnt about giving up a CPU without sleeping.
#[repr(C, align(128))]
pub struct YieldRecord {
    /// Until this time on the monotonic clock, in nanoseconds, a yield is likely to feed a stranger.
    pub shunned_until: AtomicU64,
    /// How long they were shunned the last time.
    pub shunned_for: AtomicU64,
    /// When the CPU time of the host's ranks was last summed up, and the sum.
    pub sampled_at: AtomicU64,
    pub cpu_time: AtomicU64,
    /// Nonzero if they had left none to others by then.
    pub fills_its_cpus: AtomicU64,
    /// When a rank may next look whether the job is spread evenly over its CPUs.
    pub next_spread: AtomicU64,
}

// SAFETY: it holds only atomics.
unsafe impl Shared for Header {}

pub struct JobBlock {
    segment: Segment,
    mapping: Mapping,
    spec: JobSpec,
    maker: u32,
    token: u64,
    /// The address table, and which of its hosts this is.
    network: Option<(AddressTable, usize)>,
    local_ranks: Vec<usize>,
}

impl JobBlock {
    /// Makes a block. Its descriptor closes on `exec`: the launcher lets ranks inherit it.
    pub fn create(spec: JobSpec) -> io::Result<JobBlock> {
        JobBlock::make(spec, &[], 0)
    }

    /// Makes the block for host number `host` of a job that uses a network, and has `cpus` here.
    pub fn create_wired(
        address_table: &AddressTable,
        host: usize,
        cpus: usize,
    ) -> io::Result<JobBlock> {
        JobBlock::make(
            JobSpec { size: address_table.ranks.len(), cpus },
            &address_table.encode(),
            host,
        )
    }

    fn make(spec: JobSpec, address_table: &[u8], host: usize) -> io::Result<JobBlock> {
        if !(1..=MAX_RANKS).contains(&spec.size) {
            let cause = format!("a job has 1 to {MAX_RANKS} ranks, not {}", spec.size);
            return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
        }
        let segment = Segment::create(c"pmrt-job")?;
        segment.grow(cells_end(spec.size) as u64)?;
        segment.write(cells_end(spec.size) as u64, address_table)?;
        let block = JobBlock::map(
            segment,
            spec,
            (std::process::id(), random()),
            address_table.len(),
            host,
        )?;
        block.family().note_birth();
        let identity = &block.header().identity;
        identity.table_len.store(address_table.len() as u32, Ordering::Relaxed);
        identity.host.store(host as u32, Ordering::Relaxed);
        identity.layout.store(LAYOUT, Ordering::Relaxed);
        identity.token.store(block.token, Ordering::Relaxed);
        identity.maker.store(block.maker, Ordering::Relaxed);
        identity.size.store(spec.size as u32, Ordering::Relaxed);
        identity.cpus.store(spec.cpus as u32, Ordering::Relaxed);
        identity.magic.store(MAGIC, Ordering::Release);
        Ok(block)
    }

    /// Maps a block that another process made.
    pub fn attach(segment: Segment) -> io::Result<JobBlock> {
        let invalid = |cause: String| Err(io::Error::new(io::ErrorKind::InvalidData, cause));
        let first = segment.map(0, size_of::<Header>())?;
        let identity = &first.get::<Header>(0).identity;
        let read = |word: &AtomicU32| word.load(Ordering::Acquire);
        let spec = JobSpec {
            size: read(&identity.size) as usize,
            cpus: read(&identity.cpus).max(1) as usize,
        };
        if read(&identity.magic) != MAGIC || !(1..=MAX_RANKS).contains(&spec.size) {
            return invalid("not a job block".into());
        }
        if read(&identity.layout) != LAYOUT {
            return invalid(format!(
                "the launcher and this library are different versions of pmrt (layouts {} and {LAYOUT}); \
                 use the pmrun that was installed with the library",
                read(&identity.layout)
            ));
        }
        let origin = (read(&identity.maker), identity.token.load(Ordering::Relaxed));
        let (table_len, host) = (read(&identity.table_len), read(&identity.host));
        JobBlock::map(segment, spec, origin, table_len as usize, host as usize)
    }

    fn map(
        segment: Segment,
        spec: JobSpec,
        (maker, token): (u32, u64),
        table_len: usize,
        host: usize,
    ) -> io::Result<JobBlock> {
        let mapping = segment.map(0, cells_end(spec.size))?;
        let (mut network, mut local_ranks) = (None, Vec::from_iter(0..spec.size));
        if table_len != 0 {
            let bytes = segment.read(cells_end(spec.size) as u64, table_len.min(TABLE_SPACE))?;
            let address_table = AddressTable::decode(&bytes)?;
            if address_table.ranks.len() != spec.size || host >= address_table.hosts.len() {
                let cause = "the table of hosts is not this job's";
                return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
            }
            local_ranks.retain(|&rank| address_table.ranks[rank].host == host);
            network = Some((address_table, host));
        }
        Ok(JobBlock { segment, mapping, spec, maker, token, network, local_ranks })
    }

    /// Whether the block still says about itself what it said when we mapped it.
    pub fn is_intact(&self) -> bool {
        let identity = &self.header().identity;
        identity.magic.load(Ordering::Relaxed) == MAGIC
            && identity.token.load(Ordering::Relaxed) == self.token
            && identity.size.load(Ordering::Relaxed) as usize == self.spec.size
    }

    /// Finds the block that `locator`, a value of [`JOB_VARIABLE`], names: in the inherited
    /// descriptor or, where a wrapper has closed that, in the launcher's.
    pub fn locate(locator: &str) -> io::Result<JobBlock> {
        let (pid, fd, token) = parse_locator(locator).ok_or_else(|| {
            io::Error::new(
                io::ErrorKind::InvalidInput,
                format!("{JOB_VARIABLE}={locator} was not set by pmrun"),
            )
        })?;
        let expected = |block: JobBlock| match block.token == token {
            true => Ok(block),
            false => Err(io::Error::new(io::ErrorKind::NotFound, "its launcher has ended")),
        };
        match duplicate(fd).and_then(Segment::adopt).and_then(JobBlock::attach).and_then(expected) {
            Ok(block) => {
                // SAFETY: the token shows that the descriptor is the one that the launcher left us.
                drop(unsafe { OwnedFd::from_raw_fd(fd) });
                Ok(block)
            }
            Err(_) => Segment::open_in(pid, fd).and_then(JobBlock::attach).and_then(expected),
        }
    }

    /// The variables by which rank `rank` finds this block.
    pub fn environment(&self, rank: usize) -> [(&'static str, String); 2] {
        let locator = format!("{}:{}:{:x}", self.maker, self.fd().as_raw_fd(), self.token);
        [(JOB_VARIABLE, locator), (RANK_VARIABLE, rank.to_string())]
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        self.segment.as_fd()
    }

    /// The same on all hosts.
    #[inline]
    pub fn job(&self) -> JobId {
        self.address_table().map_or(JobId(self.maker), |address_table| address_table.job)
    }

    /// Present if the job uses a network.
    #[inline]
    pub fn address_table(&self) -> Option<&AddressTable> {
        self.network.as_ref().map(|(address_table, _)| address_table)
    }

    /// The ranks that run on this host, in order.
    pub fn local_ranks(&self) -> &[usize] {
        &self.local_ranks
    }

    pub fn is_local(&self, rank: usize) -> bool {
        self.network
            .as_ref()
            .is_none_or(|(address_table, host)| address_table.ranks[rank].host == *host)
    }

    /// Whether any of the job's hosts has more ranks than CPUs.
    #[inline]
    pub fn is_crowded(&self) -> bool {
        self.address_table()
            .map_or(self.spec.size > self.spec.cpus, |address_table| address_table.crowded)
    }

    /// The process that made the block.
    pub fn maker(&self) -> u32 {
        self.maker
    }

    /// The ranks of the whole job.
    #[inline]
    pub fn size(&self) -> usize {
        self.spec.size
    }

    pub fn cpus(&self) -> usize {
        self.spec.cpus
    }

    /// A random word that marks this block, and its address in this process.
    pub fn token(&self) -> (u64, usize) {
        (self.token, std::ptr::from_ref(&self.header().identity.token).addr())
    }

    #[inline]
    pub fn gate(&self) -> &Gate {
        &self.header().gate
    }

    pub fn family(&self) -> &Family {
        &self.header().family
    }

    pub fn yields(&self) -> &YieldRecord {
        &self.header().yields
    }

    #[inline]
    pub fn ranks(&self) -> &[RankCell] {
        self.mapping.slice(size_of::<Header>(), self.spec.size)
    }

    #[inline]
    pub fn rank(&self, rank: usize) -> &RankCell {
        &self.ranks()[rank]
    }

    #[inline]
    pub fn announcements(&self) -> &Announcements {
        &self.header().announcements
    }

    pub fn statement(&self, rank: usize) -> &Statement {
        &self.mapping.slice(statements_start(self.spec.size), self.spec.size)[rank]
    }

    /// Where a rank puts a [`Mistake`](crate::mistake::Mistake).
    pub fn mailbox(&self, rank: usize) -> &Statement {
        &self.mapping.slice(mailboxes_start(self.spec.size), self.spec.size)[rank]
    }

    pub fn journal(&self, rank: usize) -> &Journal {
        &self.mapping.slice(journals_start(self.spec.size), self.spec.size)[rank]
    }

    /// Makes every sleeping rank poll again and read the announcements.
    pub fn rouse_all(&self) {
        self.ranks().iter().for_each(|cell| cell.door.bell.rouse());
    }

    /// How many messages lie unread on each PM channel. It is exact while no rank is busy.
    pub fn unread(&self) -> [u64; CHANNELS] {
        std::array::from_fn(|channel| {
            let balances = self.ranks().iter().map(|cell| &cell.wait_state.balances[channel]);
            balances.fold(0u64, |sum, balance| sum.wrapping_add(balance.load(Ordering::Relaxed)))
        })
    }

    /// Maps `len` bytes, zero at first, that lie `offset` behind the cells. The offset is a multiple
    /// of [`GRANULE`].
    pub fn region(&self, offset: u64, len: usize) -> io::Result<Mapping> {
        let table_space = if self.network.is_some() { TABLE_SPACE } else { 0 };
        let start = (cells_end(self.spec.size) + table_space) as u64 + offset;
        self.segment.region(start, len)
    }

    #[inline]
    fn header(&self) -> &Header {
        self.mapping.get(0)
    }
}

fn journals_start(size: usize) -> usize {
    size_of::<Header>() + size * size_of::<RankCell>()
}

fn statements_start(size: usize) -> usize {
    journals_start(size) + size * size_of::<Journal>()
}

fn mailboxes_start(size: usize) -> usize {
    statements_start(size) + size * size_of::<Statement>()
}

fn cells_end(size: usize) -> usize {
    (mailboxes_start(size) + size * size_of::<Statement>()).next_multiple_of(GRANULE)
}

fn parse_locator(locator: &str) -> Option<(u32, RawFd, u64)> {
    let (pid, rest) = locator.split_once(':')?;
    let (fd, token) = rest.split_once(':')?;
    Some((pid.parse().ok()?, fd.parse().ok()?, u64::from_str_radix(token, 16).ok()?))
}

/// A copy of a descriptor that may be closed or be somebody else's by now.
fn duplicate(fd: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: the call takes no pointer, and fails on a closed descriptor.
    match unsafe { libc::fcntl(fd, libc::F_DUPFD_CLOEXEC, 3) } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new and ours.
        copy => Ok(unsafe { OwnedFd::from_raw_fd(copy) }),
    }
}

fn random() -> u64 {
    use std::hash::BuildHasher;
    std::hash::RandomState::new().hash_one(std::process::id())
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::Phase;

    fn copy_of(block: &JobBlock) -> io::Result<JobBlock> {
        JobBlock::attach(Segment::adopt(block.fd().try_clone_to_owned()?)?)
    }

    #[test]
    fn two_mappings_share_cells_and_regions() {
        let made = JobBlock::create(JobSpec { size: 300, cpus: 2 }).unwrap();
        let found = copy_of(&made).unwrap();
        assert_eq!((found.size(), found.cpus(), found.job()), (300, 2, made.job()));
        found.rank(299).set_phase(Phase::Aborted(-7));
        assert_eq!(made.rank(299).phase(), Phase::Aborted(-7));
        assert_eq!((found.rank(1).claim(10), made.rank(1).claim(11)), (Ok(()), Err(10)));
        let far = made.region(1 << 30, GRANULE).unwrap();
        far.get::<AtomicU32>(8).store(5, Ordering::Relaxed);
        assert_eq!(
            found.region(1 << 30, GRANULE).unwrap().get::<AtomicU32>(8).load(Ordering::Relaxed),
            5
        );
    }

    #[test]
    fn a_wired_block_knows_its_ranks_and_keeps_its_table_apart_from_regions() {
        let address_table = crate::addresses::tests::example();
        let made = JobBlock::create_wired(&address_table, 0, 4).unwrap();
        made.region(0, GRANULE).unwrap().get::<AtomicU64>(0).store(u64::MAX, Ordering::Relaxed);
        let found = copy_of(&made).unwrap();
        assert_eq!(
            (found.size(), found.local_ranks(), found.job()),
            (3, &[0, 2][..], address_table.job)
        );
        assert!(
            found.is_crowded()
                && !found.is_local(1)
                && found.address_table() == Some(&address_table)
        );
        assert!(JobBlock::create_wired(&address_table, 2, 4).is_err());
    }

    #[test]
    fn a_block_cannot_be_truncated() {
        let block = JobBlock::create(JobSpec { size: 1, cpus: 1 }).unwrap();
        assert!(std::fs::File::from(block.fd().try_clone_to_owned().unwrap()).set_len(0).is_err());
    }

    #[test]
    fn a_false_size_or_another_layout_is_refused() {
        let block = JobBlock::create(JobSpec { size: 1, cpus: 1 }).unwrap();
        let identity = &block.header().identity;
        identity.size.store(MAX_RANKS as u32, Ordering::Relaxed);
        assert!(copy_of(&block).err().unwrap().to_string().contains("too short"));
        identity.layout.store(LAYOUT + 1, Ordering::Relaxed);
        assert!(copy_of(&block).err().unwrap().to_string().contains("different versions"));
    }

    #[test]
    fn a_stale_or_malformed_locator_is_refused() {
        let block = JobBlock::create(JobSpec { size: 1, cpus: 1 }).unwrap();
        let stale = format!("{}:{}:0", std::process::id(), block.fd().as_raw_fd());
        for locator in [stale.as_str(), "", "1:2", "1:x:3", "1:-1:3", ":::"] {
            assert!(JobBlock::locate(locator).is_err(), "{locator}");
        }
    }
}
