//! What a host does about the jobs that its ranks have spawned, and pmrun about the one that has
//! spawned its own.

use nix::sys::signal::Signal;
use pmrt_job::family::SpawnFailure;

use super::Supervisor;
use crate::message::Notice;

impl Supervisor<'_> {
    /// Call it at every wake-up.
    pub(super) fn mind_family(&mut self) {
        if let Some(failure) = self.block.family().spawn_failure()
            && self.duties.spawn_failure.replace(failure) != Some(failure)
        {
            let SpawnFailure { status, ends_the_job } = failure;
            self.notify(Notice::SpawnFailed { status, ends_the_job });
        }
        let (Some(parent), Some(head)) = (&mut self.parent, &mut self.head) else { return };
        if parent.is_ending() {
            head.keep_quiet();
        } else if parent.is_orphaned() && !std::mem::replace(&mut self.duties.is_orphaned, true) {
            head.keep_quiet();
            head.interrupt(Signal::SIGTERM, false);
        } else if let status @ 1.. = head.status_so_far() {
            parent.report(SpawnFailure { status, ends_the_job: self.duties.is_winding_down });
        }
    }

    /// A signal that the parent's pmrun sends has reached this host's ranks already.
    pub(super) fn note_signal_from_above(&mut self, signal: Signal) {
        if self.parent.as_ref().is_some_and(|parent| parent.signals_all()) {
            self.duties.anticipated = Some(signal);
        }
    }
}
