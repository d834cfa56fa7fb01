//! Setting ranks going, and seeing each to the end of its step.
//!
//! gdb steps the innermost frame, and the user means the innermost of the program's own. So a rank that
//! stands in the runtime or in the C library first returns from there.

use std::collections::BTreeMap;

use pmrt_base::process::OWN_THREADS;
use pmrt_debugger::Ranks;
use pmrt_debugger::fold::fold;
use pmrt_debugger::inferior::{Answer, Stop};
use pmrt_debugger::mi::{console, quote};
use pmrt_debugger::stack::{Source, Stack};

use super::say;
use super::session::Session;

/// Whether the signal under way is a page fault of SMS.
const IS_SHARED_PAGE: &str = "\
(unsigned long) $_siginfo._sifields._sigfault.si_addr - ((unsigned long *) &pmrt_sms_range)[0] < \
((unsigned long *) &pmrt_sms_range)[1] - ((unsigned long *) &pmrt_sms_range)[0]";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    Continue,
    Next,
    Step,
    Finish,
    /// A command of gdb's has set the ranks going.
    Other,
}

/// What a rank that steps is doing.
#[derive(Clone, PartialEq, Eq)]
pub enum Leg {
    Plain,
    ToMain,
    /// It returns to the program's own code, which had made the call from this line.
    Returning(Option<Source>),
}

/// The ranks that are on their way.
pub type Legs = BTreeMap<usize, Leg>;

impl Session {
    /// Ranks that cannot go say why, and are left out.
    pub fn set_off(&mut self, goal: Goal, ranks: &Ranks) -> Legs {
        let unstarted: Ranks = self.unstarted.intersection(ranks).copied().collect();
        let mut legs: Legs = ranks.iter().map(|&rank| (rank, Leg::Plain)).collect();
        let answers = match goal {
            Goal::Continue => self.ask(ranks, "-exec-continue --all"),
            Goal::Other => BTreeMap::new(),
            Goal::Next | Goal::Step | Goal::Finish => {
                let mut answers = self.go_to_main(&unstarted);
                legs.extend(unstarted.iter().map(|&rank| (rank, Leg::ToMain)));
                let stacks = self.stacks(&(ranks - &unstarted));
                answers.extend(self.take_steps(goal, &stacks, &mut legs));
                answers
            }
        };
        let errors = answers.into_iter().filter_map(|(rank, answer)| Some((rank, answer.error?)));
        let errors: Vec<_> = errors.inspect(|(rank, _)| _ = legs.remove(rank)).collect();
        say(&fold(errors));
        if goal != Goal::Continue {
            self.start_threads(&legs.keys().copied().collect(), |_| true);
        }
        legs
    }

    /// Lets the runtime's own threads serve the ranks that run, with acknowledgements and pages.
    pub fn start_own_threads(&mut self, ranks: &Ranks) {
        self.start_threads(ranks, |name| name.starts_with(OWN_THREADS));
    }

    /// Looks into the ranks that have stopped. Those that are only at a stage of their step go on, and
    /// the others are taken out of `legs` and returned.
    pub fn see_to_stops(&mut self, goal: Goal, legs: &mut Legs) -> Ranks {
        let stopped = |session: &Session, ranks| session.those(ranks, |one| !one.stops.is_empty());
        let ranks = stopped(self, legs.keys().copied().collect::<Ranks>());
        if ranks.is_empty() {
            return ranks;
        }
        // By the end of this, a breakpoint's commands have run, and may have continued.
        self.ask(&ranks, "-thread-info");
        let faulted = self.excuse_page_faults(&ranks);
        self.ask(&faulted, "-exec-continue");
        let mut arrived = stopped(self, ranks);
        if matches!(goal, Goal::Next | Goal::Step) {
            let stepped = self.those(arrived.clone(), |one| one.stops.iter().all(Stop::is_arrival));
            self.select_threads(&stepped);
            let mut stacks = self.stacks(&stepped);
            stacks.retain(|rank, stack| match (&legs[rank], stack.home()) {
                (Leg::Returning(from), Some(0)) => stack.frames[0].source == *from,
                (_, home) => home.is_some_and(|level| level > 0),
            });
            for rank in &stepped {
                // What the runtime has returned is of no interest.
                self.inferiors[*rank]
                    .stops
                    .iter_mut()
                    .for_each(|stop| *stop = Stop::arrival(stop.thread));
            }
            let answers = self.take_steps(goal, &stacks, legs);
            arrived.retain(|rank| answers.get(rank).is_none_or(|answer| answer.error.is_some()));
        }
        for rank in &arrived {
            if legs.remove(rank) == Some(Leg::ToMain) {
                let temporary = self.inferiors[*rank].stops.iter_mut();
                let temporary = temporary.filter(|stop| stop.fields.text_of("disp") == Some("del"));
                temporary.for_each(|stop| *stop = Stop::arrival(stop.thread));
            }
        }
        self.order_threads(&arrived, "-exec-interrupt", |name, runs| {
            runs && !name.starts_with(OWN_THREADS)
        });
        arrived
    }

    fn take_steps(
        &mut self,
        goal: Goal,
        stacks: &BTreeMap<usize, Stack>,
        legs: &mut Legs,
    ) -> BTreeMap<usize, Answer> {
        let (mut selections, mut steps) = (BTreeMap::new(), BTreeMap::new());
        for (&rank, stack) in stacks {
            let home = stack.home().filter(|&level| level > 0);
            let callee = match goal {
                Goal::Finish => stack.call().map(|(level, _)| level),
                _ => home.map(|level| level - 1),
            };
            selections.extend(callee.map(|level| (rank, format!("-stack-select-frame {level}"))));
            let step = match goal {
                Goal::Next if callee.is_none() => "-exec-next",
                Goal::Step if callee.is_none() => "-exec-step",
                _ => "-exec-finish",
            };
            steps.insert(rank, step.to_owned());
            let from = home.map(|level| Leg::Returning(stack.frames[level].source.clone()));
            legs.insert(rank, from.unwrap_or(Leg::Plain));
        }
        self.ask_each(selections);
        self.ask_each(steps)
    }

    fn go_to_main(&mut self, ranks: &Ranks) -> BTreeMap<usize, Answer> {
        // A Fortran program's `main` is the compiler's.
        let mut answers = self.ask(ranks, "-break-insert -t MAIN__");
        let others =
            answers.iter().filter(|(_, answer)| answer.error.is_some()).map(|(&rank, _)| rank);
        answers.extend(self.ask(&others.collect(), "-break-insert -t main"));
        let ready =
            answers.iter().filter(|(_, answer)| answer.error.is_none()).map(|(&rank, _)| rank);
        answers.extend(self.ask(&ready.collect(), "-exec-continue --all"));
        answers
    }

    /// Forgets the stops for page faults that `hidden.py` has not spared us, and returns their ranks. One
    /// may meet the attach, gdb may lack Python, or the program may have survived a real fault.
    pub fn excuse_page_faults(&mut self, ranks: &Ranks) -> Ranks {
        let is_fault = |stop: &Stop| stop.signal() == Some("SIGSEGV");
        let faulted = self.those(ranks.clone(), |one| one.stops.iter().any(is_fault));
        self.select_threads(&faulted);
        let test = format!("-data-evaluate-expression --language c {}", quote(IS_SHARED_PAGE));
        let mut answers = self.ask(&faulted, &test);
        answers.retain(|_, answer| answer.fields.text_of("value") == Some("1"));
        let shared: Ranks = answers.into_keys().collect();
        self.ask(&shared, &console("python handle(SILENT)"));
        shared.iter().for_each(|&rank| {
            let inferior = &mut self.inferiors[rank];
            inferior.stops.retain(|stop| Some(stop.thread) != inferior.thread);
        });
        shared
    }

    /// Those that stand, apart from any that has stopped by itself.
    fn start_threads(&mut self, ranks: &Ranks, is_meant: impl Fn(&str) -> bool) {
        self.order_threads(ranks, "-exec-continue", |name, runs| !runs && is_meant(name));
    }

    /// `is_meant` gets a thread's name, and whether it runs.
    fn order_threads(
        &mut self,
        ranks: &Ranks,
        command: &str,
        is_meant: impl Fn(&str, bool) -> bool,
    ) {
        let threaded = self.those(ranks.clone(), |inferior| inferior.threads.len() > 1);
        let mut chosen: BTreeMap<usize, Vec<u64>> = BTreeMap::new();
        for (rank, answer) in self.ask(&threaded, "-thread-info") {
            let stops = &self.inferiors[rank].stops;
            let threads = answer.fields.get("threads").items().filter_map(|thread| {
                let (id, name) = (thread.number_of("id")?, thread.text_of("name").unwrap_or(""));
                let runs = thread.text_of("state") == Some("running");
                let name = if id == 1 { "" } else { name };
                (is_meant(name, runs) && stops.iter().all(|stop| stop.thread != id)).then_some(id)
            });
            chosen.insert(rank, threads.collect());
        }
        while chosen.values().any(|threads| !threads.is_empty()) {
            let next = |(&rank, threads): (&usize, &mut Vec<u64>)| {
                Some((rank, format!("{command} --thread {}", threads.pop()?)))
            };
            let commands = chosen.iter_mut().filter_map(next).collect();
            self.ask_each(commands);
        }
    }
}
