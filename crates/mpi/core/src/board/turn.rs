//! One call's use of a board: posting, reading, and waiting for either.

use super::memory::INLINE;
use super::{Backlog, Board, Member, Pending, Position};
use crate::check::collectives::{fell_short, judge};
use crate::check::signature::Signature;
use crate::engine::engine;
use crate::engine::sink::truncated;
use crate::envelope::{Envelope, Plane};
use crate::failure::has_struck;
use crate::{Comm, Error, Result, Tag, progress, runtime, task};
use pmrt_collective::shared::{self, Hierarchy, Post, Readers, Span};
use pmrt_transport::LINE;
use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::task::{Poll, ready};
use std::time::{Duration, Instant};

/// Posts go round so much of the arena, or room for a few of their length, which stays in a cache.
const SHORTEST_LAP: u64 = 64 << 10;
/// From this length on it pays to time the stores into a post.
const SHORTEST_STREAMED: usize = 8 << 10;
/// About what it takes to go round the ranks of a CPU.
const LINGER: Duration = Duration::from_micros(5);

pub(crate) struct Turn<'a> {
    board: &'a Board,
    hierarchy: &'a Hierarchy,
    comm: &'a Comm,
    tag: Tag,
    signature: Signature,
    /// The length and the offset of the post that is being written.
    reserved: Cell<[u32; 2]>,
    has_moved: Cell<bool>,
    /// The first that did not end the call.
    error: Cell<Option<Error>>,
}

impl Board {
    /// For the blocking call with this tag.
    #[inline(always)]
    pub(crate) fn turn<'a>(
        &'a self,
        comm: &'a Comm,
        tag: Tag,
        signature: Signature,
    ) -> Result<Turn<'a>> {
        // Calls of the runtime's own may have come between.
        let position = self.position.get();
        let skipped = (tag.0.wrapping_sub(position.tag().0) & Tag::MAX.0) >> 1;
        self.position.set(position.calls_later(skipped.into()));
        if has_struck() {
            comm.health().require_unbroken(tag)?;
        }
        let hierarchy = match self.hierarchy.get() {
            Some(hierarchy) => hierarchy,
            None => self.arrange(comm, tag)?,
        };
        let (reserved, has_moved, error) = Default::default();
        Ok(Turn { board: self, hierarchy, comm, tag, signature, reserved, has_moved, error })
    }

    /// Among many members, this waits until all have initialized MPI.
    #[cold]
    fn arrange(&self, comm: &Comm, tag: Tag) -> Result<&Hierarchy> {
        let locality = |member: usize| self.members[member].tenant.locality();
        let heeds_locality = Hierarchy::heeds_locality(self.members.len());
        // Ranks start in order, so one wait for the last saves waking for each of the others.
        for member in (0..self.members.len()).rev().filter(|_| heeds_locality) {
            if locality(member).is_some() {
                continue;
            }
            progress::wait_for(|| match self.wait_for((comm, tag), member, || locality(member)) {
                Poll::Ready(outcome) => Some(outcome),
                Poll::Pending => None,
            })?;
        }
        let ranks = self.members.iter().map(|member| member.rank).collect();
        let widest = comm.hosts().map_or(usize::MAX, |hosts| hosts.run());
        let locality = |member| locality(member).unwrap_or_default();
        let hierarchy = Hierarchy::new(ranks, (comm.size(), widest), locality, self.is_crowded);
        log::debug!(target: "transport", "collectives among {} ranks of this host have {} levels", self.members.len(), hierarchy.levels());
        Ok(self.hierarchy.get_or_init(|| hierarchy))
    }

    /// One look for a change to the panel of `member`, which may have failed.
    #[inline(never)]
    fn wait_for<T>(
        &self,
        (comm, tag): (&Comm, Tag),
        member: usize,
        look: impl Fn() -> Option<T>,
    ) -> Poll<Result<T>> {
        self.ask_to_be_woken(member);
        let has_failed = has_struck() && self.has_failed(comm, member);
        let outcome = match look().or_else(|| self.linger(member, &look)) {
            Some(found) => Poll::Ready(Ok(found)),
            None if has_struck() => match break_off_if(has_failed, comm, tag) {
                Ok(()) => Poll::Pending,
                Err(error) => Poll::Ready(Err(error)),
            },
            None => Poll::Pending,
        };
        self.is_waiting.store(outcome.is_pending(), Relaxed);
        outcome
    }

    /// Spins in place of a futile yield, once in a wait.
    #[inline]
    fn linger<T>(&self, member: usize, look: impl Fn() -> Option<T>) -> Option<T> {
        if !self.is_waiting.load(Relaxed) {
            self.may_linger.set(self.knows_rivals);
        }
        if !(self.may_linger.get() && self.is_yield_futile(member)) {
            return None;
        }
        self.may_linger.set(false);
        let began = Instant::now();
        while began.elapsed() < LINGER {
            if let found @ Some(_) = look() {
                return found;
            }
            std::hint::spin_loop();
        }
        None
    }

    fn has_failed(&self, comm: &Comm, member: usize) -> bool {
        comm.health().lock().failed.contains(&self.members[member].rank)
    }
}

#[cold]
fn break_off_if(has_met_failure: bool, comm: &Comm, tag: Tag) -> Result<()> {
    if has_met_failure {
        engine().break_off(comm.health(), tag);
    }
    comm.health().require_unbroken(tag)
}

impl Member {
    #[inline(always)]
    fn arena(&self) -> Result<*mut u8> {
        if self.arena.get().is_null() {
            self.arena.set(self.tenant.arena()?);
        }
        Ok(self.arena.get())
    }
}

impl Turn<'_> {
    /// Runs an algorithm to its end.
    #[inline(always)]
    pub fn block_on<T>(&self, algorithm: impl Future<Output = T>) -> T {
        task::block_on_memory(algorithm, || self.has_moved.take())
    }

    /// The outcome of the call, from that of its algorithm.
    #[inline(always)]
    pub fn end<T>(self, outcome: Result<T>) -> Result<T> {
        let board = self.board;
        self.move_to(board.position.get().calls_later(1));
        // SAFETY: only this call uses it.
        let backlog = unsafe { &mut *board.backlog.get() };
        while let Some(post) = backlog.posts.front()
            && self.hierarchy.all_readers(board.me, post.readers, |reader| {
                board.members[reader].seen.get().is_after(post.position)
            })
        {
            self.retire(backlog);
        }
        outcome.and_then(|value| self.error.into_inner().map_or(Ok(value), Err))
    }

    #[inline(always)]
    fn move_to(&self, position: Position) {
        self.board.position.set(position);
        self.board.lease.panel.reached.store(position.0, Release);
        self.board.wake_sleepers();
        self.has_moved.set(true);
    }

    #[inline(always)]
    fn retire(&self, backlog: &mut Backlog) {
        if let Some(post) = backlog.posts.pop_front() {
            backlog.slots &= !(1 << post.position.slot());
            self.board.look_for_rivals(&post);
        }
    }

    #[inline(always)]
    fn wait_for<T>(&self, member: usize, look: impl Fn() -> Option<T>) -> Poll<Result<T>> {
        if !self.board.is_waiting.load(Relaxed)
            && let Some(found) = look().or_else(|| runtime::process().watch(&look))
        {
            return Poll::Ready(Ok(found));
        }
        let outcome = self.board.wait_for((self.comm, self.tag), member, look);
        self.has_moved.set(self.has_moved.get() || outcome.is_ready());
        outcome
    }

    /// Retires our oldest post, once its readers have passed it.
    #[inline(never)]
    fn make_room(&self, backlog: &mut Backlog) -> Poll<Result<()>> {
        let (post, mut outcome) = (backlog.posts[0], Poll::Ready(Ok(())));
        let have_passed = self.hierarchy.all_readers(self.board.me, post.readers, |reader| {
            let Member { seen, tenant, .. } = &self.board.members[reader];
            let look = || {
                let reached = Position(tenant.panel.reached.load(Acquire));
                reached.is_after(post.position).then_some(reached)
            };
            if !seen.get().is_after(post.position) {
                outcome = self.wait_for(reader, look).map_ok(|reached| seen.set(reached));
            }
            matches!(outcome, Poll::Ready(Ok(())))
        });
        if have_passed {
            self.retire(backlog);
        }
        outcome
    }

    /// Like a message, a post is refused in a call that is broken, and for a reader that has failed.
    #[cold]
    fn require_readers(&self, readers: Readers) -> Result<()> {
        let is_alive = |reader| !self.board.has_failed(self.comm, reader);
        let are_alive = self.hierarchy.all_readers(self.board.me, readers, is_alive);
        break_off_if(!are_alive, self.comm, self.tag)
    }
}

impl shared::Board for Turn<'_> {
    type Error = Error;

    #[inline(always)]
    fn member(&self) -> usize {
        self.board.me
    }

    #[inline(always)]
    fn hierarchy(&self) -> &Hierarchy {
        self.hierarchy
    }

    #[inline(always)]
    fn capacity(&self) -> usize {
        self.board.capacity
    }

    #[inline(always)]
    fn crowded(&self) -> bool {
        self.board.is_crowded
    }

    #[inline]
    fn reserve(&self, len: usize, readers: Readers) -> Poll<Result<Span>> {
        let (board, position) = (self.board, self.board.position.get());
        assert!(len <= board.capacity, "a post is longer than its board");
        if has_struck() {
            self.require_readers(readers)
                .inspect_err(|_| board.is_waiting.store(false, Relaxed))?;
        }
        // SAFETY: only this call uses it.
        let backlog = unsafe { &mut *board.backlog.get() };
        let (arena_len, mut start) = (board.lease.arena_len as u64, backlog.end);
        let room = if len > INLINE { len.next_multiple_of(2 * LINE) as u64 } else { 0 };
        // A writer that shares its CPU does well to get far ahead.
        let posts = if board.is_crowded && self.signature.has_root() { 8 } else { 4 };
        let lap = (posts * room).clamp(SHORTEST_LAP, arena_len);
        if room > 0 && (start & (arena_len - 1)) + room > lap {
            start = start.next_multiple_of(arena_len);
        }
        while backlog.slots & 1 << position.slot() != 0
            || backlog.posts.front().is_some_and(|oldest| start + room > oldest.start + arena_len)
        {
            ready!(self.make_room(backlog))?;
        }
        let (slot, offset) = (&board.lease.panel.slots[position.slot()], start & (arena_len - 1));
        let data = match room {
            0 => slot.inline.get().cast(),
            _ => board.members[board.me].arena()?.wrapping_add(offset as usize),
        };
        let is_one_way = self.signature.has_root();
        backlog.posts.push_back(Pending { position, readers, start, is_one_way });
        (backlog.slots, backlog.end) = (backlog.slots | 1 << position.slot(), start + room);
        self.reserved.set([len as u32, offset as u32]);
        // SAFETY: the room lies in our slot or arena, and all have passed the posts that were there.
        Poll::Ready(Ok(unsafe { Span::new(data, len) }))
    }

    #[inline(always)]
    fn fill(&self, room: Span, from: Span) {
        match room.len().min(from.len()) {
            // SAFETY: only this call uses the writer, and both spans are that long.
            len @ SHORTEST_STREAMED.. if !self.board.is_crowded => unsafe {
                (*self.board.writer.get()).write(from.start(), room.start(), len)
            },
            _ => room.copy_from(from),
        }
    }

    #[inline(always)]
    fn publish(&self, label: usize) {
        let (position, [len, offset]) = (self.board.position.get(), self.reserved.get());
        let slot = &self.board.lease.panel.slots[position.slot()];
        // Nobody who looks for rivals must take the new signature for that of the old post.
        slot.stamp.store(0, Relaxed);
        slot.signature.store(self.signature.0, Release);
        slot.label.store(label as u64, Relaxed);
        slot.len.store(len, Relaxed);
        slot.offset.store(offset, Relaxed);
        slot.stamp.store(position.0, Release);
        self.board.wake_sleepers();
        self.has_moved.set(true);
    }

    #[inline(always)]
    fn read(&self, member: usize) -> Poll<Result<Post>> {
        let (writer, position) = (&self.board.members[member], self.board.position.get());
        let slot = &writer.tenant.panel.slots[position.slot()];
        ready!(self.wait_for(member, || (slot.stamp.load(Acquire) == position.0).then_some(())))?;
        writer.seen.set(position);
        let theirs = Signature(slot.signature.load(Relaxed));
        if theirs != self.signature {
            judge(writer.tenant.peer, self.tag, self.signature, theirs);
        }
        let (len, offset) = (slot.len.load(Relaxed) as usize, slot.offset.load(Relaxed) as usize);
        let data = match len {
            ..=INLINE => slot.inline.get().cast(),
            _ => writer.arena()?.wrapping_add(offset),
        };
        // SAFETY: the writer leaves the post alone until we have passed it.
        let data = unsafe { Span::new(data, len) };
        Poll::Ready(Ok(Post { data, label: slot.label.load(Relaxed) as usize }))
    }

    #[inline(always)]
    fn advance(&self) {
        let next = Position(self.board.position.get().0 + 1);
        debug_assert_eq!(next.tag(), self.tag, "a call has too many steps");
        self.move_to(next);
    }

    #[cold]
    fn mismatch(&self, member: usize, sent: usize, room: usize) {
        let Member { tenant, rank, .. } = &self.board.members[member];
        let context = self.comm.context().on(Plane::Collective);
        let envelope = Envelope { context, source: *rank as u32, tag: self.tag };
        if sent > room {
            self.error.set(self.error.take().or_else(|| Some(truncated(envelope, sent, room))));
        } else {
            let theirs = self.board.signature_at(member, self.board.position.get());
            fell_short(tenant.peer, &envelope, theirs.unwrap_or(self.signature), [sent, room]);
        }
    }
}
