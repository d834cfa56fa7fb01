//! `queues` and `why`, for ranks that are stopped and so can answer no inquiry.

use std::collections::BTreeMap;

use pmrt_debugger::Ranks;
use pmrt_debugger::fold::fold;
use pmrt_debugger::mi::console;
use pmrt_debugger::stack::Stack;
use pmrt_job::debug::Queues;
use pmrt_job::wait_report::{Need, Wait, WaitReport};
use pmrt_sched::verdict::Standing;

use super::session::Session;
use crate::protocol::{Reply, Request};
use pmrt_watch::report::Report;
use pmrt_watch::wording::{self, Peers, Wording};

/// The library describes its queues on a call from gdb. The function says why it has this type.
const CALL: &str = r#"with language c -- printf "%s\n", (((double (*)(void)) pmrt_debug_queues)(), *(const char **) &pmrt_debug_answer)"#;

impl Session {
    pub fn queues(&mut self, ranks: &Ranks) -> String {
        let wording = Wording::default();
        let described = self.read_queues(ranks).into_iter().map(|(rank, queues)| {
            (rank, queues.map_or_else(|why| why, |queues| describe(&queues, &wording)))
        });
        fold(Vec::from_iter(described))
    }

    /// Always of the whole job, since a wait leads out of any focus.
    pub fn why(&mut self) -> String {
        let live = self.live();
        let replies = self.canvass(Request::CollectWaits, |reply| matches!(reply, Reply::Waits(_)));
        let testified = replies.into_iter().flat_map(|reply| match reply {
            Reply::Waits(waits) => waits,
            _ => Vec::new(),
        });
        let mut testified: BTreeMap<_, _> = testified.collect();
        let (stacks, mut queues) = (self.stacks(&live), self.read_queues(&live));

        let (wording, mut standings, mut entries) = (Wording::default(), Vec::new(), Vec::new());
        for rank in 0..self.job.size {
            let Some(stack) = stacks.get(&rank) else {
                standings.push(Standing::Ended);
                entries.push((rank, self.inferiors[rank].end.iter().cloned().collect()));
                continue;
            };
            let queues = queues.remove(&rank).and_then(Result::ok).unwrap_or_default();
            let is_unstarted = self.unstarted.contains(&rank);
            let waits = testified.remove(&rank).or_else(|| {
                Some(vec![inferred_wait(stack.call().filter(|_| !is_unstarted)?.1, queues)])
            });
            let mut lines: Vec<_> =
                waits.iter().flatten().flat_map(|wait| wording.wait(wait, Peers::ByRank)).collect();
            if lines.is_empty() {
                lines.push("held by the debugger, and waits for nobody".into());
            }
            lines.extend(place(stack));
            entries.push((rank, lines));
            let report = waits.map(|waits| WaitReport { waits, ..WaitReport::default() });
            standings.push(report.map_or(Standing::Busy, Standing::Waiting));
        }
        let mut report = Report::new(&standings, Default::default());
        report.entries = wording::fold(entries);
        let awaited = report.graph.awaited.iter().cloned().enumerate();
        let edges = wording::fold(awaited.filter(|(_, awaited)| !awaited.is_empty()));
        let edge = |(ranks, awaited): &(Vec<usize>, Vec<usize>)| {
            format!(
                "{} for {}",
                wording::ranks_with(ranks, "waits", "wait"),
                wording::ranks(awaited)
            )
        };
        let headline = match edges.len() {
            0 => "no rank waits for a particular other".into(),
            1..=4 => edges.iter().map(edge).collect::<Vec<_>>().join("; "),
            _ => {
                format!("{}; and so on", edges[..3].iter().map(edge).collect::<Vec<_>>().join("; "))
            }
        };
        if standings.contains(&Standing::Busy) {
            // They explain a standstill, and a rank that is merely held may yet set all right.
            report.hints.clear();
        }
        format!("In job {}, {headline}{report}\n", self.id)
    }

    fn read_queues(&mut self, ranks: &Ranks) -> BTreeMap<usize, Result<Queues, String>> {
        // The library may not even be relocated yet.
        let blank = self.unstarted.intersection(ranks).map(|&rank| (rank, Ok(Queues::default())));
        let mut all: BTreeMap<_, _> = blank.collect();
        for (rank, answer) in self.ask(&(ranks - &self.unstarted), &console(CALL)) {
            self.inferiors[rank].stops.clear();
            let queues = match answer.error {
                Some(error) if error.starts_with("No symbol") => Err("does not use pmrt".into()),
                Some(error) => Err(format!("cannot be asked: {error}")),
                None => {
                    answer.text.split_whitespace().find_map(Queues::from_hex).ok_or_else(|| {
                        "cannot be asked just here, in the middle of a change; step on first".into()
                    })
                }
            };
            all.insert(rank, queues);
        }
        all
    }
}

/// For a rank that was stopped in a call before it had gone to sleep there, or was woken since.
fn inferred_wait(call: String, queues: Queues) -> Wait {
    let (mut needs, unmatched) = (queues.pending.0, queues.unexpected.0);
    let name = call.to_lowercase();
    needs.retain(|need| match need {
        _ if name.contains("wait") || name.contains("test") => true,
        Need::Receive { .. } => name.contains("recv"),
        Need::Send(_) => name.contains("send"),
        _ => !name.contains("send") && !name.contains("recv"),
    });
    let omitted = needs.len().saturating_sub(WaitReport::LONGEST_LIST);
    needs.truncate(WaitReport::LONGEST_LIST);
    Wait { call: Some(call), needs, omitted, unmatched, ..Wait::default() }
}

fn place(stack: &Stack) -> Option<String> {
    let home = &stack.frames[stack.home()?];
    Some(format!("{} in {}", home.place(), home.function).trim_start().into())
}

fn describe(queues: &Queues, wording: &Wording) -> String {
    let Queues { is_initialized, pending, unexpected } = queues;
    let mut lines = Vec::new();
    for need in &pending.0 {
        let call = match need {
            Need::Receive { .. } => "pending receive",
            Need::Send(_) => "pending send",
            _ => "pending collective",
        };
        let wait = Wait { call: Some(call.into()), needs: vec![need.clone()], ..Wait::default() };
        lines.extend(wording.wait(&wait, Peers::ByRank));
    }
    lines.extend((pending.1 > 0).then(|| format!("and {} more pending", pending.1)));
    for message in &unexpected.0 {
        lines.push(format!("unexpected message from {}", wording.message(message, Peers::ByRank)));
    }
    lines.extend((unexpected.1 > 0).then(|| format!("and {} more unexpected", unexpected.1)));
    let counted = lines.chunk_by(|one, next| one == next).map(|run| match run.len() {
        1 => format!("{}\n", run[0]),
        times => format!("{}, {times} times\n", run[0]),
    });
    match (is_initialized, lines.is_empty()) {
        (false, _) => "MPI is not initialized".into(),
        (true, true) => "all queues are empty".into(),
        (true, false) => counted.collect(),
    }
}
