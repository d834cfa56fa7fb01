//! What is said over the launch channel.
//!
//! A [`LaunchRequest`] goes down the tree, [`HostReport`]s come up, and the [`Directory`] goes down. No
//! rank starts before every host has found its program and its ports.

use std::ffi::OsString;
use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use pmrt_job::JobId;
use pmrt_job::addresses::{AddressTable, HostAddresses, JobKey, RankAddress};
use pmrt_net::Choice;
use pmrt_sched::tree::HostId;
use serde::{Deserialize, Serialize};

use super::context::ProcessContext;
use crate::failure::Failure;
use crate::failure::FailureReport;
use crate::hosts::Layout;
use crate::hosts::launcher::Launcher;
use crate::options::Variable;
use pmrt_keeper::Outlet;

/// All that a host needs to know in order to prepare. It is the same for all of them.
#[derive(Clone, Serialize, Deserialize)]
pub struct LaunchRequest {
    /// pmrun's own, and its variables that stand for flags.
    pub arguments: Vec<OsString>,
    pub defaults: Vec<Variable>,
    pub layout: Layout,
    pub launcher: Launcher,
    pub outlet: Outlet,
    pub context: ProcessContext,
    /// Whether the hosts only count their sockets and cores, and then leave.
    pub is_survey: bool,
}

/// What a prepared host says of itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HostReport {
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

/// A host's answer to the request, for itself and all below it.
pub type Answer<T> = Result<Vec<T>, LaunchError<FailureReport>>;

/// Why the job cannot start.
#[derive(Serialize, Deserialize)]
pub struct LaunchError<Cause = Failure> {
    pub cause: Cause,
    /// Two hosts, if it is that the first could not start the second.
    pub link: Option<[usize; 2]>,
}

impl<Cause: Into<Failure>> From<Cause> for LaunchError {
    fn from(cause: Cause) -> LaunchError {
        LaunchError { cause: cause.into(), link: None }
    }
}

/// Where everybody is. It holds the job's key.
#[derive(Serialize, Deserialize)]
pub struct Directory {
    address_table: Vec<u8>,
    /// Each host's port for control traffic.
    pub ports: Vec<u16>,
    /// And that of its switch, if the job has a fabric.
    pub switch_ports: Option<Vec<u16>>,
}

impl Directory {
    pub fn new(
        layout: &Layout,
        mut reports: Vec<HostReport>,
        choice: &Choice,
    ) -> Result<Directory> {
        reports.sort_by_key(|report| report.host);
        let numbers = reports.iter().map(|report| report.host.0);
        ensure!(numbers.eq(0..layout.hosts.len()), "not every host has answered once");
        let mut ports: Vec<_> = reports.iter().map(|report| report.rank_ports.iter()).collect();
        let place = |&host: &usize| Some(RankAddress { host, port: *ports[host].next()? });
        let ranks: Option<_> = layout.programs.iter().flatten().map(place).collect();
        let host = |report: &HostReport| HostAddresses {
            name: layout.hosts[report.host.0].name.clone(),
            addresses: report.addresses.clone(),
        };
        let address_table = AddressTable {
            job: JobId(std::process::id()),
            key: JobKey::random().context("cannot make a key")?,
            transport: choice.transport,
            forced: choice.forced,
            crowded: reports.iter().any(|report| report.crowded),
            hosts: reports.iter().map(host).collect(),
            ranks: ranks.context("a host has too few ports for its ranks")?,
        };
        Ok(Directory {
            address_table: address_table.encode(),
            ports: reports.iter().map(|report| report.port).collect(),
            switch_ports: reports.iter().map(|report| report.switch_port).collect(),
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
