//! The application and performance interfaces.
//!
//! A process that has lost its daemon stays connected, as far as the program can tell, and has all
//! that it asked for. Only its next request finds a new daemon, so no thread that was woken for
//! lack of one is parked again behind the program's back.

use std::io::{self, ErrorKind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicU32};

use libc::c_int;
use pmrt_job::JobId;
use pmrt_nanos::Member;
use pmrt_sched_protocol::seat::{MOST_THREADS, ThreadSlot};
use pmrt_sched_protocol::{Kin, Pace, Role};

use super::boundary::invalid;

type Outcome = io::Result<c_int>;

/// The member that has called `ConnectRM`. In a forked child it is not the process's own.
static CONNECTED: AtomicPtr<Member> = AtomicPtr::new(std::ptr::null_mut());
static MASTER: AtomicU32 = AtomicU32::new(0);
/// The figures that have been given since the last report: 1 for the time, 2 for the percentage.
static FIGURES: AtomicU8 = AtomicU8::new(0);

#[inline]
fn connected() -> io::Result<&'static Member> {
    let member = Member::get().filter(|&member| std::ptr::eq(member, CONNECTED.load(Acquire)));
    member.ok_or_else(|| {
        io::Error::new(ErrorKind::NotConnected, "not connected; call ConnectRM first")
    })
}

fn kin() -> Option<Kin> {
    Some(Kin::Master(JobId(MASTER.load(Relaxed))))
}

pub fn connect(master: c_int) -> Outcome {
    let least = if pmrt_nanos::launcher().is_some() { 0 } else { 1 };
    if master < least {
        return Err(invalid(format!("master_jobid = {master} is not a process id")));
    }
    match (connected(), MASTER.load(Relaxed)) {
        (Ok(_), earlier) if earlier != master as u32 => {
            Err(invalid(format!("already connected, with master {earlier}")))
        }
        _ => {
            let member = Member::get_or_make()?;
            MASTER.store(master as u32, Relaxed);
            member.enrol(Role::Program, kin(), None)?;
            CONNECTED.store(std::ptr::from_ref(member).cast_mut(), Release);
            Ok(0)
        }
    }
}

pub fn disconnect() -> Outcome {
    let member = connected()?;
    member.leave();
    CONNECTED.store(std::ptr::null_mut(), Release);
    let seat = member.seat();
    seat.known_threads().iter().for_each(|slot| slot.tid.store(0, Relaxed));
    for word in [&seat.thread_count, &seat.request, &seat.is_self_timed] {
        word.store(0, Relaxed);
    }
    Ok(0)
}

/// `None` without a daemon.
#[inline]
fn allocation(member: &Member, cpus: usize) -> Option<usize> {
    (cpus > 0 && member.is_tied()).then_some(cpus)
}

pub fn current() -> Outcome {
    let member = connected()?;
    let requested = || member.seat().request.load(Relaxed).max(1) as usize;
    Ok(allocation(member, member.seat().use_cpus()).unwrap_or_else(requested) as c_int)
}

pub fn request(cpus: c_int) -> Outcome {
    let member = connected()?;
    if cpus < 1 {
        return Err(invalid(format!("cpus = {cpus} is not a positive number")));
    }
    let cpus = MOST_THREADS.min(cpus as usize) as u32;
    member.seat().request.store(cpus, Relaxed);
    member.seat().thread_count.fetch_max(cpus, Release);
    member.keep_enrolled(Role::Program, kin(), None);
    member.await_cycle(pmrt_nanos::PATIENCE)?;
    current()
}

pub fn new_thread(tid: c_int, vpid: c_int) -> Outcome {
    let member = connected()?;
    let seat = member.seat();
    let slot = usize::try_from(vpid).ok().and_then(|vpid| seat.threads.get(vpid));
    let slot = slot
        .ok_or_else(|| invalid(format!("vpid = {vpid} is not from 0 to {}", MOST_THREADS - 1)))?;
    // SAFETY: signal 0 only asks.
    if unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), tid, 0) } != 0 {
        return Err(invalid(format!("pid = {tid} is not a thread of this process; see gettid")));
    }
    slot.tid.store(tid as u32, Relaxed);
    seat.thread_count.fetch_max(vpid as u32 + 1, Release);
    member.nudge();
    Ok(0)
}

#[inline]
fn slot<'a>(member: &'a Member, name: &str, id: c_int) -> io::Result<&'a ThreadSlot> {
    let seat = member.seat();
    let count = seat.known_threads().len().max(seat.cpus()).max(1);
    let slot =
        usize::try_from(id).ok().filter(|&id| id < count).and_then(|id| seat.threads.get(id));
    slot.ok_or_else(|| {
        invalid(format!("{name} = {id} is not a thread's logical id, from 0 to {}", count - 1))
    })
}

#[inline]
fn lacks_a_cpu(member: &Member, id: c_int) -> bool {
    allocation(member, member.seat().cpus()).is_some_and(|cpus| id as usize >= cpus)
}

#[inline]
pub fn must_release(id: c_int) -> Outcome {
    let member = connected()?;
    slot(member, "id", id)?;
    Ok(lacks_a_cpu(member, id).into())
}

pub fn release(vpid: c_int) -> Outcome {
    let member = connected()?;
    let slot = slot(member, "vpid", vpid)?;
    loop {
        let wakes = member.wakes.load(SeqCst);
        if !lacks_a_cpu(member, vpid) {
            slot.is_released.store(0, Relaxed);
            return Ok(0);
        }
        slot.is_released.store(1, SeqCst);
        while member.wakes.load(SeqCst) == wakes {
            member.wakes.wait(wakes, None);
        }
    }
}

/// A runtime calls it before every parallel region, so mostly there is nothing to do.
pub fn wake_up() -> Outcome {
    let member = connected()?;
    // A thread that is about to park either sees this, or has been marked by then.
    member.wakes.fetch_add(1, SeqCst);
    let mut threads = member.seat().threads.iter().take(member.seat().cpus());
    if threads.any(|slot| slot.is_released.load(SeqCst) != 0) {
        member.wakes.wake_all();
    }
    Ok(0)
}

/// `pace` has one figure. The other one, or the same again, completes a report.
pub fn report(pace: Pace) -> Outcome {
    let member = connected()?;
    if let Some(time) = pace.iteration_s.filter(|time| !(0.0..=f64::from(f32::MAX)).contains(time))
    {
        return Err(invalid(format!("time = {time} is not a number of seconds")));
    }
    if let Some(share) = pace.mpi_percent.filter(|share| !(0.0..=100.0).contains(share)) {
        return Err(invalid(format!("percentage = {share} is not from 0 to 100")));
    }
    member.seat().is_self_timed.store(1, Relaxed);
    member.seat().set_pace(pace);
    let figure = if pace.iteration_s.is_some() { 1 } else { 2 };
    let earlier = FIGURES.swap(figure, Relaxed);
    if earlier != 0 {
        FIGURES.store(if earlier == figure { figure } else { 0 }, Relaxed);
        member.close_report();
    }
    Ok(0)
}
