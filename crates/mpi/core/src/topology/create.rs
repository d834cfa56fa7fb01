//! The constructors of communicators with a topology.

use super::{Adjacency, Cartesian, Graph, Neighbour, Topology};
use crate::collective::{Plain, exchange_lists};
use crate::{Comm, Result, construct, error};

/// This process's rank in a topology of `nodes` ranks made from `comm`, if it gets one.
pub fn map(comm: &Comm, nodes: usize) -> Result<Option<usize>> {
    comm.require_intra()?;
    if nodes > comm.size() {
        return Err(error!(
            Arg,
            "a topology of {nodes} ranks does not fit a communicator of {}",
            comm.size()
        ));
    }
    Ok((comm.rank() < nodes).then_some(comm.rank()))
}

fn create(comm: &Comm, colour: Option<usize>, topology: Topology) -> Result<Option<Comm>> {
    Ok(construct::split(comm, colour, 0)?.map(|made| made.with_topology(topology)))
}

pub fn cart_create(comm: &Comm, grid: Cartesian) -> Result<Option<Comm>> {
    create(comm, map(comm, grid.size())?.and(Some(0)), Topology::Cartesian(grid))
}

/// `grid` is the topology of `comm`.
pub fn cart_sub(comm: &Comm, grid: &Cartesian, kept: &[bool]) -> Result<Option<Comm>> {
    let (slice, first) = grid.slice(comm.rank(), kept);
    create(comm, Some(first), Topology::Cartesian(slice))
}

pub fn graph_create(comm: &Comm, graph: Graph) -> Result<Option<Comm>> {
    create(comm, map(comm, graph.index().len())?.and(Some(0)), Topology::Graph(graph))
}

pub fn dist_graph_adjacent(comm: &Comm, adjacency: Adjacency) -> Result<Option<Comm>> {
    comm.require_intra()?;
    create(comm, Some(0), Topology::Distributed(adjacency))
}

/// Tells a rank about one of its edges.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Notice {
    far_end: u32,
    weight: i32,
    incoming: u32,
}

// SAFETY: integers without padding.
unsafe impl Plain for Notice {}

/// Any rank may name any edges, each as its source and its destination.
pub fn dist_graph_create(
    comm: &Comm,
    edges: impl Iterator<Item = (usize, Neighbour)>,
    weighted: bool,
) -> Result<Option<Comm>> {
    comm.require_intra()?;
    let mut notices = vec![Vec::new(); comm.size()];
    for (source, Neighbour { rank: destination, weight }) in edges {
        notices[source].push(Notice { far_end: destination as u32, weight, incoming: 0 });
        notices[destination].push(Notice { far_end: source as u32, weight, incoming: 1 });
    }
    let mut adjacency = Adjacency { sources: Vec::new(), destinations: Vec::new(), weighted };
    for Notice { far_end, weight, incoming } in exchange_lists(comm, &notices)? {
        let side = if incoming == 0 { &mut adjacency.destinations } else { &mut adjacency.sources };
        side.push(Neighbour { rank: far_end as usize, weight });
    }
    dist_graph_adjacent(comm, adjacency)
}
