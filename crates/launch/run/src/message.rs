//! What the head of a job and its hosts say to each other. pmrun's own host says and hears the same.

use pmrt_job::mistake::Mistake;
use pmrt_job::pmi::Entry;
use pmrt_job::{Api, Phase};
use pmrt_sched::tree::{HostId, Merge};
use pmrt_sched_protocol::{Condition, Cue, Stance, Steering};
use serde::{Deserialize, Serialize};

use super::failure::FailureReport;
use super::input::{Feed, Progress};
use super::span::{Flow, Query};
use pmrt_watch::ranks::{Announcement, Collection};
use pmrt_watch::stacks::Snapshot;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Message {
    /// To a neighbour in the tree.
    Heartbeat,
    /// To the parent of a host whose launch channel has closed at the sender, with the last words.
    HungUp(HostId, Option<String>),
    Order(Order),
    Notice(Notice),
    /// To the host of this rank.
    Input(usize, Feed),
    Output(Flow),
    Debug(pmrt_debug::protocol::Parcel),
    /// These two go to the parent, and speak for the sender's subtree.
    Stance(Stance),
    Quiescence(Quiescence),
    /// To the host on which a command has asked.
    Answer {
        serial: u64,
        #[serde(with = "serde_bytes")]
        text: Vec<u8>,
    },
}

/// From the head to all hosts. Each passes it on to its children.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Order {
    /// For the ranks' process groups. The job goes on.
    Signal(i32),
    /// The job has succeeded. Its remaining processes go free once none holds a rank's output.
    Release,
    /// The job is being ended, and is no longer scheduled.
    WindDown,
    /// For [`Notice::Stacks`].
    TakeStacks,
    /// For [`Notice::Located`], from the hosts that have some of its places.
    Locate(usize, Mistake),
    /// A signal for every process. The answer is [`Notice::Signalled`].
    Terminate(i32),
    /// Kills the processes that have joined the job, and no others.
    KillBlocked,
    Kill,
    /// From a host that has lost touch with pmrun: each host below ends its ranks by itself.
    Abandon,
    /// Nothing more can come from these ranks, so nobody should wait to be rid of a message for them.
    Departed(Vec<usize>),
    /// The job goes on without these ranks.
    Failed(Vec<usize>),
    /// Whether pmrun is stopped, and so sends no heartbeat.
    Pause(bool),
    Steer(Steering),
    Cue(Cue),
    Inquire(u64),
    Announce(Announcement),
    Condition(Condition),
    Ask(Query),
    /// All ranks are at a PMI barrier, and have put these.
    BarrierPassed(Vec<Entry>),
    /// The last order.
    Dismiss,
}

/// From any host to the head.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Notice {
    Phases(Vec<(usize, Phase)>),
    /// With its status as `wait` gave it.
    Exited {
        rank: usize,
        status: i32,
        phase: Phase,
    },
    /// The rank's process has died behind a wrapper.
    Vanished(usize, Api),
    Departed(Vec<usize>),
    /// The rank has asked for PMI, perhaps after an earlier program of it ran on pmrt.
    OnOwnMpi {
        rank: usize,
        ran_on_pmrt: bool,
    },
    Input(usize, Progress),
    Failed(FailureReport),
    /// A job that a rank has spawned has failed, and its pmrun says why.
    SpawnFailed {
        status: u8,
        ends_the_job: bool,
    },
    /// For the user. The job goes on.
    Warning(String),
    /// A command on the sender's host has steered the job.
    Steered(Steering),
    /// These two speak for the whole job.
    Stance(Stance),
    Quiescence(Quiescence),
    Collected {
        inquiry: u64,
        part: Collection,
    },
    /// Where ranks are: unasked for those that crash or abort.
    Stacks(Snapshot),
    /// The sender's ranks that have not moved for a while.
    Stalled(Snapshot),
    Mistake(Mistake),
    Located(usize, Mistake),
    Ask(Query),
    AtBarrier(Vec<Entry>),
    /// Every process has been sent the signal of an [`Order::Terminate`].
    Signalled,
    /// No process of the job is left on the sender's host.
    Vacated,
    /// And all their output has been sent.
    Drained,
    /// Nothing more will come from this host or those below it.
    Lost {
        host: HostId,
        why: String,
    },
}

/// A stamp that changes when a rank of some hosts leaves its wait; `None` while any is awake.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Quiescence(pub Option<u64>);

impl Merge for Quiescence {
    fn merge(&mut self, other: Quiescence) {
        self.0 = self.0.zip(other.0).map(|(one, other)| one.wrapping_add(other));
    }
}
