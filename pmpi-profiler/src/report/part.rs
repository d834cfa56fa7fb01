//! One rank's share of the report, as it travels to the rank that writes.
//!
//! It lives only as long as the job, so its form is private.

use std::collections::BTreeMap;

use pmrt_period::Span;
use pmrt_profile::format::{self, CallSite, Place, Rank, Totals, Traffic};
use serde::{Deserialize, Serialize};

use crate::function::FUNCTIONS;
use crate::objects::{self, Object};
use crate::record::{Figures, Site};

#[derive(Deserialize, Serialize)]
pub struct Part {
    pub rank: Rank,
    /// Their places hold only an object and an address.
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
    pub fn new(rank: usize, figures: Figures, sites: &[Site], tick: f64) -> Part {
        let objects = objects::loaded();
        let (mut used, mut numbers) = (Vec::new(), vec![0; sites.len()]);
        let mut calls = BTreeMap::<_, Totals>::new();
        for (index, site) in sites.iter().enumerate().filter(|(_, site)| site.count > 0) {
            let call = FUNCTIONS[site.function].title().to_owned();
            let totals =
                Totals { count: site.count, seconds: site.ticks as f64 * tick, bytes: site.bytes };
            *calls.entry(call.clone()).or_default() += totals;
            numbers[index] = used.len();
            used.push(CallSite { call, place: place(&objects, site), totals });
        }
        let found = figures.detector.finish().loops;
        let timed = |found: &pmrt_period::Loop| {
            timed_loop(found, place(&objects, &sites[found.site as usize]), tick)
        };
        let loops: Vec<_> = found.iter().map(timed).collect();
        let (main, clocks) = (loops.first(), figures.clocks);
        let overall = clocks.in_calls as f64 / clocks.elapsed.max(1) as f64;
        let traffic = (figures.sent.iter().enumerate().filter(|(_, sent)| sent.0 > 0))
            .map(|(to, &(messages, bytes))| Traffic { from: rank, to, messages, bytes });
        let mut threads = BTreeMap::new();
        let events = figures.events.iter().map(|event| {
            let next = threads.len();
            Event {
                site: numbers[event.site],
                thread: *threads.entry(event.thread).or_insert(next),
                start_seconds: event.start as f64 * tick,
                seconds: event.ticks as f64 * tick,
                bytes: event.bytes,
                receiver: event.receiver,
            }
        });
        Part {
            rank: Rank {
                rank,
                host: host(),
                seconds: clocks.elapsed as f64 * tick,
                mpi_seconds: clocks.in_calls as f64 * tick,
                period_calls: main.map(|main| main.period_calls),
                iterations: main.map_or(0, |main| main.iterations),
                iteration_seconds: main.map(|main| main.iteration_seconds),
                mpi_fraction: main.map_or(overall, |main| main.mpi_fraction),
                unfinished_call: None,
                calls,
                loops,
            },
            sites: used,
            traffic: traffic.collect(),
            sizes: figures.sizes.to_vec(),
            events: events.collect(),
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).unwrap_or_default()
    }

    pub fn decode(bytes: &[u8]) -> Option<Part> {
        serde_json::from_slice(bytes).ok()
    }
}

fn timed_loop(found: &pmrt_period::Loop, place: Place, tick: f64) -> format::Loop {
    let span = |span: &Span| format::Span {
        end_seconds: span.end as f64 * tick,
        iterations: span.iterations,
        iteration_seconds: span.ticks_per_iteration() * tick,
        mpi_fraction: span.share_in_calls(),
    };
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

fn place(objects: &[Object], site: &Site) -> Place {
    // A return address may lie on the next line, and one less is inside the call.
    let address = site.address.wrapping_sub(1);
    let Some(object) = objects.iter().find(|object| object.has_code_at(address)) else {
        return Place::default();
    };
    let name = object.name.to_string_lossy();
    let path = std::fs::canonicalize(if name.is_empty() { "/proc/self/exe" } else { &name });
    Place {
        object: Some(path.map_or(name.into_owned(), |path| path.to_string_lossy().into_owned())),
        address: Some(address.wrapping_sub(object.bias) as u64),
        ..Place::default()
    }
}

fn host() -> String {
    std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim().to_owned()
}
