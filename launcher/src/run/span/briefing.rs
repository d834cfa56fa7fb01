//! What is said over the launch channel: a greeting each way, and then one line of JSON at a time.
//!
//! A [`Briefing`] goes down the tree, [`Card`]s come up, and the [`Plot`] goes down. No rank starts
//! before every host has found its program and its ports.

use std::ffi::OsString;
use std::net::IpAddr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use nix::sys::stat::{Mode, umask};
use pmrt_job::JobId;
use pmrt_job::addresses::{AddressTable, HostAddresses, JobKey, RankAddress};
use pmrt_net::Choice;
use pmrt_sched::tree::HostId;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::agent::Method;
use super::message::Trouble;
use crate::run::failure::Failure;
use crate::run::host::Outlet;
use crate::run::hosts::Layout;

/// Changes with any message between hosts. The greeting keeps its form in every version.
const PROTOCOL: u32 = 2;
const GREETING: &str = "pmrt-launch ";

/// Variables that describe a host or a login, by the start of their names. Each host keeps its own.
const OF_THE_HOST: [&str; 10] = [
    "HOSTNAME=",
    "DISPLAY=",
    "XAUTHORITY=",
    "KRB5CCNAME=",
    "SSH_",
    "XDG_RUNTIME_DIR=",
    "XDG_SESSION_",
    "DBUS_SESSION_",
    "SLURM_",
    "SLURMD_",
];
/// Slurm sets these for each host.
const OF_THE_STEP: [&str; 3] = ["CUDA_VISIBLE_DEVICES=", "ROCR_VISIBLE_DEVICES=", "TMPDIR="];
const OF_THE_USER: [&str; 3] = ["HOME=", "USER=", "LOGNAME="];

pub fn greeting() -> String {
    format!("{GREETING}{} (protocol {PROTOCOL})\n", crate::VERSION)
}

/// Whether `line` is the other side's greeting, and not some noise of a login script. Another
/// version's is an error.
pub fn is_greeting(line: &[u8]) -> Result<bool> {
    let line = String::from_utf8_lossy(line);
    let Some((_, theirs)) = line.split_once(GREETING) else { return Ok(false) };
    let (theirs, ours) = (theirs.trim(), greeting());
    let ours = ours[GREETING.len()..].trim();
    ensure!(theirs == ours, "it has version {} of pmrt, and not {ours}", theirs.escape_debug());
    Ok(true)
}

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).expect("these messages hold no maps and no paths");
    line.push(b'\n');
    line
}

pub fn decode<T: DeserializeOwned>(line: &[u8]) -> Result<T> {
    serde_json::from_slice(line).context("the launch channel carries something that is not pmrt's")
}

/// All that a host needs to know in order to prepare. It is the same for all of them.
#[derive(Clone, Serialize, Deserialize)]
pub struct Briefing {
    /// pmrun's own.
    pub arguments: Vec<OsString>,
    pub layout: Layout,
    pub method: Method,
    pub outlet: Outlet,
    variables: Vec<(OsString, OsString)>,
    directory: OsString,
    umask: libc::mode_t,
}

impl Briefing {
    /// Describes the job, and the circumstances of this process.
    pub fn new(
        arguments: Vec<OsString>,
        layout: Layout,
        method: Method,
        outlet: Outlet,
    ) -> Result<Briefing> {
        let directory = working_directory().context("cannot find the working directory")?.into();
        let mask = umask(Mode::empty());
        umask(mask);
        let variables = std::env::vars_os().collect();
        Ok(Briefing { arguments, layout, method, outlet, variables, directory, umask: mask.bits() })
    }

    /// Puts this process into pmrun's circumstances. Call it before any thread starts.
    pub fn adopt(&self, host: HostId) -> Result<()> {
        let mut own: Vec<&str> = OF_THE_HOST.into();
        own.extend(OF_THE_STEP.iter().filter(|_| matches!(self.method, Method::Srun)));
        own.extend(OF_THE_USER.iter().filter(|_| self.layout.hosts[host.0].user.is_some()));
        for (name, value) in &self.variables {
            let assignment = [name.as_bytes(), b"="].concat();
            let is_own = own.iter().any(|start| assignment.starts_with(start.as_bytes()));
            if !is_own && !name.as_bytes().contains(&b'=') {
                // SAFETY: the process has one thread.
                unsafe { std::env::set_var(name, value) };
            }
        }
        umask(Mode::from_bits_truncate(self.umask));
        let only_forwards = host.0 + self.layout.forwarders >= self.layout.hosts.len();
        let entered = std::env::set_current_dir(&self.directory);
        entered.or_else(|cause| if only_forwards { Ok(()) } else { Err(cause) }).with_context(
            || format!("cannot enter the working directory {}", self.directory.display()),
        )
    }
}

/// As the shell spells it: behind an automounter's link, the real path may not exist elsewhere.
fn working_directory() -> std::io::Result<PathBuf> {
    let real = std::env::current_dir()?;
    let spelt = std::env::var_os("PWD").map(PathBuf::from).filter(|path| path.is_absolute());
    Ok(spelt.filter(|path| path.canonicalize().is_ok_and(|path| path == real)).unwrap_or(real))
}

/// What a prepared host says of itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Card {
    pub host: HostId,
    pub addresses: Vec<IpAddr>,
    /// For control traffic.
    pub port: u16,
    /// For its switch, if it can have one.
    pub switch_port: Option<u16>,
    pub rank_ports: Vec<u16>,
    pub crowded: bool,
    /// For the user: warnings, and its lines of `--report-bindings`.
    pub remarks: String,
}

/// A host's answer to the briefing, for itself and all below it.
pub type Answer = Result<Vec<Card>, Setback<Trouble>>;

/// Why the job cannot start.
#[derive(Serialize, Deserialize)]
pub struct Setback<Cause = Failure> {
    pub cause: Cause,
    /// Two hosts, if it is that the first could not start the second.
    pub link: Option<[usize; 2]>,
}

impl<Cause: Into<Failure>> From<Cause> for Setback {
    fn from(cause: Cause) -> Setback {
        Setback { cause: cause.into(), link: None }
    }
}

/// Where everybody is. It holds the job's key.
#[derive(Serialize, Deserialize)]
pub struct Plot {
    address_table: Vec<u8>,
    /// Each host's port for control traffic.
    pub ports: Vec<u16>,
    /// And that of its switch, if the job has a fabric.
    pub switch_ports: Option<Vec<u16>>,
}

impl Plot {
    pub fn new(layout: &Layout, mut cards: Vec<Card>, choice: &Choice) -> Result<Plot> {
        cards.sort_by_key(|card| card.host);
        let numbers = cards.iter().map(|card| card.host.0);
        ensure!(numbers.eq(0..layout.hosts.len()), "not every host has answered once");
        let mut ports: Vec<_> = cards.iter().map(|card| card.rank_ports.iter()).collect();
        let place = |&host: &usize| Some(RankAddress { host, port: *ports[host].next()? });
        let ranks: Option<_> = layout.programs.iter().flatten().map(place).collect();
        let host = |card: &Card| HostAddresses {
            name: layout.hosts[card.host.0].name.clone(),
            addresses: card.addresses.clone(),
        };
        let address_table = AddressTable {
            job: JobId(std::process::id()),
            key: JobKey::random().context("cannot make a key")?,
            transport: choice.transport,
            forced: choice.forced,
            crowded: cards.iter().any(|card| card.crowded),
            hosts: cards.iter().map(host).collect(),
            ranks: ranks.context("a host has too few ports for its ranks")?,
        };
        Ok(Plot {
            address_table: address_table.encode(),
            ports: cards.iter().map(|card| card.port).collect(),
            switch_ports: cards.iter().map(|card| card.switch_port).collect(),
        })
    }

    pub fn address_table(&self) -> Result<AddressTable> {
        let address_table = AddressTable::decode(&self.address_table)?;
        let mut lists = self.switch_ports.iter().chain([&self.ports]);
        let is_whole = lists.all(|ports| ports.len() == address_table.hosts.len());
        ensure!(is_whole, "the table of the job's hosts is damaged");
        Ok(address_table)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn noise_is_skipped_and_another_version_is_named() {
        assert!(!is_greeting(b"Welcome to \xff\n").unwrap());
        assert!(is_greeting(format!("no newline{}", greeting()).as_bytes()).unwrap());
        let refusal = is_greeting(b"pmrt-launch 9.0.0 (protocol 7)\r\n").unwrap_err().to_string();
        assert!(refusal.contains("9.0.0 (protocol 7)") && refusal.contains(crate::VERSION));
    }
}
