//! The bare machine: what it is, how fast its cores talk, and a neighbour to share it with.

use std::hint::spin_loop;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use pmrt_c_tests::{Job, Running};

use crate::compare::median;

pub fn describe() -> String {
    let info = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = info.lines().find_map(|line| line.strip_prefix("model name")?.split(": ").nth(1));
    format!("{} CPUs, {}", allowed_cpus().len(), model.unwrap_or(std::env::consts::ARCH))
}

/// A sequential process that computes until it is dropped.
pub fn busy_process() -> Running {
    Job::command("sh").args(["-c", "while :; do :; done"]).spawn()
}

/// Keeps a job to two CPUs, so that jobs of two ranks compete on a host of any size.
pub fn on_two_cpus(job: Job) -> Job {
    job.on_cpus(&two_cpus())
}

/// The same one twice, if there is only one.
pub fn two_cpus() -> [usize; 2] {
    let cpus = allowed_cpus();
    [cpus[0], cpus[1 % cpus.len()]]
}

/// Seconds for a cache line to go from one core to another; `None` with a single CPU.
pub fn cache_line_hop() -> Option<f64> {
    const STOP: u32 = u32::MAX;
    const RALLY: u32 = 200;
    let [first, second, ..] = allowed_cpus()[..] else { return None };
    let ball = AtomicU32::new(0);
    let echo = || {
        pin_thread(second);
        loop {
            match ball.load(Ordering::Acquire) {
                STOP => break,
                served if served % 2 == 1 => ball.store(served + 1, Ordering::Release),
                _ => spin_loop(),
            }
        }
    };
    let serve = || {
        pin_thread(first);
        let (mut count, mut hops, began) = (0, Vec::new(), Instant::now());
        while began.elapsed() < Duration::from_millis(10) {
            let rally = Instant::now();
            for _ in 0..RALLY {
                ball.store(count + 1, Ordering::Release);
                count += 2;
                while ball.load(Ordering::Acquire) != count {
                    spin_loop();
                }
            }
            hops.push(rally.elapsed().as_secs_f64() / f64::from(2 * RALLY));
        }
        ball.store(STOP, Ordering::Release);
        median(hops)
    };
    thread::scope(|scope| {
        scope.spawn(echo);
        scope.spawn(serve).join().ok()?
    })
}

fn allowed_cpus() -> Vec<usize> {
    // SAFETY: a zeroed cpu_set_t is the empty set, and every call stays within its size.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        libc::sched_getaffinity(0, size_of_val(&set), &mut set);
        (0..libc::CPU_SETSIZE as usize).filter(|&cpu| libc::CPU_ISSET(cpu, &set)).collect()
    }
}

fn pin_thread(cpu: usize) {
    // SAFETY: as in `allowed_cpus`, which `cpu` comes from.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        libc::CPU_SET(cpu, &mut set);
        libc::sched_setaffinity(0, size_of_val(&set), &set);
    }
}
