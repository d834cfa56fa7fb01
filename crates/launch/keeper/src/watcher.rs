//! Stands in for the keeper where another launcher has started the ranks.
//!
//! It learns when a rank ends, but not how. When its link closes it leaves the ranks alone.

use std::os::fd::{AsFd, FromRawFd, OwnedFd};
use std::process::ExitStatus;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::Pid;

use super::Event;
use super::link::{Link, Order};
use pmrt_system::process::{self, Stat, State};

/// A launcher may drop the job's output once a rank has died, so the monitor's reason gets a lead.
const TIME_TO_EXPLAIN: Duration = Duration::from_millis(200);
/// Between looks, on a kernel without pidfds.
const LOOK_INTERVAL_MS: u16 = 500;

struct Rank {
    number: usize,
    pid: u32,
    pidfd: Option<OwnedFd>,
}

pub fn run(processes: &[(usize, u32)], link: &Link) -> ! {
    let _ = serve(processes, link);
    // SAFETY: _exit is always sound. What the monitor would do at its exit is not ours to do.
    unsafe { libc::_exit(0) }
}

fn serve(processes: &[(usize, u32)], link: &Link) -> nix::Result<()> {
    SigSet::all().thread_block()?;
    nix::sys::prctl::set_name(c"pmrt-keeper")?;
    let mut ranks = Vec::new();
    for &(number, pid) in processes {
        // SAFETY: the call takes no pointer, and a descriptor that it returns is new and ours.
        let pidfd = unsafe {
            let fd = libc::syscall(libc::SYS_pidfd_open, pid, 0) as i32;
            (fd >= 0).then(|| OwnedFd::from_raw_fd(fd))
        };
        ranks.push(Rank { number, pid, pidfd });
        link.send_event(&Event::Adopted { rank: number, pid: Pid::from_raw(pid as i32) })?;
    }
    loop {
        for rank in ranks.extract_if(.., |rank| rank.has_ended()) {
            link.send_event(&Event::Exited { rank: rank.number, status: ExitStatus::default() })?;
        }
        if ranks.is_empty() {
            return Ok(());
        }
        let send = |signal| {
            let living = ranks.iter().filter(|rank| !rank.has_ended());
            living.for_each(|rank| process::signal(rank.pid, signal));
        };
        match link.receive_order() {
            Some(Order::HungUp | Order::Release) => return Ok(()),
            Some(Order::SignalRanks(signal) | Order::SignalAll(signal)) => send(signal),
            Some(Order::Terminate(signal)) => {
                std::thread::sleep(TIME_TO_EXPLAIN);
                send(signal);
                send(Signal::SIGCONT);
                link.send_event(&Event::Signalled)?;
            }
            None => {
                let pidfds = ranks.iter().filter_map(|rank| rank.pidfd.as_ref().map(AsFd::as_fd));
                let mut watched: Vec<_> = pidfds
                    .chain([link.as_fd()])
                    .map(|fd| PollFd::new(fd, PollFlags::POLLIN))
                    .collect();
                let has_all = watched.len() > ranks.len();
                let _ = poll(&mut watched, (!has_all).then_some(LOOK_INTERVAL_MS));
            }
        }
    }
}

impl Rank {
    fn has_ended(&self) -> bool {
        match &self.pidfd {
            Some(pidfd) => {
                poll(&mut [PollFd::new(pidfd.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO)
                    == Ok(1)
            }
            None => Stat::of(self.pid).is_none_or(|stat| stat.state == State::Ended),
        }
    }
}
