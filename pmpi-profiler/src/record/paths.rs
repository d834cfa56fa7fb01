//! The paths and the sites from which the program calls, each with its totals.

use pmrt_period::Nest;
use pmrt_profile::format::Totals;
use pmrt_stacks::objects::{self, Object};
use pmrt_stacks::own::{CallTree, Step, Traced, Tracer};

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

    /// The call that this thread is in. `nest` learns of its nodes if they are new.
    #[inline]
    pub fn trace(&mut self, function: usize, frame: &Frame, nest: &mut Nest) -> Traced {
        // SAFETY: a frame is of a call in progress, and cannot be sent to another thread.
        let traced = unsafe { self.tracer.trace(&frame.caller(), function as u32) };
        if traced.node as usize >= self.tallies.nodes.len()
            || traced.site as usize >= self.tallies.sites.len()
        {
            self.grow(nest);
        }
        traced
    }

    #[cold]
    #[inline(never)]
    fn grow(&mut self, nest: &mut Nest) {
        let tree = self.tracer.tree();
        for &(parent, step) in &tree.nodes()[self.tallies.nodes.len()..] {
            nest.add(parent, step == Step::Elided);
        }
        self.tallies.nodes.resize(tree.nodes().len(), Tally::default());
        self.tallies.sites.resize(tree.sites().len(), Tally::default());
    }

    #[inline]
    pub fn count(&mut self, Traced { node, site, .. }: Traced, ticks: u64, bytes: u64) {
        for tally in
            [&mut self.tallies.nodes[node as usize], &mut self.tallies.sites[site as usize]]
        {
            tally.count += 1;
            tally.ticks += ticks;
            tally.bytes = tally.bytes.saturating_add(bytes);
        }
    }
}
