//! What a waiting rank says when it is asked what it waits for.
//!
//! Ranks here are those of the job, unless a field says otherwise. Lists are cut short to fit a
//! rank's statement in the job block.

use crate::family::ConnectedJob;
use crate::ranks::RankSet;
use crate::stack::Stack;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WaitReport {
    /// The inquiry that this answers.
    pub inquiry: u64,
    /// The rank's [`Pulse::spell`](crate::wait_state::Pulse::spell) just after its last vain poll.
    pub spell: u32,
    /// The epoch of its doorbell before that poll.
    pub epoch: u32,
    /// How many threads have answered.
    pub reporters: usize,
    /// One for each of those, as far as there is room.
    pub waits: Vec<Wait>,
    /// Whether something that the runtime cannot see may yet end a wait here, or send: another
    /// thread of the application, or whoever completes a generalized request.
    pub uncertain: bool,
    /// Whether the program may call the runtime from the threads that have not answered.
    pub threads_may_call: bool,
    pub other_threads: OtherThreads,
    /// Operations under way outside the runtime, whose end will wake the rank.
    pub pending_io: usize,
    /// The [`ConnectedJob::unique_id`] of its own job.
    pub job: u64,
    /// Other jobs that could wake it. An observer takes out those that it has asked as well.
    pub connected: Vec<ConnectedJob>,
}

/// The program's threads that do not wait in the runtime.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum OtherThreads {
    #[default]
    None,
    /// Only another thread of the process could wake one. The stamp changes if any of them runs.
    Blocked(u64),
    Active,
}

/// One blocked call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    /// The name of the C function, if the stack shows it.
    pub call: Option<String>,
    pub needs: Vec<Need>,
    /// How many more needs there are.
    pub omitted: usize,
    /// Messages that have arrived and match no receive.
    pub unmatched: Vec<Message>,
    /// The rank gives the callers of the runtime, and the observer adds Python's frames.
    pub stack: Stack,
    /// A short send waits only for credit, and could be buffered instead.
    pub lacks_credit: bool,
    /// The SMS locks that the rank holds.
    pub locks: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Need {
    /// `None` is a wildcard.
    Receive {
        from: Option<Party>,
        tag: Option<u32>,
        comm: Communicator,
    },
    Send(Message),
    Collective {
        comm: Communicator,
    },
    /// A non-blocking or persistent collective, with the size of the rank's own data.
    Started {
        call: String,
        root: Option<Party>,
        bytes: Option<usize>,
        comm: Communicator,
    },
    Partitioned {
        message: Message,
        sends: bool,
        /// The partitions that are not ready, or have not arrived.
        missing: RankSet,
    },
    /// Some other rank holds it.
    WindowLock {
        target: u32,
    },
    /// The other side's `MPI_Win_post` or `MPI_Win_complete`.
    WindowEpoch {
        peer: u32,
    },
    /// `pm_wait`.
    ChannelMessage {
        channel: u8,
    },
    ChannelRoom {
        channel: u8,
        to: u32,
    },
    SmsLock {
        lock: u32,
    },
    SmsCondition {
        condition: u32,
        lock: u32,
    },
    /// Any collective call of SMS. Only `sms_barrier` names its manager.
    SmsBarrier {
        manager: Option<u32>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    /// The other end.
    pub party: Party,
    pub tag: u32,
    pub bytes: usize,
    pub comm: Communicator,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Party {
    /// `None` where the communicator is unknown.
    pub in_job: Option<u32>,
    /// As the program wrote it.
    pub in_comm: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Communicator {
    /// The same in all members: the first member, and the context under which that receives. It is
    /// `None` for one that the program has freed, or that belongs to a window or a file.
    pub identity: Option<(u32, u64)>,
    /// Empty unless it was given one.
    pub name: String,
    /// Empty where they are too scattered to list.
    pub members: RankSet,
}

impl WaitReport {
    /// The most that a list holds before it is published.
    pub const LONGEST_LIST: usize = 12;

    /// Drops the least telling detail, and returns whether there was any.
    pub(crate) fn shorten(&mut self) -> bool {
        const TELLING_FRAMES: usize = 8;
        let stacks = self.waits.iter_mut().map(|wait| &mut wait.stack.native);
        if let Some(deepest) = stacks.max_by_key(|frames| frames.len())
            && deepest.len() > TELLING_FRAMES
        {
            return deepest.pop().is_some();
        }
        if self.waits.len() > 1 {
            let dropped = self.waits.pop().is_some_and(|wait| wait.lacks_credit);
            self.waits[0].lacks_credit |= dropped;
            return true;
        }
        let Some(wait) = self.waits.first_mut() else { return false };
        if wait.needs.len() > 1 {
            wait.omitted += 1;
            return wait.needs.pop().is_some();
        }
        wait.stack.native.pop().is_some()
            || wait.unmatched.pop().is_some()
            || wait.locks.pop().is_some()
    }
}
