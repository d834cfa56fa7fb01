//! The ranks of two jobs share a communicator. The test starts itself once for each rank.

use pmrt_collective::Link;
use pmrt_datatype::Buffer;
use pmrt_job::memory::Segment;
use pmrt_job::{JobBlock, JobSpec};
use pmrt_mpi::collective::allgather_values;
use pmrt_mpi::comm::Reservation;
use pmrt_mpi::{Comm, construct, runtime, task};
use std::os::fd::{AsFd, AsRawFd};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

const SIZES: [usize; 2] = [2, 3];
/// Which job this is, the locator of the other, and the descriptor of their common memory.
const ROLE: &str = "TWO_JOBS_ROLE";

struct Rank(Child);

impl Drop for Rank {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn two_jobs_share_a_communicator() {
    if let Ok(role) = env::var(ROLE) {
        return be_a_rank(&role);
    }
    let blocks = SIZES.map(|size| JobBlock::create(JobSpec { size, cpus: 1 }).unwrap());
    let memory = Segment::create(c"two-jobs").unwrap();
    let start = |(job, rank): (usize, usize)| {
        let [(_, other), _] = blocks[1 - job].environment(0);
        let mut command = Command::new(env::current_exe().unwrap());
        command.arg("--nocapture").stdout(Stdio::null()).envs(blocks[job].environment(rank));
        Rank(
            command
                .env(ROLE, format!("{job} {other} {}", memory.as_fd().as_raw_fd()))
                .spawn()
                .unwrap(),
        )
    };
    let all = (0..2).flat_map(|job| (0..SIZES[job]).map(move |rank| (job, rank)));
    let (mut ranks, began) = (Vec::from_iter(all.map(start)), Instant::now());
    while !ranks.is_empty() {
        assert!(began.elapsed() < Duration::from_secs(60), "the ranks hang");
        ranks.retain_mut(|rank| {
            rank.0.try_wait().unwrap().inspect(|end| assert!(end.success())).is_none()
        });
        thread::sleep(Duration::from_millis(10));
    }
}

fn bytes(memory: &mut [u8]) -> Buffer {
    // SAFETY: every transfer here is over before its memory is used again.
    unsafe { Buffer::bytes(memory.as_mut_ptr(), memory.len()) }
}

fn be_a_rank(role: &str) {
    let [job, other, fd] = role.split(' ').collect::<Vec<_>>()[..] else { panic!("{role}") };
    let memory = Segment::open_in(std::os::unix::process::parent_id(), fd.parse().unwrap());
    runtime::initialize(false).unwrap();
    let theirs = runtime::connect(JobBlock::locate(other).unwrap(), memory.unwrap()).unwrap();
    let ours = runtime::world().group();
    let both = if job == "0" { ours.union(&theirs) } else { theirs.union(ours) };
    // All have made the same communicators so far, so their next bindings are alike.
    let mine = Reservation::without_board();
    let bindings = vec![mine.binding(); both.size()];
    let comm = Comm::new(both, mine, &bindings);

    let (rank, size) = (comm.rank(), comm.size());
    assert_eq!(allgather_values(&comm, runtime::world().rank()).unwrap(), [0, 1, 0, 1, 2]);
    assert!(!comm.spans_hosts());
    for len in [8, 1 << 20] {
        let (link, left) = (comm.link(), (rank + size - 1) % size);
        let (mut out, mut into) = (vec![rank as u8; len], vec![99; len]);
        let sent = link.send((rank + 1) % size, &bytes(&mut out));
        task::block_on(link.recv(left, &bytes(&mut into))).and(task::block_on(sent)).unwrap();
        assert!(into == vec![left as u8; len]);
    }
    let half = construct::split(&comm, Some(rank % 2), -(rank as i32)).unwrap().unwrap();
    let members = allgather_values(&half, rank).unwrap();
    assert_eq!(members, Vec::from_iter((rank % 2..size).step_by(2).rev()));

    a_dropped_transfer_is_cancelled(&comm);
    runtime::quiesce(&comm).and(runtime::finalize_world()).unwrap();
}

/// Neither the dropped send nor the dropped receive meets the message that comes later.
fn a_dropped_transfer_is_cancelled(comm: &Comm) {
    let (link, last) = (comm.link(), comm.size() - 1);
    let (mut dropped, mut later) = (vec![1; 1 << 20], [comm.rank() as u8 + 2]);
    match comm.rank() {
        0 => drop(link.send(last, &bytes(&mut dropped))),
        rank if rank == last => drop(link.recv(1, &bytes(&mut dropped))),
        _ => {}
    }
    runtime::quiesce(comm).unwrap();
    if comm.rank() < 2 {
        task::block_on(link.send(last, &bytes(&mut later))).unwrap();
    }
    for sender in (0..2).filter(|_| comm.rank() == last) {
        task::block_on(link.recv(sender, &bytes(&mut later))).unwrap();
        assert_eq!((later[0], dropped[0]), (sender as u8 + 2, 1));
    }
}
