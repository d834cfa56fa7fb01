//! A link among some members of a communicator, while the others do something else.

use pmrt_collective::Link;
use pmrt_datatype::{Buffer, Kernel};

use crate::link::{CommLink, Transfer};
use crate::{Comm, Error, Group, Result, Tag};

pub(super) struct Subset<'a> {
    whole: CommLink<&'a Comm>,
    /// The members' ranks in the communicator.
    members: Vec<usize>,
    rank: usize,
}

impl<'a> Subset<'a> {
    /// `None` if this process is not in `group`.
    pub fn new(comm: &'a Comm, group: &Group, tag: Tag) -> Result<Option<Self>> {
        let members = comm.ranks_of(group)?;
        Ok(group.own_rank().map(|rank| Subset { whole: comm.aside(tag), members, rank }))
    }
}

impl Link for Subset<'_> {
    type Error = Error;
    type Board = pmrt_collective::shared::NoBoard<Error>;
    type Transfer = Transfer;

    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.members.len()
    }

    fn crowded(&self) -> bool {
        self.whole.crowded()
    }

    fn send(&self, to: usize, data: &Buffer) -> Transfer {
        self.whole.send(self.members[to], data)
    }

    fn recv(&self, from: usize, into: &Buffer) -> Transfer {
        self.whole.recv(self.members[from], into)
    }

    fn recv_reducing(
        &self,
        from: usize,
        kernel: Kernel,
        mine: &Buffer,
        out: &Buffer,
        theirs_first: bool,
    ) -> Transfer {
        self.whole.recv_reducing(self.members[from], kernel, mine, out, theirs_first)
    }
}
