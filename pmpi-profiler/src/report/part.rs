//! One rank's share of the report, as it travels to the rank that writes.
//!
//! It lives only as long as the job, so its form is private.

use std::collections::BTreeMap;

use pmrt_period::{Level, Span};
use pmrt_profile::format::{self, CallSite, Place, Rank, Totals, Traffic};
use pmrt_stacks::own::CallTree;
use serde::{Deserialize, Serialize};

use super::branches::{Branch, Pruner};
use super::waits::Watch;
use crate::function::FUNCTIONS;
use crate::record::{self, Tallies};
use crate::sampler::Samples;

pub struct Part {
    pub figures: Figures,
    pub detail: Detail,
}

/// What has a meaning only once all ranks' paths are joined. Its nodes are those of `branches`.
#[derive(Deserialize, Serialize)]
pub struct Detail {
    pub branches: Vec<Branch>,
    pub nests: Vec<Vec<Level>>,
    /// In seconds.
    pub tick: f64,
    pub watch: Watch,
}

#[derive(Deserialize, Serialize)]
pub struct Figures {
    pub rank: Rank,
    /// A place in native code holds only an object and an address.
    pub sites: Vec<CallSite>,
    pub traffic: Vec<Traffic>,
    pub sizes: Vec<u64>,
    pub events: Vec<Event>,
}

/// A traced call. Its site is one of the part's, and its thread a number from 0.
#[derive(Deserialize, Serialize)]
pub struct Event {
    pub site: usize,
    pub thread: usize,
    pub start_seconds: f64,
    pub seconds: f64,
    pub bytes: u64,
    pub receiver: Option<u32>,
}

impl Part {
    /// `tick` is in seconds.
    pub fn new(
        rank: usize,
        figures: record::Figures,
        (tree, tallies): (&CallTree, &Tallies),
        samples: Option<Samples>,
        tick: f64,
    ) -> Part {
        let pruner = Pruner::new();
        let (mut sites, mut numbers) = (Vec::new(), Vec::new());
        let mut calls = BTreeMap::<_, Totals>::new();
        for (&(function, frame), tally) in tree.sites().iter().zip(&tallies.sites) {
            numbers.push(sites.len());
            if tally.count > 0 {
                let (call, totals) = (FUNCTIONS[function as usize].title(), tally.totals(tick));
                let place = frame.map(|frame| pruner.place(tree, frame)).unwrap_or_default();
                *calls.entry(call).or_default() += totals;
                sites.push(CallSite { call: call.into(), place, totals });
            }
        }
        let periods = figures.detector.finish();
        let timed = |found: &pmrt_period::Loop| {
            timed_loop(found, sites[numbers[found.site as usize]].place.clone(), tick)
        };
        let loops: Vec<_> = periods.loops.iter().map(timed).collect();
        let (main, clocks) = (loops.first(), figures.clocks);
        let overall = clocks.in_calls as f64 / clocks.elapsed.max(1) as f64;
        let traffic = (figures.sent.iter().enumerate().filter(|(_, sent)| sent.0 > 0))
            .map(|(to, &(messages, bytes))| Traffic { from: rank, to, messages, bytes });
        let mut threads = BTreeMap::new();
        let events = figures.events.iter().map(|event| {
            let next = threads.len();
            Event {
                site: numbers[event.site as usize],
                thread: *threads.entry(event.thread).or_insert(next),
                start_seconds: event.start as f64 * tick,
                seconds: event.ticks as f64 * tick,
                bytes: event.bytes,
                receiver: event.receiver,
            }
        });
        let nests = figures.nest.nests(&periods, clocks.elapsed);
        let calls_by_path = (tree, &tallies.nodes[..]);
        let detail = pruner.detail(calls_by_path, samples, nests, &figures.glimpses, clocks, tick);
        let figures = Figures {
            rank: Rank {
                rank,
                host: host(),
                seconds: clocks.elapsed as f64 * tick,
                mpi_seconds: clocks.in_calls as f64 * tick,
                period_calls: main.map(|main| main.period_calls),
                iterations: main.map_or(0, |main| main.iterations),
                iteration_seconds: main.map(|main| main.iteration_seconds),
                mpi_fraction: main.map_or(overall, |main| main.mpi_fraction),
                calls: calls.into_iter().map(|(name, totals)| (name.into(), totals)).collect(),
                loops,
                ..Rank::default()
            },
            sites,
            traffic: traffic.collect(),
            sizes: figures.sizes.to_vec(),
            events: events.collect(),
        };
        Part { figures, detail }
    }

    /// The report's types need a form that names its fields.
    pub fn encode(&self) -> Vec<u8> {
        let encoded = postcard::to_allocvec(&self.detail).unwrap_or_default();
        [encoded, serde_json::to_vec(&self.figures).unwrap_or_default()].concat()
    }

    pub fn decode(bytes: &[u8]) -> Option<Part> {
        let (detail, rest) = postcard::take_from_bytes(bytes).ok()?;
        Some(Part { figures: serde_json::from_slice(rest).ok()?, detail })
    }
}

pub fn timed_span(span: &Span, tick: f64) -> format::Span {
    format::Span {
        end_seconds: span.end as f64 * tick,
        iterations: span.iterations,
        iteration_seconds: span.ticks_per_iteration() * tick,
        mpi_fraction: span.share_in_calls(),
    }
}

fn timed_loop(found: &pmrt_period::Loop, place: Place, tick: f64) -> format::Loop {
    let span = |span: &Span| timed_span(span, tick);
    let (whole, recent) = (span(&found.whole()), span(&found.recent()));
    format::Loop {
        period_calls: found.period,
        iterations: found.iterations,
        iteration_seconds: whole.iteration_seconds,
        mpi_fraction: whole.mpi_fraction,
        recent_iteration_seconds: recent.iteration_seconds,
        recent_mpi_fraction: recent.mpi_fraction,
        start_seconds: found.start as f64 * tick,
        place,
        timeline: found.timeline().iter().map(span).collect(),
    }
}

fn host() -> String {
    std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim().to_owned()
}
