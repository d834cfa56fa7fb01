//! One rank's figures. Their size depends on the program and the number of ranks, never on time.

mod clock;
mod glimpses;
mod paths;

use std::collections::BTreeMap;

use pmrt_period::{Clocks, Detector, Nature, Nest, Sample};
use pmrt_stacks::own::{CallTree, NodeId};

pub use clock::{Clock, monotonic};
pub use glimpses::{Glimpse, Glimpses};
pub use paths::{Paths, Tallies, Tally, is_layer};

use crate::entry::Frame;
use crate::function::{Function, Requests, Role};
use crate::mpi::partners::Partnerships;
use crate::mpi::transfer::{Reader, Transfer};
use crate::mpi::{Handle, Mpi};

/// Empty messages, and then one class for each power of two.
pub const SIZE_CLASSES: usize = 66;
/// After so many calls by others, a silent thread is no longer the one whose loop is sought.
const LEADER_PATIENCE: u32 = 256;

/// A slot for `key` in a table of `2^bits`.
#[inline]
pub fn spread(key: usize, bits: u32) -> usize {
    key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - bits)
}

/// A call that has returned.
pub struct Call<'a> {
    pub index: usize,
    pub function: &'static Function,
    pub frame: &'a Frame,
    /// The first of those that it waited for or tested.
    pub requests: &'a [Handle],
    pub succeeded: bool,
    pub start: u64,
    pub end: u64,
    pub thread: usize,
}

/// A call in the trace.
#[derive(Clone, Copy)]
pub struct Event {
    pub site: u32,
    pub thread: usize,
    pub start: u64,
    pub ticks: u64,
    pub bytes: u64,
    pub receiver: Option<u32>,
}

/// What a report is made from. Its times leave out the pauses.
#[derive(Clone)]
pub struct Figures {
    pub clocks: Clocks,
    pub detector: Detector,
    pub nest: Nest,
    pub glimpses: Glimpses,
    /// Messages and bytes, by receiver.
    pub sent: Vec<(u64, u64)>,
    pub sizes: [u64; SIZE_CLASSES],
    pub events: Vec<Event>,
}

pub struct Recorder {
    figures: Figures,
    paths: Paths,
    reader: Reader,
    partnerships: Partnerships,
    /// When the latest call ended, and whether it was a poll.
    latest: (u64, bool),
    /// What each live persistent request does when it is started.
    prepared: BTreeMap<Handle, Transfer>,
    most_events: usize,
    /// What to take from the clock to get the time of the report.
    excluded: u64,
    paused_at: Option<u64>,
    /// If threads may call at once, the one that the detector follows, and others' calls since its last.
    leader: Option<(usize, u32)>,
}

impl Recorder {
    /// It starts paused.
    pub fn new(ranks: usize, most_events: usize, concurrent: bool, glimpses: Glimpses) -> Recorder {
        Recorder {
            figures: Figures {
                clocks: Clocks::default(),
                detector: Detector::default(),
                nest: Nest::default(),
                glimpses,
                sent: vec![(0, 0); ranks],
                sizes: [0; SIZE_CLASSES],
                events: Vec::with_capacity(most_events),
            },
            paths: Paths::default(),
            partnerships: Partnerships::default(),
            latest: (0, false),
            reader: Reader::default(),
            prepared: BTreeMap::new(),
            most_events,
            excluded: 0,
            paused_at: Some(0),
            leader: concurrent.then_some((0, LEADER_PATIENCE)),
        }
    }

    pub fn figures(&self) -> &Figures {
        &self.figures
    }

    pub fn pause(&mut self, now: u64) {
        if self.paused_at.is_none() {
            self.figures
                .glimpses
                .look_back(now, |arrival| Glimpse::Computing { next: None, arrival });
            self.paused_at = Some(now);
        }
    }

    pub fn resume(&mut self, now: u64) {
        if let Some(then) = self.paused_at.take() {
            self.figures.glimpses.look_back(now, |_| Glimpse::Paused);
            self.excluded += now.saturating_sub(then);
        }
    }

    #[inline]
    pub fn record(&mut self, mpi: &Mpi, call: &Call) {
        let Call { function, frame, .. } = *call;
        if self.paused_at.is_some() {
            if call.succeeded && function.role == Role::Prepare {
                self.prepare(mpi, function, frame);
            }
            return;
        }
        let transfer = match function.role {
            _ if !call.succeeded => Transfer::default(),
            Role::Prepare => self.prepare(mpi, function, frame),
            Role::Start => self.start(mpi, frame.word(0), 1),
            Role::StartAll => self.start(mpi, frame.word(1), frame.int(0) as usize),
            _ => {
                let transfer = self.reader.read(mpi, function, frame);
                self.figures.count_message(transfer);
                transfer
            }
        };
        if call.succeeded && function.requests == Requests::Posts && function.role != Role::Prepare
        {
            self.partnerships.post(mpi, &mut self.reader, function, frame, transfer);
        }
        let ticks = call.end.saturating_sub(call.start);
        let traced = self.paths.trace(call.index, frame, &mut self.figures.nest);
        let site = traced.site;
        self.paths.count(traced, ticks, transfer.bytes);
        if self.figures.glimpses.is_due(call.end) {
            self.glimpse(mpi, call, traced.node, transfer.bytes);
        }
        self.latest = (call.end, function.nature == Nature::Poll);

        let [start, end] = [call.start, call.end].map(|time| time.saturating_sub(self.excluded));
        self.figures.clocks.advance(start, end);
        if self.follows(call.thread) && function.nature != Nature::Poll {
            let Transfer { peer, buffer, .. } = transfer;
            let (call, nature) = (call.index as u16, function.nature);
            self.figures
                .detector
                .push(Sample { call, nature, peer, buffer, site }, self.figures.clocks);
            self.figures.nest.push(traced.known, self.figures.clocks);
        }
        if self.figures.events.len() < self.most_events {
            let Transfer { bytes, receiver, .. } = transfer;
            let thread = call.thread;
            self.figures.events.push(Event { site, thread, start, ticks, bytes, receiver });
        }
    }

    /// Notes what the rank did at the instants up to the end of a call.
    #[cold]
    #[inline(never)]
    fn glimpse(&mut self, mpi: &Mpi, call: &Call, leaf: NodeId, bytes: u64) {
        let (glimpses, (latest_end, was_poll)) = (&mut self.figures.glimpses, self.latest);
        let is_prompt = glimpses.is_prompt(call.start.saturating_sub(latest_end));
        glimpses.look_back(call.start, |arrival| match is_prompt {
            true => Glimpse::BetweenCalls,
            false => Glimpse::Computing { next: Some(leaf), arrival },
        });
        let (partners, bytes) = self.partnerships.of(mpi, &mut self.reader, call, bytes);
        // A rank that polls without a pause waits for as long as that goes on.
        let spins = is_prompt && was_poll && call.function.nature == Nature::Poll;
        glimpses.look_back(call.end, |end| Glimpse::Calling {
            call: Some(leaf),
            end: if spins { u64::MAX } else { end },
            partners,
            bytes,
        });
    }

    /// The calls of concurrent threads interleave at random, so only one thread's are searched.
    #[inline]
    fn follows(&mut self, thread: usize) -> bool {
        let Some((leader, silence)) = &mut self.leader else { return true };
        if *leader == thread || *silence == LEADER_PATIENCE {
            (*leader, *silence) = (thread, 0);
            return true;
        }
        *silence += 1;
        false
    }

    /// Remembers a persistent request, which moves nothing yet.
    fn prepare(&mut self, mpi: &Mpi, function: &Function, frame: &Frame) -> Transfer {
        let transfer = self.reader.read(mpi, function, frame);
        // SAFETY: the call has just written a request there.
        let request = unsafe { mpi.handle_at(frame.word(function.arity - 1), 0) };
        self.prepared.insert(request, transfer);
        self.partnerships.post(mpi, &mut self.reader, function, frame, transfer);
        Transfer { bytes: 0, receiver: None, ..transfer }
    }

    /// Counts the messages of started requests, and returns the last with the bytes of all.
    fn start(&mut self, mpi: &Mpi, requests: usize, count: usize) -> Transfer {
        let mut all = Transfer::default();
        for index in 0..count {
            // SAFETY: the call has just started that many requests.
            let request = unsafe { mpi.handle_at(requests, index) };
            let transfer = self.prepared.get(&request).copied().unwrap_or_default();
            self.figures.count_message(transfer);
            all = Transfer { bytes: all.bytes.saturating_add(transfer.bytes), ..transfer };
        }
        all
    }

    /// Before `MPI_Request_free`.
    pub fn forget_request(&mut self, mpi: &Mpi, frame: &Frame) {
        if frame.word(0) != 0 {
            // SAFETY: the argument is the address of a request.
            self.prepared.remove(&unsafe { mpi.handle_at(frame.word(0), 0) });
        }
    }

    /// The figures up to `now`, at which a call may have been running since `unfinished`.
    pub fn snapshot(&self, now: u64, unfinished: Option<u64>) -> (Figures, CallTree, Tallies) {
        let mut figures = self.figures.clone();
        let end = self.paused_at.unwrap_or(now);
        let start = unfinished.unwrap_or(end);
        if self.paused_at.is_none() {
            figures.glimpses.look_back(start, |arrival| Glimpse::Computing { next: None, arrival });
            figures.glimpses.look_back(end, |_| Glimpse::in_last_call());
        }
        figures
            .clocks
            .advance(start.saturating_sub(self.excluded), end.saturating_sub(self.excluded));
        (figures, self.paths.tree().clone(), self.paths.tallies.clone())
    }
}

impl Figures {
    #[inline]
    fn count_message(&mut self, Transfer { receiver, bytes, .. }: Transfer) {
        let Some(sent) = receiver.and_then(|rank| self.sent.get_mut(rank as usize)) else { return };
        *sent = (sent.0 + 1, sent.1.saturating_add(bytes));
        let class = bytes.checked_sub(1).map_or(0, |below| 65 - below.leading_zeros());
        self.sizes[class as usize] += 1;
    }
}
