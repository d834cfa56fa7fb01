//! Other jobs: starting one, finding one, and keeping in touch with its processes.

pub mod connections;
pub mod line;
pub mod networks;
pub mod port;
pub mod port_name;
pub mod services;
pub mod spawn;

use crate::Process;
use std::os::unix::fs::MetadataExt;
use std::sync::LazyLock;

/// The same in processes that can open each other's descriptors and reach each other's local sockets.
fn machine() -> u64 {
    static MACHINE: LazyLock<u64> = LazyLock::new(|| {
        let namespace =
            |kind| std::fs::metadata(format!("/proc/self/ns/{kind}")).map(|it| it.ino());
        let boot = std::fs::read("/proc/sys/kernel/random/boot_id");
        let boot = boot.or_else(|_| std::fs::read("/proc/sys/kernel/hostname")).unwrap_or_default();
        let scopes = ["net", "pid"].map(|kind| namespace(kind).unwrap_or(0));
        digest(format!("{boot:?} {scopes:?} {}", user()).as_bytes())
    });
    *MACHINE
}

fn user() -> u32 {
    // SAFETY: the call takes nothing.
    unsafe { libc::geteuid() }
}

/// FNV-1a, which is the same in every build.
fn digest(bytes: &[u8]) -> u64 {
    let mix = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, mix)
}

/// Has the threads of this process look again at what they wait for.
fn wake() {
    if let Some(process) = Process::get() {
        process.cell().wait_state.stir();
        process.bell().ring();
    }
}

/// The process has left its job.
pub(crate) fn leave(process: &Process) {
    services::withdraw_all();
    port::close_all();
    networks::say_goodbye(process);
    process.endpoints().all_connected().iter().for_each(|other| process.wake(other.endpoint));
}
