//! What the switches of a running job say of themselves, put together.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use pmrt_job::JobId;
use pmrt_router::{Counters, LinkStatus, Status};
use pmrt_switch::LinkState;
use serde::Serialize;

use crate::cli::aligned;
use pmrt_daemon::query::{self, Question};
use pmrt_run::FabricView;

/// Blank if there is no job.
#[derive(Default, Serialize)]
pub struct Survey {
    pub job: Option<JobId>,
    /// The host that was asked, whose map the next three describe.
    pub host: Option<String>,
    pub root: Option<String>,
    pub epoch: u64,
    pub partition: Option<Partition>,
    pub reconfiguring: bool,
    /// Whether the links are those of `--topology`.
    pub cabled: bool,
    pub hosts: Vec<Host>,
    pub links: Vec<Link>,
    /// From the host that was asked to all others, and all detours of the rest.
    pub routes: Vec<Route>,
    /// Summed over the hosts that have answered.
    pub counters: Counters,
}

#[derive(Serialize)]
pub struct Partition {
    pub reachable: Vec<String>,
    pub unreachable: Vec<String>,
}

#[derive(Serialize)]
pub struct Host {
    pub name: String,
    pub only_forwards: bool,
    /// `None` if it has not answered.
    pub counters: Option<Counters>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Up,
    Down,
    Damped,
    Drained,
}

#[derive(Serialize)]
pub struct Link {
    pub a: String,
    pub b: String,
    pub state: State,
    /// The end that hears nothing, of a link that has failed in one direction.
    pub deaf: Option<String>,
    /// Whether it may carry traffic between other hosts. Otherwise it is only watched.
    pub forwards: bool,
    pub failures: u64,
    pub packets: u64,
    pub bytes: u64,
}

#[derive(Serialize)]
pub struct Route {
    from: String,
    to: String,
    direct: bool,
    /// The next host on a detour.
    via: Option<String>,
    /// `None` if there is no way.
    hops: Option<usize>,
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            State::Up => "up",
            State::Down => "down",
            State::Damped => "damped",
            State::Drained => "drained",
        }
    }
}

impl Survey {
    /// `None` if the job has no fabric.
    pub fn take(job: JobId, question: Question) -> Result<Option<Survey>> {
        let mut answers = query::answers::<FabricView>(job, question)?;
        let FabricView { names, forwarders, status } =
            answers.next().with_context(|| format!("job {job} does not answer"))?;
        let Some(own) = status else { return Ok(None) };
        // The others are asked through pmrun.
        let others = if own.reachable.contains(&0) { own.reachable.len() - 1 } else { 0 };
        let others = answers.take(others).filter_map(|answer| answer.status);
        let all = others.chain([own.clone()]).map(|status| (status.host, status)).collect();
        Ok(Some(Survey::new(job, &names, forwarders, &own, &all)))
    }

    fn new(
        job: JobId,
        names: &[String],
        forwarders: usize,
        own: &Status,
        all: &BTreeMap<usize, Status>,
    ) -> Survey {
        let name = |host: usize| names.get(host).cloned().unwrap_or_default();
        let host = |host| Host {
            name: name(host),
            only_forwards: host + forwarders >= names.len(),
            counters: all.get(&host).map(|status| status.counters),
        };
        let (near, far): (Vec<_>, Vec<_>) =
            (0..names.len()).partition(|host| own.reachable.contains(host));
        let named = |hosts: Vec<usize>| hosts.into_iter().map(name).collect();

        let mut ends: BTreeMap<_, Vec<_>> = BTreeMap::new();
        let mut routes = Vec::new();
        for (&from, status) in all {
            for end in &status.links {
                ends.entry([from.min(end.to), from.max(end.to)]).or_default().push((from, end));
            }
            for to in (0..names.len()).filter(|&to| to != from) {
                let (via, hops) = match status.detours.iter().find(|detour| detour.to == to) {
                    Some(detour) => (Some(name(detour.via)), Some(detour.hops)),
                    None if from == own.host => (None, own.reachable.contains(&to).then_some(1)),
                    None => continue,
                };
                let direct = via.is_none() && hops.is_some();
                routes.push(Route { from: name(from), to: name(to), direct, via, hops });
            }
        }
        Survey {
            job: Some(job),
            host: Some(name(own.host)),
            root: Some(name(own.root)),
            epoch: own.epoch,
            partition: (!far.is_empty())
                .then(|| Partition { reachable: named(near), unreachable: named(far) }),
            reconfiguring: all.values().any(|status| status.is_reconfiguring),
            cabled: own.is_cabled,
            hosts: (0..names.len()).map(host).collect(),
            links: ends.iter().map(|(&pair, ends)| Link::new(pair, ends, name)).collect(),
            routes,
            counters: all.values().map(|status| status.counters).sum(),
        }
    }

    pub fn link(&self, one: &str, other: &str) -> Option<&Link> {
        self.links.iter().find(|link| link.other_end(one) == Some(other))
    }

    pub fn table(&self) -> String {
        let (Some(job), Some(host), Some(root)) = (self.job, &self.host, &self.root) else {
            return "no job on several hosts is running here\n".into();
        };
        let doing = if self.reconfiguring { ", reconfiguring" } else { "" };
        let mut heading =
            format!("job {job} on {host}: root {root}, epoch {}{doing}\n", self.epoch);
        if let Some(Partition { reachable, unreachable }) = &self.partition {
            let (near, far) = (reachable.join(", "), unreachable.join(", "));
            heading += &format!("partitioned: {{{near}}} cannot reach {{{far}}}\n");
        }
        let mut links = String::from("LINK\tSTATE\tFAILURES\tPACKETS\tBYTES\n");
        for Link { a, b, state, deaf, forwards, failures, packets, bytes } in &self.links {
            let remark = match deaf {
                Some(deaf) => format!(" (towards {deaf})"),
                None if !forwards => " (watched)".into(),
                None => String::new(),
            };
            links +=
                &format!("{a} {b}\t{}{remark}\t{failures}\t{packets}\t{bytes}\n", state.name());
        }
        let mut routes = String::from("FROM\tTO\tROUTE\n");
        for Route { from, to, via, hops, .. } in &self.routes {
            routes += &match (via, hops) {
                (Some(via), Some(hops)) => format!("{from}\t{to}\tvia {via}, {hops} hops\n"),
                (None, Some(_)) => format!("{from}\t{to}\tdirect\n"),
                (_, None) => format!("{from}\t{to}\tnone\n"),
            };
        }
        let mut hosts =
            String::from("HOST\tINJECTED\tFORWARDED\tDELIVERED\tLOST\tDEADLOCKED\tTABLES\n");
        for Host { name, only_forwards, counters } in &self.hosts {
            let cells = |of: Counters| {
                let Counters {
                    injected, forwarded, delivered, deadlocked, reconfigurations, ..
                } = of;
                let lost = of.lost_by_kind.total();
                format!(
                    "{injected}\t{forwarded}\t{delivered}\t{lost}\t{deadlocked}\t{reconfigurations}"
                )
            };
            let role = if *only_forwards { " (forwards)" } else { "" };
            hosts += &format!("{name}{role}\t{}\n", counters.map_or(["-"; 6].join("\t"), cells));
        }
        [heading, aligned(&links), aligned(&routes), aligned(&hosts)].join("\n")
    }
}

impl Link {
    /// From what one or both of its ends say, each with its host.
    fn new(
        [a, b]: [usize; 2],
        ends: &[(usize, &LinkStatus)],
        name: impl Fn(usize) -> String,
    ) -> Link {
        let find = |state| ends.iter().find(|(_, end)| end.state == state).map(|&(host, _)| host);
        let state = if find(LinkState::Drained).is_some() {
            State::Drained
        } else if ends.iter().all(|(_, end)| end.state == LinkState::Up) {
            State::Up
        } else if find(LinkState::Damped).is_some() && find(LinkState::Silent).is_none() {
            State::Damped
        } else {
            State::Down
        };
        let hears = find(LinkState::Spurned).or(find(LinkState::Damped)).is_some();
        let counters = || ends.iter().map(|(_, end)| end.counters);
        Link {
            a: name(a),
            b: name(b),
            state,
            deaf: find(LinkState::Silent).filter(|_| hears).map(name),
            forwards: ends.iter().all(|(_, end)| end.forwards),
            failures: counters().map(|counters| counters.failures).max().unwrap_or_default(),
            packets: counters().map(|counters| counters.packets).sum(),
            bytes: counters().map(|counters| counters.bytes).sum(),
        }
    }

    pub fn other_end(&self, host: &str) -> Option<&str> {
        [(&self.a, &self.b), (&self.b, &self.a)]
            .into_iter()
            .find(|(near, _)| *near == host)
            .map(|(_, far)| &**far)
    }
}
