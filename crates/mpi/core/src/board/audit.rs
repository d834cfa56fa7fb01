//! The mistakes that no reader of a post would notice, because the post is never read.

use super::{Board, Pending, Position};
use crate::Tag;
use crate::check::collectives::{judge, unjoined};
use crate::check::signature::Signature;
use crate::failure::has_struck;
use std::sync::atomic::Ordering;

impl Position {
    /// That of its call, which is blocking.
    #[inline(always)]
    pub(super) fn tag(self) -> Tag {
        Tag((self.call().wrapping_sub(1) << 1) as u32 & Tag::MAX.0)
    }
}

impl Board {
    /// A reader that has posted in the same step may take itself for the root, or for a leaf, as this rank
    /// does. Neither post is overwritten before its writer has come here, so the first sees both.
    #[inline(always)]
    pub(super) fn look_for_rivals(&self, post: &Pending) {
        let Some(hierarchy) = self.hierarchy.get().filter(|_| post.is_one_way) else { return };
        hierarchy.all_readers(self.me, post.readers, |reader| {
            if let Some(theirs) = self.signature_at(reader, post.position)
                && let Some(mine) = self.signature_at(self.me, post.position)
                && mine != theirs
            {
                judge(self.members[reader].tenant.peer, post.position.tag(), mine, theirs);
            }
            true
        });
    }

    /// `None` unless `member` has a post there, all the while.
    #[inline(always)]
    pub(super) fn signature_at(&self, member: usize, position: Position) -> Option<Signature> {
        let slot = &self.members[member].tenant.panel.slots[position.slot()];
        let is_there = || slot.stamp.load(Ordering::Acquire) == position.0;
        let signature = is_there().then(|| slot.signature.load(Ordering::Acquire))?;
        is_there().then_some(Signature(signature))
    }

    /// This rank makes no more calls. Of two members, the later to say so compares what both have done.
    pub(crate) fn close(&self) {
        let closing = self.members[self.me].tenant.closing();
        // A failure or a revocation is reason enough not to join a call.
        if closing.closed.load(Ordering::Relaxed) != 0 || has_struck() {
            return;
        }
        // SAFETY: no call is under way.
        let posts = unsafe { &(*self.backlog.get()).posts };
        let last = posts.back().map(|post| post.position).unwrap_or_default();
        closing.reached.store(self.lease.panel.reached.load(Ordering::Relaxed), Ordering::Relaxed);
        closing.closed.store(last.0 + 1, Ordering::SeqCst);
        posts.iter().for_each(|post| self.look_for_rivals(post));
        for (member, other) in self.members.iter().map(|it| it.tenant.closing()).enumerate() {
            let Some(theirs) = other.closed.load(Ordering::SeqCst).checked_sub(1) else {
                continue;
            };
            let reached = Position(other.reached.load(Ordering::Relaxed));
            let sides = [
                (self.me, last, member, reached),
                (member, Position(theirs), self.me, self.position.get()),
            ];
            for (writer, post, reader, reached) in sides {
                if post != Position::default()
                    && !reached.is_after(post)
                    && let Some(signature) = self.signature_at(writer, post)
                {
                    let [writer, reader] = [writer, reader].map(|it| self.members[it].tenant.peer);
                    unjoined((writer, post.tag(), signature), reader);
                }
            }
        }
    }
}
