//! What the hosts of a running job say to each other.

use pmrt_job::Phase;
use pmrt_job::pmi::Entry;
use pmrt_sched::tree::HostId;
use pmrt_sched_protocol::{Condition, Cue, Stance, Steering};
use serde::{Deserialize, Serialize};

use super::canvass::Lull;
use super::conduit::Flow;
use super::desk::Query;
use crate::run::failure::Failure;
use crate::watch::ranks::{Announcement, Collection};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Message {
    /// A sign of life, to a neighbour in the tree.
    Beat,
    /// To the parent of a host whose launch channel has closed at the sender, with the last words.
    HungUp(HostId, Option<String>),
    Order(Order),
    Notice(Notice),
    Flow(Flow),
    Debug(crate::debug::protocol::Parcel),
    /// These two go to the parent, and speak for the sender's subtree.
    Stance(Stance),
    Lull(Lull),
    /// To the host whose desk has asked.
    Answer {
        serial: u64,
        #[serde(with = "serde_bytes")]
        text: Vec<u8>,
    },
}

/// From pmrun to all hosts. Each passes it on to its children.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Order {
    Signal(i32),
    /// The job is ending, and is no longer scheduled.
    WindDown,
    Kill,
    /// These ranks have finalized and are gone, so nobody should wait to be rid of a message for them.
    Departed(Vec<usize>),
    /// Whether pmrun is stopped, and so gives no sign of life.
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

/// From any host to pmrun.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Notice {
    Phases(Vec<(usize, Phase)>),
    /// With its status as `wait` gave it.
    Exited {
        rank: usize,
        status: i32,
        phase: Phase,
    },
    Trouble(Trouble),
    /// For the user. The job goes on.
    Warning(String),
    /// A command on the sender's host has steered the job.
    Steered(Steering),
    /// These two speak for the whole job.
    Stance(Stance),
    Lull(Lull),
    Collected {
        inquiry: u64,
        part: Collection,
    },
    Ask(Query),
    AtBarrier(Vec<Entry>),
    /// No process of the job is left on the sender's host, and all their output has been sent.
    Gone,
    /// Nothing more will come from this host or those below it.
    Lost {
        host: HostId,
        why: String,
    },
}

/// A failure in a form that travels.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trouble {
    pub status: u8,
    pub text: String,
}

impl Trouble {
    pub fn on(host: &str, failure: Failure) -> Trouble {
        match failure {
            Failure::Remote { status, text } => Trouble { status, text },
            failure => Trouble { status: failure.status(), text: format!("{failure} (on {host})") },
        }
    }
}

impl From<Trouble> for Failure {
    fn from(Trouble { status, text }: Trouble) -> Failure {
        Failure::Remote { status, text }
    }
}
