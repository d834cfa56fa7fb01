//! The words through which an observer finds out whether a job has come to rest, and why.
//!
//! The observer numbers an inquiry and rouses every rank. A thread that is asleep in the runtime reads
//! the number, polls once more and, if that achieves nothing, publishes a [`WaitReport`]. A rank's
//! *spell* changes whenever one of its sleeps ends for any other reason.
//!
//! If all ranks answer two inquiries in a row within the same spells, none did anything between its
//! answers; and each second poll came after all first answers, so it saw all that anybody ever did.
//! No clock enters into that, and a rank may be stopped at any point of it.

use crate::memory::Shared;
use crate::mistake::MailFlag;
use crate::stack::CrashRecord;
use crate::sync::{AtomicU32, AtomicU64, Ordering, fence};
use crate::wait_report::WaitReport;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// How many PM channels a rank keeps a balance for.
pub const CHANNELS: usize = 8;
/// Asks the job's launcher to look at the block. A process that does not expect it ignores it.
pub const SUMMONS: libc::c_int = libc::SIGURG;

const ONE_SPELL: u64 = 1 << 32;
const STATEMENT_WORDS: usize = 1023;

/// What observers tell all ranks. Whoever changes it then rouses them.
#[repr(C, align(128))]
#[derive(Default)]
pub struct Announcements {
    inquiry: AtomicU64,
    /// Those that were announced here, and those that are known here in any way.
    announced: AtomicU64,
    terminations: AtomicU64,
    reliefs: AtomicU32,
    failures: AtomicU32,
    are_crashes_read: AtomicU32,
}

impl Announcements {
    /// Returns the new inquiry's number. The answer to a later one is as good.
    pub fn open_inquiry(&self) -> u64 {
        self.inquiry.fetch_add(1, Ordering::SeqCst).wrapping_add(1)
    }

    pub fn inquiry(&self) -> u64 {
        self.inquiry.load(Ordering::Acquire)
    }

    /// Ends every `pm_wait`.
    pub fn announce_termination(&self) {
        self.learn_of_terminations(self.announced.fetch_add(1, Ordering::SeqCst) + 1);
    }

    /// A message from a host that has heard of a termination can overtake the announcement. So it
    /// comes with that host's count, or it would end a `pm_wait` in the termination's place.
    pub fn learn_of_terminations(&self, count: u64) {
        self.terminations.fetch_max(count, Ordering::SeqCst);
    }

    #[inline]
    pub fn terminations(&self) -> u64 {
        self.terminations.load(Ordering::Acquire)
    }

    /// Makes the ranks look which processes have failed.
    pub fn announce_failure(&self) {
        self.failures.fetch_add(1, Ordering::SeqCst);
    }

    #[inline(always)]
    pub fn failures(&self) -> u32 {
        self.failures.load(Ordering::Acquire)
    }

    /// Has the sends that wait only for credit buffered.
    pub fn order_relief(&self) {
        self.reliefs.fetch_add(1, Ordering::SeqCst);
    }

    /// From now on a rank that crashes waits until its [`CrashRecord`] has been read.
    pub fn promise_to_read_crashes(&self) {
        self.are_crashes_read.store(1, Ordering::Release);
    }

    pub fn are_crashes_read(&self) -> bool {
        self.are_crashes_read.load(Ordering::Acquire) != 0
    }

    pub fn reliefs(&self) -> u32 {
        self.reliefs.load(Ordering::Acquire)
    }
}

/// One rank's idle mark.
#[repr(C, align(128))]
#[derive(Default)]
pub struct WaitState {
    pulse: AtomicU64,
    /// For each PM channel, the messages that this rank has put in less those that it has taken
    /// out, wrapping. Over all ranks that is what lies unread.
    pub balances: [AtomicU64; CHANNELS],
    pub crash: CrashRecord,
    pub mail: MailFlag,
    polling_run: AtomicU32,
    vain_polls: AtomicU32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pulse {
    pub spell: u32,
    /// Threads of the application that are asleep in the runtime, and would answer.
    pub resting: u32,
}

impl WaitState {
    pub fn pulse(&self) -> Pulse {
        let word = self.pulse.load(Ordering::Acquire);
        Pulse { spell: (word >> 32) as u32, resting: word as u32 }
    }

    /// For calls such as `MPI_Test`: `count` of them in a row have found nothing.
    pub fn note_vain_polls(&self, count: u32) {
        if self.vain_polls.load(Ordering::Relaxed) >= count {
            let run = self.polling_run.load(Ordering::Relaxed);
            self.polling_run.store(run.wrapping_add(1), Ordering::Relaxed);
        }
        self.vain_polls.store(count, Ordering::Relaxed);
    }

    /// The number of the latest run of vain polls, and its length.
    pub fn vain_polls(&self) -> (u32, u32) {
        (self.polling_run.load(Ordering::Relaxed), self.vain_polls.load(Ordering::Relaxed))
    }

    pub fn lie_down(&self) {
        self.pulse.fetch_add(1, Ordering::AcqRel);
    }

    /// Ends a thread's rest, and with it the spell.
    pub fn get_up(&self) {
        self.pulse.fetch_add(ONE_SPELL - 1, Ordering::AcqRel);
    }

    /// Ends the spell on behalf of a thread that was not resting, and has done something.
    pub fn stir(&self) {
        self.pulse.fetch_add(ONE_SPELL, Ordering::AcqRel);
    }
}

/// Where a rank publishes its report, under a sequence lock. Its pages stay untouched until
/// the rank is asked.
#[repr(C)]
pub struct Statement {
    /// Odd during a write.
    edition: AtomicU32,
    length: AtomicU32,
    words: [AtomicU64; STATEMENT_WORDS],
}

// SAFETY: it holds only atomics.
unsafe impl Shared for Statement {}

impl Statement {
    /// One thread at a time.
    pub fn publish(&self, report: &WaitReport) {
        let mut report = report.clone();
        while !self.put(&report) && report.shorten() {}
    }

    pub fn read(&self) -> Option<WaitReport> {
        self.get()
    }

    /// Returns whether there was room. One thread at a time.
    pub fn put(&self, value: &impl Serialize) -> bool {
        let text = postcard::to_allocvec(value).ok();
        let Some(text) = text.filter(|text| text.len() <= STATEMENT_WORDS * 8) else {
            return false;
        };
        let edition = self.edition.load(Ordering::Relaxed) | 1;
        self.edition.store(edition, Ordering::Relaxed);
        fence(Ordering::Release);
        for (word, bytes) in self.words.iter().zip(text.chunks(8)) {
            let mut padded = [0; 8];
            padded[..bytes.len()].copy_from_slice(bytes);
            word.store(u64::from_ne_bytes(padded), Ordering::Relaxed);
        }
        self.length.store(text.len() as u32, Ordering::Relaxed);
        self.edition.store(edition.wrapping_add(1), Ordering::Release);
        true
    }

    /// `None` if there is none, one is being written, or it is garbage.
    pub fn get<T: DeserializeOwned>(&self) -> Option<T> {
        let edition = self.edition.load(Ordering::Acquire);
        let length = self.length.load(Ordering::Relaxed) as usize;
        let words = self.words.get(..length.div_ceil(8))?.iter();
        let text: Vec<u8> =
            words.flat_map(|word| word.load(Ordering::Relaxed).to_ne_bytes()).collect();
        fence(Ordering::Acquire);
        let whole = edition & 1 == 0 && self.edition.load(Ordering::Relaxed) == edition;
        whole.then(|| postcard::from_bytes(&text[..length]).ok())?
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::stack::{Frame, Stack};
    use crate::wait_report::{Need, Wait};
    use crate::{JobBlock, JobSpec};

    fn block() -> JobBlock {
        JobBlock::create(JobSpec { size: 2, cpus: 1 }).unwrap()
    }

    #[test]
    fn a_long_report_loses_detail_and_keeps_what_the_verdict_needs() {
        let wait = Wait {
            needs: vec![Need::ChannelMessage { channel: 1 }; 3],
            stack: Stack {
                native: vec![Frame { object: "x".repeat(3000), address: 1 }; 5],
                ..Stack::default()
            },
            ..Wait::default()
        };
        let waits = vec![wait.clone(), Wait { lacks_credit: true, ..wait }];
        let block = block();
        assert_eq!(block.statement(1).read(), None);
        block.statement(1).publish(&WaitReport { reporters: 2, waits, ..WaitReport::default() });
        let read = block.statement(1).read().unwrap();
        let [wait] = &read.waits[..] else { panic!("{read:?}") };
        assert_eq!(
            (read.reporters, wait.lacks_credit, wait.omitted, wait.stack.native.len()),
            (2, true, 2, 2)
        );
    }

    #[test]
    fn garbage_is_read_without_harm() {
        let (block, mut random) = (block(), fastrand::Rng::with_seed(1));
        let statement = block.statement(0);
        let wait =
            Wait { needs: vec![Need::ChannelRoom { channel: 1, to: 2 }; 9], ..Wait::default() };
        let report = WaitReport { waits: vec![wait; 2], ..WaitReport::default() };
        let mut refused = 0;
        for _ in 0..2000 {
            statement.publish(&report);
            assert_eq!(statement.read().as_ref(), Some(&report));
            match random.bool() {
                true => {
                    statement.length.store(random.u32(..) >> random.u32(..32), Ordering::Relaxed)
                }
                false => {
                    statement.words[random.usize(..8)].store(random.u64(..), Ordering::Relaxed)
                }
            }
            refused += usize::from(statement.read().is_none());
        }
        assert!(refused > 1000, "{refused}");
    }
}
