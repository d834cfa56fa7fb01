//! The jobs of the soak. Each checks its own results.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use fastrand::Rng;
use pmrt_c_tests::{Job, Network, Running, Source, Toolchain, compiles_with, installed};

use super::HOSTS;

const LIMIT: Duration = Duration::from_secs(180);
const MARK: &str = "SOAK_JOB";

pub struct Programs {
    /// These three are built for each ABI.
    messages: Vec<PathBuf>,
    sums: Vec<PathBuf>,
    collectives: Vec<PathBuf>,
    transports: Vec<&'static str>,
    shared: PathBuf,
    stealing: PathBuf,
    hybrid: PathBuf,
    spawning: PathBuf,
    /// With its answer when nobody dies.
    resilient: (PathBuf, &'static str),
}

pub struct Started {
    running: Running,
    number: usize,
    began: Instant,
    /// What it prints if all is well.
    answer: &'static str,
    is_killed: bool,
}

impl Programs {
    pub fn build() -> Programs {
        let build = |name| Source::new(name).build(Toolchain::Pmrt);
        let solver = Source::example("resilient_heat").build(Toolchain::Pmrt);
        let answer = Job::pmrun(1, &solver).run().succeeds().stdout.clone().leak();
        let open_mpi = installed(Toolchain::OpenMpi.compiler()).map(|_| Toolchain::OpenMpi);
        let faces = |name| {
            let all = Toolchain::FACES.into_iter().chain(open_mpi);
            all.map(|face| Source::new(name).flags(["-O2"]).build(face)).collect()
        };
        let mut transports = vec!["auto", "auto", "auto", "shm+tcp", "udp", "tcp"];
        if compiles_with("cc", &["-lfabric"]) {
            transports.extend(["shm+ofi", "ofi"]);
        }
        Programs {
            transports,
            collectives: faces("collectives/shared"),
            resilient: (solver, answer),
            messages: faces("deadlock/random"),
            sums: faces("hosts/rounds"),
            spawning: build("soak/spawning"),
            shared: build("sms/random"),
            stealing: Source::example("work_stealing").build(Toolchain::Pmrt),
            hybrid: Source::new("soak/hybrid").flags(["-fopenmp"]).build(Toolchain::Pmrt),
        }
    }

    pub fn start(&self, network: &Network, random: &mut Rng, number: usize) -> Started {
        let mut hosts = HOSTS.to_vec();
        random.shuffle(&mut hosts);
        hosts.truncate(random.usize(1..=HOSTS.len()));
        let least = if hosts.len() == 1 { 2 } else { 1 };
        let slots = hosts.iter().map(|host| format!("{host}:{}", random.usize(least..=2)));
        let slots = slots.collect::<Vec<_>>().join(",");
        let pmrun = network.pmrun(hosts[0]).env(MARK, number.to_string()).limit(LIMIT.as_secs());
        let pmrun = pmrun.args(["-H", &slots, "--quantum", &random.u32(2..20).to_string()]);
        let pmrun = pmrun.args(["--transport", random.choice(&self.transports).unwrap()]);
        let pmrun = pmrun.args(["--encryption", random.choice(["on", "on", "off"]).unwrap()]);
        let pmrun = pmrun.env("FI_PROVIDER", "tcp;ofi_rxm").env("FI_TCP_IFACE", "eth0");
        let face = random.usize(..self.sums.len());
        let seed = random.u32(1..).to_string();
        let profiled = random.bool().then_some("--profile");
        let (job, answer) = match random.u8(..8) {
            0 => (pmrun.args(profiled).arg(&self.messages[face]).arg(seed), ""),
            1 => (pmrun.args(profiled).arg(&self.sums[face]).arg("300"), "rank 1 of"),
            2 => (pmrun.arg(&self.shared).args([&seed, "8"]), ""),
            3 => (pmrun.arg(&self.stealing).arg("12"), "14200 solutions"),
            4 => (pmrun.args(profiled).arg(&self.spawning).arg(seed), "all children have answered"),
            5 => {
                let job = pmrun.args(["--with-ft", "ulfm"]).arg(&self.resilient.0);
                (job.args(["1", &seed]), self.resilient.1)
            }
            6 => (pmrun.arg(&self.collectives[face]), ""),
            _ => {
                let policy = random.choice(["equip", "dpb", "lend"]).unwrap();
                let job = pmrun.args(profiled).args(["--balance", policy]);
                (job.arg(&self.hybrid).arg("30"), "all sums are right")
            }
        };
        Started { running: job.spawn(), number, began: Instant::now(), answer, is_killed: false }
    }
}

impl Started {
    pub fn is_over(&mut self) -> bool {
        self.began.elapsed() > LIMIT || !matches!(self.running.child.try_wait(), Ok(None))
    }

    pub fn kill_launcher(&mut self) {
        self.is_killed = true;
        let _ = self.running.child.kill();
    }

    /// Returns whether the job had a rank to kill.
    pub fn kill_rank(&mut self, random: &mut Rng) -> bool {
        let mark = format!("\0{MARK}={}\0", self.number);
        let mut ranks = self.running.sandbox().processes();
        ranks.retain(|pid| {
            let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
            let environment = format!("\0{}", String::from_utf8_lossy(&environment));
            environment.contains(&mark) && environment.contains("\0PMRT_RANK=")
        });
        let victim = random.choice(ranks).inspect(|&pid| self.running.sandbox().kill(pid));
        self.is_killed |= victim.is_some();
        victim.is_some()
    }

    /// Requires an end in time and, unless the job was killed, the right answer. Returns whether
    /// it was spared.
    pub fn judge(self, recent_faults: String) -> bool {
        let context = format!("job {}, after these faults:\n{recent_faults}", self.number);
        let outcome = self.running.finish().unwrap_or_else(|hang| panic!("{context}\n{hang}"));
        outcome.require(!outcome.stderr.contains("deadlock"), &format!("no deadlock in {context}"));
        let is_right = outcome.status.success() && outcome.stdout.contains(self.answer);
        outcome.require(self.is_killed || is_right, &format!("the right answer of {context}"));
        !self.is_killed
    }
}
