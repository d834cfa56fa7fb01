//! The monitor: a deputy that a rank starts under another launcher, for verdicts, `pmrt ps` and detours.
//!
//! It runs the usual [`Supervisor`], on the first host with the head. The job is that launcher's, so
//! a monitor ends ranks only for a deadlock or for `pmrt kill`. At any other trouble it leaves.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Write};

use anyhow::{Context, Result};
use nix::unistd::{ForkResult, close, dup2_stdin, dup2_stdout, fork, pipe, setsid};
use pmrt_job::addresses::{AddressTable, Transport};
use pmrt_job::pmi::monitor::Request;
use pmrt_job::traffic::MAX_SWITCHED_HOSTS;
use pmrt_job::{JobBlock, JobSpec};
use pmrt_net::Reservation;
use pmrt_router::Cabling;
use pmrt_sched::tree::HostId;

use super::hierarchy::Hierarchy;
use super::links::Links;
use super::overlay::Overlay;
use crate::input::Source;
use crate::limits;
use crate::options::Options;
use crate::plan::Plan;
use crate::signals::Signals;
use crate::supervisor::Supervisor;
use pmrt_debug::coordinator::Coordinator;
use pmrt_keeper::Host;

pub fn serve() -> Result<()> {
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    let request = Request::decode(&bytes)?;
    // SAFETY: the process has one thread.
    if let ForkResult::Parent { .. } = unsafe { fork() }? {
        return Ok(());
    }
    if request.host != 0 {
        // Hydra kills the groups of a host's ranks when one fails, and the head has to hear of that.
        setsid()?;
    }
    // They are the program's files, which would stay open and locked for as long as we live.
    let inherited =
        pmrt_system::process::descriptors(std::process::id()).into_iter().filter(|&fd| fd > 2);
    inherited.for_each(|fd| _ = close(fd as i32));
    limits::raise()?;
    pmrt_base::logger::start("monitor")?;
    let signals = Signals::catch().context("cannot catch signals")?;

    let address_table = request.address_table.as_deref().map(AddressTable::decode).transpose()?;
    let block = match &address_table {
        Some(address_table) => JobBlock::create_wired(address_table, request.host, request.cpus),
        None => JobBlock::create(JobSpec { size: request.processes.len(), cpus: request.cpus }),
    }?;
    // There is no launch channel. One that never closes stands in for it.
    let (uplink, _held) = pipe()?;
    dup2_stdin(uplink)?;
    let spanning = address_table.filter(|address_table| address_table.hosts.len() > 1);
    let overlay = spanning.map(|table| connect(&table, &block, &request)).transpose()?;
    let mut stdout = io::stdout();
    stdout.write_all(block.environment(0)[0].1.as_bytes()).and_then(|()| stdout.flush())?;
    dup2_stdout(File::options().write(true).open("/dev/null")?)?;

    let host = Host::watch(&request.processes)?;
    let (options, plan) =
        (Options::of_monitor(request.command), Plan::of_block(&block, request.cpus));
    let for_head = (request.host == 0)
        .then(|| anyhow::Ok((Source::new(options.stdin), Coordinator::new(None)?)));
    Supervisor::new(&options, &plan, &block, host, signals, overlay, for_head.transpose()?)?
        .run()
        .map(drop)
}

fn connect(address_table: &AddressTable, block: &JobBlock, request: &Request) -> Result<Overlay> {
    let [control, switch]: [Vec<u16>; 2] =
        [0, 1].map(|nth| request.ports.iter().map(|ports| ports[nth]).collect());
    // The rank that has started us holds the ports.
    let none = || Reservation::new(address_table.transport, None, 0);
    let (hosts, host) = (address_table.hosts.len(), HostId(request.host));
    let mut links = Links::open(address_table, &control, Hierarchy::new(hosts, 0), host, none()?)?;
    if address_table.transport == Transport::Udp && hosts <= MAX_SWITCHED_HOSTS {
        links.add_switch(block, Cabling::Open, switch, none()?)?;
    }
    Overlay::new(links, BTreeMap::new(), false)
}
