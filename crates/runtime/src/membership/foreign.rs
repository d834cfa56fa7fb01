//! Joins a job that another launcher started, through PMI-1 or PMIx.

mod monitor;
mod pmix;
mod wire_up;

use parking_lot::Mutex;
use pmrt_job::JobBlock;
use pmrt_job::pmi::{Client, PORT_VARIABLE, SOCKET_VARIABLE, mapping};
use std::os::fd::{FromRawFd, OwnedFd, RawFd};
use std::sync::OnceLock;
use std::{env, io};

/// Variables by which other launchers say how many processes they started, and what to do if they
/// offer no way to join them. The innermost launcher's comes first.
const SIZES: [(&str, &str); 3] = [
    ("PMI_SIZE", "it offers no PMI_FD; start it with pmrun"),
    ("OMPI_COMM_WORLD_SIZE", "it offers no PMIx; start it with pmrun"),
    ("SLURM_STEP_NUM_TASKS", "start it with pmrun, or with srun --mpi=pmi2 or --mpi=pmix"),
];

static LAUNCHER: Mutex<Option<Box<dyn Launcher>>> = Mutex::new(None);
static PROGRAM: OnceLock<u32> = OnceLock::new();

/// A store of values, each of which one rank puts and any can get after a barrier.
trait Launcher: Send {
    fn program(&mut self) -> io::Result<Option<u32>>;
    /// A number for the host of each rank, if the launcher tells.
    fn hosts(&mut self, _size: usize) -> io::Result<Option<Vec<usize>>> {
        Ok(None)
    }
    fn put(&mut self, key: &str, bytes: &[u8]) -> io::Result<()>;
    fn get(&mut self, owner: usize, key: &str) -> io::Result<Vec<u8>>;
    fn barrier(&mut self) -> io::Result<()>;
    fn finalize(&mut self);
    fn abort(&mut self, code: i32);
}

struct Pmi {
    client: Client,
    rank: usize,
}

impl Launcher for Pmi {
    fn program(&mut self) -> io::Result<Option<u32>> {
        self.client.program()
    }

    fn hosts(&mut self, size: usize) -> io::Result<Option<Vec<usize>>> {
        Ok(self.client.get(mapping::KEY)?.and_then(|text| mapping::decode(&text, size)))
    }

    fn put(&mut self, key: &str, bytes: &[u8]) -> io::Result<()> {
        self.client.put_bytes(&format!("{}-{key}", self.rank), bytes)
    }

    fn get(&mut self, owner: usize, key: &str) -> io::Result<Vec<u8>> {
        self.client.get_bytes(&format!("{owner}-{key}"))
    }

    fn barrier(&mut self) -> io::Result<()> {
        self.client.barrier()
    }

    fn finalize(&mut self) {
        let _ = self.client.finalize();
    }

    fn abort(&mut self, code: i32) {
        self.client.abort(code);
    }
}

/// A launcher, our rank and the job's size.
type Connection = (Box<dyn Launcher>, usize, usize);

/// The job and our rank in it, unless this process is alone.
pub fn join() -> io::Result<Option<(JobBlock, usize)>> {
    let Some((protocol, connection)) = connect() else { return refuse_others().map(|()| None) };
    let mut kept = LAUNCHER.lock();
    let joined = connection.and_then(|(launcher, rank, size)| {
        log::debug!(target: "launch", "joining through {protocol} as rank {rank} of {size}");
        let launcher = kept.insert(launcher);
        launcher.program()?.into_iter().for_each(|program| _ = PROGRAM.set(program));
        Ok(Some((wire_up::wire_up(&mut **launcher, rank, size)?, rank)))
    });
    joined.map_err(|cause| {
        io::Error::other(format!("cannot join the job through {protocol}: {cause}"))
    })
}

fn connect() -> Option<(&'static str, io::Result<Connection>)> {
    let pmi = |(client, rank, size)| (Box::new(Pmi { client, rank }) as _, rank, size);
    if let (Some(size @ 2..), Some(rank), Some(socket)) =
        (number("PMI_SIZE"), number("PMI_RANK"), number(SOCKET_VARIABLE))
    {
        let client = adopt(socket).and_then(Client::open);
        return Some(("PMI", client.map(|client| pmi((client, rank, size)))));
    }
    if let (Ok(address), Some(id)) = (env::var(PORT_VARIABLE), number("PMI_ID")) {
        return Some((PORT_VARIABLE, Client::connect(&address, id).map(pmi)));
    }
    // A process that is alone needs no library.
    let is_alone = SIZES.iter().find_map(|(name, _)| number::<u64>(name)) == Some(1)
        && env::var_os("SLURM_HET_SIZE").is_none();
    (env::var_os("PMIX_NAMESPACE").is_some() && !is_alone).then(|| {
        ("PMIx", pmix::Pmix::open().map(|(pmix, rank, size)| (Box::new(pmix) as _, rank, size)))
    })
}

/// Which program of the launcher's command line this is.
pub fn program() -> Option<u32> {
    PROGRAM.get().copied()
}

/// A launcher takes a rank that exits without this for one that has failed.
pub fn leave() {
    if let Some(mut launcher) = LAUNCHER.lock().take() {
        launcher.finalize();
    }
}

pub fn abort(code: i32) {
    if let Some(mut launcher) = LAUNCHER.try_lock().and_then(|mut kept| kept.take()) {
        launcher.abort(code);
    }
}

fn number<T: std::str::FromStr>(variable: &str) -> Option<T> {
    env::var(variable).ok()?.parse().ok()
}

/// Each process would take itself for rank 0 of 1 and compute nonsense.
fn refuse_others() -> io::Result<()> {
    let size_in =
        |(name, advice)| Some((name, number(name).filter(|&size: &u64| size > 1)?, advice));
    match SIZES.into_iter().find_map(size_in) {
        Some((name, value, advice)) => Err(io::Error::other(format!(
            "this program uses pmrt but another launcher started it ({name}={value}); {advice}"
        ))),
        None => Ok(()),
    }
}

fn adopt(fd: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: a stat of zeroes is valid, and the calls fail on a closed descriptor. The launcher has
    // left the socket for the MPI library, which we are.
    unsafe {
        let mut status: libc::stat = std::mem::zeroed();
        if libc::fstat(fd, &mut status) != 0 || status.st_mode & libc::S_IFMT != libc::S_IFSOCK {
            let cause =
                format!("{SOCKET_VARIABLE}={fd} is no socket; a wrapper may have closed it");
            return Err(io::Error::other(cause));
        }
        libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC);
        Ok(OwnedFd::from_raw_fd(fd))
    }
}
