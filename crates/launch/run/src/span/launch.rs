//! Starts a job on several hosts: pmrun's side, and that of each deputy.
//!
//! Where the mapping depends on the hosts' sockets or cores, a survey enters them once beforehand.

mod channel;
mod context;
mod protocol;
mod tree;

use std::ffi::OsString;
use std::io::{self, BufRead, Write};
use std::net::IpAddr;
use std::os::fd::{AsFd, BorrowedFd};

use anyhow::{Context, Result, anyhow, ensure};
use pmrt_base::settings;
use pmrt_job::JobBlock;
use pmrt_job::addresses::Transport;
use pmrt_job::traffic::MAX_SWITCHED_HOSTS;
use pmrt_net::{Choice, Reservation, interfaces};
use pmrt_ofi::provider::Provider;
use pmrt_router::Cabling;
use pmrt_sched::tree::HostId;
use serde::Serialize;

use super::hierarchy::Hierarchy;
use super::links::Links;
use super::overlay::Overlay;
use crate::failure::{Failure, FailureReport};
use crate::hosts::launcher::{Kind, Launcher};
use crate::hosts::{Cables, Layout, Pool, slurm};
use crate::options::{self, Options, Request};
use crate::output;
use crate::placement::{Counts, Placement};
use crate::plan::Plan;
use channel::{Channel, Opening};
use context::ProcessContext;
use pmrt_keeper::Outlet;
use pmrt_system::topology::{self, Machine};
use protocol::{Answer, Directory, HostReport, LaunchError, LaunchRequest};
use tree::Subtree;

/// A host that could start its ranks.
struct Prepared {
    plan: Plan,
    choice: Choice,
    report: HostReport,
    control: Reservation,
    switch: Option<Reservation>,
    ranks: Reservation,
}

/// A host that knows where all others are.
pub struct Connected {
    pub plan: Plan,
    pub block: JobBlock,
    pub overlay: Overlay,
    /// The ports of the ranks, to be kept until the job ends.
    pub ports: Reservation,
}

/// A deputy that may start its ranks.
pub struct Joined {
    pub options: Box<Options>,
    pub outlet: Outlet,
    pub connected: Connected,
}

/// Gives each rank its host. `None` if the user wants no more than to see that.
pub fn lay_out(arguments: &[OsString], options: &Options) -> Result<Option<Layout>, Failure> {
    if let Some(cpus) = slurm::cpus_of_step() {
        topology::widen_to(&cpus);
    }
    let mut pool = Pool::new(options).map_err(Failure::Usage)?;
    if let Some(hosts) = pool.to_survey().map_err(Failure::Usage)? {
        let request = describe(arguments.into(), options, hosts.clone(), true)?;
        let mut counts = persist(request, |request| {
            let (subtree, counts) = survey(request, options, HostId::HOME, None)?;
            subtree.dismiss();
            Ok(counts)
        })?;
        counts.sort_by_key(|&(host, _)| host);
        log::debug!(target: "launch", "the survey has found {counts:?}");
        pool.learn(&hosts, &counts.into_iter().map(|(_, counts)| counts).collect::<Vec<_>>());
    }
    let (layout, slots) = pool.lay_out().map_err(Failure::Usage)?;
    log::debug!(target: "launch", "{}", layout.map().replace("pmrun: ", "").trim_end().replace('\n', "; "));
    let shown =
        [options.shows_allocation.then_some(slots), options.shows_map.then(|| layout.map())];
    let _ = io::stdout().write_all(shown.into_iter().flatten().collect::<String>().as_bytes());
    Ok((!options.only_places).then_some(layout))
}

/// Brings all hosts to the point where they start their ranks.
pub fn launch(
    arguments: Vec<OsString>,
    options: &Options,
    layout: Layout,
) -> Result<Connected, Failure> {
    persist(describe(arguments, options, layout, false)?, |request| {
        let (subtree, prepared, mut reports) = prepare(request, options, HostId::HOME, None)?;
        reports.sort_by_key(|report| report.host);
        reports.iter().for_each(|report| drop(io::stderr().write_all(report.remarks.as_bytes())));
        let directory = Directory::new(&request.layout, reports, &prepared.choice)?;
        Ok(prepared.connect(subtree, request, &directory)?)
    })
}

/// A deputy's side, on its standard streams. `None` if no rank is to start; pmrun says why.
pub fn join() -> Result<Option<Joined>> {
    let (mut opening, lines) = Opening::new()?;
    say(&lines)?;
    let mut channel = loop {
        if let Some(channel) = opening.hear(&hear()?).context("pmrun and this host differ")? {
            break channel;
        }
    };
    // An agent that becomes this process hands that on, but a host may outlive the one that started it.
    let _ = nix::sys::prctl::set_pdeathsig(None);
    let (host, request): (HostId, LaunchRequest) = channel.decode(&hear()?)?;
    let name = &request.layout.hosts.get(host.0).context("the request is damaged")?.name;
    let (options, stdin) = (adopt(&request, host), io::stdin());
    let uplink = Some(stdin.as_fd());

    if request.is_survey {
        let surveyed = options.and_then(|options| survey(&request, &options, host, uplink));
        if let Some(subtree) = answer(&mut channel, name, surveyed)? {
            let _ = hear();
            subtree.dismiss();
        }
        return Ok(None);
    }
    let prepared = options.and_then(|options| {
        let (subtree, prepared, reports) = prepare(&request, &options, host, uplink)?;
        Ok(((options, subtree, prepared), reports))
    });
    let Some((options, subtree, prepared)) = answer(&mut channel, name, prepared)? else {
        return Ok(None);
    };
    // pmrun hangs up if another host has failed.
    let Ok(directory) = hear() else { return Ok(None) };
    let connected = prepared.connect(subtree, &request, &channel.decode(&directory)?)?;
    Ok(Some(Joined { options, outlet: request.outlet, connected }))
}

fn describe(
    arguments: Vec<OsString>,
    options: &Options,
    layout: Layout,
    is_survey: bool,
) -> Result<LaunchRequest, Failure> {
    let context = ProcessContext::capture(options)?;
    let batch = options.hosts.allocation.find();
    let mut launcher = Launcher::choose(&options.launcher, &options.default_launcher, batch)
        .map_err(Failure::Usage)?;
    launcher.withholds_variables = context.withholds_variables;
    let (defaults, outlet) = (options.defaults.clone(), output::outlet(options));
    Ok(LaunchRequest { arguments, defaults, layout, launcher, outlet, context, is_survey })
}

/// Under a topology, a host that cannot be started from one neighbour is tried from the next.
fn persist<T>(
    mut request: LaunchRequest,
    attempt: impl Fn(&LaunchRequest) -> Result<T, LaunchError>,
) -> Result<T, Failure> {
    loop {
        let LaunchError { cause, link } = match attempt(&request) {
            Ok(outcome) => return Ok(outcome),
            Err(error) => error,
        };
        let Some(layout) = link.and_then(|link| request.layout.avoiding(link)) else {
            return Err(cause);
        };
        request.layout = layout;
        let _ = writeln!(io::stderr(), "pmrun: {cause}; going round it");
    }
}

/// Puts a deputy into pmrun's circumstances. Call it before any thread starts.
fn adopt(request: &LaunchRequest, host: HostId) -> Result<Box<Options>, LaunchError> {
    let LaunchRequest { layout, context, launcher, .. } = request;
    let Request::Run(mut options) =
        options::parse_over(request.defaults.clone(), request.arguments.clone())?
    else {
        return Err(anyhow!("the request describes no job").into());
    };
    let has_ranks = host.0 + layout.forwarders < layout.hosts.len() && !request.is_survey;
    context.adopt(&mut options, &layout.hosts[host.0], launcher.kind, has_ranks)?;
    pmrt_base::logger::start("deputy").context("cannot start the log")?;
    Ok(options)
}

type Census = Vec<(HostId, Counts)>;

fn survey<'a>(
    request: &'a LaunchRequest,
    options: &Options,
    host: HostId,
    uplink: Option<BorrowedFd>,
) -> Result<(Subtree<'a>, Census), LaunchError> {
    let mut subtree = Subtree::start(request, host)?;
    // A login host need not have the cores that the flags name.
    let is_asked = request.layout.programs[0].contains(&host.0);
    let placement = if is_asked { &options.placement } else { &Placement::default() };
    let own = placement.counts(&Machine::here()).map_err(Failure::Usage)?;
    let mut counts = subtree.gather(uplink)?;
    counts.push((host, own));
    Ok((subtree, counts))
}

/// Prepares this host while its children start, and returns the reports of the whole subtree.
fn prepare<'a>(
    request: &'a LaunchRequest,
    options: &Options,
    host: HostId,
    uplink: Option<BorrowedFd>,
) -> Result<(Subtree<'a>, Prepared, Vec<HostReport>), LaunchError> {
    let mut subtree = Subtree::start(request, host)?;
    let prepared = Prepared::new(options, request, host)?;
    let mut reports = subtree.gather(uplink)?;
    reports.push(prepared.report.clone());
    Ok((subtree, prepared, reports))
}

/// Sends the parent the second part of an `outcome`, or its error, and returns the first.
fn answer<Kept, Sent: Serialize>(
    channel: &mut Channel,
    host: &str,
    outcome: Result<(Kept, Vec<Sent>), LaunchError>,
) -> Result<Option<Kept>> {
    let (kept, answer): (_, Answer<Sent>) = match outcome {
        Ok((kept, sent)) => (Some(kept), Ok(sent)),
        Err(LaunchError { cause, link }) => {
            (None, Err(LaunchError { cause: FailureReport::new(&cause, Some(host)), link }))
        }
    };
    say(&channel.encode(&answer))?;
    Ok(kept)
}

fn say(line: &[u8]) -> io::Result<()> {
    io::stdout().write_all(line).and_then(|()| io::stdout().flush())
}

fn hear() -> Result<Vec<u8>> {
    let mut line = Vec::new();
    io::stdin().lock().read_until(b'\n', &mut line)?;
    ensure!(
        line.ends_with(b"\n"),
        "the launch channel has closed; the launch agent must pass standard input on"
    );
    Ok(line)
}

impl Prepared {
    fn new(options: &Options, request: &LaunchRequest, host: HostId) -> Result<Prepared, Failure> {
        let plan = Plan::new(options, &request.layout, host.0)?;
        let reserve = || {
            let mut choice = Choice::from_settings()?;
            if request.launcher.kind == Kind::Fork {
                choice.interfaces.get_or_insert(interfaces::LOOPBACK.to_string());
            }
            let (control, ranks) = (choice.reserve(1)?, choice.reserve(plan.local.len())?);
            io::Result::Ok((choice.addresses()?, control, ranks, choice))
        };
        let (addresses, control, ranks, choice) = reserve().context("cannot use the network")?;
        let addresses = without(addresses, options.excluded_interfaces.as_deref())?;
        log::debug!(target: "launch", "this host offers {addresses:?}");
        let mut remarks = if options.report_bindings { plan.bindings() } else { String::new() };
        let switch = reserve_switch(&choice, &request.layout, host, &mut remarks)?;
        if host.0 == crate::hosts::HOME
            && !settings::TRANSPORT.is_set()
            && let Some(Provider { name, domain, .. }) = pmrt_ofi::provider::hardware()
        {
            remarks += &format!(
                "pmrun: this job goes over UDP, though libfabric has {name} on {domain}; --transport \
                 shm+ofi uses that, unencrypted, and --transport shm keeps this quiet\n"
            );
        }
        let report = HostReport {
            host,
            addresses,
            port: control.ports().next().unwrap_or_default(),
            switch_port: switch.as_ref().and_then(|switch| switch.ports().next()),
            rank_ports: ranks.ports().collect(),
            crowded: plan.local.len() > plan.cpus,
            remarks,
        };
        Ok(Prepared { plan, choice, report, control, switch, ranks })
    }

    /// Passes the directory on, and opens this host's block and its links.
    fn connect(
        self,
        subtree: Subtree,
        request: &LaunchRequest,
        directory: &Directory,
    ) -> Result<Connected> {
        let (agents, host) = (subtree.finish(directory)?, self.report.host);
        let Prepared { plan, control, switch, ranks, .. } = self;
        let address_table = directory.address_table()?;
        let block = JobBlock::create_wired(&address_table, host.0, plan.cpus)
            .context("cannot make the job's shared memory")?;
        let Layout { hosts, forwarders, cables, .. } = &request.layout;
        let hierarchy = Hierarchy::new(hosts.len(), *forwarders);
        let mut links = Links::open(&address_table, &directory.ports, hierarchy, host, control)
            .context("cannot open the port for control traffic")?;
        if let Some((ports, own)) = directory.switch_ports.clone().zip(switch) {
            let fixed = |cables: &Cables| Cabling::Fixed(cables.of(host.0).into());
            let cabling = cables.as_ref().map_or(Cabling::Open, fixed);
            links
                .add_switch(&block, cabling, ports, own)
                .context("cannot open the switch's port")?;
        }
        Ok(Connected {
            plan,
            block,
            overlay: Overlay::new(links, agents, cables.is_some())?,
            ports: ranks,
        })
    }
}

/// `excluded` has names, addresses or subnets.
fn without(mut addresses: Vec<IpAddr>, excluded: Option<&str>) -> Result<Vec<IpAddr>> {
    for word in excluded.iter().flat_map(|list| list.split(',')) {
        let unwanted = interfaces::addresses(Some(word)).unwrap_or_default();
        addresses.retain(|address| !unwanted.contains(address));
    }
    ensure!(!addresses.is_empty(), "btl_tcp_if_exclude leaves no interface");
    Ok(addresses)
}

/// The port of a host's switch. A job can do without one, unless it has a topology.
fn reserve_switch(
    choice: &Choice,
    layout: &Layout,
    host: HostId,
    remarks: &mut String,
) -> Result<Option<Reservation>> {
    let is_needed = layout.cables.is_some();
    ensure!(
        !(is_needed && settings::uses_ofi()),
        "--topology needs UDP between hosts, and the transport is libfabric"
    );
    if choice.transport != Transport::Udp || layout.hosts.len() > MAX_SWITCHED_HOSTS {
        ensure!(!is_needed, "--topology needs UDP between hosts, and the transport is TCP");
        return Ok(None);
    }
    let port = choice.reserve(1).context("no port is left for the switch");
    if let (Err(cause), false) = (&port, is_needed) {
        let name = &layout.hosts[host.0].name;
        *remarks += &format!("pmrun: failed links will not be routed around: {cause} on {name}\n");
        return Ok(None);
    }
    port.map(Some)
}
