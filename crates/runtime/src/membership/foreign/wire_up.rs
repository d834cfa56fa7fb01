//! What ranks say to each other through a launcher's store, in order to make their job.
//!
//! The lowest rank of each host, its leader, does what `pmrun` would have done there: it reserves
//! ports and has a monitor make the job block, or else makes that itself. Only leaders read the addresses of all hosts. The store may be
//! readable by others, so rank 0 sends each leader the job's key sealed, after a key exchange.

use super::{Launcher, monitor};
use pmrt_handshake::KeyPair;
use pmrt_job::addresses::{AddressTable, HostAddresses, JobKey, RankAddress};
use pmrt_job::pmi::monitor::Request;
use pmrt_job::{JobBlock, JobId, JobSpec};
use pmrt_net::Choice;
use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;
use std::path::PathBuf;
use std::{fs, io};

const KEY_PURPOSE: &str = "pmrt job key";

pub fn wire_up(launcher: &mut dyn Launcher, rank: usize, size: usize) -> io::Result<JobBlock> {
    if rank >= size || size > pmrt_job::block::MAX_RANKS {
        return Err(io::Error::other(format!("there can be no rank {rank} in a job of {size}")));
    }
    launcher.put("pmrt-process", &[&std::process::id().to_le_bytes()[..], &own_cpus()].concat())?;
    let leaders = find_leaders(launcher, rank, size)?;
    let is_one_host = leaders.iter().all(|&leader| leader == 0);
    log::debug!(target: "launch", "rank {rank} of {size} shares a host with rank {}", leaders[rank]);
    let mut made = None;
    if leaders[rank] == rank {
        let (block, locator) = lead(launcher, rank, &leaders)?;
        launcher.put("pmrt-block", locator.as_bytes())?;
        made = Some(block);
    } else if !is_one_host {
        // Those within `agree_on_key`.
        launcher.barrier()?;
        launcher.barrier()?;
    }
    launcher.barrier()?;
    let block = match made {
        Some(block) => block,
        None => {
            JobBlock::locate(&String::from_utf8_lossy(&launcher.get(leaders[rank], "pmrt-block")?))?
        }
    };
    let _ = block.rank(rank).claim(std::process::id());
    // The block is found through its maker, which must not exit before.
    launcher.barrier()?;
    Ok(block)
}

/// The leader of each rank. Where the launcher does not tell, rank 0 works it out for all.
fn find_leaders(launcher: &mut dyn Launcher, rank: usize, size: usize) -> io::Result<Vec<usize>> {
    if let Some(hosts) = launcher.hosts(size)? {
        launcher.barrier()?;
        return Ok(first_of_each(hosts));
    }
    launcher.put("pmrt-host", &host_identity(rank))?;
    launcher.barrier()?;
    if rank == 0 {
        let hosts = (0..size).map(|rank| launcher.get(rank, "pmrt-host"));
        let leaders = first_of_each(hosts.collect::<io::Result<Vec<_>>>()?).into_iter();
        let bytes: Vec<u8> = leaders.flat_map(|leader| (leader as u32).to_le_bytes()).collect();
        launcher.put("pmrt-leaders", &bytes)?;
    }
    launcher.barrier()?;
    let bytes = launcher.get(0, "pmrt-leaders")?;
    let leaders = bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word));
    let leaders = Some(first_of_each(leaders)).filter(|leaders| leaders.len() == size);
    leaders.ok_or_else(|| io::Error::other("the ranks differ on the size of their job"))
}

/// For each item, the position of the first that equals it.
fn first_of_each<T: Hash + Eq>(items: impl IntoIterator<Item = T>) -> Vec<usize> {
    let mut firsts = HashMap::new();
    items.into_iter().enumerate().map(|(at, item)| *firsts.entry(item).or_insert(at)).collect()
}

/// Equal for ranks that see the same processes and the same network, and so can share a block.
fn host_identity(rank: usize) -> Vec<u8> {
    let identity = || {
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id")?;
        let [pids, network] =
            ["pid", "net"].map(|kind| fs::read_link(format!("/proc/self/ns/{kind}")));
        io::Result::Ok(format!("{boot} {} {:?} {:?}", host_name(), pids?, network?))
    };
    identity().unwrap_or_else(|_| rank.to_string()).into_bytes()
}

fn host_name() -> String {
    fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim().into()
}

/// Makes this host's block, and returns it with its locator.
fn lead(
    launcher: &mut dyn Launcher,
    rank: usize,
    leaders: &[usize],
) -> io::Result<(JobBlock, String)> {
    let local: Vec<usize> = (0..leaders.len()).filter(|&other| leaders[other] == rank).collect();
    let (mut cpus, mut processes) = (BTreeSet::new(), Vec::new());
    for &other in &local {
        let bytes = launcher.get(other, "pmrt-process")?;
        let (pid, mask) = bytes.split_first_chunk().ok_or(io::ErrorKind::InvalidData)?;
        processes.push((other, u32::from_le_bytes(*pid)));
        cpus.extend(mask.as_chunks::<2>().0.iter().copied());
    }
    let (cpus, choice) = (cpus.len().max(1), Choice::from_settings()?);
    let (command, pmrt) = (std::env::args_os().collect(), monitor::program());
    let request =
        Request { command, processes, cpus, address_table: None, host: 0, ports: Vec::new() };
    if local.len() == leaders.len() {
        let wired = Box::leak(Box::new(choice.wire_one_host(local.len(), cpus)?));
        let pmrt = pmrt.filter(|_| local.len() > 1);
        return make_block(pmrt, request, wired.as_ref().map(|(address_table, _)| address_table));
    }

    let ports = Box::leak(Box::new(choice.reserve(local.len())?));
    let for_monitor = Box::leak(Box::new(pmrt.as_ref().and_then(|_| choice.reserve(2).ok())));
    let numbers = for_monitor.iter().flat_map(|reserved| reserved.ports());
    let numbers: Vec<u8> = numbers.flat_map(u16::to_le_bytes).collect();
    // PMIx stores no empty value.
    launcher.put("pmrt-monitor", if numbers.is_empty() { &[0] } else { &numbers })?;
    let own = AddressTable {
        job: JobId(std::process::id()),
        // The real one never enters the store.
        key: JobKey([0; 32]),
        transport: choice.transport,
        forced: choice.forced,
        crowded: local.len() > cpus,
        hosts: vec![HostAddresses { name: host_name(), addresses: choice.addresses()? }],
        ranks: ports.ports().map(|port| RankAddress { host: 0, port }).collect(),
    };
    let order: Vec<usize> = (0..leaders.len()).filter(|&other| leaders[other] == other).collect();
    launcher.put("pmrt-addresses", &own.encode())?;
    let key = agree_on_key(launcher, rank, &order)?;
    let read = |&leader: &usize| AddressTable::decode(&launcher.get(leader, "pmrt-addresses")?);
    let tables = order.iter().map(read).collect::<io::Result<Vec<_>>>()?;
    let host_of = |leader: &usize| order.partition_point(|other| other < leader);
    let address_table = join_tables(&tables, key, leaders.iter().map(host_of))
        .ok_or_else(|| io::Error::other("the hosts differ in PMRT_TRANSPORT or in their ranks"))?;

    let ports_of = |&leader: &usize| {
        let bytes = launcher.get(leader, "pmrt-monitor")?;
        Ok(<[_; 2]>::try_from(bytes.as_chunks().0).ok().map(|pair| pair.map(u16::from_le_bytes)))
    };
    // All hosts have a monitor, or none.
    let ports: Option<Vec<_>> = order.iter().map(ports_of).collect::<io::Result<_>>()?;
    let pmrt = pmrt.filter(|_| ports.is_some());
    let request = Request { host: host_of(&rank), ports: ports.unwrap_or_default(), ..request };
    make_block(pmrt, request, Some(&address_table))
}

/// Has `pmrt` make it as a monitor, if that can be.
fn make_block(
    pmrt: Option<PathBuf>,
    request: Request,
    address_table: Option<&AddressTable>,
) -> io::Result<(JobBlock, String)> {
    let request = Request { address_table: address_table.map(AddressTable::encode), ..request };
    match pmrt.map(|pmrt| monitor::start(&pmrt, &request)) {
        Some(Ok(made)) => return Ok(made),
        Some(Err(cause)) => log::warn!(target: "launch", "the monitor has not started: {cause}"),
        None => log::debug!(target: "launch", "the job has no monitor"),
    }
    let block = match address_table {
        Some(address_table) => JobBlock::create_wired(address_table, request.host, request.cpus),
        None => JobBlock::create(JobSpec { size: request.processes.len(), cpus: request.cpus }),
    }?;
    let [(_, locator), _] = block.environment(0);
    Ok((block, locator))
}

/// Takes two barriers.
fn agree_on_key(launcher: &mut dyn Launcher, rank: usize, leaders: &[usize]) -> io::Result<JobKey> {
    let (keys, mut key) = (KeyPair::generate()?, JobKey::random()?);
    launcher.put("pmrt-public", keys.public())?;
    launcher.barrier()?;
    for &leader in leaders[1..].iter().filter(|_| rank == 0) {
        let ours = KeyPair::generate()?;
        launcher.put(&format!("pmrt-public-{leader}"), ours.public())?;
        let mut session = ours.agree(&launcher.get(leader, "pmrt-public")?, KEY_PURPOSE)?;
        launcher.put(&format!("pmrt-sealed-{leader}"), &session.seal(key.0.into()))?;
    }
    launcher.barrier()?;
    if rank != 0 {
        let mut session =
            keys.agree(&launcher.get(0, &format!("pmrt-public-{rank}"))?, KEY_PURPOSE)?;
        let opened = session.open(launcher.get(0, &format!("pmrt-sealed-{rank}"))?)?;
        key = JobKey(opened.try_into().map_err(|_| io::Error::other("the job's key is damaged"))?);
    }
    Ok(key)
}

/// The job takes its id from the first table. `hosts` gives the table of each rank.
fn join_tables(
    tables: &[AddressTable],
    key: JobKey,
    hosts: impl Iterator<Item = usize>,
) -> Option<AddressTable> {
    let first = tables.first()?;
    let agrees =
        |table: &AddressTable| (table.transport, table.forced) == (first.transport, first.forced);
    let mut ranks: Vec<_> = tables.iter().map(|table| table.ranks.iter()).collect();
    tables.iter().all(agrees).then_some(AddressTable {
        key,
        crowded: tables.iter().any(|table| table.crowded),
        hosts: tables.iter().map(|table| table.hosts[0].clone()).collect(),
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

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use parking_lot::Mutex;
    use std::sync::Barrier;

    struct Shared<'a> {
        rank: usize,
        store: &'a Mutex<HashMap<(usize, String), Vec<u8>>>,
        barrier: &'a Barrier,
    }

    impl Launcher for Shared<'_> {
        fn program(&mut self) -> io::Result<Option<u32>> {
            Ok(None)
        }

        fn put(&mut self, key: &str, bytes: &[u8]) -> io::Result<()> {
            self.store.lock().insert((self.rank, key.into()), bytes.into());
            Ok(())
        }

        fn get(&mut self, owner: usize, key: &str) -> io::Result<Vec<u8>> {
            Ok(self.store.lock()[&(owner, key.into())].clone())
        }

        fn barrier(&mut self) -> io::Result<()> {
            self.barrier.wait();
            Ok(())
        }

        fn finalize(&mut self) {}

        fn abort(&mut self, _: i32) {}
    }

    #[test]
    fn all_leaders_get_one_key_that_the_store_never_holds() {
        let (store, barrier, leaders) = (&Mutex::default(), &Barrier::new(3), [0, 2, 5]);
        let keys = std::thread::scope(|scope| {
            let agree = |rank| {
                scope.spawn(move || {
                    agree_on_key(&mut Shared { rank, store, barrier }, rank, &leaders)
                })
            };
            leaders.map(agree).map(|thread| thread.join().unwrap().unwrap())
        });
        assert!(keys.iter().all(|key| *key == keys[0]));
        assert!(
            store.lock().values().all(|value| value.windows(32).all(|bytes| bytes != keys[0].0))
        );
    }
}
