//! How a job that spans hosts takes its turns: its `pmrun` cues all its daemons, and each says where
//! the job stands there.

use serde::{Deserialize, Serialize};

/// A place in line. All hosts order two jobs alike, so no job waits for one that waits for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Ticket {
    pub number: u64,
    /// The same on all hosts of one job, and random.
    pub job: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Call {
    Run,
    /// Hold the job and let its network drain. It keeps its place meanwhile.
    Halt,
    /// All hosts have halted. It waits with a new ticket.
    Queue,
    /// It waits for a person, and nobody waits for it.
    Aside,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cue {
    /// Counts the job's cues.
    pub round: u64,
    pub call: Call,
    pub ticket: Ticket,
}

/// The answer to a cue, from one host or from many.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stance {
    pub round: u64,
    /// Everywhere, a job that was to halt has halted, or one that queues may run.
    pub is_ready: bool,
    /// Somewhere, another job waits for the CPUs of this one.
    pub is_contended: bool,
    /// Somewhere, it should run and has no room.
    pub is_displaced: bool,
    /// Somewhere, it is suspended or a debugger holds it.
    pub is_away: bool,
    /// After a halt, the highest ticket number that its hosts have seen.
    pub latest: u64,
}

impl Stance {
    /// That of a host which does not schedule the job.
    pub fn indifferent(round: u64) -> Stance {
        let (is_contended, is_displaced, is_away) = (false, false, false);
        Stance { round, is_ready: true, is_contended, is_displaced, is_away, latest: 0 }
    }
}
