//! Divides a job's CPUs among its processes: equally, or by dynamic processor balancing.
//!
//! A process's *work* is the time for which it would compute in an iteration with one CPU. The
//! balancer deals the CPUs so that by Amdahl's law the longest time is least, and treats that as a
//! trial: a move that does not shorten the longest time is undone, and is not made again until the
//! work has changed. So every move that stands is an improvement, and none can cycle.

use std::collections::BinaryHeap;

/// A move must promise to take this much off the longest time...
const PROMISE: f64 = 0.025;
/// ...and must then keep this much of its promise, in one of so many rounds.
const PROOF: f64 = 0.15;
const CHANCES: u32 = 3;
/// After a failed move, the shares of the work must shift by this much before the next.
const SHIFT: f64 = 0.1;
/// Rounds that must agree before a move follows one that has helped, and before a settled job is
/// disturbed. Each failure doubles them.
const REFINING_PATIENCE: u32 = 2;
const SETTLED_PATIENCE: u32 = 3;
const MOST_PATIENCE: u32 = 96;
/// A move that promises less may be chasing noise, so each one doubles the rounds before the next.
const FINE: f64 = 0.12;
/// A smaller change of a share says more about noise than about the serial part.
const TELLING_RATIO: f64 = 1.1;
const MOST_SERIAL: f64 = 0.2;

/// The part of the work that more CPUs do not shorten.
#[derive(Clone, Copy, Default)]
struct Serial(f64);

impl Serial {
    fn time(self, work: f64, share: usize) -> f64 {
        work * (self.0 + (1.0 - self.0) / share as f64)
    }

    /// The part that explains two times of one process, each with its share.
    fn explaining(before: (f64, usize), after: (f64, usize)) -> Option<Serial> {
        let (ratio, old, new) = (before.0 / after.0, 1.0 / before.1 as f64, 1.0 / after.1 as f64);
        let part = (ratio * new - old) / (1.0 - old - ratio * (1.0 - new));
        let is_telling = part.is_finite() && old / new >= TELLING_RATIO;
        is_telling.then(|| Serial(part.clamp(0.0, MOST_SERIAL)))
    }
}

/// One CPU for each process, and each further one of `cpus` to the process with the longest time
/// that has not reached its cap. That makes the longest time least.
fn deal(cpus: usize, caps: &[usize], work: &[f64], serial: Serial) -> Vec<usize> {
    let mut shares = vec![1; caps.len()];
    // The bits of numbers from zero up are ordered as the numbers are.
    let need = |process: usize, share: usize| {
        let time = serial.time(work[process], share).abs().to_bits();
        (share < caps[process]).then_some((time, usize::MAX - share, usize::MAX - process))
    };
    let mut needs: BinaryHeap<_> = (0..caps.len()).filter_map(|process| need(process, 1)).collect();
    for _ in caps.len()..cpus {
        let Some((.., key)) = needs.pop() else { break };
        let process = usize::MAX - key;
        shares[process] += 1;
        needs.extend(need(process, shares[process]));
    }
    shares
}

/// Until it has been given a round, it is equipartition.
#[derive(Default)]
pub struct Balancer {
    cpus: usize,
    caps: Vec<usize>,
    /// The work by which `shares` were dealt.
    work: Vec<f64>,
    shares: Vec<usize>,
    serial: Serial,
    trial: Option<Trial>,
    /// The work that led to the last move, if that failed.
    refuted: Option<Vec<f64>>,
    /// The work of the latest rounds, all of which called for a move.
    evidence: Vec<Vec<f64>>,
    patience: u32,
    fine_patience: u32,
}

/// How things stood before the last move.
struct Trial {
    work: Vec<f64>,
    shares: Vec<usize>,
    times: Vec<f64>,
    /// The longest time that proves the move, and the rounds that have missed it.
    goal: f64,
    misses: u32,
}

impl Balancer {
    pub fn shares(&self) -> &[usize] {
        &self.shares
    }

    /// Sets the job's CPUs and what each process can use. Make a new balancer for other processes.
    pub fn supply(&mut self, cpus: usize, caps: &[usize]) {
        if (self.cpus, &self.caps[..]) == (cpus, caps) {
            return;
        }
        let mut work = self.trial.take().map_or(std::mem::take(&mut self.work), |trial| trial.work);
        if work.len() != caps.len() {
            work = vec![1.0; caps.len()];
        }
        let (shares, serial) = (deal(cpus, caps, &work, self.serial), self.serial);
        *self = Balancer { cpus, caps: caps.to_vec(), work, shares, serial, ..Balancer::default() };
    }

    /// Whether any measurement could move a CPU.
    pub fn has_a_choice(&self) -> bool {
        let elastic = self.caps.iter().filter(|&&cap| cap > 1).count();
        elastic > 1 && (self.caps.len() + 1..self.caps.iter().sum()).contains(&self.cpus)
    }

    /// Takes the time for which each process computed in an iteration with its present share.
    pub fn round(&mut self, times: &[f64]) {
        match self.trial.take() {
            Some(trial) if longest(times) > trial.goal => return self.miss(trial),
            Some(trial) => self.learn(&trial, times),
            // What was learnt of one phase of the program must not hold back the next.
            None if self.refuted.is_none() && !resembles(&self.work, &self.work_for(times)) => {
                self.serial = Serial::default();
            }
            None => {}
        }
        let work = self.work_for(times);
        let is_refuted = self.refuted.as_ref().is_some_and(|refuted| resembles(refuted, &work));
        let promise = self.promise(&work);
        if is_refuted || promise < PROMISE {
            self.evidence.clear();
            self.patience = self.patience.max(SETTLED_PATIENCE);
            return;
        }
        self.evidence.push(work);
        let fine_patience = if promise < FINE { self.fine_patience } else { 0 };
        if self.evidence.len() as u32 >= self.patience.max(fine_patience) {
            let work = medians(&std::mem::take(&mut self.evidence));
            let promise = self.promise(&work);
            if promise >= PROMISE {
                if promise < FINE {
                    self.fine_patience = (2 * self.fine_patience).clamp(1, MOST_PATIENCE);
                }
                let (times, shares) = (self.times(&work, &self.shares), self.deal(&work));
                let goal = longest(&times) * (1.0 - PROOF * promise);
                let shares = std::mem::replace(&mut self.shares, shares);
                let work = std::mem::replace(&mut self.work, work);
                self.trial = Some(Trial { work, shares, times, goal, misses: 0 });
            }
        }
    }

    fn miss(&mut self, trial: Trial) {
        if trial.misses + 1 < CHANCES {
            self.trial = Some(Trial { misses: trial.misses + 1, ..trial });
        } else {
            self.patience = (2 * self.patience).clamp(SETTLED_PATIENCE, MOST_PATIENCE);
            self.shares = trial.shares;
            self.refuted = Some(std::mem::replace(&mut self.work, trial.work));
        }
    }

    /// After a move that has helped: takes the serial part from the process that has grown most.
    fn learn(&mut self, trial: &Trial, times: &[f64]) {
        let growth = |process: &usize| self.shares[*process] as f64 / trial.shares[*process] as f64;
        let grown = (0..times.len()).max_by(|a, b| growth(a).total_cmp(&growth(b)));
        let serial = grown.and_then(|at| {
            Serial::explaining((trial.times[at], trial.shares[at]), (times[at], self.shares[at]))
        });
        self.serial = serial.unwrap_or(self.serial);
        (self.work, self.refuted) = (self.work_for(times), None);
        self.patience = self.patience.max(REFINING_PATIENCE);
    }

    fn work_for(&self, times: &[f64]) -> Vec<f64> {
        let work = |(time, &share): (&f64, &usize)| time / self.serial.time(1.0, share);
        times.iter().zip(&self.shares).map(work).collect()
    }

    /// The part of the longest time that dealing by `work` would save.
    fn promise(&self, work: &[f64]) -> f64 {
        let best = longest(&self.times(work, &self.deal(work)));
        (1.0 - best / longest(&self.times(work, &self.shares))).max(0.0)
    }

    fn deal(&self, work: &[f64]) -> Vec<usize> {
        deal(self.cpus, &self.caps, work, self.serial)
    }

    fn times(&self, work: &[f64], shares: &[usize]) -> Vec<f64> {
        work.iter().zip(shares).map(|(&work, &share)| self.serial.time(work, share)).collect()
    }
}

fn longest(times: &[f64]) -> f64 {
    times.iter().copied().fold(0.0, f64::max)
}

/// Whether the work is spread alike, however much there is. Small parts do not count.
fn resembles(old: &[f64], new: &[f64]) -> bool {
    let (old_most, new_most) = (longest(old), longest(new));
    old.iter().zip(new).all(|(old, new)| (old / old_most - new / new_most).abs() < SHIFT)
}

/// Each process's median over the rounds.
fn medians(rounds: &[Vec<f64>]) -> Vec<f64> {
    let median = |process: usize| {
        let mut works: Vec<f64> = rounds.iter().map(|round| round[process]).collect();
        works.sort_by(f64::total_cmp);
        works[(works.len() - 1) / 2]
    };
    (0..rounds.first().map_or(0, Vec::len)).map(median).collect()
}
