//! `PREFIX.trace.json`, in the Trace Event format that Perfetto opens. A rank is a process.

use std::fmt::Write;

use pmrt_profile::format::CallSite;
use serde_json::Value;

use super::part::Event;

/// The calls that a job's trace holds, shared evenly among its ranks.
const MOST_EVENTS: usize = 200_000;
const THREADS_PER_RANK: usize = 1000;

pub fn events_per_rank(ranks: usize) -> usize {
    (MOST_EVENTS / ranks.max(1)).max(1)
}

#[derive(Default)]
pub struct Trace {
    /// Each starts with a comma.
    events: String,
}

impl Trace {
    pub fn add(&mut self, rank: usize, sites: &[CallSite], events: &[Event]) {
        let place = |site: &CallSite| Value::from(site.place.to_string()).to_string();
        let places: Vec<_> = sites.iter().map(place).collect();
        // Perfetto takes process 0 for the idle task, and threads' numbers as unique in the trace.
        let pid = (rank + 1) * THREADS_PER_RANK;
        self.events += &format!(
            r#",
{{"ph":"M","name":"process_name","pid":{pid},"args":{{"name":"rank {rank}"}}}}"#,
        );
        for &Event { site, thread, start_seconds, seconds, bytes, receiver } in events {
            let (Some(site), Some(place)) = (sites.get(site), places.get(site)) else { continue };
            let (name, start, length) = (&site.call, start_seconds * 1e6, seconds * 1e6);
            // Rounded apart, the two could make a call overlap the next.
            let length = ((length * 1e3).floor() - 1.0).max(0.0) / 1e3;
            let tid = pid + thread % THREADS_PER_RANK;
            let to = receiver.map(|rank| format!(r#","to":{rank}"#)).unwrap_or_default();
            let _ = write!(
                self.events,
                r#",
{{"ph":"X","name":"{name}","pid":{pid},"tid":{tid},"ts":{start:.3},"dur":{length:.3},"args":{{"at":{place},"bytes":{bytes}{to}}}}}"#,
            );
        }
    }

    pub fn finish(&self) -> String {
        let events = self.events.trim_start_matches(',');
        format!("{{\"displayTimeUnit\":\"ns\",\"traceEvents\":[{events}\n]}}\n")
    }
}
