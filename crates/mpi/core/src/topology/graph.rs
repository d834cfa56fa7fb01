//! General graphs, known whole on every rank or distributed.

use pmrt_collective::{Edge, Neighbours};

use super::checked_rank;
use crate::{Result, error};

#[derive(Clone, Debug)]
pub struct Graph {
    /// Where each process's neighbours end in `edges`.
    ends: Vec<usize>,
    edges: Vec<usize>,
}

impl Graph {
    /// The length of the `edges` that go with `index`.
    pub fn edge_count(index: &[i32]) -> Result<usize> {
        let last =
            index.iter().enumerate().try_fold(0, |start, (process, &end)| match end >= start {
                true => Ok(end),
                false => {
                    Err(error!(Arg, "index[{process}] = {end} is below the {start} before it"))
                }
            });
        Ok(last? as usize)
    }

    /// `edges` must have [`Graph::edge_count`] entries.
    pub fn new(index: &[i32], edges: &[i32]) -> Result<Graph> {
        let edges = edges.iter().map(|&process| checked_rank("edges[]", process, index.len()));
        let ends = index.iter().map(|&end| end as usize).collect();
        Ok(Graph { ends, edges: edges.collect::<Result<_>>()? })
    }

    pub fn index(&self) -> &[usize] {
        &self.ends
    }

    pub fn edges(&self) -> &[usize] {
        &self.edges
    }

    pub fn neighbours_of(&self, rank: i32) -> Result<&[usize]> {
        Ok(self.adjacent(checked_rank("rank", rank, self.ends.len())?))
    }

    pub(super) fn adjacent(&self, rank: usize) -> &[usize] {
        let start = rank.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.edges[start..self.ends[rank]]
    }

    pub(super) fn neighbours(&self, rank: usize) -> Neighbours {
        let edges = numbered(self.adjacent(rank).iter().copied());
        Neighbours { sources: edges.clone(), destinations: edges }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Neighbour {
    pub rank: usize,
    pub weight: i32,
}

impl Neighbour {
    /// Checks the far ends of some edges in a communicator of `size`. Without weights all are 1.
    pub fn list(
        what: &str,
        ranks: &[i32],
        weights: Option<&[i32]>,
        size: usize,
    ) -> Result<Vec<Neighbour>> {
        let neighbour = |(index, &rank): (usize, &i32)| {
            let weight = weights.map_or(1, |weights| weights[index]);
            if weight < 0 {
                return Err(error!(Arg, "the weight of {what}[{index}] is negative: {weight}"));
            }
            Ok(Neighbour { rank: checked_rank(what, rank, size)?, weight })
        };
        ranks.iter().enumerate().map(neighbour).collect()
    }
}

/// One rank's edges in a distributed graph.
#[derive(Clone, Debug)]
pub struct Adjacency {
    pub sources: Vec<Neighbour>,
    pub destinations: Vec<Neighbour>,
    pub weighted: bool,
}

impl Adjacency {
    pub(super) fn neighbours(&self) -> Neighbours {
        let [sources, destinations] = [&self.sources, &self.destinations]
            .map(|side| numbered(side.iter().map(|neighbour| neighbour.rank)));
        Neighbours { sources, destinations }
    }
}

fn numbered(ranks: impl Iterator<Item = usize>) -> Vec<Edge> {
    ranks.enumerate().map(|(block, rank)| Edge { rank, block }).collect()
}
