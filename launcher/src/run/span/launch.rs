//! One host's part in starting a job: it starts its children, all at once, prepares itself
//! meanwhile, and then passes their answers up and the plot down.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use pmrt_base::settings::HOST_TIMEOUT;
use pmrt_job::JobBlock;
use pmrt_job::addresses::Transport;
use pmrt_job::traffic::MAX_SWITCHED_HOSTS;
use pmrt_net::{Choice, Reservation};
use pmrt_router::Cabling;
use pmrt_sched::tree::{HostId, Tree};

use super::agent::{Agent, Method};
use super::briefing::{self, Answer, Briefing, Card, Plot, Setback};
use super::hierarchy::Hierarchy;
use super::message::Trouble;
use super::post::Post;
use super::station::Station;
use crate::run::failure::Failure;
use crate::run::hosts::{Cables, Layout};
use crate::run::options::Options;
use crate::run::output;
use crate::run::plan::Plan;

/// How long an agent that has hung up gets to exit and explain itself.
const LAST_WORDS: Duration = Duration::from_secs(1);

pub struct Launch<'a> {
    briefing: &'a Briefing,
    host: HostId,
    children: Vec<Child>,
    began: Instant,
}

struct Child {
    host: HostId,
    agent: Agent,
    has_greeted: bool,
    cards: Option<Vec<Card>>,
}

/// A host that could start its ranks.
pub struct Prepared {
    pub plan: Plan,
    pub choice: Choice,
    pub card: Card,
    control: Reservation,
    switch: Option<Reservation>,
    ranks: Reservation,
}

/// A host that knows where all others are.
pub struct Wired {
    pub plan: Plan,
    pub block: JobBlock,
    pub station: Station,
    /// The ports of the ranks, to be kept until the job ends.
    pub ports: Reservation,
}

/// Brings all hosts to the point where they start their ranks. Under a topology, a host that cannot be
/// started from one neighbour is tried from the next.
pub fn launch(
    arguments: Vec<OsString>,
    options: &Options,
    layout: Layout,
) -> Result<Wired, Failure> {
    let method = Method::choose(options.launch_agent.as_deref()).map_err(Failure::Usage)?;
    let mut briefing = Briefing::new(arguments, layout, method, output::outlet(options))?;
    loop {
        let Setback { cause, link } = match attempt(&briefing, options) {
            Ok(wired) => return Ok(wired),
            Err(setback) => setback,
        };
        let Some(layout) = link.and_then(|link| briefing.layout.avoiding(link)) else {
            return Err(cause);
        };
        briefing.layout = layout;
        let _ = writeln!(io::stderr(), "pmrun: {cause}; going round it");
    }
}

fn attempt(briefing: &Briefing, options: &Options) -> Result<Wired, Setback> {
    let mut launch = Launch::begin(briefing, HostId::HOME)?;
    let (prepared, mut cards) = launch.gather(options, None)?;
    cards.sort_by_key(|card| card.host);
    cards.iter().for_each(|card| drop(io::stderr().write_all(card.remarks.as_bytes())));
    let plot = Plot::new(&briefing.layout, cards, &prepared.choice)?;
    Ok(launch.wire(prepared, &plot)?)
}

impl Prepared {
    fn new(options: &Options, briefing: &Briefing, host: HostId) -> Result<Prepared, Failure> {
        let plan = Plan::new(options, &briefing.layout, host.0)?;
        let reserve = || {
            let choice = Choice::from_settings()?;
            let (control, ranks) = (choice.reserve(1)?, choice.reserve(plan.local.len())?);
            io::Result::Ok((choice.addresses()?, control, ranks, choice))
        };
        let (addresses, control, ranks, choice) = reserve().context("cannot use the network")?;
        let mut remarks = if options.report_bindings { plan.bindings() } else { String::new() };
        let switch = reserve_switch(&choice, &briefing.layout, host, &mut remarks)?;
        let card = Card {
            host,
            addresses,
            port: control.ports().next().unwrap_or_default(),
            switch_port: switch.as_ref().and_then(|switch| switch.ports().next()),
            rank_ports: ranks.ports().collect(),
            crowded: plan.local.len() > plan.cpus,
            remarks,
        };
        Ok(Prepared { plan, choice, card, control, switch, ranks })
    }
}

/// The port of a host's switch. A job can do without one, unless it has a topology.
fn reserve_switch(
    choice: &Choice,
    layout: &Layout,
    host: HostId,
    remarks: &mut String,
) -> Result<Option<Reservation>> {
    let is_needed = layout.cables.is_some();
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

impl<'a> Launch<'a> {
    pub fn begin(briefing: &'a Briefing, host: HostId) -> Result<Launch<'a>, Setback> {
        let pmrt = std::env::current_exe().context("cannot find where pmrt is installed")?;
        let mut launch = Launch { briefing, host, children: Vec::new(), began: Instant::now() };
        let common = briefing::encode(briefing);
        let children: Vec<_> = match &briefing.layout.cables {
            Some(cables) => cables.started_by(host.0).map(HostId).collect(),
            None => Tree::new(briefing.layout.hosts.len()).children(host).collect(),
        };
        for child in children {
            let started = Agent::start(&briefing.method, &briefing.layout.hosts[child.0], &pmrt);
            let mut agent = started.map_err(|cause| launch.not_started(child, cause))?;
            agent.send(
                &[briefing::greeting().as_bytes(), &briefing::encode(&child), &common].concat(),
            );
            launch.children.push(Child { host: child, agent, has_greeted: false, cards: None });
        }
        Ok(launch)
    }

    /// Prepares this host, and returns it with the cards of the whole subtree. A host with a parent
    /// gives up when that hangs up on `uplink`.
    pub fn gather(
        &mut self,
        options: &Options,
        uplink: Option<BorrowedFd>,
    ) -> Result<(Prepared, Vec<Card>), Setback> {
        let prepared = Prepared::new(options, self.briefing, self.host)?;
        let limit = HOST_TIMEOUT.duration();
        while let Some(waiting) = self.hear_children()? {
            // One that has greeted has a limit of its own for its children, and tells us of those.
            let silent = self.children.iter().find(|child| !child.has_greeted);
            let (late, patience) = silent.map_or((waiting, limit * 3), |child| (child.host, limit));
            let Some(left) = patience.checked_sub(self.began.elapsed()) else {
                let cause =
                    anyhow!("no answer in {} s ({})", patience.as_secs(), HOST_TIMEOUT.name);
                return Err(self.not_started(late, cause));
            };
            self.wait(left, uplink)?;
        }
        let below = self.children.iter_mut().flat_map(|child| child.cards.take()).flatten();
        let cards = below.chain([prepared.card.clone()]).collect();
        Ok((prepared, cards))
    }

    /// Passes the plot on, and opens this host's block and its links.
    pub fn wire(mut self, prepared: Prepared, plot: &Plot) -> Result<Wired> {
        let line = briefing::encode(plot);
        for child in &mut self.children {
            // What an agent had to say on its way in is of no interest now that it has got there.
            child.agent.take_complaint();
            child.agent.send(&line);
        }
        let deadline = Instant::now() + HOST_TIMEOUT.duration();
        while !self.children.iter().all(|child| child.agent.has_sent_all())
            && let Some(left) = deadline.checked_duration_since(Instant::now())
        {
            self.wait(left, None)?;
            self.children.iter_mut().for_each(|child| child.agent.exchange());
        }
        let Prepared { plan, control, switch, ranks, .. } = prepared;
        let address_table = plot.address_table()?;
        let block = JobBlock::create_wired(&address_table, self.host.0, plan.cpus)
            .context("cannot make the job's shared memory")?;
        let Layout { hosts, forwarders, cables, .. } = &self.briefing.layout;
        let hierarchy = Hierarchy::new(hosts.len(), *forwarders);
        let mut post = Post::open(&address_table, &plot.ports, hierarchy, self.host, control)
            .context("cannot open the port for control traffic")?;
        if let Some((ports, own)) = plot.switch_ports.clone().zip(switch) {
            let fixed = |cables: &Cables| Cabling::Fixed(cables.of(self.host.0).into());
            let cabling = cables.as_ref().map_or(Cabling::Open, fixed);
            post.add_switch(&block, cabling, ports, own)
                .context("cannot open the switch's port")?;
        }
        let agents = self.children.into_iter().map(|child| (child.host, child.agent)).collect();
        Ok(Wired {
            plan,
            block,
            station: Station::new(post, agents, cables.is_some())?,
            ports: ranks,
        })
    }

    /// Returns a child that has yet to answer.
    fn hear_children(&mut self) -> Result<Option<HostId>, Setback> {
        for index in 0..self.children.len() {
            match self.children[index].listen() {
                Ok(None) => {}
                Ok(Some(Setback { cause, link })) => {
                    return Err(Setback { cause: cause.into(), link });
                }
                Err(cause) => return Err(self.not_started(self.children[index].host, cause)),
            }
        }
        Ok(self.children.iter().find(|child| child.cards.is_none()).map(|child| child.host))
    }

    fn wait(&self, limit: Duration, uplink: Option<BorrowedFd>) -> Result<()> {
        let pipes = self.children.iter().flat_map(|child| child.agent.awaited());
        // Nothing is due from the parent, so whatever stirs there is its end.
        let uplink = uplink.as_ref().map(|uplink| (uplink.as_fd(), PollFlags::POLLIN));
        let mut watched: Vec<_> =
            uplink.into_iter().chain(pipes).map(|(fd, events)| PollFd::new(fd, events)).collect();
        let limit =
            PollTimeout::try_from(limit + Duration::from_millis(1)).unwrap_or(PollTimeout::MAX);
        if poll(&mut watched, limit).is_ok() && uplink.is_some() && watched[0].any() == Some(true) {
            bail!("the launch was called off");
        }
        Ok(())
    }

    fn not_started(&self, child: HostId, cause: anyhow::Error) -> Setback {
        let name = |host: HostId| &self.briefing.layout.hosts[host.0].name;
        let from = Some(self.host).filter(|&host| host != HostId::HOME);
        let from = from.map(|host| format!(" from {}", name(host))).unwrap_or_default();
        let text = format!("cannot start the job on host {}{from}: {cause:#}", name(child));
        Setback { cause: Trouble { status: 1, text }.into(), link: Some([self.host.0, child.0]) }
    }
}

impl Child {
    /// Returns what keeps its subtree from starting, if it has said so.
    fn listen(&mut self) -> Result<Option<Setback<Trouble>>> {
        self.agent.exchange();
        while self.cards.is_none()
            && let Some(line) = self.agent.next_line()
        {
            if !self.has_greeted {
                self.has_greeted = briefing::is_greeting(&line)?;
                continue;
            }
            match briefing::decode::<Answer>(&line)? {
                Ok(cards) => self.cards = Some(cards),
                Err(setback) => return Ok(Some(setback)),
            }
        }
        if !self.agent.has_hung_up() {
            return Ok(None);
        }
        let deadline = Instant::now() + LAST_WORDS;
        while Instant::now() < deadline {
            if let Some(epitaph) = self.agent.epitaph() {
                bail!(epitaph);
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        bail!("the launch agent has closed its output")
    }
}
