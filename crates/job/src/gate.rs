//! The scheduler's hold on a job: while the gate is held, ranks park inside the runtime.

use crate::sync::{AtomicU32, Futex, Ordering};

const OPEN: u32 = 0;
const HELD: u32 = 1;

/// What a rank does when it has to wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spin {
    /// Spin while that can pay, then sleep.
    Adaptive,
    /// The CPUs are the job's alone: keep spinning unless another of its ranks needs this one.
    Always,
}

/// What `pmrt debug` says of the job, which counts for more than what its threads seem to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Oversight {
    None,
    /// Some ranks may be stopped, and the others must go on.
    Computing,
    Checking,
}

#[repr(C)]
#[derive(Default)]
pub struct Gate {
    state: Futex,
    spin: AtomicU32,
    confined: AtomicU32,
    oversight: AtomicU32,
    has_borrowers: AtomicU32,
}

impl Gate {
    pub fn hold(&self) {
        self.state.store(HELD, Ordering::SeqCst);
    }

    /// Releases all parked ranks with one system call.
    pub fn open(&self) {
        self.state.store(OPEN, Ordering::SeqCst);
        self.state.wake_all();
    }

    #[inline]
    pub fn is_held(&self) -> bool {
        self.state.load(Ordering::Relaxed) == HELD
    }

    /// Returns once the gate is open.
    pub fn pass(&self) {
        while self.is_held() {
            self.state.wait(HELD, None);
        }
    }

    /// Says that a rank would use the CPUs of those that wait.
    pub fn announce_borrower(&self) {
        self.has_borrowers.store(1, Ordering::Relaxed);
    }

    #[inline]
    pub fn has_borrowers(&self) -> bool {
        self.has_borrowers.load(Ordering::Relaxed) != 0
    }

    /// Set while the scheduler has narrowed the ranks' affinity, so that `pmrun` can undo that.
    pub fn set_confined(&self, confined: bool) {
        self.confined.store(confined.into(), Ordering::SeqCst);
    }

    pub fn is_confined(&self) -> bool {
        self.confined.load(Ordering::SeqCst) != 0
    }

    pub fn set_oversight(&self, oversight: Oversight) {
        self.oversight.store(oversight as u32, Ordering::Relaxed);
    }

    pub fn oversight(&self) -> Oversight {
        match self.oversight.load(Ordering::Relaxed) {
            1 => Oversight::Computing,
            2 => Oversight::Checking,
            _ => Oversight::None,
        }
    }

    pub fn set_spin(&self, spin: Spin) {
        self.spin.store(spin as u32, Ordering::Relaxed);
    }

    pub fn spin(&self) -> Spin {
        if self.spin.load(Ordering::Relaxed) == Spin::Always as u32 {
            Spin::Always
        } else {
            Spin::Adaptive
        }
    }
}
