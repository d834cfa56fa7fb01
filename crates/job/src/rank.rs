//! One rank's cell in the job block. The rank writes it; readers trust none of it.

use crate::doorbell::Doorbell;
use crate::memory::Shared;
use crate::sync::{AtomicU32, AtomicU64, Ordering};
use crate::traffic::Traffic;
use crate::wait_state::WaitState;

/// One of the library's interfaces that make a process part of its job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Api {
    Mpi,
    Sms,
    Pm,
}

impl Api {
    pub const ALL: [Api; 3] = [Api::Mpi, Api::Sms, Api::Pm];

    pub fn first_call(self) -> &'static str {
        ["MPI_Init", "sms_startup", "pm_init"][self as usize]
    }

    pub fn last_call(self) -> &'static str {
        ["MPI_Finalize", "sms_shutdown", "pm_finalize"][self as usize]
    }
}

/// How far a rank has come with the runtime.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Phase {
    /// It has initialized no API, and perhaps never will.
    Launched,
    /// It has yet to finalize this API, and perhaps others.
    Joined(Api),
    /// It has finalized every API that it initialized.
    Left,
    /// It asks for the job to end with this status, and has said why.
    Aborted(i32),
}

impl Phase {
    fn encode(self) -> u64 {
        match self {
            Phase::Launched => 0,
            Phase::Joined(api) => 1 | (api as u64) << 32,
            Phase::Left => 2,
            Phase::Aborted(code) => 3 | u64::from(code as u32) << 32,
        }
    }

    fn decode(word: u64) -> Phase {
        match word as u32 {
            0 => Phase::Launched,
            2 => Phase::Left,
            3 => Phase::Aborted((word >> 32) as i32),
            _ => Phase::Joined(Api::ALL[(word >> 32) as usize % Api::ALL.len()]),
        }
    }
}

/// What every sender reads, on a cache line that stays unwritten while the rank is busy.
#[repr(C, align(128))]
#[derive(Default)]
pub struct Door {
    pub bell: Doorbell,
    /// One more than the CPU on which the rank last waited; 0 while it has none.
    cpu: AtomicU32,
}

impl Door {
    pub fn cpu(&self) -> Option<u32> {
        self.cpu.load(Ordering::Relaxed).checked_sub(1)
    }

    pub fn set_cpu(&self, cpu: Option<u32>) {
        if self.cpu() != cpu {
            self.cpu.store(cpu.map_or(0, |cpu| cpu + 1), Ordering::Relaxed);
        }
    }
}

#[repr(C)]
#[derive(Default)]
pub struct RankCell {
    pub door: Door,
    pub wait_state: WaitState,
    phase: AtomicU64,
    pid: AtomicU32,
    /// 0, `OUTLIVED` or `WRITTEN_OFF`.
    death: AtomicU32,
    /// Threads that are parked at the job's gate.
    pub parked: AtomicU32,
    /// Where the rank has mapped the job's token: a peer that can read it there may copy directly.
    pub token_address: AtomicU64,
    pub traffic: Traffic,
}

const OUTLIVED: u32 = 1;
const WRITTEN_OFF: u32 = 2;

// SAFETY: it holds only atomics.
unsafe impl Shared for RankCell {}

impl RankCell {
    pub fn phase(&self) -> Phase {
        Phase::decode(self.phase.load(Ordering::Acquire))
    }

    pub fn set_phase(&self, phase: Phase) {
        self.phase.store(phase.encode(), Ordering::Release);
    }

    /// For the launcher of a job that goes on without this rank, which then counts as having left.
    pub fn mark_failed(&self) {
        self.death.store(OUTLIVED, Ordering::Release);
        self.set_phase(Phase::Left);
    }

    /// For the launcher of a job that is being ended: the others need not wait for this dead rank.
    pub fn write_off(&self) {
        self.death.store(WRITTEN_OFF, Ordering::Release);
        self.set_phase(Phase::Left);
    }

    /// Whether it only counts as having left.
    pub fn has_died(&self) -> bool {
        self.death.load(Ordering::Acquire) != 0
    }

    pub fn has_failed(&self) -> bool {
        self.death.load(Ordering::Acquire) == OUTLIVED
    }

    /// The process that joined as this rank, which behind a wrapper is not the one launched.
    pub fn pid(&self) -> Option<u32> {
        Some(self.pid.load(Ordering::Acquire)).filter(|&pid| pid != 0)
    }

    /// Takes the rank for process `pid`, or says which process has it.
    pub fn claim(&self, pid: u32) -> Result<(), u32> {
        self.pid.compare_exchange(0, pid, Ordering::AcqRel, Ordering::Acquire).map(drop)
    }
}
