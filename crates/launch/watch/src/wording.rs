//! The phrases for ranks, communicators and waits that reports share.

use std::cell::RefCell;
use std::collections::HashMap;

use pmrt_job::ranks::RankSet;
use pmrt_job::wait_report::{Communicator, Message, Need, Party, Wait};
use pmrt_sched::verdict::Standing;

/// Numbers the communicators that have no name, alike throughout one report.
#[derive(Default)]
pub struct Wording {
    unnamed: RefCell<Vec<(u32, u64)>>,
    /// The rank that holds each SMS lock.
    holders: HashMap<u32, usize>,
}

/// How a peer is named.
#[derive(Clone, Copy)]
pub enum Peers {
    ByRank,
    /// By its distance from this rank, around a job of this size, so that a ring of ranks reads alike.
    Relative {
        rank: usize,
        size: usize,
    },
}

impl Wording {
    pub fn of(standings: &[Standing]) -> Wording {
        let holders = standings.iter().enumerate().flat_map(|(rank, standing)| {
            standing.waits().iter().flat_map(|wait| &wait.locks).map(move |&lock| (lock, rank))
        });
        Wording { holders: holders.collect(), ..Wording::default() }
    }

    /// `MPI_Recv from rank 1, tag 7, on MPI_COMM_WORLD`, or a line for each need if there are several.
    pub fn wait(&self, wait: &Wait, peers: Peers) -> Vec<String> {
        let call = call(wait);
        let is_own = |need: &Need| match need {
            Need::Receive { .. } => !call.contains("Wait") && !call.contains("Sendrecv"),
            Need::Send(_) => {
                call.to_lowercase().ends_with("send") || call.to_lowercase().ends_with("send_c")
            }
            Need::WindowLock { .. } | Need::WindowEpoch { .. } => false,
            _ => !call.contains("Wait"),
        };
        let spelt_out =
            |need: &Need| format!("{} {}", printable(noun(need)), self.need(need, peers));
        match &wait.needs[..] {
            [] | [Need::SmsBarrier { manager: None }] => vec![call],
            // The call is on a window or a file, and its name says more than their communicator would.
            [Need::Collective { comm }] if comm.identity.is_none() => vec![call],
            [need] if wait.omitted == 0 && is_own(need) => {
                vec![format!("{call} {}", self.need(need, peers))]
            }
            [need] if wait.omitted == 0 => vec![format!("{call} for {}", spelt_out(need))],
            needs => {
                let more = (wait.omitted > 0).then(|| format!("  and {} more", wait.omitted));
                let lines = needs.iter().map(|need| format!("  {}", spelt_out(need)));
                [format!("{call}, with these pending:")]
                    .into_iter()
                    .chain(lines)
                    .chain(more)
                    .collect()
            }
        }
    }

    fn need(&self, need: &Need, peers: Peers) -> String {
        match need {
            Need::Receive { from, tag, comm } => {
                let from = from.map_or_else(|| "MPI_ANY_SOURCE".into(), |from| party(from, peers));
                let tag = tag.map_or_else(|| "MPI_ANY_TAG".into(), |tag| format!("tag {tag}"));
                format!("from {from}, {tag}, on {}", self.comm(comm))
            }
            Need::Send(message) => format!("to {}", self.message(message, peers)),
            Need::Collective { comm } => format!("on {}", self.comm(comm)),
            Need::Started { root, bytes, comm, .. } => {
                let root = root.map(|root| format!("with root {}, ", party(root, peers)));
                let bytes = bytes.map(|bytes| format!(" ({})", count(bytes as u64, "byte")));
                format!(
                    "{}on {}{}",
                    root.unwrap_or_default(),
                    self.comm(comm),
                    bytes.unwrap_or_default()
                )
            }
            Need::Partitioned { message, sends, missing } => {
                let lack = match (sends, missing.is_single()) {
                    _ if missing.is_empty() => String::new(),
                    (true, true) => format!(": partition {missing} is not ready"),
                    (true, false) => format!(": partitions {missing} are not ready"),
                    (false, true) => format!(": partition {missing} has not arrived"),
                    (false, false) => format!(": partitions {missing} have not arrived"),
                };
                format!(
                    "{} {}{lack}",
                    if *sends { "to" } else { "from" },
                    self.message(message, peers)
                )
            }
            Need::WindowLock { target } => format!("of {}", party(in_job(*target), peers)),
            Need::WindowEpoch { peer } => format!("of {}", party(in_job(*peer), peers)),
            Need::ChannelMessage { channel } => format!("on channel {channel}"),
            Need::ChannelRoom { channel, to } => {
                format!("to {}, on channel {channel}", party(in_job(*to), peers))
            }
            Need::SmsLock { lock } => match self.holders.get(lock) {
                Some(&holder) => {
                    format!("on lock {lock}, held by {}", party(in_job(holder as u32), peers))
                }
                None => format!("on lock {lock}"),
            },
            Need::SmsCondition { condition, lock } => {
                format!("on condition {condition}, with lock {lock}")
            }
            Need::SmsBarrier { manager } => format!("with manager {}", manager.unwrap_or(0)),
        }
    }

    /// `rank 1, tag 7, on MPI_COMM_WORLD (8 bytes)`.
    pub fn message(
        &self,
        Message { party: other, tag, bytes, comm }: &Message,
        peers: Peers,
    ) -> String {
        format!(
            "{}, tag {tag}, on {} ({})",
            party(*other, peers),
            self.comm(comm),
            count(*bytes as u64, "byte")
        )
    }

    pub fn comm(&self, comm: &Communicator) -> String {
        let Some(identity) = comm.identity else {
            return "a freed or internal communicator".into();
        };
        match comm.name.as_str() {
            "MPI_COMM_WORLD" | "MPI_COMM_SELF" => comm.name.clone(),
            "" => {
                let mut unnamed = self.unnamed.borrow_mut();
                let known = unnamed.iter().position(|&known| known == identity);
                let number = 1 + known.unwrap_or_else(|| {
                    unnamed.push(identity);
                    unnamed.len() - 1
                });
                match comm.members.is_empty() {
                    true => format!("communicator #{number}"),
                    false => format!("communicator #{number} of {}", comm.members.with_noun()),
                }
            }
            name => format!("communicator \"{}\"", printable(name)),
        }
    }
}

pub fn call(wait: &Wait) -> String {
    wait.call.as_deref().map_or_else(|| "a blocking call".into(), printable)
}

/// The collective that `wait` is in on `comm`.
pub fn collective(wait: &Wait, comm: &Communicator) -> String {
    let started = |need: &Need| match need {
        Need::Started { call, comm: its, .. } if its.identity == comm.identity => {
            Some(printable(call))
        }
        _ => None,
    };
    wait.needs.iter().find_map(started).unwrap_or_else(|| call(wait))
}

fn noun(need: &Need) -> &str {
    match need {
        Need::Started { call, .. } => call,
        Need::Partitioned { sends: true, .. } => "a partitioned send",
        Need::Partitioned { sends: false, .. } => "a partitioned receive",
        Need::Receive { .. } => "a receive",
        Need::Send(_) | Need::ChannelRoom { .. } => "a send",
        Need::Collective { .. } => "a collective",
        Need::WindowLock { .. } => "the window lock",
        Need::WindowEpoch { .. } => "the matching epoch",
        Need::ChannelMessage { .. } => "a message",
        Need::SmsLock { .. } | Need::SmsCondition { .. } => "a wait",
        Need::SmsBarrier { .. } => "a barrier",
    }
}

fn in_job(rank: u32) -> Party {
    Party { in_job: Some(rank), in_comm: None }
}

pub fn party(party: Party, peers: Peers) -> String {
    match (party.in_job, party.in_comm, peers) {
        (Some(peer), _, Peers::Relative { rank, size }) => {
            match (peer as usize + size - rank) % size {
                0 => "itself".into(),
                ahead if ahead <= size / 2 => format!("rank r+{ahead}"),
                ahead => format!("rank r-{}", size - ahead),
            }
        }
        (Some(peer), Some(there), _) if there != peer => {
            format!("rank {peer} ({there} in the communicator)")
        }
        (Some(peer), ..) => format!("rank {peer}"),
        (None, Some(there), _) => format!("the communicator's rank {there}"),
        (None, None, _) => "a rank".into(),
    }
}

/// `rank 3` or `ranks 1-255`.
pub fn ranks(ranks: &[usize]) -> String {
    RankSet::from_iter(ranks.iter().map(|&rank| rank as u32)).with_noun()
}

/// `rank 3 is` or `ranks 1-2 are`.
pub fn ranks_with(subjects: &[usize], singular: &str, plural: &str) -> String {
    format!("{} {}", ranks(subjects), if subjects.len() == 1 { singular } else { plural })
}

pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Names come from the program, and must not steer the terminal.
pub fn printable(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() })
        .collect()
}

/// Gathers the ranks that have the same thing to say, in the order in which each was first said.
pub fn fold<T: Eq + std::hash::Hash + Clone>(
    sayings: impl IntoIterator<Item = (usize, T)>,
) -> Vec<(Vec<usize>, T)> {
    let mut places = HashMap::new();
    let mut folded: Vec<(Vec<usize>, T)> = Vec::new();
    for (rank, saying) in sayings {
        let place = *places.entry(saying.clone()).or_insert(folded.len());
        if place == folded.len() {
            folded.push((Vec::new(), saying));
        }
        if folded[place].0.last() != Some(&rank) {
            folded[place].0.push(rank);
        }
    }
    folded
}
