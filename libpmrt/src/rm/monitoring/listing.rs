//! Lays jobs, processes and threads out in one block from `malloc`, with the jobs first.

use std::io::{self, ErrorKind};

use libc::{c_char, c_int};
use pmrt_sched_protocol::{Balance, Detail, JobStatus, ProcessDetail, ThreadDetail};

use super::{JM_job, JM_process, JM_thread};

/// A C string, cut at a character's end if it is too long.
pub fn text<const LENGTH: usize>(text: &str) -> [c_char; LENGTH] {
    let end = (0..LENGTH.min(text.len() + 1)).rfind(|&end| text.is_char_boundary(end));
    let bytes = &text.as_bytes()[..end.unwrap_or(0)];
    std::array::from_fn(|index| bytes.get(index).map_or(0, |&byte| byte as c_char))
}

/// Hands out the parts of a block. Without a block it only measures them.
struct Arena {
    block: *mut u8,
    used: usize,
}

impl Arena {
    /// An array with an element for each of `sources`, or null for none.
    fn array<S, T>(&mut self, sources: &[S], mut make: impl FnMut(&mut Arena, &S) -> T) -> *mut T {
        let start = self.used.next_multiple_of(align_of::<T>());
        self.used = start + sources.len() * size_of::<T>();
        let array = self.block.wrapping_add(start).cast::<T>();
        for (index, source) in sources.iter().enumerate() {
            let element = make(self, source);
            if !self.block.is_null() {
                // SAFETY: the block is as long as the same steps have measured.
                unsafe { array.add(index).write(element) };
            }
        }
        if sources.is_empty() { std::ptr::null_mut() } else { array }
    }
}

/// The array of jobs, and its length.
pub fn lay_out(jobs: &[JobStatus], is_detailed: bool) -> io::Result<(*mut JM_job, c_int)> {
    let jobs: Vec<_> = jobs.iter().filter_map(|job| Some((job, job.detail.as_ref()?))).collect();
    let fill = |block| {
        let mut arena = Arena { block, used: 0 };
        arena.array(&jobs, |arena, &(status, detail)| job(arena, status, detail, is_detailed));
        arena.used
    };
    // SAFETY: the call takes no pointer.
    let block = unsafe { libc::malloc(fill(std::ptr::null_mut()).max(1)) };
    if block.is_null() {
        return Err(ErrorKind::OutOfMemory.into());
    }
    fill(block.cast());
    Ok((block.cast(), jobs.len() as c_int))
}

fn job(arena: &mut Arena, status: &JobStatus, detail: &Detail, is_detailed: bool) -> JM_job {
    JM_job {
        id: status.id.0 as c_int,
        master: detail.masters.first().map_or(0, |&pid| pid as c_int),
        state: text(status.state.name()),
        model: text(detail.model.name()),
        policy: text(detail.policy.map_or("", Balance::name)),
        command: text(&status.command),
        requested_cpus: detail.requested as c_int,
        allocated_cpus: detail.allocated as c_int,
        iteration_time: detail.pace().iteration_s.unwrap_or(-1.0),
        mpi_percentage: detail.pace().mpi_percent.unwrap_or(-1.0),
        age: status.age_s,
        num_threads: detail.processes.iter().map(|process| process.threads.len() as c_int).sum(),
        num_processes: detail.processes.len() as c_int,
        processes: arena.array(if is_detailed { &detail.processes } else { &[] }, process),
        reserved: Default::default(),
    }
}

fn process(arena: &mut Arena, process: &ProcessDetail) -> JM_process {
    JM_process {
        pid: process.pid as c_int,
        rank: process.rank.map_or(-1, |rank| rank as c_int),
        requested_cpus: process.requested as c_int,
        allocated_cpus: process.allocated as c_int,
        num_cpus: process.cpus.len() as c_int,
        cpus: arena.array(&Vec::from(process.cpus), |_, &cpu| cpu as c_int),
        iteration_time: process.pace.iteration_s.unwrap_or(-1.0),
        mpi_percentage: process.pace.mpi_percent.unwrap_or(-1.0),
        num_threads: process.threads.len() as c_int,
        threads: arena.array(&process.threads, thread),
        reserved: Default::default(),
    }
}

fn thread(_: &mut Arena, thread: &ThreadDetail) -> JM_thread {
    JM_thread {
        tid: thread.tid as c_int,
        vpid: thread.vpid.map_or(-1, |vpid| vpid as c_int),
        cpu: thread.cpu as c_int,
        state: text(thread.state.name()),
        reserved: Default::default(),
    }
}
