//! The intercepted functions. `build.rs` writes a row for each; a number in it is an argument's place.

use pmrt_period::Nature;
use pmrt_profile::format::family;

pub struct Function {
    pub name: &'static str,
    pub arity: u8,
    pub role: Role,
    pub nature: Nature,
    /// Its counts are `MPI_Count`s.
    pub large: bool,
    pub peer: Peer,
    /// The other peer of a call that both sends and receives.
    pub source: Option<u8>,
    pub requests: Requests,
    pub scope: Scope,
    pub data: Option<Data>,
    /// Stands for `data` when that buffer is `MPI_IN_PLACE`.
    pub in_place: Option<Data>,
}

impl Function {
    /// Its name in the report, which it shares with its large-count twin.
    pub fn title(&self) -> &'static str {
        self.name.trim_end_matches("_c")
    }

    pub fn family(&self) -> &'static str {
        let is_started = matches!(self.role, Role::Start | Role::StartAll);
        match (self.nature, self.peer, self.requests) {
            (Nature::File, ..) => family::FILE,
            (Nature::Collective, ..) => family::COLLECTIVE,
            (_, Peer::None, Requests::None) if self.data.is_none() && !is_started => family::OTHER,
            _ => family::MESSAGES,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Ordinary,
    /// Its last argument is a status that tells how much arrived.
    Receive,
    /// Its last argument returns a persistent request.
    Prepare,
    Start,
    StartAll,
    FreeRequest,
    /// After these two a handle may come to mean something else.
    FreeType,
    FreePeers,
    Init,
    Finalize,
    Abort,
    Pcontrol,
}

#[derive(Clone, Copy)]
pub enum Peer {
    None,
    To(u8),
    From(u8),
    Root(u8),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Requests {
    None,
    /// Its last argument returns one.
    Posts,
    /// It waits for or tests its first argument, or as many of its second as the first says.
    AwaitsOne,
    AwaitsSome,
}

/// Whose ranks the peer is one of.
#[derive(Clone, Copy)]
pub enum Scope {
    None,
    Comm(u8),
    Window(u8),
}

#[derive(Clone, Copy)]
pub struct Data {
    pub buffer: u8,
    pub count: u8,
    pub datatype: u8,
    pub amount: Amount,
}

/// How many elements the count argument stands for.
#[derive(Clone, Copy)]
pub enum Amount {
    One,
    Count,
    /// That many in each partition, whose number is the argument before.
    Partitions,
    /// That many for each peer.
    CountForEach,
    /// It is an array with an entry for each rank, of which this rank's counts.
    OwnCount,
    /// It is an array with an entry for each peer.
    Counts,
    /// So is the datatype.
    CountsAndTypes,
}

include!(concat!(env!("OUT_DIR"), "/functions.rs"));
