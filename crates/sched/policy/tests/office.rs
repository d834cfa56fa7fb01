//! The office on a virtual clock: chosen cases, then seeded random histories.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use pmrt_job::JobId;
use pmrt_sched::{Demand, Event, Grant, Load, Office, Stage};
use pmrt_sched_protocol::{CpuSet, List, Terms};

const A: JobId = JobId(1);
const B: JobId = JobId(2);
const C: JobId = JobId(3);

struct Job {
    terms: Terms,
    demand: Demand,
    stage: Stage,
    grant: Grant,
    whole_ms: u64,
    squeezed_ms: u64,
}

impl Job {
    fn wants_slots(&self) -> bool {
        self.stage == Stage::Computing && self.terms.list != List::Local && !self.demand.is_idle()
    }
}

/// Knows only what it told the office and what the office answered.
#[derive(Default)]
struct Host {
    office: Office,
    now: Duration,
    jobs: BTreeMap<JobId, Job>,
}

impl Host {
    fn tell(&mut self, event: Event) {
        self.office.handle(event, self.now);
        match event {
            Event::Register(id, terms, demand) => {
                let (stage, grant) = (Stage::Computing, Grant::Free);
                self.jobs
                    .insert(id, Job { terms, demand, stage, grant, whole_ms: 0, squeezed_ms: 0 });
            }
            Event::CheckOut(id) => drop(self.jobs.remove(&id)),
            Event::Measured(id, new) => drop(self.jobs.entry(id).and_modify(|j| j.demand = new)),
            Event::Entered(id, new) => drop(self.jobs.entry(id).and_modify(|j| j.stage = new)),
            Event::Moved(id, new) => drop(self.jobs.entry(id).and_modify(|j| j.terms.list = new)),
            Event::KeepForSequential(_) => {}
            Event::Cued(..) => unreachable!("these jobs are on one host"),
        }
        self.decide();
    }

    fn decide(&mut self) {
        for action in self.office.decide(self.now) {
            let job = self.jobs.get_mut(&action.job).expect("actions name registered jobs");
            assert_ne!(job.grant, action.grant, "an action changes something");
            job.grant = action.grant;
        }
        assert!(self.office.deadline().is_none_or(|deadline| deadline > self.now));
    }

    fn start(&mut self, id: JobId, ranks: usize, cpus: Range<usize>) {
        self.tell(Event::Register(id, Terms::default(), busy(ranks, cpus)));
    }

    fn run(&mut self, milliseconds: u64) {
        let end = self.now + Duration::from_millis(milliseconds);
        while self.now < end {
            let next = self.office.deadline().map_or(end, |deadline| deadline.min(end));
            let elapsed = (next.as_millis() - self.now.as_millis()) as u64;
            for job in self.jobs.values_mut() {
                match job.grant {
                    Grant::Whole(_) => job.whole_ms += elapsed,
                    Grant::Squeezed(_) => job.squeezed_ms += elapsed,
                    Grant::Free | Grant::Held => {}
                }
            }
            self.now = next;
            self.decide();
        }
    }

    /// Each job's percentage of whole slots over the next 100 seconds.
    fn shares(&mut self) -> Vec<u64> {
        self.jobs.values_mut().for_each(|job| job.whole_ms = 0);
        self.run(100_000);
        self.jobs.values().map(|job| (job.whole_ms + 500) / 1000).collect()
    }

    fn is_whole(&self, id: JobId) -> bool {
        matches!(self.jobs[&id].grant, Grant::Whole(_))
    }
}

fn busy(ranks: usize, cpus: Range<usize>) -> Demand {
    Demand::new(Load::of_cpus(ranks), cpus.collect())
}

fn terms(list: List, quantum: u32, weight: u32) -> Terms {
    let (quantum, weight) = (quantum.try_into().unwrap(), weight.try_into().unwrap());
    Terms { list, quantum, weight, balance: None }
}

#[test]
fn a_job_alone_needs_no_timer_and_no_watching() {
    let mut host = Host::default();
    host.start(A, 8, 0..2);
    host.tell(Event::Register(B, terms(List::Local, 50, 1), busy(2, 0..2)));
    assert!(host.is_whole(A) && !host.office.is_shared());
    assert_eq!((host.jobs[&B].grant, host.office.deadline()), (Grant::Free, None));
}

#[test]
fn jobs_that_fit_run_side_by_side_even_if_earlier_ones_must_move() {
    let mut host = Host::default();
    host.start(A, 1, 1..3);
    host.start(B, 1, 0..2);
    host.start(C, 1, 0..1);
    let on = |cpu| Grant::Whole([cpu].into_iter().collect());
    assert_eq!([A, B, C].map(|id| host.jobs[&id].grant), [on(2), on(1), on(0)]);
    assert_eq!(host.office.deadline(), None);
}

#[test]
fn equal_jobs_take_turns_in_a_fixed_order() {
    let mut host = Host::default();
    for id in [A, B, C] {
        host.tell(Event::Register(id, terms(List::Gang, 10, 1), busy(2, 0..2)));
    }
    let mut turns = Vec::new();
    for _ in 0..30 {
        turns.extend([A, B, C].into_iter().filter(|&id| host.is_whole(id)));
        host.run(10);
    }
    assert_eq!(turns, [A, B, C].repeat(10));
}

#[test]
fn shares_follow_weights_whatever_the_quanta() {
    for seed in 0..50 {
        let mut random = Rng::with_seed(seed);
        let mut host = Host::default();
        let weights: Vec<u32> = (0..random.u32(2..6)).map(|_| random.u32(1..10)).collect();
        for (id, &weight) in (1..).zip(&weights) {
            let terms = terms(List::Gang, random.u32(10..200), weight);
            host.tell(Event::Register(JobId(id), terms, busy(random.usize(2..9), 0..2)));
        }
        for (share, weight) in host.shares().into_iter().zip(&weights) {
            let due = 100.0 * f64::from(*weight) / f64::from(weights.iter().sum::<u32>());
            assert!((share as f64 - due).abs() <= 1.0, "seed {seed}: {share}% instead of {due}%");
        }
    }
}

#[test]
fn a_serial_phase_leaves_its_other_cpu_to_the_next_job() {
    let mut host = Host::default();
    host.start(A, 2, 0..2);
    host.start(B, 2, 0..2);
    assert_eq!(host.jobs[&B].grant, Grant::Held);
    host.tell(Event::Measured(A, busy(1, 0..2)));
    assert_eq!(host.jobs[&B].grant, Grant::Squeezed([1].into_iter().collect()));
    // B also has half its speed in A's slots, so both advance at two thirds.
    assert_eq!(host.shares(), [67, 33]);
}

#[test]
fn a_sleeper_gives_up_its_slots_and_has_one_as_soon_as_it_wakes() {
    let mut host = Host::default();
    host.start(A, 2, 0..2);
    host.start(B, 2, 0..2);
    host.start(C, 2, 0..2);
    host.tell(Event::Measured(A, busy(0, 0..2)));
    assert_eq!(host.jobs[&A].grant, Grant::Free);
    assert_eq!(host.shares(), [0, 50, 50]);
    host.run(7);
    host.tell(Event::Measured(A, busy(2, 0..2)));
    assert!(host.is_whole(A));
    assert_eq!(host.shares(), [33, 33, 33]);
}

#[test]
fn jobs_at_the_checking_stage_are_skipped() {
    let mut host = Host::default();
    (1..=10).for_each(|id| host.start(JobId(id), 2, 0..2));
    (1..=6).for_each(|id| host.tell(Event::Entered(JobId(id), Stage::Checking)));
    assert_eq!(host.shares(), [0, 0, 0, 0, 0, 0, 25, 25, 25, 25]);
}

#[test]
fn a_batch_slot_admits_nobody_else_until_the_job_is_moved() {
    let mut host = Host::default();
    host.tell(Event::Register(A, terms(List::Batch, 50, 1), busy(1, 0..4)));
    host.start(B, 1, 0..4);
    host.start(C, 1, 4..8);
    assert_eq!(host.shares(), [50, 50, 100]);
    host.tell(Event::Moved(A, List::Gang));
    assert_eq!(host.shares(), [100, 100, 100]);
}

#[test]
fn dummy_slots_keep_their_share() {
    for percent in [10, 30, 50, 90] {
        let mut host = Host::default();
        host.tell(Event::KeepForSequential(percent.try_into().unwrap()));
        host.start(A, 2, 0..2);
        let left = 100 - u64::from(percent);
        assert_eq!(host.shares(), [left]);
        host.start(B, 2, 0..2);
        assert_eq!(host.shares(), [left / 2; 2]);
    }
}

#[test]
fn a_stream_of_newcomers_does_not_starve_a_long_job() {
    let mut host = Host::default();
    host.start(A, 2, 0..2);
    for id in 2..1002 {
        host.start(JobId(id), 2, 0..2);
        host.run(20);
        host.tell(Event::CheckOut(JobId(id - 2).max(B)));
    }
    assert!(host.jobs[&A].whole_ms > 20_000 / 4, "{} ms", host.jobs[&A].whole_ms);
}

fn random_demand(random: &mut Rng) -> Demand {
    let mask = if random.bool() { 0xff } else { random.u8(1..) };
    let cpus = (0..8).filter(|cpu| mask >> cpu & 1 == 1).collect();
    Demand::new(Load::of_cpus(random.usize(0..10)), cpus)
}

fn random_event(random: &mut Rng) -> Event {
    let id = JobId(random.u32(1..8));
    let list = [List::Gang, List::Gang, List::Gang, List::Batch, List::Local][random.usize(..5)];
    let stages = [Stage::Computing, Stage::Computing, Stage::Checking, Stage::Suspended];
    match random.u8(..20) {
        0..5 => {
            let terms = terms(list, random.u32(10..100), random.u32(1..4));
            Event::Register(id, terms, random_demand(random))
        }
        5..7 => Event::CheckOut(id),
        7..14 => Event::Measured(id, random_demand(random)),
        14..17 => Event::Entered(id, stages[random.usize(..4)]),
        17..19 => Event::Moved(id, list),
        _ => Event::KeepForSequential([0, 0, 25][random.usize(..3)].try_into().unwrap()),
    }
}

fn check_slot(host: &Host, seed: u64) {
    let (mut taken, mut closed) = (CpuSet::default(), CpuSet::default());
    for job in host.jobs.values() {
        match (job.stage, job.terms.list) {
            (Stage::Suspended, _) => assert_eq!(job.grant, Grant::Held, "seed {seed}"),
            (_, List::Local) => assert_eq!(job.grant, Grant::Free, "seed {seed}"),
            _ if !host.office.is_shared() => {
                assert_eq!(job.grant, Grant::Whole(job.demand.cpus()), "seed {seed}: it is alone");
                return;
            }
            (Stage::Checking, _) => assert_eq!(job.grant, Grant::Held, "seed {seed}"),
            _ => assert_eq!(job.grant == Grant::Free, job.demand.is_idle(), "seed {seed}"),
        }
        let (Grant::Whole(cpus) | Grant::Squeezed(cpus)) = job.grant else { continue };
        let mask = job.demand.cpus();
        assert!(!host.office.in_dummy_slot(), "seed {seed}: a job runs in a dummy slot");
        assert_eq!(cpus & mask, cpus, "seed {seed}: outside the mask");
        assert!(!cpus.overlaps(&taken), "seed {seed}: a CPU is promised twice");
        assert!(!mask.overlaps(&closed), "seed {seed}: a batch job has company");
        let enough = Load::of_cpus(cpus.len()) == job.demand.load();
        assert_eq!(enough, matches!(job.grant, Grant::Whole(_)), "seed {seed}");
        taken = taken | cpus;
        if job.terms.list == List::Batch {
            closed = closed | mask;
        }
    }
    for job in host.jobs.values().filter(|job| job.wants_slots() && job.grant == Grant::Held) {
        let mask = job.demand.cpus();
        let excused =
            host.office.in_dummy_slot() || job.terms.list == List::Batch || mask.overlaps(&closed);
        assert!(excused || mask & taken == mask, "seed {seed}: a CPU is wasted");
    }
}

#[test]
fn no_history_overbooks_wastes_or_starves() {
    for seed in 0..300 {
        let mut random = Rng::with_seed(seed);
        let mut host = Host::default();
        for _ in 0..100 {
            host.tell(random_event(&mut random));
            check_slot(&host, seed);
            host.run(random.u64(0..120));
            check_slot(&host, seed);
        }
        host.jobs.values_mut().for_each(|job| (job.whole_ms, job.squeezed_ms) = (0, 0));
        host.run(10_000);
        for job in host.jobs.values().filter(|job| job.wants_slots()) {
            // Weight 1 against six of weight 3, less dummy slots, is due nearly 400 ms.
            assert!(job.whole_ms + job.squeezed_ms >= 200, "seed {seed}: a job starves");
        }
    }
}
