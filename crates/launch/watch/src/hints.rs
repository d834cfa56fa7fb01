//! Guesses at the cause of a standstill, from what the ranks wait for and what they hold.

use pmrt_job::wait_report::{Communicator, Message, Need, Wait};
use pmrt_sched::verdict::Standing;

use super::graph::{Graph, collectives, is_in_sms_barrier};
use super::wording::{self, Peers, Wording, fold, ranks, ranks_with};

/// Of one kind of hint, no more than this many are given.
const MOST_OF_A_KIND: usize = 4;

pub struct Hints<'a> {
    pub standings: &'a [Standing],
    pub graph: &'a Graph,
    pub wording: &'a Wording,
}

impl Hints<'_> {
    /// The most telling come first. `unread` counts the messages on each PM channel.
    pub fn all(&self, cycle: &[usize], unread: &[u64]) -> Vec<String> {
        let unread =
            unread.iter().enumerate().filter(|&(_, &count)| count > 0).map(|(channel, &count)| {
                format!(
                    "channel {channel} holds {} for a rank that does not wait there",
                    wording::count(count, "unread message")
                )
            });
        let (near, far) = self.unmatched();
        let has_near_miss = !near.is_empty();
        let kinds = [
            near,
            self.collectives(),
            self.sms_barrier().into_iter().collect(),
            self.finished(),
            self.head_to_head(cycle).filter(|_| !has_near_miss).into_iter().collect(),
            far,
            unread.collect(),
        ];
        kinds.into_iter().flat_map(|kind| kind.into_iter().take(MOST_OF_A_KIND)).collect()
    }

    fn waits(&self) -> impl Iterator<Item = (usize, &Wait)> {
        let ranks = self.standings.iter().enumerate();
        ranks.flat_map(|(rank, standing)| standing.waits().iter().map(move |wait| (rank, wait)))
    }

    /// Messages that miss a pending receive in one respect, and the other messages that nobody took.
    fn unmatched(&self) -> (Vec<String>, Vec<String>) {
        let (mut near, mut far) = (Vec::new(), Vec::new());
        for (rank, wait) in self.waits() {
            for message in &wait.unmatched {
                let held = format!(
                    "an unmatched message from {}",
                    self.wording.message(message, Peers::ByRank)
                );
                match wait.needs.iter().find_map(|need| self.near_miss(message, need)) {
                    Some(difference) => near.push((rank, format!("{held}: {difference}"))),
                    None if self.is_blocked_sending(message, rank) => {}
                    None => far.push((rank, held)),
                }
            }
        }
        let spelt_out = |held| {
            fold(held)
                .into_iter()
                .map(|(holders, held)| format!("{} {held}", ranks_with(&holders, "has", "have")))
                .collect()
        };
        (spelt_out(near), spelt_out(far))
    }

    /// Such a message is in the report already, as what its sender waits for.
    fn is_blocked_sending(&self, message: &Message, receiver: usize) -> bool {
        let sender = message.party.in_job.and_then(|rank| self.standings.get(rank as usize));
        let is_it =
            |sent: &Message| (sent.party.in_job, sent.tag) == (Some(receiver as u32), message.tag);
        let mut needs = sender.into_iter().flat_map(Standing::waits).flat_map(|wait| &wait.needs);
        needs.any(|need| matches!(need, Need::Send(sent) if is_it(sent)))
    }

    fn near_miss(&self, message: &Message, need: &Need) -> Option<String> {
        let Need::Receive { from, tag, comm } = need else { return None };
        let other_source = from.filter(|from| from.in_job != message.party.in_job);
        let other_tag = tag.filter(|&tag| tag != message.tag);
        let other_comm = (comm.identity != message.comm.identity).then_some(comm);
        Some(match (other_source, other_tag, other_comm) {
            (None, Some(tag), None) => format!("the tag differs, as the receive wants tag {tag}"),
            (Some(from), None, None) => {
                format!(
                    "the source differs, as the receive wants {}",
                    wording::party(from, Peers::ByRank)
                )
            }
            (None, None, Some(comm)) => {
                format!(
                    "the communicator differs, as the receive is on {}",
                    self.wording.comm(comm)
                )
            }
            _ => return None,
        })
    }

    fn collectives(&self) -> Vec<String> {
        let mut comms: Vec<&Communicator> = Vec::new();
        for comm in self.waits().flat_map(|(_, wait)| collectives(wait)) {
            if comm.identity.is_some() && comms.iter().all(|known| known.identity != comm.identity)
            {
                comms.push(comm);
            }
        }
        comms.into_iter().filter_map(|comm| self.collective(comm)).collect()
    }

    fn collective(&self, comm: &Communicator) -> Option<String> {
        let is_there =
            |wait: &Wait| collectives(wait).any(|theirs| theirs.identity == comm.identity);
        let present = self.waits().filter(|(_, wait)| is_there(wait) && !is_finalize(wait));
        let calls = fold(present.map(|(rank, wait)| (rank, wording::collective(wait, comm))));
        let name = self.wording.comm(comm);
        let (callers, call) = calls.first()?;
        if calls.len() > 1 {
            let each: Vec<_> = calls
                .iter()
                .map(|(callers, call)| format!("{} in {call}", ranks(callers)))
                .collect();
            return Some(format!(
                "ranks are in different collectives on {name}: {}",
                each.join(", ")
            ));
        }
        let members = (0..self.standings.len()).filter(|&rank| comm.members.contains(rank as u32));
        let absent: Vec<_> = members.filter(|rank| !callers.contains(rank)).collect();
        match absent[..] {
            [] if comm.members.is_empty() => None,
            [] => Some(format!(
                "all members of {name} are in {call}: do they agree on the root, and on the calls before it?"
            )),
            _ => Some(format!(
                "{} not in {call} on {name}, which all members have to call",
                ranks_with(&absent, "is", "are")
            )),
        }
    }

    fn sms_barrier(&self) -> Option<String> {
        let is_there = |wait: &Wait| matches!(wait.needs[..], [Need::SmsBarrier { .. }]);
        let call = wording::call(self.waits().find(|(_, wait)| is_there(wait))?.1);
        let absent: Vec<_> = (0..self.standings.len())
            .filter(|&rank| !is_in_sms_barrier(&self.standings[rank]))
            .collect();
        (!absent.is_empty()).then(|| {
            format!(
                "{} not in {call}, which all ranks have to call",
                ranks_with(&absent, "is", "are")
            )
        })
    }

    fn finished(&self) -> Vec<String> {
        let is_finalizing = |rank: usize| self.standings[rank].waits().iter().any(is_finalize);
        let has_ended = |rank: usize| self.standings[rank] == Standing::Ended;
        let hint = |is_done: &dyn Fn(usize) -> bool, [one, many]: [&str; 2]| {
            let (done, others): (Vec<_>, Vec<_>) =
                (0..self.standings.len()).partition(|&rank| is_done(rank));
            let is_let_down =
                |rank: &usize| self.graph.awaited[*rank].iter().any(|&awaited| is_done(awaited));
            let waiting: Vec<_> = others.into_iter().filter(is_let_down).collect();
            let state = ranks_with(&done, one, many);
            match (&done[..], &waiting[..]) {
                ([], _) => None,
                (_, []) => Some(state),
                _ => Some(format!(
                    "{state}, while {}",
                    ranks_with(&waiting, "still waits", "still wait")
                )),
            }
        };
        let finalizing =
            hint(&is_finalizing, ["is already in MPI_Finalize", "are already in MPI_Finalize"]);
        finalizing
            .into_iter()
            .chain(hint(&has_ended, ["has finalized and exited", "have finalized and exited"]))
            .collect()
    }

    fn head_to_head(&self, cycle: &[usize]) -> Option<String> {
        let all_need = |is_it: fn(&Need) -> bool| {
            let mut needs = cycle
                .iter()
                .flat_map(|&rank| self.standings[rank].waits())
                .flat_map(|wait| &wait.needs);
            !cycle.is_empty() && needs.all(is_it)
        };
        let cure = "use MPI_Sendrecv or non-blocking calls";
        if all_need(|need| matches!(need, Need::Send(_))) {
            Some(format!(
                "every rank in the cycle sends before it receives, which works only if sends are buffered; {cure}"
            ))
        } else if all_need(|need| matches!(need, Need::Receive { .. })) {
            Some(format!("every rank in the cycle receives before it sends; {cure}"))
        } else {
            None
        }
    }
}

fn is_finalize(wait: &Wait) -> bool {
    wait.call.as_deref() == Some("MPI_Finalize")
}
