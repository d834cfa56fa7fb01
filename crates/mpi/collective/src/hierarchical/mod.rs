//! Collectives among ranks of several hosts, some of which have more than one.
//!
//! Each host has a leader: the root where there is one, and otherwise its first rank. Data crosses
//! the network once for each pair of hosts that needs it, merged into one message where it is short.
//! Within a host and among leaders, the algorithms are those of the other modules: see [`local`].

mod local;
mod merging;
pub(crate) mod movement;
mod parcel;
pub(crate) mod reductions;
pub(crate) mod scans;
pub(crate) mod varying;

pub use merging::Merging;

use std::ops::Range;
use std::pin::Pin;

use pmrt_datatype::{Buffer, Reduction, Scratch};

use crate::Link;
use crate::exchange::{Exchange, fold_slots};
use crate::workspace::Packed;

/// Beyond so many hosts, a leader does not talk to all the others directly.
const FEW_HOSTS: usize = 64;

/// Keeps an algorithm's large future out of those of the operations on one host, and off their stack.
#[inline(never)]
pub(crate) fn boxed<F: Future>(start: impl FnOnce() -> F) -> Pin<Box<F>> {
    Box::pin(start())
}

/// Which ranks share a host.
pub struct Hosts {
    /// The ranks of each host, ascending.
    members: Vec<Vec<usize>>,
    host_of: Vec<usize>,
    firsts: Vec<usize>,
    run: usize,
}

impl Hosts {
    /// From the least rank of each rank's host. `None` if all share one host, or no two do.
    pub fn new(first_on_host: &[usize]) -> Option<Hosts> {
        let (mut members, mut host_of) = (Vec::<Vec<usize>>::new(), Vec::new());
        for (rank, &first) in first_on_host.iter().enumerate() {
            let host = if first == rank { members.len() } else { host_of[first] };
            members.resize_with(members.len().max(host + 1), Vec::new);
            members[host].push(rank);
            host_of.push(host);
        }
        let borders = (1..host_of.len()).filter(|&rank| host_of[rank] != host_of[rank - 1]);
        let run = 1 << borders.map(usize::trailing_zeros).min()?;
        let firsts = members.iter().map(|ranks| ranks[0]).collect();
        (members.len() < host_of.len()).then_some(Hosts { members, host_of, firsts, run })
    }

    /// The width of the widest subtrees of the fixed reduction tree of which none spans hosts.
    pub fn run(&self) -> usize {
        self.run
    }

    fn count(&self) -> usize {
        self.members.len()
    }

    /// The ranks of the host of `rank`.
    fn beside(&self, rank: usize) -> &[usize] {
        &self.members[self.host_of[rank]]
    }

    fn leader(&self, host: usize, root: usize) -> usize {
        if self.host_of[root] == host { root } else { self.firsts[host] }
    }

    fn leader_of(&self, rank: usize, root: usize) -> usize {
        self.leader(self.host_of[rank], root)
    }
}

/// Packed blocks of some of the ranks, those of a host side by side.
struct Row {
    packed: Packed,
    /// By rank.
    places: Vec<Option<Range<usize>>>,
    /// By host.
    bundles: Vec<Range<usize>>,
}

impl Row {
    /// `len_of` gives the length of a rank's block, if it has one here.
    fn new(hosts: &Hosts, len_of: impl Fn(usize) -> Option<usize>) -> Row {
        let (mut places, mut bundles, mut end) = (vec![None; hosts.host_of.len()], Vec::new(), 0);
        for ranks in &hosts.members {
            let start = end;
            for &rank in ranks {
                places[rank] = len_of(rank).map(|len| end..end + len);
                end += len_of(rank).unwrap_or(0);
            }
            bundles.push(start..end);
        }
        Row { packed: Packed::new(end), places, bundles }
    }

    fn block(&self, rank: usize) -> Option<Buffer> {
        self.places[rank].clone().map(|place| self.packed.bytes(place))
    }

    fn bundle(&self, host: usize) -> Buffer {
        self.packed.bytes(self.bundles[host].clone())
    }

    /// Reduces the blocks of `ranks` along the fixed tree.
    fn fold(&self, ranks: &[usize], reduction: &Reduction, out: &Buffer) {
        let unpack = |&rank| {
            let slot = Scratch::new(out.count(), out.datatype());
            // SAFETY: the slot outlives the copy.
            unsafe { slot.buffer() }.copy_from(&block_in(Some(self), rank));
            slot
        };
        fold_slots(reduction, ranks.iter().map(unpack).collect(), out);
    }

    /// A leader's room for those blocks that `len_of` names which pass through it on their way to
    /// `root`. The root starts to receive those of the other hosts.
    fn towards<L: Link>(
        exchange: &mut Exchange<'_, L>,
        hosts: &Hosts,
        root: usize,
        len_of: impl Fn(usize) -> Option<usize>,
    ) -> Option<Row> {
        let (me, here) = (exchange.rank(), hosts.host_of[exchange.rank()]);
        let passes = |rank: usize| me == root || hosts.host_of[rank] == here;
        let row = (me == hosts.leader(here, root))
            .then(|| Row::new(hosts, |rank| len_of(rank).filter(|_| passes(rank))))?;
        for host in (0..hosts.count()).filter(|&host| me == root && host != here) {
            exchange.recv(hosts.firsts[host], &row.bundle(host));
        }
        Some(row)
    }

    /// Follows [`Row::towards`], once the row has its own host's blocks. The root then has all.
    async fn pass_on<L: Link>(&self, exchange: &mut Exchange<'_, L>, hosts: &Hosts, root: usize) {
        if exchange.rank() != root {
            exchange.send(root, &self.bundle(hosts.host_of[exchange.rank()]));
        }
        exchange.complete().await;
    }
}

/// The block of `rank`, for a leader that has a row with it.
fn block_in(row: Option<&Row>, rank: usize) -> Buffer {
    row.and_then(|row| row.block(rank)).expect("the leader has room for it")
}

/// For a leader whose `row` has its own host's bundle: gets all the others.
async fn share_row<L: Link>(link: &L, hosts: &Hosts, row: &Row) -> Result<(), L::Error> {
    let bundles = crate::Blocks::Listed((0..hosts.count()).map(|host| row.bundle(host)).collect());
    crate::allgather::among(Exchange::among(link, &hosts.firsts), None, &bundles).await
}
