//! One rank's figures. Their size depends on the program and the number of ranks, never on time.

mod clock;
mod sites;

use std::collections::BTreeMap;

use pmrt_period::{Clocks, Detector, Sample};

pub use clock::Clock;
pub use sites::Site;
use sites::Sites;

use crate::entry::Frame;
use crate::function::{Function, Role};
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
    pub succeeded: bool,
    pub start: u64,
    pub end: u64,
    pub thread: usize,
}

/// A call in the trace.
#[derive(Clone, Copy)]
pub struct Event {
    pub site: usize,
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
    /// Messages and bytes, by receiver.
    pub sent: Vec<(u64, u64)>,
    pub sizes: [u64; SIZE_CLASSES],
    pub events: Vec<Event>,
}

pub struct Recorder {
    figures: Figures,
    sites: Sites,
    reader: Reader,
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
    pub fn new(ranks: usize, most_events: usize, concurrent: bool) -> Recorder {
        Recorder {
            figures: Figures {
                clocks: Clocks::default(),
                detector: Detector::default(),
                sent: vec![(0, 0); ranks],
                sizes: [0; SIZE_CLASSES],
                events: Vec::with_capacity(most_events),
            },
            sites: Sites::default(),
            reader: Reader::default(),
            prepared: BTreeMap::new(),
            most_events,
            excluded: 0,
            paused_at: Some(0),
            leader: concurrent.then_some((0, LEADER_PATIENCE)),
        }
    }

    pub fn detector(&self) -> &Detector {
        &self.figures.detector
    }

    pub fn pause(&mut self, now: u64) {
        self.paused_at.get_or_insert(now);
    }

    pub fn resume(&mut self, now: u64) {
        self.excluded += self.paused_at.take().map_or(0, |then| now.saturating_sub(then));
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
        let (site, ticks) = (self.sites.of(call.index, frame), call.end.saturating_sub(call.start));
        let totals = &mut self.sites.all[site];
        totals.count += 1;
        totals.ticks += ticks;
        totals.bytes = totals.bytes.saturating_add(transfer.bytes);

        let [start, end] = [call.start, call.end].map(|time| time.saturating_sub(self.excluded));
        self.figures.advance(start, end);
        if self.follows(call.thread) {
            let Transfer { peer, buffer, .. } = transfer;
            let (call, nature) = (call.index as u16, function.nature);
            let sample = Sample { call, nature, peer, buffer, site: site as u32 };
            self.figures.detector.push(sample, self.figures.clocks);
        }
        if self.figures.events.len() < self.most_events {
            let Transfer { bytes, receiver, .. } = transfer;
            let thread = call.thread;
            self.figures.events.push(Event { site, thread, start, ticks, bytes, receiver });
        }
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
    pub fn snapshot(&self, now: u64, unfinished: Option<u64>) -> (Figures, Vec<Site>) {
        let mut figures = self.figures.clone();
        let end = self.paused_at.unwrap_or(now);
        let [start, end] =
            [unfinished.unwrap_or(end), end].map(|time| time.saturating_sub(self.excluded));
        figures.advance(start, end);
        (figures, self.sites.all.clone())
    }
}

impl Figures {
    /// Moves the clocks past a call. Time in which several threads are in MPI counts once.
    #[inline]
    fn advance(&mut self, start: u64, end: u64) {
        self.clocks.in_calls += end.saturating_sub(start.max(self.clocks.elapsed));
        self.clocks.elapsed = self.clocks.elapsed.max(end);
    }

    #[inline]
    fn count_message(&mut self, Transfer { receiver, bytes, .. }: Transfer) {
        let Some(sent) = receiver.and_then(|rank| self.sent.get_mut(rank as usize)) else { return };
        *sent = (sent.0 + 1, sent.1.saturating_add(bytes));
        let class = bytes.checked_sub(1).map_or(0, |below| 65 - below.leading_zeros());
        self.sizes[class as usize] += 1;
    }
}
