//! Jobs that span hosts, on a virtual clock: real offices, conductors and gatherings, and a network in
//! which every hop takes one round.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use pmrt_job::JobId;
use pmrt_sched::tree::{Gathering, HostId, Merge, Tree};
use pmrt_sched::{Conductor, Demand, Event, Grant, Load, Office, Stage};
use pmrt_sched_protocol::{Call, Cue, Stance, Terms};

const ROUND: Duration = Duration::from_micros(100);
const CPUS: usize = 4;

enum Word {
    Cue(Cue),
    Stance(HostId, Stance),
}

struct Job {
    /// The machine of each of its hosts.
    machines: Vec<usize>,
    tree: Tree,
    /// `None` for a job on one host.
    conductor: Option<Conductor>,
    gatherings: Vec<Gathering<Stance>>,
    /// On how many machines it is whole.
    whole: usize,
    /// For a job on one host: the part of its CPUs that it has while it is squeezed.
    squeezed: f64,
    cpus: usize,
    progress: f64,
    rounds_in_part: u32,
}

struct Machine {
    office: Office,
    /// Its jobs, and its number in each.
    jobs: Vec<(usize, HostId)>,
    whole: BTreeSet<JobId>,
    messages: usize,
}

#[derive(Default)]
struct Cluster {
    machines: Vec<Machine>,
    jobs: Vec<Job>,
    in_flight: Vec<(usize, HostId, Word)>,
    stirred: BTreeSet<usize>,
    now: Duration,
    /// The last call of each job's conductor.
    calls: BTreeMap<usize, Call>,
}

impl Cluster {
    fn new(machines: usize) -> Cluster {
        let machine = |_| Machine {
            office: Office::default(),
            jobs: Vec::new(),
            whole: BTreeSet::new(),
            messages: 0,
        };
        Cluster { machines: (0..machines).map(machine).collect(), ..Cluster::default() }
    }

    /// It is launched from the first of `machines`.
    fn launch(&mut self, machines: Vec<usize>, cpus: usize, weight: u32) {
        let (job, tree) = (self.jobs.len(), Tree::new(machines.len()));
        let terms = Terms { weight: weight.try_into().unwrap(), ..Terms::default() };
        let demand = Demand::new(Load::of_cpus(cpus), (0..CPUS).collect());
        let spans = machines.len() > 1;
        for (host, &machine) in tree.hosts().zip(&machines) {
            self.machines[machine].jobs.push((job, host));
            self.tell(machine, Event::Register(JobId(job as u32), terms, demand));
            if spans {
                self.tell(
                    machine,
                    Event::Cued(JobId(job as u32), Conductor::first_cue(job as u64)),
                );
            }
        }
        let conductor = spans.then(|| Conductor::new(job as u64, terms, self.now));
        let gatherings = tree.hosts().map(|host| Gathering::new(tree, host)).collect();
        self.jobs.push(Job {
            machines,
            tree,
            conductor,
            gatherings,
            whole: 0,
            squeezed: 0.0,
            cpus,
            progress: 0.0,
            rounds_in_part: 0,
        });
    }

    fn tell(&mut self, machine: usize, event: Event) {
        self.machines[machine].office.handle(event, self.now);
        self.stirred.insert(machine);
    }

    fn deliver(&mut self, job: usize, host: HostId, word: Word) {
        let machine = self.jobs[job].machines[host.0];
        self.machines[machine].messages += 1;
        self.stirred.insert(machine);
        match word {
            Word::Stance(from, stance) => self.jobs[job].gatherings[host.0].hear(from, stance),
            Word::Cue(cue) => {
                self.tell(machine, Event::Cued(JobId(job as u32), cue));
                let children = self.jobs[job].tree.children(host);
                self.in_flight.extend(children.map(|child| (job, child, Word::Cue(cue))));
            }
        }
    }

    fn attend(&mut self, machine: usize) {
        let Machine { office, jobs, whole, .. } = &mut self.machines[machine];
        for action in office.decide(self.now) {
            let Job { whole: count, squeezed, cpus, conductor, .. } =
                &mut self.jobs[action.job.0 as usize];
            *squeezed = match action.grant {
                Grant::Squeezed(left) if conductor.is_none() => left.len() as f64 / *cpus as f64,
                _ => 0.0,
            };
            match action.grant {
                Grant::Whole(_) => *count += usize::from(whole.insert(action.job)),
                _ => *count -= usize::from(whole.remove(&action.job)),
            }
        }
        for &(index, host) in &*jobs {
            let (job, Some(stance)) = (&mut self.jobs[index], office.stance(JobId(index as u32)))
            else {
                continue;
            };
            job.gatherings[host.0].hear(host, stance);
            match (job.gatherings[host.0].news(), job.tree.parent(host)) {
                (Some(news), Some(parent)) => {
                    self.in_flight.push((index, parent, Word::Stance(host, news)))
                }
                (Some(news), None) => job.conductor.as_mut().unwrap().hear(news),
                (None, _) => {}
            }
        }
    }

    fn round(&mut self) {
        self.now += ROUND;
        for (job, host, word) in std::mem::take(&mut self.in_flight) {
            self.deliver(job, host, word);
        }
        for job in 0..self.jobs.len() {
            if let Some(cue) = self.jobs[job].conductor.as_mut().and_then(|c| c.decide(self.now)) {
                // The barrier: a job gives up its place only when it runs nowhere.
                assert!(cue.call != Call::Queue || self.jobs[job].whole == 0);
                self.calls.insert(job, cue.call);
                self.deliver(job, HostId::HOME, Word::Cue(cue));
            }
        }
        let is_due =
            |&at: &usize| self.machines[at].office.deadline().is_some_and(|due| due <= self.now);
        let due: Vec<usize> = (0..self.machines.len()).filter(is_due).collect();
        self.stirred.extend(due);
        std::mem::take(&mut self.stirred).into_iter().for_each(|machine| self.attend(machine));
        for job in &mut self.jobs {
            job.progress += if job.whole == job.machines.len() { 1.0 } else { job.squeezed };
            job.rounds_in_part += u32::from((1..job.machines.len()).contains(&job.whole));
        }
    }

    /// Each job's progress in `seconds`, where 1 is that of a job alone.
    fn shares(&mut self, seconds: u32) -> Vec<f64> {
        let rounds = seconds * (Duration::from_secs(1).as_nanos() / ROUND.as_nanos()) as u32;
        self.jobs.iter_mut().for_each(|job| (job.progress, job.rounds_in_part) = (0.0, 0));
        (0..rounds).for_each(|_| self.round());
        for job in &self.jobs {
            assert!(job.rounds_in_part < rounds / 25, "{} rounds in part", job.rounds_in_part);
        }
        self.jobs.iter().map(|job| job.progress / f64::from(rounds)).collect()
    }

    fn rounds_until(&mut self, is_done: impl Fn(&Cluster) -> bool) -> usize {
        let round = |_: &usize| {
            self.round();
            is_done(self)
        };
        (1..10_000).find(round).expect("it comes about")
    }
}

#[track_caller]
fn assert_near(shares: Vec<f64>, expected: &[f64]) {
    let is_near = |(share, expected): (&f64, &f64)| (share - expected).abs() < 0.04;
    assert!(shares.iter().zip(expected).all(is_near), "{shares:?}");
}

#[test]
fn jobs_that_overlap_in_part_take_turns_and_the_rest_run_on() {
    let mut cluster = Cluster::new(6);
    for machines in [[0, 1], [2, 1], [2, 3], [4, 5]] {
        cluster.launch(machines.into(), CPUS, 1);
    }
    assert_near(cluster.shares(3), &[0.5, 0.5, 0.5, 1.0]);
    assert_eq!(cluster.calls.get(&3), None, "a job alone is never switched");
}

#[test]
fn jobs_that_fit_run_side_by_side() {
    let mut cluster = Cluster::new(2);
    (0..2).for_each(|first| cluster.launch(vec![first, 1 - first], CPUS / 2, 1));
    assert_near(cluster.shares(1), &[1.0, 1.0]);
}

#[test]
fn weights_hold_against_both_kinds_of_rival() {
    for rival in [vec![1], vec![1, 0]] {
        for (weight, share) in [(1, 0.5), (3, 0.75)] {
            let mut cluster = Cluster::new(2);
            cluster.launch(vec![0, 1], CPUS, weight);
            cluster.launch(rival.clone(), CPUS, 1);
            assert_near(cluster.shares(4), &[share, 1.0 - share]);
        }
    }
}

#[test]
fn a_job_that_is_held_on_one_host_makes_way_on_all() {
    let mut cluster = Cluster::new(3);
    cluster.launch(vec![0, 1], CPUS, 1);
    cluster.launch(vec![2, 1, 0], CPUS, 1);
    for (stage, expected) in [(Stage::Checking, [0.0, 1.0]), (Stage::Computing, [0.5, 0.5])] {
        cluster.tell(1, Event::Entered(JobId(0), stage));
        assert_near(cluster.shares(2), &expected);
    }
}

#[test]
fn no_job_starves_in_any_mixture() {
    for seed in 0..40 {
        let (mut cluster, mut random) = (Cluster::new(5), fastrand::Rng::with_seed(seed));
        for _ in 0..random.usize(3..8) {
            let mut machines: Vec<usize> = (0..5).collect();
            random.shuffle(&mut machines);
            machines.truncate(random.usize(1..5));
            cluster.launch(machines, random.usize(1..=CPUS), 1);
            (0..random.usize(..600)).for_each(|_| cluster.round());
        }
        let shares = cluster.shares(2);
        assert!(
            shares.iter().all(|&share| share > 0.4 / shares.len() as f64),
            "{seed}: {shares:?}"
        );
    }
}

/// Rounds from one job's halt until the next runs everywhere, and the most messages that a host got.
fn switch(hosts: usize) -> (usize, usize) {
    let mut cluster = Cluster::new(hosts);
    cluster.launch((0..hosts).collect(), CPUS, 1);
    cluster.launch((0..hosts).rev().collect(), CPUS, 1);
    cluster.rounds_until(|cluster| cluster.calls.get(&0) == Some(&Call::Halt));
    cluster.machines.iter_mut().for_each(|machine| machine.messages = 0);
    let rounds = cluster.rounds_until(|cluster| {
        cluster.calls.get(&1) == Some(&Call::Run) && cluster.jobs[1].whole == hosts
    });
    (rounds, cluster.machines.iter().map(|machine| machine.messages).max().unwrap())
}

#[derive(Clone, PartialEq)]
struct Cards(usize);

impl Merge for Cards {
    fn merge(&mut self, other: Cards) {
        self.0 += other.0;
    }
}

/// Rounds until every host has been briefed, has sent its card, and has got the plot.
fn wire_up(hosts: usize) -> usize {
    enum Step {
        Briefing,
        Cards(HostId, Cards),
        Plot,
    }
    let tree = Tree::new(hosts);
    let mut gatherings: Vec<_> = tree.hosts().map(|host| Gathering::new(tree, host)).collect();
    let (mut in_flight, mut wired, mut rounds) = (vec![(HostId::HOME, Step::Briefing)], 0, 0);
    while wired < hosts {
        assert!(!in_flight.is_empty());
        rounds += 1;
        for (host, step) in std::mem::take(&mut in_flight) {
            match step {
                Step::Briefing => {
                    in_flight.extend(tree.children(host).map(|child| (child, Step::Briefing)));
                    gatherings[host.0].hear(host, Cards(1));
                }
                Step::Cards(from, cards) => gatherings[host.0].hear(from, cards),
                Step::Plot => {
                    in_flight.extend(tree.children(host).map(|child| (child, Step::Plot)));
                    wired += 1;
                }
            }
            match (gatherings[host.0].news(), tree.parent(host)) {
                (Some(cards), Some(parent)) => in_flight.push((parent, Step::Cards(host, cards))),
                (Some(Cards(count)), None) if count == hosts => in_flight.push((host, Step::Plot)),
                _ => {}
            }
        }
    }
    rounds
}

#[test]
fn switch_and_wire_up_take_a_logarithmic_number_of_rounds() {
    for (hosts, depth) in [(32, 1), (1024, 2), (4096, 3)] {
        let ((rounds, messages), address_table) = (switch(hosts), wire_up(hosts));
        println!(
            "{hosts} hosts: switch {rounds} rounds, {messages} messages a host; wire-up {address_table}"
        );
        // Halt, halted, queue, room, run; and a round for each of the two decisions between them.
        assert!(rounds <= 5 * depth + 2, "{hosts} hosts: {rounds} rounds");
        assert!(messages <= 6 * Tree::FAN_OUT, "{hosts} hosts: {messages} messages");
        assert!(address_table <= 3 * depth + 2, "{hosts} hosts: {address_table} rounds");
    }
}
