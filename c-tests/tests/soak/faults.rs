//! What goes wrong in the soak. No cut lasts long enough for a job to give a host up.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::time::{Duration, Instant};

use fastrand::Rng;
use pmrt_c_tests::Network;

use super::jobs::Started;
use super::{HOSTS, STEADY_HOST, is_daemon};

const MOST_CUTS: usize = 2;
const LONGEST_CUT_MS: u64 = 3000;
/// A fault comes in one of so many ticks.
const RARITY: u32 = 6;
const REMEMBERED: usize = 20;

pub struct Faults<'a> {
    network: &'a Network,
    random: Rng,
    began: Instant,
    /// Two hosts, and when their link heals.
    cuts: Vec<([&'static str; 2], Instant)>,
    counts: BTreeMap<&'static str, usize>,
    recent: VecDeque<String>,
}

impl<'a> Faults<'a> {
    pub fn new(network: &'a Network, random: Rng) -> Faults<'a> {
        let (cuts, counts, recent) = Default::default();
        Faults { network, random, began: Instant::now(), cuts, counts, recent }
    }

    pub fn tick(&mut self, jobs: &mut [Started]) {
        self.heal(|due| due < Instant::now());
        if self.random.u32(..RARITY) != 0 || jobs.is_empty() {
            return;
        }
        let mut hosts = HOSTS;
        self.random.shuffle(&mut hosts);
        let [host, other, ..] = hosts;
        let job = &mut jobs[self.random.usize(..jobs.len())];
        let is_cut = self.cuts.iter().any(|(cut, _)| cut.contains(&host) && cut.contains(&other));
        let kind = match self.random.u8(..12) {
            0..5 if self.cuts.len() < MOST_CUTS && !is_cut => {
                let due = Instant::now() + Duration::from_millis(self.random.u64(..LONGEST_CUT_MS));
                self.cuts.push(([host, other], due));
                self.network.cut_one_way(host, other);
                if self.random.bool() {
                    self.network.cut_one_way(other, host);
                }
                "cuts"
            }
            5..8 => {
                self.network.lose(host, self.random.choice([0, 0, 1, 5]).unwrap());
                "changes of loss"
            }
            8 | 9 if host != STEADY_HOST => {
                let daemon = self.network.processes(host).into_iter().find(is_daemon);
                let Some(daemon) = daemon else { return };
                self.network.sandbox().kill(daemon);
                "killed daemons"
            }
            10 if job.kill_rank(&mut self.random) => "killed ranks",
            11 => {
                job.kill_launcher();
                "killed launchers"
            }
            _ => return,
        };
        *self.counts.entry(kind).or_default() += 1;
        if self.recent.len() == REMEMBERED {
            self.recent.pop_front();
        }
        self.recent.push_back(format!("{:.1?}: {kind}, {host} {other}\n", self.began.elapsed()));
    }

    pub fn end(&mut self) {
        self.heal(|_| true);
    }

    pub fn recent(&self) -> String {
        self.recent.iter().map(String::as_str).collect()
    }

    fn heal(&mut self, is_due: impl Fn(Instant) -> bool) {
        for ([one, other], _) in self.cuts.extract_if(.., |(_, due)| is_due(*due)) {
            self.network.heal(one, other);
        }
    }
}

impl fmt::Display for Faults<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let counts = self.counts.iter().map(|(kind, count)| format!("{count} {kind}"));
        f.write_str(&counts.collect::<Vec<_>>().join(", "))
    }
}
