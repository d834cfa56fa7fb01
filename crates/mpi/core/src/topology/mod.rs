//! Process topologies: what a communicator knows about who is next to whom.
//!
//! Ranks are never reordered, so a process keeps its rank in the new communicator.

mod cartesian;
mod create;
mod dims;
mod graph;

use pmrt_collective::Neighbours;

pub use cartesian::{Cartesian, Dimension};
pub use create::{
    cart_create, cart_sub, dist_graph_adjacent, dist_graph_create, graph_create, map,
};
pub use dims::dims_create;
pub use graph::{Adjacency, Graph, Neighbour};

use crate::{Result, error};

#[derive(Clone, Debug)]
pub enum Topology {
    Cartesian(Cartesian),
    Graph(Graph),
    /// A distributed graph, of which each rank knows its own edges.
    Distributed(Adjacency),
}

impl Topology {
    /// How many blocks `rank` receives and sends in a neighbourhood collective.
    pub fn degrees(&self, rank: usize) -> (usize, usize) {
        match self {
            Topology::Cartesian(grid) => (2 * grid.dimensions().len(), 2 * grid.dimensions().len()),
            Topology::Graph(graph) => (graph.adjacent(rank).len(), graph.adjacent(rank).len()),
            Topology::Distributed(edges) => (edges.sources.len(), edges.destinations.len()),
        }
    }

    pub fn neighbours(&self, rank: usize) -> Neighbours {
        match self {
            Topology::Cartesian(grid) => grid.neighbours(rank),
            Topology::Graph(graph) => graph.neighbours(rank),
            Topology::Distributed(edges) => edges.neighbours(),
        }
    }
}

fn checked_rank(what: &str, rank: i32, size: usize) -> Result<usize> {
    usize::try_from(rank)
        .ok()
        .filter(|&rank| rank < size)
        .ok_or_else(|| error!(Rank, "{what} = {rank} is outside a topology of {size} ranks"))
}
