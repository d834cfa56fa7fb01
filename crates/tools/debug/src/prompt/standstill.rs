//! Bringing the job to a stop, and saying where its ranks are.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use pmrt_debugger::fold::fold;
use pmrt_debugger::inferior::{Inferior, Stop};
use pmrt_debugger::mi::console;
use pmrt_debugger::stack::{Source, Stack};
use pmrt_debugger::{Ranks, ranks};
use pmrt_job::gate::Oversight;

use super::session::Session;
use super::{complain, say};
use crate::protocol::Request;
use pmrt_watch::wording::printable;

/// How long ranks that sleep in the runtime get to say what for.
const TESTIFYING: Duration = Duration::from_millis(25);
/// After this a thread is told again, since it may have been born since.
const REMINDER: Duration = Duration::from_millis(200);
/// A thread in an uninterruptible call of the kernel cannot be stopped.
const PATIENCE: Duration = Duration::from_secs(20);

impl Session {
    /// Stops every thread of every rank. The job is then at the checking stage.
    pub fn halt(&mut self) {
        self.stop_ranks(&self.live());
        self.send(Request::Oversee(Oversight::Checking));
    }

    pub fn stop_ranks(&mut self, ranks: &Ranks) {
        let running =
            |session: &Session| session.those(ranks.clone(), |one| !one.running.is_empty());
        let is_awake = |one: &Inferior| one.stops.is_empty();
        if !self.those(running(self), is_awake).is_empty() {
            self.send(Request::Inquire);
            self.listen_until(Instant::now() + TESTIFYING, |_| false);
        }
        let deadline = Instant::now() + PATIENCE;
        while !running(self).is_empty() && !self.is_ending {
            if Instant::now() >= deadline {
                return complain(format!("{} cannot be stopped now", ranks::name(&running(self))));
            }
            self.ask(&running(self), "-exec-interrupt --all");
            self.listen_until(Instant::now() + REMINDER, |session| running(session).is_empty());
            // gdb tells of no stop when a step fails half way.
            self.ask(&running(self), "-thread-info");
        }
    }

    pub fn listen_until(&mut self, deadline: Instant, is_done: impl Fn(&Session) -> bool) {
        while !is_done(self) && Instant::now() < deadline {
            self.listen(deadline - Instant::now());
        }
    }

    /// Says why and where `ranks` have stopped, and selects in each the frame that the user means.
    pub fn report(&mut self, ranks: &Ranks) {
        let live = self.those(ranks.clone(), |inferior| inferior.is_live());
        self.select_threads(&live);
        let stacks = self.stacks(&live);
        let homes = stacks.iter().filter_map(|(&rank, stack)| Some((rank, stack.home()?)));
        self.ask_each(
            homes.map(|(rank, level)| (rank, console(&format!("frame {level}")))).collect(),
        );
        let mut displays = self.ask(&live, &console("display"));
        self.pass_on_remarks();

        let mut accounts = BTreeMap::new();
        for (rank, stack) in stacks {
            let stops = std::mem::take(&mut self.inferiors[rank].stops);
            if self.inferiors[rank].thread != Some(1) || stack.has_begun() {
                self.unstarted.remove(&rank);
            }
            let account = match self.unstarted.contains(&rank) {
                true => {
                    stops
                        .iter()
                        .filter_map(Stop::describe)
                        .map(|why| why + "\n")
                        .collect::<String>()
                        + "Held before main\n"
                }
                // As Python is.
                false if self.job.is_at_start && !self.inferiors[rank].has_run => {
                    "Held while it loads MPI\n".into()
                }
                false => account(&stops, &stack),
            };
            accounts.insert(rank, account + &displays.remove(&rank).unwrap_or_default().text);
        }
        say(&fold(accounts));
        self.mourn();
    }

    /// Says once how ranks have ended.
    pub fn mourn(&mut self) {
        let ends = self.inferiors.iter().enumerate().filter_map(|(rank, inferior)| {
            Some((rank, inferior.end.clone()?)).filter(|_| self.mourned.insert(rank))
        });
        say(&fold(Vec::from_iter(ends)));
    }

    /// In each rank, the thread that has stopped by itself, or else the one that was selected before.
    pub fn select_threads(&mut self, ranks: &Ranks) {
        let choose = |&rank: &usize| {
            let inferior = &mut self.inferiors[rank];
            inferior.stops.sort_by_key(|stop| (stop.signal().is_none(), stop.is_arrival()));
            let own = inferior.stops.first().map(|stop| stop.thread);
            inferior.thread = own.or(inferior.thread).or(inferior.threads.first().copied());
            Some((rank, format!("-thread-select {}", inferior.thread?)))
        };
        let choices = ranks.iter().filter_map(choose).collect();
        self.ask_each(choices);
    }
}

fn account(stops: &[Stop], stack: &Stack) -> String {
    let home = stack.home().map(|level| &stack.frames[level]);
    let innermost = stack.visible().pop().map(|(_, frame)| frame);
    let place = match (innermost, home) {
        (Some(inner), Some(home)) if inner != *home => {
            format!("{}, called from {}", inner.function, home.describe())
        }
        (Some(inner), _) => inner.describe(),
        (None, _) => "an unknown place".into(),
    };
    let text = match stops.first().and_then(Stop::describe) {
        Some(why) if why.contains("reakpoint") && !stops[0].reason().is_empty() => {
            format!("{why}, {place}\n")
        }
        Some(why) if stops[0].signal().is_some() || stops[0].reason() == "breakpoint-hit" => {
            format!("{why}, in {place}\n")
        }
        Some(why) => format!("{why}\n{place}\n"),
        None if stops.is_empty() => format!("Stopped in {place}\n"),
        None => format!("{place}\n"),
    };
    text + &home.and_then(|home| source_line(home.source.as_ref()?)).unwrap_or_default()
}

fn source_line(Source { path, line, .. }: &Source) -> Option<String> {
    // The name came from a rank's binary, and opening a pipe would block.
    let bytes =
        std::fs::read(Some(path).filter(|path| std::path::Path::new(path).is_file())?).ok()?;
    let text =
        bytes.split(|&byte| byte == b'\n').nth(usize::try_from(*line).ok()?.checked_sub(1)?)?;
    let text = String::from_utf8_lossy(text).replace('\t', "    ");
    Some(format!("{line}\t{}\n", printable(text.trim_end())))
}
