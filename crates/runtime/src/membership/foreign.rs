//! Joins a job that another launcher started, through PMI.
//!
//! The lowest rank of each host does what `pmrun` would have done there: it reserves ports and makes
//! the job block. Only those ranks read the cards of all hosts.

use parking_lot::Mutex;
use pmrt_job::addresses::{AddressTable, HostAddresses, JobKey, RankAddress};
use pmrt_job::pmi::{Client, SOCKET_VARIABLE, mapping};
use pmrt_job::{JobBlock, JobId, JobSpec};
use pmrt_net::{Choice, Reservation, interfaces};
use std::collections::BTreeSet;
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::OnceLock;
use std::{env, fs, io};

/// Variables by which other launchers say how many processes they started, and what to do instead.
const SIZES: [(&str, &str); 3] = [
    ("PMI_SIZE", "it offers no PMI_FD; start it with pmrun"),
    ("OMPI_COMM_WORLD_SIZE", "start it with pmrun"),
    ("SLURM_STEP_NUM_TASKS", "start it with pmrun, or with srun --mpi=pmi2"),
];

static LAUNCHER: Mutex<Option<Client>> = Mutex::new(None);
static PROGRAM: OnceLock<u32> = OnceLock::new();

/// The job and our rank in it, unless this process is alone.
pub fn join() -> io::Result<Option<(JobBlock, usize)>> {
    let (Some(size @ 2..), Some(rank), Some(socket)) =
        (number("PMI_SIZE"), number("PMI_RANK"), number(SOCKET_VARIABLE))
    else {
        return refuse_others().map(|()| None);
    };
    let mut launcher = LAUNCHER.lock();
    let joined = adopt(socket).and_then(Client::open).and_then(|client| {
        let client = launcher.insert(client);
        client.program()?.into_iter().for_each(|program| _ = PROGRAM.set(program));
        meet(client, rank, size)
    });
    let explain = |cause| io::Error::other(format!("cannot join the job through PMI: {cause}"));
    joined.map(|block| Some((block, rank))).map_err(explain)
}

/// Which program of the launcher's command line this is.
pub fn program() -> Option<u32> {
    PROGRAM.get().copied()
}

/// A launcher takes a rank that exits without this for one that has failed.
pub fn leave() {
    if let Some(client) = LAUNCHER.lock().take() {
        let _ = client.finalize();
    }
}

pub fn abort(code: i32) {
    if let Some(mut client) = LAUNCHER.try_lock().and_then(|mut launcher| launcher.take()) {
        client.abort(code);
    }
}

fn number<T: std::str::FromStr>(variable: &str) -> Option<T> {
    env::var(variable).ok()?.parse().ok()
}

/// Each process would take itself for rank 0 of 1 and compute nonsense.
fn refuse_others() -> io::Result<()> {
    let size_in =
        |(name, advice)| Some((name, number(name).filter(|&size: &u64| size > 1)?, advice));
    let later_rank =
        || Some(("PMIX_RANK", number("PMIX_RANK").filter(|&rank| rank > 0)?, SIZES[1].1));
    match SIZES.into_iter().find_map(size_in).or_else(later_rank) {
        Some((name, value, advice)) => Err(io::Error::other(format!(
            "this program uses pmrt but another launcher started it ({name}={value}); {advice}"
        ))),
        None => Ok(()),
    }
}

fn adopt(fd: RawFd) -> io::Result<UnixStream> {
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
        Ok(UnixStream::from_raw_fd(fd))
    }
}

fn meet(client: &mut Client, rank: usize, size: usize) -> io::Result<JobBlock> {
    if rank >= size || size > pmrt_job::block::MAX_RANKS {
        return Err(io::Error::other(format!("there can be no rank {rank} in a job of {size}")));
    }
    // Where the launcher does not tell, no two ranks share memory.
    let hosts = client.get(mapping::KEY)?.and_then(|text| mapping::decode(&text, size));
    let hosts = hosts.unwrap_or_else(|| (0..size).collect());
    let first_on = |host| hosts.iter().position(|&other| other == host).unwrap_or(rank);
    let leaders: Vec<usize> = hosts.iter().copied().map(first_on).collect();
    let locator_key = format!("pmrt-block-{}", leaders[rank]);

    client.put_bytes(&format!("pmrt-cpus-{rank}"), &own_cpus())?;
    client.barrier()?;
    let mut made = None;
    if leaders[rank] == rank {
        let block = lead(client, rank, &leaders)?;
        client.put_bytes(&locator_key, block.environment(rank)[0].1.as_bytes())?;
        made = Some(block);
    } else {
        // The one within `lead`.
        client.barrier()?;
    }
    client.barrier()?;
    let block = match made {
        Some(block) => block,
        None => JobBlock::locate(&String::from_utf8_lossy(&client.get_bytes(&locator_key)?))?,
    };
    let _ = block.rank(rank).claim(std::process::id());
    // The block is found through its maker, which must not exit before.
    client.barrier()?;
    Ok(block)
}

/// Makes this host's block. `leaders` has, for each rank, the lowest rank of its host.
fn lead(client: &mut Client, rank: usize, leaders: &[usize]) -> io::Result<JobBlock> {
    let local: Vec<usize> = (0..leaders.len()).filter(|&other| leaders[other] == rank).collect();
    let mut cpus = BTreeSet::new();
    for other in &local {
        let numbers = client.get_bytes(&format!("pmrt-cpus-{other}"))?;
        cpus.extend(numbers.as_chunks::<2>().0.iter().copied());
    }
    let (cpus, choice) = (cpus.len().max(1), Choice::from_settings()?);
    let is_one_host = local.len() == leaders.len();
    if is_one_host && !choice.forced {
        client.barrier()?;
        return JobBlock::create(JobSpec { size: local.len(), cpus });
    }

    let ports = Box::leak(Box::new(choice.reserve(local.len())?));
    let own = card(&choice, ports, is_one_host, local.len() > cpus)?;
    client.put_bytes(&format!("pmrt-card-{rank}"), &own.encode())?;
    client.barrier()?;
    let order: Vec<usize> = (0..leaders.len()).filter(|&other| leaders[other] == other).collect();
    let read = |leader| AddressTable::decode(&client.get_bytes(&format!("pmrt-card-{leader}"))?);
    let cards = order.iter().map(read).collect::<io::Result<Vec<_>>>()?;
    let host_of = |leader: &usize| order.partition_point(|other| other < leader);
    let address_table = join_cards(&cards, leaders.iter().map(host_of))
        .ok_or_else(|| io::Error::other("the hosts differ in PMRT_TRANSPORT or in their ranks"))?;
    JobBlock::create_wired(&address_table, host_of(&rank), cpus)
}

/// The address table of this host's ranks alone.
fn card(
    choice: &Choice,
    ports: &Reservation,
    is_one_host: bool,
    crowded: bool,
) -> io::Result<AddressTable> {
    let name = fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim().into();
    let stays_here = is_one_host && choice.interfaces.is_none();
    let addresses = if stays_here { vec![interfaces::LOOPBACK] } else { choice.addresses()? };
    Ok(AddressTable {
        job: JobId(std::process::id()),
        key: JobKey::random()?,
        transport: choice.transport,
        forced: choice.forced,
        crowded,
        hosts: vec![HostAddresses { name, addresses }],
        ranks: ports.ports().map(|port| RankAddress { host: 0, port }).collect(),
    })
}

/// The job takes its id and key from the first card. `hosts` gives the card of each rank.
fn join_cards(cards: &[AddressTable], hosts: impl Iterator<Item = usize>) -> Option<AddressTable> {
    let first = cards.first()?;
    let agrees =
        |card: &AddressTable| (card.transport, card.forced) == (first.transport, first.forced);
    let mut ranks: Vec<_> = cards.iter().map(|card| card.ranks.iter()).collect();
    cards.iter().all(agrees).then_some(AddressTable {
        crowded: cards.iter().any(|card| card.crowded),
        hosts: cards.iter().map(|card| card.hosts[0].clone()).collect(),
        ranks: hosts
            .map(|host| Some(RankAddress { host, ..*ranks[host].next()? }))
            .collect::<Option<_>>()?,
        ..first.clone()
    })
}

/// The numbers of the CPUs in our affinity mask, two bytes each.
fn own_cpus() -> Vec<u8> {
    // SAFETY: a set of zeroes is the empty one, the call fills it in, and all numbers lie within it.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        libc::sched_getaffinity(0, size_of_val(&set), &mut set);
        let numbers =
            (0..libc::CPU_SETSIZE as u16).filter(|&cpu| libc::CPU_ISSET(cpu.into(), &set));
        numbers.flat_map(u16::to_le_bytes).collect()
    }
}
