//! The paths and the sites from which the program calls, each with its totals.

use pmrt_period::Nest;
use pmrt_profile::format::Totals;
use pmrt_stacks::objects::{self, Object};
use pmrt_stacks::own::{CallTree, NodeId, Step, Traced, Tracer};

use crate::entry::Frame;

/// They only pass on a call from Fortran or C++.
const LAYERS: [&[u8]; 8] = [
    b"libpmrt-fortran",
    b"libmpi_mpifh",
    b"libmpi_usempi",
    b"libmpi_cxx",
    b"libmpifort",
    b"libmpichfort",
    b"libmpicxx",
    b"libmpichcxx",
];

pub fn is_layer(object: &Object) -> bool {
    LAYERS.iter().any(|layer| object.file_name().starts_with(layer))
        || object.name.to_string_lossy().contains("/mpi4py/")
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub count: u64,
    pub ticks: u64,
    pub bytes: u64,
}

impl Tally {
    pub fn totals(&self, tick: f64) -> Totals {
        Totals { count: self.count, seconds: self.ticks as f64 * tick, bytes: self.bytes }
    }
}

/// Calls by the nodes and by the sites of a tree, whose marks are the functions' numbers.
#[derive(Clone, Default)]
pub struct Tallies {
    pub nodes: Vec<Tally>,
    pub sites: Vec<Tally>,
}

pub struct Paths {
    tracer: Tracer,
    pub tallies: Tallies,
}

impl Default for Paths {
    fn default() -> Paths {
        let tracer =
            Tracer::new(|address| objects::around(address).is_some_and(|it| is_layer(&it)));
        Paths { tracer, tallies: Tallies::default() }
    }
}

impl Paths {
    pub fn tree(&self) -> &CallTree {
        self.tracer.tree()
    }

    /// The call that this thread is in, and the node that `nest` is to be told of.
    #[inline]
    pub fn trace(&mut self, function: usize, frame: &Frame, nest: &mut Nest) -> (Traced, NodeId) {
        // SAFETY: a frame is of a call in progress, and cannot be sent to another thread.
        let traced = unsafe { self.tracer.trace(&frame.caller(), function as u32) };
        if traced.node as usize >= self.tallies.nodes.len()
            || traced.site as usize >= self.tallies.sites.len()
        {
            self.grow(nest);
        }
        let nodes = self.tree().nodes();
        let parent = nodes[traced.node as usize].0;
        (traced, if nodes[parent as usize].1 == Step::Elided { parent } else { traced.node })
    }

    #[cold]
    fn grow(&mut self, nest: &mut Nest) {
        let tree = self.tracer.tree();
        nest.grow(tree.nodes().iter().map(|&(parent, _)| parent));
        let new = tree.nodes().iter().enumerate().skip(self.tallies.nodes.len());
        new.filter(|(_, (_, step))| *step == Step::Elided)
            .for_each(|(node, _)| nest.make_opaque(node as NodeId));
        self.tallies.nodes.resize(tree.nodes().len(), Tally::default());
        self.tallies.sites.resize(tree.sites().len(), Tally::default());
    }

    #[inline]
    pub fn count(&mut self, Traced { node, site }: Traced, ticks: u64, bytes: u64) {
        for tally in
            [&mut self.tallies.nodes[node as usize], &mut self.tallies.sites[site as usize]]
        {
            tally.count += 1;
            tally.ticks += ticks;
            tally.bytes = tally.bytes.saturating_add(bytes);
        }
    }
}
