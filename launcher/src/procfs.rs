//! What the kernel says of a process in `/proc/PID/stat`.

use nix::unistd::Pid;

pub struct Process {
    pub parent: Pid,
    pub group: Pid,
}

impl Process {
    /// `None` if there is no such process.
    pub fn read(pid: Pid) -> Option<Process> {
        let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
        // The name before the parenthesis may hold any byte.
        let tail = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
        let fields: Vec<_> = tail.split_whitespace().collect();
        let pid_at = |index: usize| Some(Pid::from_raw(fields.get(index)?.parse().ok()?));
        Some(Process { parent: pid_at(1)?, group: pid_at(2)? })
    }
}
