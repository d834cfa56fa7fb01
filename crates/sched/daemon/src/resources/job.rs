//! A job's part on this host, as the resource manager knows it.
//!
//! Each of its processes has a *place*. A rank that has not enrolled has one too, so that those who
//! come first do not get its CPUs.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::Result;
use mio::Token;
use nix::sys::signal::kill;
use nix::unistd::Pid;
use pmrt_job::JobId;
use pmrt_sched::Stage;
use pmrt_sched::allocation::{Balancer, Claim, Holder};
use pmrt_sched_protocol::seat::CpuOwner;
use pmrt_sched_protocol::{Balance, CpuSet, Enrolment, Kin, List, Role};

use super::hardware::Hardware;
use super::member::ManagedProcess;
use crate::job::Job;
use crate::process::Stat;

pub struct ManagedJob {
    pub id: JobId,
    pub(super) kin: Kin,
    pub(super) master: Option<u32>,
    pub(super) began: Instant,
    /// A process that has been seen with several threads, and one of them.
    pub(super) second_thread: Option<(u32, u32)>,
    /// As `--balance` chose it.
    balance: Option<Balance>,
    pub(super) members: BTreeMap<u32, ManagedProcess>,
    /// The last process of each rank that has been a member.
    former: BTreeMap<usize, u32>,
    pub(super) places: Vec<Place>,
    /// Its processes' affinity, and where that lies on the machine.
    affinity: CpuSet,
    mask: CpuSet,
    allotted: usize,
    balancer: Balancer,
}

#[derive(Default)]
pub(super) struct Place {
    pub rank: Option<usize>,
    pub member: Option<u32>,
    pub requested: usize,
    pub allocated: usize,
    /// None if the job has more processes than CPUs, and this one is beyond them.
    pub cpus: Vec<usize>,
}

impl ManagedJob {
    pub fn launched(job: &Job) -> ManagedJob {
        let mut managed = ManagedJob::founded(Kin::Launcher(job.id), job.id.0);
        (managed.balance, managed.affinity) =
            (job.registration.terms.balance, job.registration.cpus);
        managed
    }

    /// A job that begins with process `pid`.
    pub fn founded(kin: Kin, pid: u32) -> ManagedJob {
        let id = match kin {
            Kin::Launcher(id) | Kin::Master(id) => id,
            Kin::Password(_) => JobId(pid),
        };
        let (master, second_thread, balance, members, former, places) = Default::default();
        let (affinity, mask, allotted, balancer) = Default::default();
        let began = Instant::now();
        ManagedJob {
            id,
            kin,
            master,
            began,
            second_thread,
            balance,
            members,
            former,
            places,
            affinity,
            mask,
            allotted,
            balancer,
        }
    }

    pub fn is_named(&self, kin: Kin) -> bool {
        kin == self.kin || kin == Kin::Master(self.id)
    }

    pub fn is_launched(&self) -> bool {
        matches!(self.kin, Kin::Launcher(_))
    }

    pub fn is_alive(&self) -> bool {
        self.is_launched() || !self.members.is_empty()
    }

    pub fn pids(&self) -> impl Iterator<Item = u32> {
        self.members.keys().copied()
    }

    pub fn takes_part(&self) -> bool {
        self.balance.is_some() || self.members.values().any(ManagedProcess::takes_part)
    }

    /// Without `--balance`, programs that report their own pace have asked for it to be heeded.
    pub fn policy(&self) -> Option<Balance> {
        let implied = if self.members.values().any(ManagedProcess::is_self_timed) {
            Balance::Dpb
        } else {
            Balance::Equip
        };
        self.takes_part().then(|| self.balance.unwrap_or(implied))
    }

    pub fn cpus(&self) -> CpuSet {
        self.places.iter().flat_map(|place| place.cpus.iter().copied()).collect()
    }

    pub fn enrol(
        &mut self,
        token: Token,
        pid: u32,
        enrolment: Enrolment,
        job: Option<&Job>,
    ) -> Result<()> {
        if !self.members.contains_key(&pid) {
            let parent = Stat::of(pid).and_then(|stat| self.members.get(&stat.parent));
            let bequeathed = parent.filter(|parent| parent.is_bound()).map(|parent| parent.home);
            let confined = job.filter(|job| job.gang.is_confined()).map(|_| self.affinity);
            let member = ManagedProcess::new(pid, &enrolment, bequeathed.or(confined))?;
            if !self.is_launched() {
                self.affinity = self.affinity | member.home;
            }
            self.members.insert(pid, member);
        }
        self.members.entry(pid).and_modify(|member| member.roles.push((token, enrolment.role)));
        self.master = self.master.or(enrolment.master.filter(|&master| master != 0));
        Ok(())
    }

    pub fn withdraw(&mut self, token: Token, pid: u32) {
        let Some(member) = self.members.get_mut(&pid) else { return };
        member.roles.retain(|&(own, _)| own != token);
        if !member.takes_part() {
            member.unbind();
        }
        if member.roles.is_empty() {
            self.former.extend(member.rank.map(|rank| (rank, pid)));
            self.members.remove(&pid);
        }
    }

    /// Forgets which CPUs it has.
    pub fn unplace(&mut self) {
        self.places.iter_mut().for_each(|place| place.cpus.clear());
    }

    /// The first step of a cycle. `None` if the job needs no CPU.
    pub fn collect(&mut self, job: Option<&Job>, hardware: &Hardware) -> Option<Claim> {
        self.mask = hardware.mask_for(self.affinity);
        self.muster(job);
        let most = match job {
            Some(job) if !hardware.is_imagined => job.gang.block.cpus().min(self.mask.len()),
            _ => self.mask.len(),
        };
        let presumed = if self.balance.is_some() { most } else { 1 };
        for place in &mut self.places {
            let member = place.member.and_then(|pid| self.members.get_mut(&pid));
            place.requested = member.map_or(presumed, |member| member.collect_request(presumed));
        }
        if self.places.is_empty() || job.is_some_and(|job| job.stage == Stage::Suspended) {
            self.unplace();
            return None;
        }
        let requested = self.places.iter().map(|place| place.requested).sum::<usize>().min(most);
        let takes_turns = job.is_some_and(|job| job.list() != List::Local);
        Some(Claim {
            processes: self.places.len().min(most),
            requested,
            mask: self.mask,
            takes_turns,
        })
    }

    /// Brings the places up to date. A rank's first member takes over the rank's place.
    fn muster(&mut self, job: Option<&Job>) {
        let mut present: Vec<_> = self.members.values().map(|m| (m.rank, Some(m.pid))).collect();
        present.sort_unstable();
        if let Some(block) = job.map(|job| &job.gang.block) {
            let is_awaited = |&&rank: &&usize| {
                let last = block.rank(rank).pid().or(self.former.get(&rank).copied());
                present.binary_search_by_key(&Some(rank), |&(rank, _)| rank).is_err()
                    && last.is_none_or(|pid| kill(Pid::from_raw(pid as i32), None).is_ok())
            };
            let awaited: Vec<_> = block.local_ranks().iter().filter(is_awaited).collect();
            present.extend(awaited.into_iter().map(|&rank| (Some(rank), None)));
            present.sort_unstable();
        }
        if self.places.iter().map(|place| (place.rank, place.member)).eq(present.iter().copied()) {
            return;
        }
        self.balancer = Balancer::default();
        let mut former = std::mem::take(&mut self.places);
        for (rank, member) in present {
            let is_same =
                |old: &Place| old.rank == rank && (rank.is_some() || old.member == member);
            let place = former.iter().position(is_same).map(|index| former.remove(index));
            self.places.push(Place { rank, member, ..place.unwrap_or_default() });
        }
    }

    /// Applies the job's policy to the CPUs that it is allotted.
    pub fn divide(&mut self, cpus: usize) {
        self.allotted = cpus;
        let caps: Vec<usize> = self.places.iter().map(|place| place.requested).collect();
        self.balancer.supply(cpus, &caps);
        if let Some(times) = self.is_balancing().then(|| self.computing_times()).flatten() {
            self.balancer.round(&times);
            self.members.values_mut().for_each(|m| m.spent_report = m.seat().report().serial);
        }
        let shares = self.places.iter_mut().zip(self.balancer.shares());
        shares.for_each(|(place, &share)| place.allocated = share);
    }

    fn is_balancing(&self) -> bool {
        self.policy() == Some(Balance::Dpb) && self.balancer.has_a_choice()
    }

    /// `None` until each process whose share could change has reported on its present one.
    fn computing_times(&self) -> Option<Vec<f64>> {
        let current = self.places.iter().filter(|place| place.requested > 1);
        let current = current.filter_map(|place| self.members.get(&place.member?));
        let common = current.filter_map(|m| m.seat().pace().iteration_s).fold(0.0, f64::max);
        let time = |(place, &share): (&Place, &usize)| {
            let member = place.member.and_then(|pid| self.members.get(&pid));
            let time = member.and_then(|member| member.computing_time(share, common));
            time.or((place.requested == 1).then_some(0.0))
        };
        self.places.iter().zip(self.balancer.shares()).map(time).collect()
    }

    /// How many CPUs each place is to hold.
    fn counts(&self) -> impl Iterator<Item = usize> {
        let count = |(index, place): (usize, &Place)| {
            if index < self.allotted { place.allocated } else { 0 }
        };
        self.places.iter().enumerate().map(count)
    }

    pub fn is_placed(&self) -> bool {
        self.counts().eq(self.places.iter().map(|place| place.cpus.len()))
    }

    pub fn holders(&self) -> impl Iterator<Item = Holder> {
        let holder = |(count, place): (_, &Place)| Holder {
            count,
            mask: self.mask,
            cpus: place.cpus.clone(),
        };
        self.counts().zip(&self.places).map(holder)
    }

    /// Takes the CPUs of its holders, in their order.
    pub fn settle(&mut self, placed: &mut impl Iterator<Item = Vec<usize>>) {
        self.places.iter_mut().zip(placed).for_each(|(place, cpus)| place.cpus = cpus);
    }

    /// The last step of a cycle.
    pub fn publish(&mut self, may_bind: bool, has_births: bool) {
        let (lends, is_heeded) = (self.balance == Some(Balance::Lend), self.is_balancing());
        let pool = self.cpus();
        let may_bind =
            may_bind && self.places.len() <= self.allotted && pool & self.affinity == pool;
        let mut owners = Vec::new();
        // Where ranks outnumber CPUs, a sleeper's CPU is not idle.
        for place in self.places.iter().filter(|_| lends && self.places.len() <= self.allotted) {
            let rank = place.rank.into_iter();
            owners.extend(
                rank.flat_map(|rank| place.cpus.iter().map(move |&cpu| CpuOwner { rank, cpu })),
            );
        }
        for place in &self.places {
            let Some(member) = place.member.and_then(|pid| self.members.get_mut(&pid)) else {
                continue;
            };
            // A process that somebody else has bound keeps that affinity.
            if !may_bind || !member.takes_part() || member.home != self.affinity {
                member.unbind();
            } else {
                let own = if member.is(Role::Program) { &place.cpus[..] } else { &[] };
                member.bind(place.cpus.iter().copied().collect(), own, pool, has_births);
            }
            member.seat().set_pool(&owners);
            member.grant(place.allocated, is_heeded);
            member.answer();
        }
    }
}
