//! Space sharing: how many CPUs each job and process gets, and which.
//!
//! A cycle goes through three steps. [`between_jobs`] serves the jobs in order of arrival, a
//! [`Balancer`] divides a job's CPUs among its processes, and [`place`] names them. [`borrowed`] is
//! decided by the ranks themselves, and [`Admission`] before a job starts.

mod admission;
mod balancer;
mod layer;
mod machine;

use std::ops::Range;

use pmrt_sched_protocol::CpuSet;

pub use admission::Admission;
pub use balancer::Balancer;
use layer::Layer;
pub use machine::{Machine, Site};

/// What a job asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    /// Each needs a CPU.
    pub processes: usize,
    pub requested: usize,
    /// Where it may run.
    pub mask: CpuSet,
    /// It can be gang-scheduled.
    pub takes_turns: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allotment {
    /// Jobs of one layer fit side by side. Different layers take turns.
    pub layer: usize,
    /// Fewer than its processes only if its mask has no more.
    pub cpus: usize,
}

/// FIFO. Each job goes to the first layer with a CPU for each of its processes; then, in the same
/// order, each gets as much of its request as its layer has left. Where layers take turns, a job that
/// cannot is always in somebody's way, and gets no more.
pub fn between_jobs(machine: &Machine, claims: &[Claim]) -> Vec<Allotment> {
    let masks: Vec<CpuSet> = claims.iter().map(|claim| claim.mask).collect();
    let mut layers: Vec<Layer> = Vec::new();
    let mut allotments = Vec::new();
    for (job, claim) in claims.iter().enumerate() {
        let cpus = claim.processes.min((claim.mask & machine.cpus()).len());
        let layer = layers.iter_mut().position(|layer| layer.take_all(job, cpus));
        allotments.push(Allotment { layer: layer.unwrap_or(layers.len()), cpus });
        if layer.is_none() {
            let mut fresh = Layer::new(machine, &masks);
            fresh.take_all(job, cpus);
            layers.push(fresh);
        }
    }
    for (job, (claim, allotment)) in claims.iter().zip(&mut allotments).enumerate() {
        let may_grow = claim.takes_turns || layers.len() == 1;
        while may_grow && allotment.cpus < claim.requested && layers[allotment.layer].take_any(job)
        {
            allotment.cpus += 1;
        }
    }
    allotments
}

/// One who is to hold CPUs of a layer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holder {
    pub count: usize,
    pub mask: CpuSet,
    /// Those that it had, the oldest first.
    pub cpus: Vec<usize>,
}

/// Names the CPUs of one layer's holders. Each keeps its oldest ones, and gains those nearest to
/// them; a CPU that is kept changes hands only where a mask leaves no other way.
pub fn place(machine: &Machine, holders: &mut [Holder]) {
    let masks: Vec<CpuSet> = holders.iter().map(|holder| holder.mask).collect();
    let mut layer = Layer::new(machine, &masks);
    for (index, holder) in holders.iter().enumerate() {
        layer.keep(index, &holder.cpus, holder.count);
    }
    // Those with CPUs come first, since a newcomer can settle anywhere.
    let mut order: Vec<usize> = (0..holders.len()).collect();
    order.sort_by_key(|&index| layer.count(index) == 0);
    for index in order {
        while layer.count(index) < holders[index].count
            && layer.take_near(index, holders[index].count)
        {}
    }
    for (index, holder) in holders.iter_mut().enumerate() {
        holder.cpus = layer.cpus_of(index);
    }
}

/// A rank of a job that lends, as its neighbours see it.
#[derive(Clone, Copy, Debug)]
pub struct Neighbour {
    pub cpus: usize,
    pub is_asleep: bool,
}

/// Which of the sleepers' CPUs, counted in the order of `ranks`, the `own`th may use. They are divided
/// evenly, so ranks that see the same sleepers need no agreement and no loan can be left behind.
pub fn borrowed(ranks: &[Neighbour], own: usize) -> Range<usize> {
    let awake = |ranks: &[Neighbour]| ranks.iter().filter(|rank| !rank.is_asleep).count();
    let idle: usize = ranks.iter().filter(|rank| rank.is_asleep).map(|rank| rank.cpus).sum();
    let (ahead, all) = (awake(&ranks[..own]), awake(ranks).max(1));
    idle * ahead / all..idle * (ahead + 1) / all
}
