//! The processes behind this host's ranks.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use object::{Object, ObjectSymbol, ReadCache};
use pmrt_job::JobBlock;
use pmrt_job::block::RANK_VARIABLE;

use pmrt_system::process::{self, Stat, State};

/// How the names of the runtime's functions start.
const INTERFACES: [&str; 5] = ["MPI_", "PMPI_", "mpi_", "pm_", "sms_"];

pub struct Processes {
    keeper: u32,
    /// The keeper's children, as far as they have been seen.
    launched: BTreeMap<usize, u32>,
    /// The ranks that a tracer held at the last look, and the CPU time that they had used.
    traced: BTreeMap<usize, Option<Duration>>,
}

impl Processes {
    pub fn new(keeper: u32) -> Processes {
        Processes { keeper, launched: BTreeMap::new(), traced: BTreeMap::new() }
    }

    /// Looks for the ranks that have been started since the last time.
    pub fn update(&mut self, block: &JobBlock) {
        let is_known =
            |&rank: &usize| self.launched.contains_key(&rank) || block.rank(rank).pid().is_some();
        if block.local_ranks().iter().all(is_known) {
            return;
        }
        for pid in self.children() {
            let rank = process::variable(pid, RANK_VARIABLE).and_then(|rank| rank.parse().ok());
            rank.into_iter().for_each(|rank| _ = self.launched.entry(rank).or_insert(pid));
        }
    }

    /// Empties the pipe that is a rank's standard input, if any has one.
    pub fn take_unread_input(&self) -> Vec<u8> {
        const MOST: u64 = 1 << 20;
        let unread = |pid: u32| {
            let path = format!("/proc/{pid}/fd/0");
            fs::metadata(&path).ok().filter(|input| input.file_type().is_fifo())?;
            let pipe = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()?;
            let mut bytes = Vec::new();
            // It ends with an error while the pipe has a writer.
            let _ = pipe.take(MOST).read_to_end(&mut bytes);
            Some(bytes).filter(|bytes| !bytes.is_empty())
        };
        self.children().into_iter().find_map(unread).unwrap_or_default()
    }

    fn children(&self) -> Vec<u32> {
        let is_child = |&pid: &u32| Stat::of(pid).is_some_and(|stat| stat.parent == self.keeper);
        process::all().into_iter().filter(is_child).collect()
    }

    /// The process that has joined as `rank`, or else the one that was started for it, if it lives.
    pub fn of(&self, rank: usize, block: &JobBlock) -> Option<u32> {
        let pid = block.rank(rank).pid().or(self.launched.get(&rank).copied());
        pid.filter(|&pid| self.is_ours(pid))
    }

    /// A rank can write any number into its cell.
    pub fn is_ours(&self, pid: u32) -> bool {
        let mut line = std::iter::successors(Stat::of(pid), |stat| Stat::of(stat.parent));
        line.clone().next().is_some_and(|own| own.state != State::Ended)
            && line.any(|stat| stat.parent == self.keeper)
    }

    /// Whether a tracer has kept a rank stopped since this was last asked.
    pub fn is_any_held(&mut self, block: &JobBlock) -> bool {
        self.update(block);
        let traced = |&rank: &usize| {
            let pid = block.rank(rank).pid().or(self.launched.get(&rank).copied())?;
            (Stat::of(pid)?.state == State::Traced && !is_held_by_scheduler(pid))
                .then(|| (rank, pmrt_base::process::cpu_time(pid)))
        };
        let traced = block.local_ranks().iter().filter_map(traced).collect();
        let before = std::mem::replace(&mut self.traced, traced);
        self.traced.iter().any(|(rank, used)| before.get(rank) == Some(used))
    }
}

fn is_held_by_scheduler(thread: u32) -> bool {
    let name =
        process::tracer(thread).and_then(|it| fs::read_to_string(format!("/proc/{it}/comm")).ok());
    name.is_some_and(|name| name.trim_end() == pmrt_daemon::TRACER_NAME)
}

/// The daemon lets go of a job's threads when it sees that the job has a debugger.
pub fn await_release_by_scheduler(pid: u32) {
    for _ in 0..100 {
        if !process::threads(pid).into_iter().any(is_held_by_scheduler) {
            return;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Whether a program that is to start held needs the keeper for that.
///
/// The library halts a process that loads it, which finds the right one behind any wrapper. That leaves
/// programs that do not use it. Of these, scripts and stripped programs with arguments (`env`, `sh`,
/// `python3`) are taken for wrappers.
pub fn must_be_held_at_exec(program: &Path, has_arguments: bool, keeps_its_mpi: bool) -> bool {
    let judge = || {
        let file = ReadCache::new(File::open(program).ok()?);
        let image = object::File::parse(&file).ok()?;
        let is_ours = |name: &str| INTERFACES.iter().any(|start| name.starts_with(start));
        let uses_mpi = image.dynamic_symbols().any(|symbol| symbol.name().is_ok_and(is_ours));
        let has_main = || image.symbols().any(|symbol| symbol.name() == Ok("main"));
        Some(if uses_mpi { keeps_its_mpi } else { !has_arguments || has_main() })
    };
    judge().unwrap_or(false)
}
