//! Reads from a finished call's arguments what it moved, and to whom.

use std::ffi::c_int;

use super::memo::Memo;
use super::{Handle, Mpi};
use crate::entry::Frame;
use crate::function::{Amount, Data, Function, Peer, Role, Scope};

#[derive(Clone, Copy, Default)]
pub struct Transfer {
    /// As the program gave it.
    pub peer: c_int,
    pub buffer: usize,
    pub bytes: u64,
    /// The world rank that a message went to.
    pub receiver: Option<u32>,
}

#[derive(Default)]
pub struct Reader {
    type_sizes: Memo<u64>,
    world_ranks: Memo<c_int>,
}

impl Reader {
    /// The call has succeeded, so the arguments that its row names are valid.
    #[inline]
    pub fn read(&mut self, mpi: &Mpi, function: &Function, frame: &Frame) -> Transfer {
        let peer = match function.peer {
            Peer::None => 0,
            Peer::To(place) | Peer::From(place) | Peer::Root(place) => frame.int(place),
        };
        let mut transfer = Transfer { peer, ..Transfer::default() };
        let Some(mut data) = function.data else { return transfer };
        let has_no_data = match function.peer {
            Peer::None => false,
            // The root's group in an intercommunicator need not describe any.
            Peer::Root(_) | Peer::To(_) => peer < 0,
            Peer::From(_) => peer == mpi.abi.proc_null,
        };
        if has_no_data {
            return transfer;
        }
        if frame.word(data.buffer) == mpi.abi.in_place {
            data = function.in_place.unwrap_or(data);
        }
        let scope = match function.scope {
            Scope::None => 0,
            Scope::Comm(place) | Scope::Window(place) => mpi.handle(frame.word(place)),
        };
        transfer.buffer = frame.word(data.buffer);
        let received = match function.role {
            Role::Receive => mpi.received(frame.word(function.arity - 1)),
            _ => None,
        };
        transfer.bytes = received.unwrap_or_else(|| self.bytes(mpi, function, frame, data, scope));
        if let Peer::To(_) = function.peer {
            transfer.receiver = self.world_rank(mpi, function, frame, peer);
        }
        transfer
    }

    /// That of a call's peer, unless it is a wildcard or of another job.
    #[inline]
    pub fn world_rank(
        &mut self,
        mpi: &Mpi,
        function: &Function,
        frame: &Frame,
        peer: c_int,
    ) -> Option<u32> {
        let (Scope::Comm(place) | Scope::Window(place)) = function.scope else { return None };
        let (scope, is_window) =
            (mpi.handle(frame.word(place)), matches!(function.scope, Scope::Window(_)));
        let translate = || mpi.world_ranks(scope, is_window, &[peer])[0];
        let rank = match peer < 0 || scope == mpi.abi.world {
            true => peer,
            false => self.world_ranks.get(scope, peer, translate),
        };
        rank.try_into().ok()
    }

    #[inline]
    fn bytes(
        &mut self,
        mpi: &Mpi,
        function: &Function,
        frame: &Frame,
        data: Data,
        comm: Handle,
    ) -> u64 {
        let (word, datatype) = (frame.word(data.count), frame.word(data.datatype));
        let count = if function.large { word as u64 } else { word as u32 as u64 };
        // SAFETY: for the amounts that use it, the count is an array that has these entries.
        let entry = |index: usize| unsafe {
            match function.large {
                true => (word as *const u64).add(index).read(),
                false => (word as *const u32).add(index).read().into(),
            }
        };
        let peers = || match function.name.contains("eighbor_") {
            true => mpi.neighbours(comm),
            false => mpi.peers(comm),
        };
        let elements = match data.amount {
            Amount::One => 1,
            Amount::Count => count,
            Amount::Partitions => (word as u64).saturating_mul(frame.int(data.count - 1) as u64),
            Amount::CountForEach => count.saturating_mul(peers() as u64),
            Amount::OwnCount => entry(mpi.rank(comm)),
            Amount::Counts => (0..peers()).map(entry).fold(0, u64::saturating_add),
            Amount::CountsAndTypes => {
                // SAFETY: the datatype is an array with an entry for each peer.
                let datatype = |peer| unsafe { mpi.handle_at(datatype, peer) };
                let each = (0..peers()).map(|peer| self.size(mpi, entry(peer), datatype(peer)));
                return each.fold(0, u64::saturating_add);
            }
        };
        self.size(mpi, elements, mpi.handle(datatype))
    }

    #[inline]
    fn size(&mut self, mpi: &Mpi, elements: u64, datatype: Handle) -> u64 {
        // The datatype of no elements may be null.
        if elements == 0 {
            return 0;
        }
        elements.saturating_mul(self.type_sizes.get(datatype, 0, || mpi.type_size(datatype)))
    }
}
