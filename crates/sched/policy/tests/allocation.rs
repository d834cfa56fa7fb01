//! Properties of CPU allocation, over seeded jobs and machines.

use fastrand::Rng;
use pmrt_job::JobId;
use pmrt_sched::allocation::{
    Admission, Balancer, Claim, Holder, Machine, Neighbour, Site, between_jobs, borrowed, place,
};
use pmrt_sched_protocol::CpuSet;

fn seeds(count: u64) -> impl Iterator<Item = Rng> {
    (0..count).map(Rng::with_seed)
}

fn claim(processes: usize, requested: usize) -> Claim {
    Claim { processes, requested, mask: (0..CpuSet::CAPACITY).collect(), takes_turns: true }
}

fn holders(counts: &[usize]) -> Vec<Holder> {
    counts.iter().map(|&count| Holder { count, mask: claim(1, 1).mask, cpus: Vec::new() }).collect()
}

fn deal(cpus: usize, caps: &[usize]) -> Vec<usize> {
    let mut balancer = Balancer::default();
    balancer.supply(cpus, caps);
    balancer.shares().to_vec()
}

fn served(cpus: usize, claims: &[Claim]) -> Vec<(usize, usize)> {
    between_jobs(&Machine::flat(cpus), claims).iter().map(|got| (got.layer, got.cpus)).collect()
}

#[test]
fn the_oldest_job_is_served_first_and_each_process_has_a_cpu() {
    assert_eq!(served(16, &[claim(1, 16), claim(2, 16)]), [(0, 14), (0, 2)]);
    assert_eq!(served(16, &[claim(1, 4), claim(2, 16), claim(1, 8)]), [(0, 4), (0, 11), (0, 1)]);
    assert_eq!(served(4, &[claim(3, 8), claim(2, 8), claim(1, 1)]), [(0, 3), (1, 4), (0, 1)]);
    assert_eq!(served(4, &[claim(9, 9)]), [(0, 4)]);
    let local = Claim { takes_turns: false, ..claim(1, 2) };
    assert_eq!(served(2, &[local; 3]), [(0, 1), (0, 1), (1, 1)]);
    let narrow = Claim { mask: [0].into_iter().collect(), ..claim(1, 1) };
    assert_eq!(served(2, &[claim(1, 2), narrow]), [(0, 1), (0, 1)]);
}

#[test]
fn whatever_is_allotted_can_be_placed_and_no_wanted_cpu_is_idle() {
    for mut random in seeds(500) {
        let size = random.usize(1..24);
        let machine = Machine::flat(size);
        let mut random_claim = |_| {
            let (processes, first, every) =
                (random.usize(1..6), random.usize(..size), random.usize(1..4));
            let mask =
                if random.bool() { machine.cpus() } else { (first..size).step_by(every).collect() };
            Claim { processes, requested: processes + random.usize(..12), mask, takes_turns: true }
        };
        let claims: Vec<Claim> = (0..1 + size % 7).map(&mut random_claim).collect();
        let allotments = between_jobs(&machine, &claims);
        for layer in 0..claims.len() {
            let jobs = claims.iter().zip(&allotments).filter(|(_, got)| got.layer == layer);
            let mut holders: Vec<Holder> = (jobs.clone())
                .map(|(claim, got)| {
                    let cpus = (0..3).map(|_| random.usize(..size + 2)).collect();
                    Holder { count: got.cpus, mask: claim.mask, cpus }
                })
                .collect();
            place(&machine, &mut holders);
            let used: CpuSet = holders.iter().flat_map(|holder| holder.cpus.clone()).collect();
            assert_eq!(used.len(), holders.iter().map(|holder| holder.count).sum(), "{claims:?}");
            for ((claim, got), holder) in jobs.zip(&holders) {
                assert!(
                    (claim.processes.min(claim.mask.len())..=claim.requested).contains(&got.cpus)
                );
                assert!(holder.cpus.iter().all(|&cpu| claim.mask.contains(cpu)));
                assert!(got.cpus == claim.requested || used & claim.mask == claim.mask);
            }
        }
    }
}

#[test]
fn no_more_cpus_move_than_must() {
    for mut random in seeds(200) {
        let (machine, processes) = (Machine::flat(64), random.usize(1..12));
        let mut holders = holders(&vec![0; processes]);
        for _ in 0..8 {
            let caps: Vec<usize> = (0..processes).map(|_| random.usize(1..32)).collect();
            let counts = deal(random.usize(processes..=64), &caps);
            holders.iter_mut().zip(counts).for_each(|(holder, count)| holder.count = count);
            let before = holders.clone();
            place(&machine, &mut holders);
            for (before, after) in before.iter().zip(&holders) {
                let kept = before.cpus.len().min(after.count);
                assert_eq!(
                    (after.cpus.len(), &after.cpus[..kept]),
                    (after.count, &before.cpus[..kept])
                );
            }
        }
    }
}

#[test]
fn a_process_stays_on_one_socket_where_it_can() {
    // The sockets' CPUs are numbered in turn.
    let site = |cpu| Site { groups: [cpu % 2, cpu % 2, cpu % 2, cpu], cpu };
    let machine = Machine::new((0..16).map(site).collect());
    let mut holders = holders(&[3, 6, 2]);
    for counts in [[3, 6, 2], [5, 8, 2], [2, 8, 6]] {
        holders.iter_mut().zip(counts).for_each(|(holder, count)| holder.count = count);
        place(&machine, &mut holders);
        for Holder { cpus, .. } in &holders {
            assert!(cpus.iter().all(|cpu| cpu % 2 == cpus[0] % 2), "{holders:?}");
        }
    }
}

#[test]
fn equal_work_is_dealt_equally_within_the_caps() {
    assert_eq!(deal(16, &[16; 3]), [6, 5, 5]);
    assert_eq!(deal(16, &[2, 16, 16]), [2, 7, 7]);
    assert_eq!(deal(16, &[2, 3]), [2, 3]);
    assert_eq!(deal(2, &[4; 3]), [1, 1, 1]);
}

/// A job whose processes each have a serial part and a parallel one.
struct Model {
    parts: Vec<(f64, f64)>,
    noise: f64,
    balancer: Balancer,
    random: Rng,
}

impl Model {
    fn new(mut random: Rng, cpus: usize, serial: f64, noise: f64) -> Model {
        let processes = random.usize(2..=cpus / 2);
        let parts = (0..processes).map(|_| 1.0 + 9.0 * random.f64());
        let parts = parts.map(|work| (work * serial, work * (1.0 - serial))).collect();
        let mut balancer = Balancer::default();
        balancer.supply(cpus, &vec![cpus; processes]);
        Model { parts, noise, balancer, random }
    }

    fn times(&self, shares: &[usize]) -> Vec<f64> {
        let time =
            |((serial, parallel), &share): (&(f64, f64), &usize)| serial + parallel / share as f64;
        self.parts.iter().zip(shares).map(time).collect()
    }

    /// Returns how often the shares changed.
    fn iterate(&mut self, iterations: usize) -> usize {
        let changes = (0..iterations).filter(|_| {
            let before = self.balancer.shares().to_vec();
            let mut times = self.times(&before);
            times
                .iter_mut()
                .for_each(|time| *time *= 1.0 + self.noise * (2.0 * self.random.f64() - 1.0));
            self.balancer.round(&times);
            self.balancer.shares() != before
        });
        changes.count()
    }

    /// The longest time over the least that is possible, found by trying every bound.
    fn excess(&self) -> f64 {
        let cpus: usize = self.balancer.shares().iter().sum();
        let all = (1..=cpus).flat_map(|share| self.times(&vec![share; self.parts.len()]));
        let needs = |bound: f64| {
            let need = |&(serial, parallel): &(f64, f64)| {
                (1..=cpus).find(|&share| serial + parallel / share as f64 <= bound)
            };
            self.parts.iter().map(need).sum::<Option<usize>>()
        };
        let best = all.filter(|&bound| needs(bound).is_some_and(|needed| needed <= cpus));
        let longest = self.times(self.balancer.shares()).into_iter().fold(0.0, f64::max);
        longest / best.fold(f64::MAX, f64::min) - 1.0
    }
}

#[test]
fn balancing_comes_within_five_percent_of_the_best_and_stays() {
    for (cpus, serial) in [(16, 0.0), (64, 0.0), (16, 0.05), (64, 0.02)] {
        for random in seeds(60) {
            let mut job = Model::new(random, cpus, serial, 0.0);
            job.iterate(6);
            assert!(job.excess() <= 0.05, "{} with {:?}", job.excess(), job.parts);
            job.iterate(4);
            assert_eq!(job.iterate(100), 0);
        }
    }
}

#[test]
fn noise_does_not_keep_cpus_moving() {
    for random in seeds(100) {
        let mut job = Model::new(random, 64, 0.0, 0.05);
        job.iterate(100);
        assert!(job.iterate(400) <= 8);
        assert!(job.excess() <= 0.12, "{}", job.excess());
    }
}

#[test]
fn a_move_that_does_not_help_is_undone_until_the_work_changes() {
    for random in seeds(100) {
        let mut job = Model::new(random, 16, 1.0, 0.0);
        let equal = job.balancer.shares().to_vec();
        assert!([0, 2].contains(&job.iterate(200)));
        assert_eq!(job.balancer.shares(), equal);

        let slowest = job.parts.iter().map(|part| part.0).fold(0.0, f64::max);
        job.parts
            .iter_mut()
            .for_each(|part| *part = (0.0, if part.0 == slowest { 1.0 } else { 9.0 }));
        job.iterate(10);
        assert!(job.excess() <= 0.05);
    }
}

#[test]
fn what_was_learnt_outlasts_a_change_of_supply() {
    let mut balancer = Balancer::default();
    balancer.supply(8, &[16, 16]);
    balancer.round(&[3.0, 1.0]);
    balancer.round(&[2.0, 2.0]);
    balancer.supply(16, &[16, 16]);
    assert_eq!(balancer.shares(), [12, 4]);
}

#[test]
fn every_lent_cpu_has_one_borrower() {
    for mut random in seeds(500) {
        let rank = |_| Neighbour { cpus: random.usize(1..6), is_asleep: random.bool() };
        let ranks: Vec<Neighbour> = (0..7).map(rank).collect();
        let awake = (0..7).filter(|&own| !ranks[own].is_asleep);
        let loans: Vec<_> = awake.map(|own| borrowed(&ranks, own)).collect();
        let idle: usize = ranks.iter().filter(|rank| rank.is_asleep).map(|rank| rank.cpus).sum();
        assert!(loans.is_empty() || loans.iter().cloned().flatten().eq(0..idle));
        assert!(loans.iter().all(|loan| loan.len().abs_diff(loans[0].len()) <= 1));
    }
}

#[test]
fn jobs_start_in_order_and_never_beyond_the_level() {
    for mut random in seeds(200) {
        let (mut admission, limit) = (Admission::default(), random.usize(1..4));
        admission.limit = (limit as u32).try_into().unwrap();
        let mut present = Vec::new();
        for job in (0..40).map(JobId) {
            if present.is_empty() || random.u8(..5) < 3 {
                present.push(job);
                admission.arrive(job);
            } else {
                admission.leave(present.remove(random.usize(..present.len())));
            }
            admission.admit(std::iter::empty());
            assert_eq!(admission.waiting(), &present[limit.min(present.len())..]);
        }
    }
}
