//! The keeper: it starts the ranks, reports how they end, and lets no descendant outlive a job that
//! has not succeeded.
//!
//! It is a subreaper, so every orphan becomes its child. It blocks all signals and leaves pmrun's
//! process group, so that what kills or stops pmrun does not reach it.

use std::collections::HashMap;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::prctl;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, kill, killpg, sigaction};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{Pid, setpgid};

use super::link::{Link, Order};
use super::spawn::Spawner;
use super::{Assignment, Event, Launch, Obstacle, Outlet, Tripwire, streams};
use pmrt_system::process::{self, Stat};

/// A shell's background commands ignore SIGINT and SIGQUIT. They get SIGTERM so long after the last
/// rank has ended by one of those.
const AFTER_IGNORED_SIGNAL: Duration = Duration::from_secs(1);

/// The exit status of a keeper that has left descendants alive.
pub const RELEASED_SOME: i32 = 2;

pub fn run(assignment: &Assignment, link: Link) -> ! {
    let mut keeper = Keeper { link, ranks: HashMap::new(), tripwires: Vec::new() };
    let served = keeper.serve(assignment, Spawner::new(assignment));
    let mut status = served.as_ref().map_or(1, |_| 0);
    match served {
        Ok(Leftovers::Release) => {
            keeper.tripwires.clear();
            status = if keeper.reap() == Ok(true) { RELEASED_SOME } else { 0 };
        }
        Ok(Leftovers::Kill) | Err(_) => keeper.kill_all(),
    }
    // SAFETY: _exit is always sound. What pmrun would do at its exit is not ours to do.
    unsafe { libc::_exit(status) }
}

/// Each with its process group.
type Processes = HashMap<u32, u32>;

struct Keeper {
    link: Link,
    /// The ranks not yet reaped, whose pids therefore cannot have been reused.
    ranks: HashMap<Pid, usize>,
    /// One for each rank's process group, for when pmrun and the keeper are killed together.
    tripwires: Vec<Tripwire>,
}

/// What becomes of the descendants that are left when the keeper exits.
enum Leftovers {
    Kill,
    Release,
}

impl Keeper {
    /// Returns when no child is left, or pmrun has no more use for us.
    fn serve(&mut self, assignment: &Assignment, mut spawner: Spawner) -> nix::Result<Leftovers> {
        if assignment.launches.is_empty() {
            return Ok(Leftovers::Release);
        }
        let deaths = take_office()?;
        let mut launches = assignment.launches.iter();
        let (mut ignorable, mut ranks_ended, mut is_childless) = (None, None::<Instant>, false);
        loop {
            if let Some(launch) = launches.next() {
                is_childless = false;
                if !self.start(launch, assignment.outlet, &mut spawner)? {
                    self.give_up([launch].into_iter().chain(&mut launches))?;
                    is_childless = !self.reap()?;
                }
            }
            if launches.len() == 0 {
                if is_childless {
                    return Ok(Leftovers::Release);
                }
                let limit = ranks_ended.map(|at| AFTER_IGNORED_SIGNAL.saturating_sub(at.elapsed()));
                self.wait(&deaths, limit)?;
            }
            match self.link.receive_order() {
                Some(Order::HungUp) => return Ok(Leftovers::Kill),
                Some(Order::Release) => return Ok(Leftovers::Release),
                Some(Order::SignalRanks(signal)) => send(&self.children(), signal),
                Some(Order::SignalAll(signal)) => send(&self.descendants(), signal),
                Some(Order::Terminate(signal)) => {
                    self.terminate(signal)?;
                    self.give_up(&mut launches)?;
                    ignorable =
                        matches!(signal, Signal::SIGINT | Signal::SIGQUIT).then_some(signal);
                }
                None => {}
            }
            if deaths.read_signal()?.is_some() {
                is_childless = !self.reap()?;
            }
            ranks_ended = ranks_ended.or_else(|| self.ranks.is_empty().then(Instant::now));
            ranks_ended.take_if(|_| ignorable.is_none());
            if ranks_ended.take_if(|at| at.elapsed() >= AFTER_IGNORED_SIGNAL).is_some()
                && let Some(signal) = ignorable.take()
            {
                let deaf = self
                    .descendants()
                    .into_iter()
                    .filter(|&(pid, _)| process::ignores(pid, signal));
                deaf.for_each(|(pid, _)| process::signal(pid, Signal::SIGTERM));
            }
        }
    }

    fn wait(&self, deaths: &SignalFd, limit: Option<Duration>) -> nix::Result<()> {
        let limit = limit.and_then(|limit| PollTimeout::try_from(limit).ok());
        let mut watched =
            [self.link.as_fd(), deaths.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        match poll(&mut watched, limit.unwrap_or(PollTimeout::NONE)) {
            Ok(_) | Err(Errno::EINTR) => Ok(()),
            Err(error) => Err(error),
        }
    }

    fn terminate(&self, signal: Signal) -> nix::Result<()> {
        let all = self.descendants();
        send(&all, signal);
        // A stopped process would not see it.
        send(&all, Signal::SIGCONT);
        self.link.send_event(&Event::Signalled)
    }

    /// In a job that has failed already, ranks that will never start count as having exited.
    fn give_up<'a>(&self, mut unstarted: impl Iterator<Item = &'a Launch>) -> nix::Result<()> {
        let status = ExitStatus::from_raw(libc::EXIT_FAILURE << 8);
        unstarted.try_for_each(|&Launch { rank, .. }| {
            self.link.send_event(&Event::Exited { rank, status })
        })
    }

    /// False if the rank could not be started.
    fn start(
        &mut self,
        launch: &Launch,
        outlet: Outlet,
        spawner: &mut Spawner,
    ) -> nix::Result<bool> {
        let rank = launch.rank;
        let connected = streams::connect(launch.input, outlet).map_err(Obstacle::Preparing);
        let started = connected.and_then(|(streams, ends)| {
            let pid = spawner.spawn(launch, &ends)?;
            self.ranks.insert(pid, rank);
            // While the rank's ends are open, so that the next rank's get the same low numbers.
            match Tripwire::for_group(pid) {
                Ok(tripwire) => self.tripwires.push(tripwire),
                Err(errno @ (Errno::EMFILE | Errno::ENFILE)) => {
                    return Err(Obstacle::Preparing(errno));
                }
                // The rank has left its group, or a sandbox forbids the calls.
                Err(_) => {}
            }
            Ok((pid, streams))
        });
        let event = match started {
            Ok((pid, streams)) => Event::Started { rank, pid, streams },
            Err(obstacle) => Event::NotStarted { rank, obstacle },
        };
        self.link.send_event(&event)?;
        Ok(matches!(event, Event::Started { .. }))
    }

    /// Reports the ranks that have ended. False if no child is left.
    fn reap(&mut self) -> nix::Result<bool> {
        loop {
            match wait(-1, libc::WNOHANG) {
                Ok(Some((pid, status))) => {
                    if let Some(rank) = self.ranks.remove(&pid) {
                        self.link.send_event(&Event::Exited { rank, status })?;
                    }
                }
                Ok(None) => return Ok(true),
                Err(_) => return Ok(false),
            }
        }
    }

    fn children(&self) -> Processes {
        let table = process::table().into_iter();
        self.with_ranks(table.filter(|(_, stat)| stat.parent == std::process::id()))
    }

    fn descendants(&self) -> Processes {
        self.with_ranks(process::descendants(&process::table(), std::process::id()).into_iter())
    }

    /// `/proc` may hide a rank that runs as another user.
    fn with_ranks(&self, found: impl Iterator<Item = (u32, Stat)>) -> Processes {
        let ranks = self.ranks.keys().map(|pid| (pid.as_raw() as u32, pid.as_raw() as u32));
        ranks.chain(found.map(|(pid, stat)| (pid, stat.group))).collect()
    }

    /// Each generation that dies leaves the next to us. Only a process of another user can survive this.
    fn kill_all(&mut self) {
        while let Ok(reaped) = wait(-1, libc::WNOHANG) {
            if let Some((pid, _)) = reaped {
                self.ranks.remove(&pid);
                continue;
            }
            let children = self.children();
            send(&children, Signal::SIGKILL);
            let pids = children.into_keys().map(|pid| Pid::from_raw(pid as i32));
            let killed: Vec<_> = pids.filter(|&pid| kill(pid, None).is_ok()).collect();
            if killed.is_empty() {
                return;
            }
            for pid in killed {
                let _ = wait(pid.as_raw(), 0);
                self.ranks.remove(&pid);
            }
        }
    }
}

/// Makes this process a keeper, and returns what becomes readable when a child ends.
fn take_office() -> nix::Result<SignalFd> {
    SigSet::all().thread_block()?;
    setpgid(Pid::from_raw(0), Pid::from_raw(0))?;
    match prctl::set_child_subreaper(true) {
        // qemu-user lacks it. An orphan then still ends with its rank's process group.
        Ok(()) | Err(Errno::EINVAL) => {}
        Err(errno) => return Err(errno),
    }
    // A name of its own, so that `killall -9 pmrun` leaves it to clean up.
    prctl::set_name(c"pmrt-keeper")?;
    // SAFETY: no handler is installed. The flag keeps the scheduler's stopping of ranks from waking us.
    unsafe {
        sigaction(
            Signal::SIGCHLD,
            &SigAction::new(SigHandler::SigDfl, SaFlags::SA_NOCLDSTOP, SigSet::empty()),
        )
    }?;
    SignalFd::with_flags(&Signal::SIGCHLD.into(), SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)
}

/// nix's own cannot report a death by a real-time signal.
fn wait(pid: i32, flags: i32) -> nix::Result<Option<(Pid, ExitStatus)>> {
    let mut status = 0;
    // SAFETY: the pointer is to a local.
    let pid = Errno::result(unsafe { libc::waitpid(pid, &mut status, flags) })?;
    Ok((pid != 0).then(|| (Pid::from_raw(pid), ExitStatus::from_raw(status))))
}

/// Signals each process once. A leader is signalled with its group, which no fork escapes.
fn send(processes: &Processes, signal: Signal) {
    for (&pid, &group) in processes {
        if pid == group {
            let _ = killpg(Pid::from_raw(pid as i32), signal);
        } else if processes.get(&group) != Some(&group) {
            process::signal(pid, signal);
        }
    }
}
