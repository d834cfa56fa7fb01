//! Communicator constructors.
//!
//! Each one is a single exchange of [`Record`] records, from which every process works out the same
//! groups. A constructor gives `None` to a process that is not in the result.

pub(crate) mod meeting;
mod shrink;
mod subset;

use std::sync::Arc;

use pmrt_collective::Link;
use pmrt_collective::inter::Bridge;
use pmrt_transport::{Endpoint, Peer};

use crate::collective::{Links, Plain, buffer_of, census};
use crate::comm::{Binding, Reservation};
use crate::group::Likeness;
use crate::{Comm, Error, Group, Request, Result, Status, Tag, error, runtime, task};
use meeting::Meeting;
pub use shrink::{shrink, start_shrink};
use subset::Subset;

/// What one process tells the others.
#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
#[repr(C)]
struct Record {
    /// In the new intracommunicator, or in the one behind a new intercommunicator.
    within: Binding,
    between: Binding,
    job: u64,
    rank: u64,
    colour: i32,
    key: i32,
}

// SAFETY: integers without padding.
unsafe impl Plain for Record {}

const NO_COLOUR: i32 = -1;

impl Record {
    fn peer(&self) -> Peer {
        Peer { job: self.job, rank: self.rank as u32 }
    }

    fn endpoint(&self) -> Endpoint {
        runtime::process()
            .endpoints()
            .find(self.peer())
            .expect("the jobs of a communicator are connected")
    }
}

/// This process's bindings in a communicator that is being made.
struct Applicant {
    within: Reservation,
    between: Reservation,
}

impl Applicant {
    fn new() -> Applicant {
        let within = Reservation::new();
        Applicant { between: within.twin(), within }
    }

    fn member(&self, colour: i32, key: i32) -> Record {
        let Peer { job, rank } = runtime::process().endpoints().peer(runtime::process().endpoint());
        Record {
            within: self.within.binding(),
            between: self.between.binding(),
            job,
            rank: rank.into(),
            colour,
            key,
        }
    }

    fn join(self, Roster { local, remote }: &Roster) -> Comm {
        let group = |members: &[Record]| Group::of(members.iter().map(Record::endpoint));
        let within = Comm::new(group(local), self.within, &bindings(local, |member| member.within));
        match remote {
            None => within,
            Some(remote) => {
                let bindings = bindings(remote, |member| member.between);
                Comm::new_inter(Arc::new(within), group(remote), self.between, &bindings)
            }
        }
    }
}

fn bindings(members: &[Record], binding: fn(&Record) -> Binding) -> Vec<Binding> {
    members.iter().map(binding).collect()
}

/// The members of one group or two, in the order of their ranks.
struct Roster {
    local: Vec<Record>,
    remote: Option<Vec<Record>>,
}

impl Roster {
    async fn call<L: Link<Error = Error>>(links: &Links<L>, mine: Record) -> Result<Roster> {
        match links {
            Links::Within(link) => Ok(Roster { local: census(link, mine).await?, remote: None }),
            Links::Between(bridge @ Bridge { local, remote }) => {
                let mut local = census(local, mine).await?;
                let mut remote = vec![mine; remote.size()];
                // SAFETY: both vectors are left alone until the operation is over.
                let (ours, theirs) = unsafe { (buffer_of(&mut local), buffer_of(&mut remote)) };
                bridge.swap_and_spread(&ours, &theirs).await?;
                Ok(Roster { local, remote: Some(remote) })
            }
        }
    }

    fn of(comm: &Comm, mine: Record) -> Result<Roster> {
        task::block_on(Roster::call(&Links::of(comm), mine))
    }
}

pub fn duplicate(comm: &Comm) -> Result<Comm> {
    let applicant = Applicant::new();
    let roster = Roster::of(comm, applicant.member(0, 0))?;
    Ok(applicant.join(&roster).with_topology_of(comm))
}

/// `deliver` gets the duplicate before the request completes.
pub fn start_duplicate(
    comm: &Arc<Comm>,
    deliver: impl FnOnce(Comm) + Send + 'static,
) -> Result<Request> {
    let (applicant, links, parent) = (Applicant::new(), Links::owning(comm), comm.clone());
    task::spawn(comm.owner(), async move {
        let roster = Roster::call(&links, applicant.member(0, 0)).await?;
        deliver(applicant.join(&roster).with_topology_of(&parent));
        Ok(Status::EMPTY)
    })
}

/// A `colour` is at most `i32::MAX`.
pub fn split(comm: &Comm, colour: Option<usize>, key: i32) -> Result<Option<Comm>> {
    let (applicant, colour) = (Applicant::new(), colour.map_or(NO_COLOUR, |colour| colour as i32));
    let mut roster = Roster::of(comm, applicant.member(colour, key))?;
    for members in [Some(&mut roster.local), roster.remote.as_mut()].into_iter().flatten() {
        members.retain(|member| member.colour == colour);
        members.sort_by_key(|member| member.key);
    }
    let left_out = colour == NO_COLOUR || roster.remote.as_ref().is_some_and(Vec::is_empty);
    Ok((!left_out).then(|| applicant.join(&roster)))
}

/// The members of an intracommunicator may pass different groups, if those are disjoint.
pub fn create(comm: &Comm, group: &Group) -> Result<Option<Comm>> {
    let ranks = comm.ranks_of(group)?;
    let rank = group.own_rank();
    let colour = rank.map(|_| if comm.is_inter() { 0 } else { ranks[0] });
    split(comm, colour, rank.unwrap_or(0) as i32)
}

/// Only the members of `group` take part.
pub fn create_group(comm: &Comm, group: &Group, tag: Tag) -> Result<Option<Comm>> {
    comm.require_intra()?;
    let Some(link) = Subset::new(comm, group, tag)? else { return Ok(None) };
    let applicant = Applicant::new();
    let roster = task::block_on(Roster::call(&Links::Within(link), applicant.member(0, 0)))?;
    // Only the members that have met a failed one know of it. The others lack its record.
    if !roster.local.iter().map(Record::endpoint).eq(group.peers()) {
        return Err(error!(ProcFailed, "a member of the group has failed"));
    }
    Ok(Some(applicant.join(&roster)))
}

/// `name` tells calls apart that threads make at the same time.
pub fn create_from_group(group: &Group, name: &[u8]) -> Result<Option<Comm>> {
    create_group(runtime::world(), group, tag_for(name))
}

/// FNV-1a, which is the same in every process.
fn tag_for(name: &[u8]) -> Tag {
    let mix = |hash: u32, &byte: &u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    Tag(name.iter().fold(0x811c_9dc5, mix) % Tag::MAX.0)
}

/// How the leader of one group reaches the leader of the other.
pub struct Contact<'a> {
    pub comm: &'a Comm,
    pub rank: usize,
    pub tag: Tag,
}

/// The leader, and only the leader, passes a contact.
pub fn connect(local: &Comm, leader: usize, contact: Option<Contact<'_>>) -> Result<Comm> {
    local.require_intra()?;
    meet(&local.link(), leader, contact)
}

/// The leader, and only the leader, passes the other group's.
pub fn connect_groups(
    local: &Group,
    leader: usize,
    remote_leader: Option<Endpoint>,
    name: &[u8],
) -> Result<Comm> {
    let (comm, tag) = (runtime::world(), tag_for(name));
    let link = Subset::new(comm, local, tag)?;
    let link = link.ok_or_else(|| error!(Group, "this process is not in local_group"))?;
    let rank = remote_leader.map(|peer| comm.ranks_of(&Group::of([peer]))).transpose()?;
    meet(&link, leader, rank.map(|rank| Contact { comm, rank: rank[0], tag }))
}

fn meet<L: Link<Error = Error>>(
    link: &L,
    leader: usize,
    mut contact: Option<Contact<'_>>,
) -> Result<Comm> {
    Meeting { link, leader, counterpart: contact.as_mut().map(|contact| contact as _) }.hold()
}

/// The group that says `high` comes last. If both say the same, their first members decide.
pub fn merge(comm: &Comm, high: bool) -> Result<Comm> {
    comm.require_inter()?;
    let applicant = Applicant::new();
    let Roster { local, remote } = Roster::of(comm, applicant.member(0, high.into()))?;
    let mut sides: Vec<_> = remote.into_iter().chain([local]).collect();
    sides.sort_by_key(|side| (side[0].key, side[0].peer()));
    Ok(applicant.join(&Roster { local: sides.concat(), remote: None }))
}

impl Comm {
    pub fn compare(&self, other: &Comm) -> Likeness {
        if std::ptr::eq(self, other) {
            return Likeness::Identical;
        }
        let remote = match (self.remote_group(), other.remote_group()) {
            (None, None) => Likeness::Congruent,
            (Some(ours), Some(theirs)) => ours.compare(theirs),
            _ => Likeness::Unequal,
        };
        self.group().compare(other.group()).max(remote).max(Likeness::Congruent)
    }

    pub fn require_intra(&self) -> Result<()> {
        match self.is_inter() {
            true => Err(error!(Comm, "the call does not take an intercommunicator")),
            false => Ok(()),
        }
    }

    /// The remote group.
    pub fn require_inter(&self) -> Result<&Group> {
        self.remote_group().ok_or_else(|| error!(Comm, "the call needs an intercommunicator"))
    }

    /// The ranks here of the members of `group`, which must all be in the local group.
    pub(crate) fn ranks_of(&self, group: &Group) -> Result<Vec<usize>> {
        let rank = |(index, peer)| {
            let stranger = || error!(Group, "rank {index} of the group is not in the communicator");
            self.group().rank_of(peer).ok_or_else(stranger)
        };
        group.peers().enumerate().map(rank).collect()
    }
}

impl Group {
    /// The rank of this process, if it is a member.
    pub fn own_rank(&self) -> Option<usize> {
        self.rank_of(runtime::process().endpoint())
    }
}
