//! Process topologies. Ranks are never reordered, so `reorder` and `info` change nothing.

use pmrt_mpi::topology::{self, Adjacency, Cartesian, Graph, Neighbour, Topology};

use super::constructors::hand_out_child;
use super::prelude::*;
use crate::objects::comm::CommArg;

pub fn topo_test(_: &Call, of: CommArg, status: Out) -> Result<()> {
    status.set(of.comm.topology().map(|topology| match topology {
        Topology::Cartesian(_) => abi::TopologyKind::Cart,
        Topology::Graph(_) => abi::TopologyKind::Graph,
        Topology::Distributed(_) => abi::TopologyKind::DistGraph,
    }))
}

fn dimension_count(ndims: Arg) -> Result<usize> {
    ndims.get().map_err(|_| ndims.reject(ErrorClass::Dims, "is negative"))
}

pub fn dims_create(call: &Call, nnodes: i32, ndims: Arg, dims: OutArray) -> Result<()> {
    let count = dimension_count(ndims)?;
    let mut lengths = dims.input().read(count)?;
    topology::dims_create(nnodes, &mut lengths)?;
    if call.face.descriptor().deals_factors {
        let given = lengths.iter_mut().zip(dims.input().args(count)?);
        deal_factors(given.filter(|(_, given)| given.word() == 0).map(|(free, _)| free).collect());
    }
    dims.write(lengths)
}

/// Divides the product of the lengths anew, as Open MPI does: each prime factor, the largest first,
/// goes to the length that is then shortest. So 72 becomes 12 by 6, where 9 by 8 is closer.
fn deal_factors(lengths: Vec<&mut i32>) {
    let (mut rest, mut primes) = (lengths.iter().map(|length| **length).product::<i32>(), vec![]);
    while rest > 1 {
        let prime = (2..=rest.isqrt()).find(|divisor| rest % divisor == 0).unwrap_or(rest);
        primes.push(prime);
        rest /= prime;
    }
    let mut dealt = vec![1; lengths.len().min(primes.len())];
    for prime in primes.into_iter().rev() {
        dealt.iter_mut().min().into_iter().for_each(|shortest| *shortest *= prime);
    }
    dealt.sort_unstable();
    lengths.into_iter().for_each(|length| *length = dealt.pop().unwrap_or(1));
}

fn new_grid(ndims: Arg, dims: Array, periods: Array) -> Result<Cartesian> {
    let count = dimension_count(ndims)?;
    Cartesian::new(&dims.read(count)?, periods.read::<bool>(count)?)
}

fn grid_of(of: CommArg<'_>) -> Result<&Cartesian> {
    match of.comm.topology() {
        Some(Topology::Cartesian(grid)) => Ok(grid),
        _ => Err(error!(Topology, "comm has no Cartesian topology")),
    }
}

pub fn cart_create(
    _: &Call,
    of: CommArg,
    ndims: Arg,
    dims: Array,
    periods: Array,
    _reorder: bool,
    new: Out,
) -> Result<()> {
    hand_out_child(topology::cart_create(of.comm, new_grid(ndims, dims, periods)?)?, of, new)
}

pub fn cart_map(
    _: &Call,
    of: CommArg,
    ndims: Arg,
    dims: Array,
    periods: Array,
    rank: Out,
) -> Result<()> {
    rank.set(topology::map(of.comm, new_grid(ndims, dims, periods)?.size())?)
}

pub fn cart_sub(_: &Call, of: CommArg, remain_dims: Array, new: Out) -> Result<()> {
    let grid = grid_of(of)?;
    let kept = remain_dims.read(grid.dimensions().len())?;
    hand_out_child(topology::cart_sub(of.comm, grid, &kept)?, of, new)
}

pub fn cartdim_get(_: &Call, of: CommArg, ndims: Out) -> Result<()> {
    ndims.set(grid_of(of)?.dimensions().len())
}

fn check_room(maxdims: Arg, grid: &Cartesian) -> Result<()> {
    let count = grid.dimensions().len();
    match maxdims.get::<usize>()? < count {
        true => Err(maxdims.reject(ErrorClass::Arg, &format!("is below the grid's {count}"))),
        false => Ok(()),
    }
}

pub fn cart_get(
    _: &Call,
    of: CommArg,
    maxdims: Arg,
    dims: OutArray,
    periods: OutArray,
    coords: OutArray,
) -> Result<()> {
    let grid = grid_of(of)?;
    check_room(maxdims, grid)?;
    dims.write(grid.dimensions().iter().map(|dimension| dimension.length))?;
    periods.write(grid.dimensions().iter().map(|dimension| dimension.periodic))?;
    coords.write(grid.coordinates(of.comm.rank() as i32)?)
}

pub fn cart_coords(_: &Call, of: CommArg, rank: i32, maxdims: Arg, coords: OutArray) -> Result<()> {
    let grid = grid_of(of)?;
    check_room(maxdims, grid)?;
    coords.write(grid.coordinates(rank)?)
}

pub fn cart_rank(_: &Call, of: CommArg, coords: Array, rank: Out) -> Result<()> {
    let grid = grid_of(of)?;
    rank.set(grid.place(&coords.read(grid.dimensions().len())?)?)
}

pub fn cart_shift(
    _: &Call,
    of: CommArg,
    direction: i32,
    disp: i32,
    source: Out,
    dest: Out,
) -> Result<()> {
    let [from, to] = grid_of(of)?.shift(of.comm.rank(), direction, disp)?;
    source.set(from.map_or(Party::Null, Party::Rank))?;
    dest.set(to.map_or(Party::Null, Party::Rank))
}

fn new_graph(nnodes: usize, index: Array, edges: Array) -> Result<Graph> {
    let index = index.read(nnodes)?;
    Graph::new(&index, &edges.read(Graph::edge_count(&index)?)?)
}

fn graph_of(of: CommArg<'_>) -> Result<&Graph> {
    match of.comm.topology() {
        Some(Topology::Graph(graph)) => Ok(graph),
        _ => Err(error!(Topology, "comm has no graph topology")),
    }
}

pub fn graph_create(
    _: &Call,
    of: CommArg,
    nnodes: usize,
    index: Array,
    edges: Array,
    _reorder: bool,
    new: Out,
) -> Result<()> {
    hand_out_child(topology::graph_create(of.comm, new_graph(nnodes, index, edges)?)?, of, new)
}

pub fn graph_map(
    _: &Call,
    of: CommArg,
    nnodes: usize,
    index: Array,
    edges: Array,
    rank: Out,
) -> Result<()> {
    rank.set(topology::map(of.comm, new_graph(nnodes, index, edges)?.index().len())?)
}

pub fn graphdims_get(_: &Call, of: CommArg, nnodes: Out, nedges: Out) -> Result<()> {
    let graph = graph_of(of)?;
    nnodes.set(graph.index().len())?;
    nedges.set(graph.edges().len())
}

pub fn graph_get(
    _: &Call,
    of: CommArg,
    maxindex: usize,
    maxedges: usize,
    index: OutArray,
    edges: OutArray,
) -> Result<()> {
    let graph = graph_of(of)?;
    index.write(graph.index().iter().copied().take(maxindex))?;
    edges.write(graph.edges().iter().copied().take(maxedges))
}

pub fn graph_neighbors_count(_: &Call, of: CommArg, rank: i32, count: Out) -> Result<()> {
    count.set(graph_of(of)?.neighbours_of(rank)?.len())
}

pub fn graph_neighbors(
    _: &Call,
    of: CommArg,
    rank: i32,
    most: usize,
    neighbours: OutArray,
) -> Result<()> {
    neighbours.write(graph_of(of)?.neighbours_of(rank)?.iter().copied().take(most))
}

fn is_weighted(weights: Array) -> bool {
    !weights.is_unweighted()
}

fn far_ends(
    of: CommArg,
    what: &str,
    ranks: Array,
    weights: Array,
    count: usize,
) -> Result<Vec<Neighbour>> {
    let weights = is_weighted(weights).then(|| weights.read(count)).transpose()?;
    Neighbour::list(what, &ranks.read(count)?, weights.as_deref(), of.comm.size())
}

fn adjacency_of(of: CommArg<'_>) -> Result<&Adjacency> {
    match of.comm.topology() {
        Some(Topology::Distributed(adjacency)) => Ok(adjacency),
        _ => Err(error!(Topology, "comm has no distributed graph topology")),
    }
}

pub fn dist_graph_create_adjacent(
    _: &Call,
    of: CommArg,
    indegree: usize,
    sources: Array,
    sourceweights: Array,
    outdegree: usize,
    destinations: Array,
    destweights: Array,
    _: Info,
    _reorder: bool,
    new: Out,
) -> Result<()> {
    let adjacency = Adjacency {
        sources: far_ends(of, "sources", sources, sourceweights, indegree)?,
        destinations: far_ends(of, "destinations", destinations, destweights, outdegree)?,
        weighted: is_weighted(sourceweights) && is_weighted(destweights),
    };
    hand_out_child(topology::dist_graph_adjacent(of.comm, adjacency)?, of, new)
}

pub fn dist_graph_create(
    _: &Call,
    of: CommArg,
    n: usize,
    sources: Array,
    degrees: Array,
    destinations: Array,
    weights: Array,
    _: Info,
    _reorder: bool,
    new: Out,
) -> Result<()> {
    let sources = Neighbour::list("sources", &sources.read(n)?, None, of.comm.size())?;
    let degrees = degrees.read::<usize>(n)?;
    let ends = far_ends(of, "destinations", destinations, weights, degrees.iter().sum())?;
    let starts = sources
        .iter()
        .zip(degrees)
        .flat_map(|(source, degree)| std::iter::repeat_n(source.rank, degree));
    let made = topology::dist_graph_create(of.comm, starts.zip(ends), is_weighted(weights))?;
    hand_out_child(made, of, new)
}

pub fn dist_graph_neighbors_count(
    _: &Call,
    of: CommArg,
    indegree: Out,
    outdegree: Out,
    weighted: Out,
) -> Result<()> {
    let adjacency = adjacency_of(of)?;
    indegree.set(adjacency.sources.len())?;
    outdegree.set(adjacency.destinations.len())?;
    weighted.set(adjacency.weighted)
}

pub fn dist_graph_neighbors(
    _: &Call,
    of: CommArg,
    maxindegree: usize,
    sources: OutArray,
    sourceweights: OutArray,
    maxoutdegree: usize,
    destinations: OutArray,
    destweights: OutArray,
) -> Result<()> {
    let adjacency = adjacency_of(of)?;
    let write = |side: &[Neighbour], most, ranks: OutArray, weights: OutArray| {
        ranks.write(side.iter().take(most).map(|neighbour| neighbour.rank))?;
        match adjacency.weighted && is_weighted(weights.input()) {
            true => weights.write(side.iter().take(most).map(|neighbour| neighbour.weight)),
            false => Ok(()),
        }
    };
    write(&adjacency.sources, maxindegree, sources, sourceweights)?;
    write(&adjacency.destinations, maxoutdegree, destinations, destweights)
}
