//! The receiving side of a port: the inbox, and the rings that are worth polling.
//!
//! A sender's frames in the inbox are older than its ring, so a new ring is polled only once all
//! that was in the inbox has been read.
//!
//! A ring that stays silent is marked as unwatched, after which its sender leaves a notice with the
//! next frame. The sender reads that mark without a fence, so it can miss it for as long as a store
//! takes to leave a core. The ring is therefore polled for one more sweep, a thousand times as long.

use super::PortMemory;
use super::inbox::{Inbox, Label};
use super::outlets::CLOSING;
use super::pair::{PairMemory, PairRing};
use super::ring::{Consumer, Position};
use crate::endpoint::{Endpoint, PerEndpoint};
use crate::interface::{Frame, Queue};
use pmrt_job::Doorbell;
use pmrt_job::memory::Mapping;
use pmrt_job::sync::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

/// Any other queue is the place of an active ring.
pub(crate) const INBOX: Queue = Queue(usize::MAX);
/// So many rings are polled however silent they are.
const FEW_RINGS: usize = 4;
const POLLS_A_CLOCK: u32 = 64;
const SWEEP: Duration = Duration::from_millis(2);
/// Sweeps without a frame after which a ring is marked.
const SILENT_SWEEPS: u32 = 3;

struct Inlet {
    consumer: Consumer,
    bell: &'static Doorbell,
    /// Where the consumer stood at the last sweep, and for how many it has.
    silence: (Position, u32),
    _mapping: Option<Mapping>,
    /// If it comes from another job, whose sender could leave no notice.
    pair: Option<PairMemory>,
}

pub(crate) struct Inlets {
    memory: PortMemory,
    inbox: Inbox,
    /// Frames that were taken from the inbox, the oldest last.
    taken: Vec<Label>,
    /// The claims of those that were consumed and not released.
    consumed: u64,
    /// Rings that wait for `taken` to be read.
    opening: Vec<Inlet>,
    /// Whether either has anything in it, or there are more than a few active rings.
    has_chores: bool,
    active: Vec<Inlet>,
    /// For each sender, the place of its ring among the active ones.
    places: Vec<Option<u16>>,
    unwatched: PerEndpoint<Inlet>,
    /// The ring that was read last. It is polled last, so that no sender starves the others.
    turn: usize,
    polls: u32,
    next_sweep: Instant,
}

impl Inlets {
    pub(super) fn new(memory: PortMemory) -> Inlets {
        Inlets {
            memory,
            inbox: memory.inbox(memory.domain.me),
            taken: Vec::new(),
            consumed: 0,
            opening: Vec::new(),
            has_chores: false,
            active: Vec::new(),
            places: Vec::new(),
            unwatched: PerEndpoint::default(),
            turn: 0,
            polls: 0,
            next_sweep: Instant::now(),
        }
    }

    pub fn add_pair(&mut self, from: Endpoint, PairRing { ring, bell, memory }: PairRing) {
        let (consumer, pair) = (Consumer::new(ring, from), Some(memory));
        self.activate(Inlet { consumer, bell, silence: Default::default(), _mapping: None, pair });
    }

    pub fn remove_pair(&mut self, from: Endpoint) {
        drop(self.ring_from(from).map(|place| self.deactivate(place)));
    }

    #[inline]
    pub fn active_queues(&self) -> usize {
        self.active.len() + 1
    }

    /// Whether [`Inlets::poll_rings`] is not enough.
    #[inline(always)]
    pub fn has_chores(&self) -> bool {
        self.has_chores || self.inbox.needs_attention()
    }

    pub fn poll(&mut self) -> Option<Queue> {
        if self.has_chores() { self.poll_with_chores() } else { self.poll_rings().map(Queue) }
    }

    pub fn queues(&mut self) -> Vec<Queue> {
        self.attend();
        let all = (0..self.active.len()).map(Queue).chain([INBOX]);
        all.filter(|&queue| self.peek(queue).is_some()).collect()
    }

    pub fn queue_from(&mut self, sender: Endpoint) -> Option<Queue> {
        self.attend();
        [self.ring_from(sender).map(Queue), Some(INBOX)]
            .into_iter()
            .flatten()
            .find(|&queue| self.peek(queue).is_some())
    }

    #[inline(always)]
    pub fn ring_from(&self, sender: Endpoint) -> Option<usize> {
        self.places.get(sender.index())?.map(usize::from)
    }

    #[inline(always)]
    pub fn ring(&self, place: usize) -> &Consumer {
        &self.active[place].consumer
    }

    #[inline(always)]
    pub fn consume_from_ring(&mut self, place: usize, body_len: usize) {
        self.active[place].consumer.advance(body_len);
    }

    #[inline(always)]
    pub fn release_ring(&mut self, place: usize) {
        self.turn = place;
        if self.active[place].consumer.release() {
            self.active[place].bell.tap();
        }
    }

    pub fn peek(&self, queue: Queue) -> Option<Frame> {
        match queue {
            INBOX => self.taken.last().map(|label| self.frame(label)),
            Queue(place) => self.ring(place).peek(),
        }
    }

    pub fn consume(&mut self, queue: Queue, body_len: usize) {
        match queue {
            INBOX => self.consumed |= self.taken.pop().map_or(0, |label| label.claim.bits()),
            Queue(place) => self.consume_from_ring(place, body_len),
        }
    }

    pub fn release(&mut self, queue: Queue) {
        match queue {
            INBOX => self.memory.free(self.inbox, std::mem::take(&mut self.consumed)),
            Queue(place) => self.release_ring(place),
        }
    }

    /// Shows each unread frame, and writes nothing to shared memory.
    pub fn show_unread(&self, see: &mut dyn FnMut(&Frame)) {
        let in_inbox = Vec::from_iter(self.inbox.frames());
        let labels = self.taken.iter().rev().chain(in_inbox.iter().rev());
        labels.for_each(|label| see(&self.frame(label)));
        let mut show = |inlet: &Inlet| inlet.consumer.unread().for_each(|frame| see(&frame));
        self.active.iter().chain(&self.opening).for_each(&mut show);
        for sender in self.inbox.notices().filter(|&sender| self.is_member(sender)) {
            let from = self.memory.domain.members[sender].0;
            match (self.unwatched.get(from), self.ring_of(sender)) {
                (Some(inlet), _) => show(inlet),
                (None, Some((number, _))) if !self.is_open(from) => show(&self.map(sender, number)),
                (None, _) => {}
            }
        }
    }

    #[inline(always)]
    pub fn poll_rings(&self) -> Option<usize> {
        let mut place = self.turn;
        for _ in 0..self.active.len() {
            place = if place + 1 < self.active.len() { place + 1 } else { 0 };
            if self.active[place].consumer.has_frame() {
                return Some(place);
            }
        }
        None
    }

    /// The inbox and the rings go first in turn.
    #[inline(never)]
    fn poll_with_chores(&mut self) -> Option<Queue> {
        self.polls = self.polls.wrapping_add(1);
        if self.polls.is_multiple_of(POLLS_A_CLOCK) && Instant::now() >= self.next_sweep {
            self.sweep();
        }
        if self.inbox.needs_attention() || !self.opening.is_empty() {
            self.attend();
        }
        self.note_chores();
        let inbox = (!self.taken.is_empty()).then_some(INBOX);
        inbox
            .filter(|_| self.polls.is_multiple_of(2))
            .or_else(|| self.poll_rings().map(Queue))
            .or(inbox)
    }

    /// Takes notices and frames from the inbox, unless the last ones are still being read.
    fn attend(&mut self) {
        if !self.taken.is_empty() {
            return;
        }
        self.activate_opening();
        let inbox = self.inbox;
        inbox.take_notices(|sender| self.heed_notice(sender));
        self.taken.extend(inbox.take_frames());
        if self.taken.is_empty() {
            self.activate_opening();
        }
        self.note_chores();
    }

    fn note_chores(&mut self) {
        self.has_chores =
            !self.taken.is_empty() || !self.opening.is_empty() || self.active.len() > FEW_RINGS;
    }

    fn heed_notice(&mut self, sender: usize) {
        let Some((number, closing)) =
            self.is_member(sender).then(|| self.ring_of(sender)).flatten()
        else {
            return;
        };
        let from = self.memory.domain.members[sender].0;
        let unwatched = self.unwatched.remove(from);
        if let Some(entry) = closing {
            drop(self.ring_from(from).map(|place| self.deactivate(place)));
            entry.store(0, Ordering::Release);
        } else if let Some(inlet) = unwatched {
            self.activate(inlet);
        } else if !self.is_open(from) {
            self.opening.push(self.map(sender, number));
        }
    }

    fn is_member(&self, sender: usize) -> bool {
        sender < self.memory.domain.members.len()
    }

    fn is_open(&self, from: Endpoint) -> bool {
        self.ring_from(from).is_some()
            || self.opening.iter().any(|inlet| inlet.consumer.sender() == from)
    }

    /// Which of `sender`'s rings leads here and, if it is closing, its entry in the directory.
    fn ring_of(&self, sender: usize) -> Option<(usize, Option<&'static AtomicU32>)> {
        let me = self.memory.domain.me;
        if self.memory.layout.has_all_rings() {
            return Some((me, None));
        }
        self.memory.inbox(sender).directory().iter().enumerate().find_map(|(number, entry)| {
            let word = entry.load(Ordering::Acquire);
            let closing = (word & CLOSING != 0).then_some(entry);
            (word & !CLOSING == me as u32 + 1).then_some((number, closing))
        })
    }

    fn map(&self, sender: usize, number: usize) -> Inlet {
        // SAFETY: the ring leads here and has no inlet, and its mapping stays with it.
        let mapped = unsafe { self.memory.map_ring(sender, number) };
        let (_mapping, ring) = mapped.unwrap_or_else(|cause| self.memory.cannot_map(cause));
        let (from, bell) = self.memory.domain.members[sender];
        let consumer = Consumer::new(ring, from);
        Inlet { consumer, bell, silence: Default::default(), _mapping, pair: None }
    }

    fn activate_opening(&mut self) {
        while let Some(inlet) = self.opening.pop() {
            self.activate(inlet);
        }
    }

    fn activate(&mut self, mut inlet: Inlet) {
        let sender = inlet.consumer.sender().index();
        self.places.resize(self.places.len().max(sender + 1), None);
        self.places[sender] = Some(self.active.len() as u16);
        inlet.silence.1 = 0;
        self.active.push(inlet);
    }

    fn deactivate(&mut self, place: usize) -> Inlet {
        let inlet = self.active.swap_remove(place);
        self.places[inlet.consumer.sender().index()] = None;
        if let Some(moved) = self.active.get(place) {
            self.places[moved.consumer.sender().index()] = Some(place as u16);
        }
        inlet
    }

    #[cold]
    fn sweep(&mut self) {
        for place in (0..self.active.len()).rev() {
            let Inlet { consumer, silence: (position, sweeps), pair: None, .. } =
                &mut self.active[place]
            else {
                continue;
            };
            let has_moved = std::mem::replace(position, consumer.position()) != *position;
            *sweeps = if has_moved || consumer.has_frame() { 0 } else { *sweeps + 1 };
            if *sweeps == SILENT_SWEEPS {
                consumer.mark_unwatched();
            } else if *sweeps > SILENT_SWEEPS && !consumer.is_unwatched() {
                *sweeps = 0;
            } else if *sweeps > SILENT_SWEEPS {
                let inlet = self.deactivate(place);
                self.unwatched.insert(inlet.consumer.sender(), inlet);
            }
        }
        self.next_sweep = Instant::now() + SWEEP;
    }

    fn frame(&self, label: &Label) -> Frame {
        let (space, members) = (self.inbox.space(label.claim), &self.memory.domain.members);
        Frame {
            from: members[label.sender % members.len()].0,
            head: space.head,
            head_len: label.head_len,
            body: space.body,
            body_len: label.claim.body_len,
        }
    }
}
