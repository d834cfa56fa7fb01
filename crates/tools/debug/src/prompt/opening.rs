//! From a connection to the first prompt: a gdb is attached to each rank, and the job is stopped.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use pmrt_debugger::fold::group;
use pmrt_debugger::inferior::{Answer, Inferior};
use pmrt_debugger::mi::console;
use pmrt_debugger::ranks::{self, Ranks};

use super::session::Session;
use super::{complain, say};
use crate::protocol::{Reply, Request};

/// How long ranks that are to start held get to load the library, before the user hears of them...
const LATE: Duration = Duration::from_secs(3);
/// ...and before they are attached to where they are.
const TOO_LATE: Duration = Duration::from_secs(15);
/// How long gdb may take to stop a rank, or to meet a crashed one's signal again.
const PATIENCE: Duration = Duration::from_secs(30);

const SETTINGS: [&str; 10] = [
    "mi-async on",
    "non-stop on",
    "confirm off",
    "width 0",
    "height 0",
    "breakpoint pending off",
    "print thread-events off",
    "print inferior-events off",
    "startup-with-shell off",
    "auto-solib-add off",
];
/// After the attach.
const PREPARATIONS: [&str; 4] = [
    "sharedlibrary",
    "set auto-solib-add on",
    "handle SIGSTOP nostop noprint nopass",
    "handle SIGCONT nostop noprint pass",
];
const HIDDEN_BREAKPOINTS: &str = include_str!("hidden.py");

const NO_PTRACE: &str = "\
allow ptrace: set kernel.yama.ptrace_scope to 0 or 1 with sysctl, or in a container add \
--cap-add=SYS_PTRACE. A program that is set-user-ID or has made itself undumpable needs root";

impl Session {
    pub fn open(&mut self) -> Result<()> {
        let pids = self.start_gdbs()?;
        self.attach(&pids);
        if self.is_ending {
            return self.explain_early_end();
        }
        let troubles = (0..self.job.size).filter(|rank| !self.mourned.contains(rank));
        let troubles =
            group(troubles.filter_map(|rank| Some((rank, self.inferiors[rank].end.clone()?))));
        let troubles = troubles.into_iter().map(|(ranks, why)| {
            self.mourned.extend(&ranks);
            format!("cannot debug {}: {why}", ranks::name(&ranks))
        });
        let (troubles, live) = (Vec::from_iter(troubles), self.live());
        if live.is_empty() && !troubles.is_empty() {
            bail!(troubles.join("\n"));
        }
        troubles.iter().for_each(complain);

        self.excuse_page_faults(&live);
        self.release();
        self.is_interrupted = false;
        self.halt();
        let size = pmrt_watch::wording::count(self.job.size as u64, "rank");
        if self.job.is_at_start {
            self.unstarted = live.clone();
            say(&format!("Started job {} with {size}. 'help' lists the commands.\n", self.id));
        } else {
            say(&format!("Attached to job {} with {size}. 'help' lists the commands.\n", self.id));
        }
        self.check_debug_information(&live);
        self.report(&live);
        Ok(())
    }

    /// Returns the processes of the ranks that have one.
    fn start_gdbs(&mut self) -> Result<BTreeMap<usize, u32>> {
        self.send(Request::Attach {
            search_path: std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into()),
            directory: std::env::current_dir().unwrap_or_default().into(),
        });
        let (mut pids, mut awaited) = (BTreeMap::new(), Ranks::from_iter(0..self.job.size));
        let (began, mut has_warned, mut has_hurried) = (Instant::now(), false, false);
        while !awaited.is_empty() && !self.is_ending {
            self.listen(LATE / 30);
            for reply in std::mem::take(&mut self.replies) {
                match reply {
                    Reply::Refused(why) => bail!("cannot debug job {}: {why}", self.id),
                    Reply::Started { rank, pid } if awaited.remove(&rank) => {
                        _ = pids.insert(rank, pid)
                    }
                    Reply::Unreachable { rank, why } if awaited.remove(&rank) => {
                        self.inferiors[rank].lose(&why);
                    }
                    Reply::Absent(rank) if awaited.remove(&rank) => {
                        self.inferiors[rank].lose("has ended");
                        self.mourned.insert(rank);
                    }
                    _ => {}
                }
            }
            let is_late = self.job.is_at_start && !awaited.is_empty() && began.elapsed() > LATE;
            if is_late && !std::mem::replace(&mut has_warned, true) {
                let who = ranks::name(&awaited);
                complain(format!("waiting for {who} to load MPI; Ctrl-C attaches at once"));
            }
            if self.is_interrupted && has_hurried {
                bail!("no answer has come for {}", ranks::name(&awaited));
            }
            if !has_hurried
                && (std::mem::take(&mut self.is_interrupted) || began.elapsed() > TOO_LATE)
            {
                has_hurried = true;
                self.send(Request::Hurry);
            }
        }
        Ok(pids)
    }

    fn attach(&mut self, pids: &BTreeMap<usize, u32>) {
        let ranks: Ranks = pids.keys().copied().collect();
        let settings = SETTINGS.map(|setting| format!("-gdb-set {setting}"));
        self.send(Request::Say(ranks.iter().copied().collect(), settings.join("\n") + "\n"));
        let programs = pids
            .iter()
            .map(|(&rank, pid)| (rank, format!("-file-exec-and-symbols /proc/{pid}/exe")));
        self.ask_each(programs.collect());
        // gdb reads the C library at the attach. Its separate debug file takes twice as long as all the rest.
        let places = self.ask(&ranks, "-gdb-show debug-file-directory");
        self.ask(&ranks, "-gdb-set debug-file-directory");
        let attach = pids.iter().map(|(&rank, pid)| (rank, format!("-target-attach {pid}")));
        for (rank, answer) in self.ask_each(attach.collect()) {
            match answer.error {
                Some(error) if error.contains("ptrace") => {
                    self.inferiors[rank]
                        .lose(&format!("{}; {NO_PTRACE}", error.trim_end_matches('.')));
                }
                Some(error) => self.inferiors[rank].lose(&error),
                None => {}
            }
        }
        self.await_all(&ranks, |inferior| inferior.has_stopped && inferior.running.is_empty());
        self.ask(&ranks, &console(r"sharedlibrary /libm\.so\|/ld-linux"));
        let restore = |(rank, shown): (usize, Answer)| {
            Some((
                rank,
                format!("-gdb-set debug-file-directory {}", shown.fields.text_of("value")?),
            ))
        };
        self.ask_each(places.into_iter().filter_map(restore).collect());
        for command in PREPARATIONS {
            self.ask(&ranks, &console(command));
        }
        self.ask(&ranks, &console(&format!("python exec({HIDDEN_BREAKPOINTS:?})")));
        self.inferiors.iter_mut().for_each(|inferior| inferior.remarks.clear());
    }

    /// Lets the ranks out of the library's wait. Those that have crashed go on to meet their signal again.
    fn release(&mut self) {
        let replies = self.canvass(Request::Release, |reply| matches!(reply, Reply::Released(_)));
        let crashed = replies.into_iter().flat_map(|reply| match reply {
            Reply::Released(ranks) => ranks,
            _ => Vec::new(),
        });
        let crashed: Ranks = crashed.filter(|&rank| rank < self.job.size).collect();
        self.ask(&crashed, "-exec-continue --all");
        self.await_all(&crashed, |inferior| !inferior.stops.is_empty());
    }

    fn await_all(&mut self, ranks: &Ranks, holds: impl Fn(&Inferior) -> bool) {
        let deadline = Instant::now() + PATIENCE;
        while !self.those(ranks.iter().copied(), |one| one.is_live() && !holds(one)).is_empty()
            && Instant::now() < deadline
        {
            self.listen(PATIENCE / 100);
        }
    }

    fn check_debug_information(&mut self, live: &Ranks) {
        let entries =
            ["main", "MAIN__"].map(|name| self.ask(live, &console(&format!("info line {name}"))));
        let stacks = self.stacks(live).into_iter();
        let lacking = stacks.filter(|(rank, stack)| {
            let has_line = |answers: &BTreeMap<usize, Answer>| {
                answers.get(rank).is_some_and(|answer| answer.text.starts_with("Line "))
            };
            !entries.iter().any(has_line)
                && stack.home().is_none_or(|level| stack.frames[level].source.is_none())
        });
        let lacking: Ranks = lacking.map(|(rank, _)| rank).collect();
        if !lacking.is_empty() {
            complain(format!(
                "the program of {} has no debug information; compile it with -g (and best -O0) \
                 to see lines and variables",
                ranks::name(&lacking)
            ));
        }
    }

    fn explain_early_end(&self) -> Result<()> {
        match self.job.is_at_start {
            true => bail!("the job has ended before its ranks could be held"),
            false => bail!("job {} has ended", self.id),
        }
    }
}
