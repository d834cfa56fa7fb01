//! The keeper: it starts the ranks, reports how they end, and lets no descendant outlive the job.
//!
//! It is a subreaper, so every orphan becomes its child, and it exits only when it has no child left. It blocks all
//! signals and leaves pmrun's process group, so that what kills or stops pmrun does not reach it.

use std::collections::HashMap;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::prctl;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, kill, killpg, sigaction};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{Pid, setpgid};

use super::link::{Link, Order};
use super::spawn::Spawner;
use super::{Assignment, Event, Launch, Obstacle, Outlet, streams};
use crate::process::{self, Stat};

pub fn run(assignment: &Assignment, link: Link, descriptor_limit: libc::rlimit) -> ! {
    let mut keeper = Keeper { link, ranks: HashMap::new() };
    let served = keeper.serve(assignment, Spawner::new(assignment, descriptor_limit));
    keeper.kill_all();
    // SAFETY: _exit is always sound. What pmrun would do at its exit is not ours to do.
    unsafe { libc::_exit(served.map_or(1, |()| 0)) }
}

struct Keeper {
    link: Link,
    /// The ranks not yet reaped, whose pids therefore cannot have been reused.
    ranks: HashMap<Pid, usize>,
}

impl Keeper {
    /// Returns when no child is left, a rank cannot be started, or pmrun has hung up.
    fn serve(&mut self, assignment: &Assignment, mut spawner: Spawner) -> nix::Result<()> {
        if assignment.launches.is_empty() {
            return Ok(());
        }
        let deaths = take_office()?;
        let mut launches = assignment.launches.iter();
        loop {
            if let Some(launch) = launches.next()
                && !self.start(launch, assignment.outlet, &mut spawner)?
            {
                return Ok(());
            }
            let all_started = launches.len() == 0;
            if all_started {
                let mut watched = [self.link.as_fd(), deaths.as_fd()]
                    .map(|fd| PollFd::new(fd, PollFlags::POLLIN));
                poll(&mut watched, PollTimeout::NONE)
                    .or_else(|e| if e == Errno::EINTR { Ok(0) } else { Err(e) })?;
            }
            match self.link.receive_order() {
                Some(Order::HungUp) => return Ok(()),
                Some(Order::Signal(signal)) => drop(self.signal_children(signal)),
                None => {}
            }
            let childless = deaths.read_signal()?.is_some() && !self.reap()?;
            if all_started && childless {
                return Ok(());
            }
        }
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
        let event = match connected
            .and_then(|(streams, ends)| Ok((spawner.spawn(launch, &ends)?, streams)))
        {
            Ok((pid, streams)) => {
                self.ranks.insert(pid, rank);
                Event::Started { rank, pid, streams }
            }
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

    /// Signals each child with its process group, once, and returns the children that could be signalled.
    fn signal_children(&self, signal: Signal) -> Vec<Pid> {
        let mut children = children();
        for &rank in self.ranks.keys() {
            children.entry(rank).or_insert(rank);
        }
        for (&child, group) in &children {
            let reached_with_leader = children.get(group) == Some(group);
            if child == *group {
                let _ = killpg(child, signal);
            } else if !reached_with_leader {
                let _ = kill(child, signal);
            }
        }
        children.into_keys().filter(|&child| kill(child, None).is_ok()).collect()
    }

    /// Each generation that dies leaves the next to us. Only a process of another user can survive this.
    fn kill_all(&mut self) {
        while let Ok(reaped) = wait(-1, libc::WNOHANG) {
            if let Some((pid, _)) = reaped {
                self.ranks.remove(&pid);
                continue;
            }
            let killed = self.signal_children(Signal::SIGKILL);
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
    prctl::set_child_subreaper(true)?;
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

/// Our children, each with its process group.
fn children() -> HashMap<Pid, Pid> {
    let child = |pid: u32| {
        let stat = Stat::of(pid).filter(|stat| stat.parent == std::process::id())?;
        Some((Pid::from_raw(pid as i32), Pid::from_raw(stat.group as i32)))
    };
    process::all().into_iter().filter_map(child).collect()
}
