//! The hosts that a job may use, and the way from their slots to a [`Layout`].

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use pmrt_job::block::MAX_RANKS;
use pmrt_job::pmi;

use super::known::KnownHosts;
use super::list::{self, Entry};
use super::mapping::{self, Share};
use super::rank_file::{self, Target};
use super::universe::Universe;
use super::{HOME, Layout, cables};
use crate::options::Options;
use crate::placement::{Counts, CpuList, Mapper, Numbering};
use pmrt_system::topology;

pub struct Pool<'a> {
    options: &'a Options,
    known: KnownHosts,
    entries: Vec<Entry>,
    /// Those of the `entries` that get a slot for each core of their host.
    uncounted: Vec<usize>,
    cabled: Option<cables::File>,
    switches: Vec<usize>,
    /// The hosts whose topology decides the mapping, and then their answers.
    asked: Vec<usize>,
    counts: HashMap<usize, Counts>,
}

impl<'a> Pool<'a> {
    pub fn new(options: &'a Options) -> Result<Pool<'a>> {
        let (mut entries, is_default) = listed(options)?;
        let cabled = options.hosts.topology.as_deref().map(cables::File::read).transpose()?;
        if entries.is_empty() && options.programs[0].hosts.is_empty() {
            entries.extend(cabled.iter().flat_map(|file| file.hosts.clone()));
        }
        let mut known = KnownHosts::new(options.hosts.own_name.as_deref());
        let mut mentions: HashMap<usize, usize> = HashMap::new();
        entries.iter().for_each(|entry| *mentions.entry(known.number(entry)).or_default() += 1);
        let mut uncounted = Vec::new();
        for (nth, entry) in entries.iter_mut().enumerate().filter(|_| is_default) {
            if entry.slots.or(entry.max_slots).is_none() && mentions[&known.number(entry)] == 1 {
                entry.slots = options.hosts.default_slots;
                uncounted.extend(entry.slots.is_none().then_some(nth));
            }
        }

        let mut asked = Vec::new();
        if options.placement.needs_counts() || !uncounted.is_empty() {
            let is_used = options.programs[0].hosts.is_empty();
            let chosen = options.programs.iter().flat_map(|program| &program.hosts);
            let usable = entries.iter().filter(|_| is_used).chain(chosen);
            asked.extend(usable.filter(|entry| entry.slots != Some(0)).map(|e| known.number(e)));
            asked.extend(asked.is_empty().then_some(HOME));
        }
        let switches = cabled.iter().flat_map(|file| &file.hosts);
        let switches = switches.map(|entry| known.number(entry)).collect();
        Ok(Pool {
            options,
            known,
            entries,
            uncounted,
            cabled,
            switches,
            asked,
            counts: HashMap::new(),
        })
    }

    /// A job of the hosts whose topology must be known first, if there are any.
    pub fn to_survey(&self) -> Result<Option<Layout>> {
        (!self.asked.is_empty()).then(|| self.layout(vec![self.asked.clone()])).transpose()
    }

    /// `counts` has one entry for each host of the `survey`.
    pub fn learn(&mut self, survey: &Layout, counts: &[Counts]) {
        let answers = survey.programs[0].iter().map(|&host| counts[host]);
        self.counts = self.asked.iter().copied().zip(answers).collect();
        for &nth in &self.uncounted {
            let counts = self.counts.get(&self.known.number(&self.entries[nth]));
            self.entries[nth].slots = counts.map(|counts| counts.cpus);
        }
    }

    /// Also returns the text of `--display-allocation`.
    pub fn lay_out(mut self) -> Result<(Layout, String)> {
        let (options, placement) = (self.options, &self.options.placement);
        let listed = self.known.shares(&self.entries, &[]);
        let (mut programs, mut cpus, mut size) = (Vec::new(), Vec::new(), 0);
        let (mut round, mut next, mut offered) = (Vec::new(), 0, Vec::new());
        let is_explicit = matches!(placement.mapper, Mapper::RankFile(_) | Mapper::Vector(_));
        for (index, program) in options.programs.iter().enumerate() {
            // A program without hosts of its own goes on where the last one stopped.
            if index == 0 || !program.hosts.is_empty() && !is_explicit {
                let shares = self.shares(&program.hosts, &listed)?;
                offered.extend(mapping::merged(&shares));
                (round, next) = (self.round(shares, &mut cpus)?, 0);
                ensure!(!round.is_empty(), "none of the hosts has a slot");
                let universe = options.hosts.universe.as_ref().filter(|_| program.hosts.is_empty());
                next += universe.map_or(0, |universe| universe.taken % round.len());
            }
            let ranks =
                program.ranks.unwrap_or(if options.programs.len() == 1 { round.len() } else { 1 });
            size += ranks;
            ensure!(
                size <= MAX_RANKS,
                "{size} ranks are more than the {MAX_RANKS} that a job can have"
            );
            match placement.mapper {
                _ if next + ranks <= round.len() => {}
                Mapper::RankFile(_) => bail!("the rank file has no line for rank {}", round.len()),
                Mapper::Sequential(_) => {
                    bail!("--map-by seq: {size} ranks are more than the {} lines", round.len())
                }
                _ => {}
            }
            let hosts = mapping::deal(&round, &mut next, ranks, &mut self.known.room)?;
            programs.push(if is_explicit { hosts } else { self.numbered(hosts) });
        }
        // A host that several programs name has its slots once.
        let mut seen = std::collections::HashSet::new();
        offered.retain(|share| seen.insert(share.host));
        let name = |share: &Share| &self.known.hosts[share.host].name;
        for share in offered.iter().filter(|_| placement.forbids_oversubscription) {
            let ranks = programs.iter().flatten().filter(|&&host| host == share.host).count();
            let (name, slots) = (name(share), share.slots);
            ensure!(
                ranks <= slots,
                "oversubscription is forbidden, and {name} would get {ranks} ranks for {slots} slots"
            );
        }
        let line = |share: &Share| format!("pmrun: {} has {} slots\n", name(share), share.slots);
        let host = |share: &Share| {
            (name(share).clone(), self.known.hosts[share.host].user.clone(), share.slots)
        };
        let universe = Universe::new(options, offered.iter().map(host).collect(), size)?;
        Ok((
            Layout { cpus, universe, ..self.layout(programs)? },
            offered.iter().map(line).collect(),
        ))
    }

    fn layout(&self, programs: Vec<Vec<usize>>) -> Result<Layout> {
        Layout::of_used(&self.known.hosts, programs, self.switches.clone(), self.cabled.as_ref())
    }

    /// The slots of a program whose `-H` has `chosen`.
    fn shares(&mut self, chosen: &[Entry], listed: &[Share]) -> Result<Vec<Share>> {
        let mut shares = match chosen {
            [] if listed.is_empty() => vec![Share { host: HOME, slots: topology::usable_cpus() }],
            [] => listed.to_vec(),
            chosen => self.known.shares(chosen, listed),
        };
        if self.options.placement.skips_own_host {
            shares.retain(|share| share.host != HOME);
            ensure!(!shares.is_empty(), "--nolocal: the job has no other host than this one");
        }
        if let Some(largest_first) = self.options.hosts.largest_first {
            shares = mapping::merged(&shares);
            shares.sort_by_key(|share| if largest_first { !share.slots } else { share.slots });
        }
        Ok(shares)
    }

    /// The host of each slot, in the order of dealing. A rank file also fills in `cpus`.
    fn round(&mut self, shares: Vec<Share>, cpus: &mut Vec<Option<CpuList>>) -> Result<Vec<usize>> {
        let (options, mut hosts) = (self.options, mapping::merged(&shares));
        let nth_host = |nth: usize| {
            let host = hosts.get(nth).map(|share| share.host);
            host.with_context(|| format!("there is no host {nth} among the job's {}", hosts.len()))
        };
        match &options.placement.mapper {
            Mapper::RankFile(path) => {
                let lines = rank_file::read(path)?;
                cpus.extend(lines.iter().map(|line| line.cpus.clone()));
                let host = |line: &rank_file::Line| match &line.host {
                    Target::Named(entry) => Ok(self.known.number(entry)),
                    Target::Relative(nth) => nth_host(*nth).context(path.display().to_string()),
                };
                return lines.iter().map(host).collect();
            }
            Mapper::Vector(text) => {
                let stated = options.programs.iter().map(|program| program.ranks.unwrap_or(1));
                let size = match &options.programs[..] {
                    [only] if only.ranks.is_none() => hosts.iter().map(|share| share.slots).sum(),
                    _ => stated.sum::<usize>(),
                };
                let vector = pmi::mapping::decode(text, size.min(MAX_RANKS + 1))
                    .ok_or_else(|| anyhow!("-rankmap: '{text}' is not like (vector,(0,2,1))"))?;
                return vector.into_iter().map(nth_host).collect::<Result<_>>().context("-rankmap");
            }
            Mapper::Sequential(_) => {
                return Ok(shares.iter().filter(|s| s.slots > 0).map(|s| s.host).collect());
            }
            _ => {}
        }
        let groups = |host| self.counts.get(&host).map_or(1, |counts| counts.mapped);
        let slots = match (options.ranks_per_host, options.placement.per_group()) {
            (None, None) => mapping::slots(&shares),
            (per_host, per_group) => {
                for share in &mut hosts {
                    let implied = per_group.unwrap_or(1) * groups(share.host);
                    share.slots = per_host.unwrap_or(implied).min(MAX_RANKS + 1);
                }
                mapping::slots(&hosts)
            }
        };
        Ok(match options.placement.mapper {
            Mapper::ByNode => mapping::in_turns(&slots, |_| 1),
            Mapper::Span => mapping::in_turns(&slots, groups),
            _ => slots,
        })
    }

    fn numbered(&self, hosts: Vec<usize>) -> Vec<usize> {
        match self.options.placement.numbering() {
            Numbering::AsMapped => hosts,
            Numbering::HostByHost => mapping::in_turns(&hosts, |_| usize::MAX),
            Numbering::OneEach => mapping::in_turns(&hosts, |_| 1),
            Numbering::OnePerGroup => mapping::in_turns(&hosts, |host| self.counts[&host].ranked),
        }
    }
}

/// The hosts of the first source that has any, and whether that is the default host file.
fn listed(options: &Options) -> Result<(Vec<Entry>, bool)> {
    let sources = &options.hosts;
    if let Some(universe) = &sources.universe {
        return Ok((universe.entries(), false));
    }
    let files = match &options.placement.mapper {
        Mapper::Sequential(Some(file)) => std::slice::from_ref(file),
        _ => &sources.files,
    };
    if !files.is_empty() {
        let lists = files.iter().map(|path| list::read_file(path));
        return Ok((lists.collect::<Result<Vec<_>>>()?.concat(), false));
    }
    if let Some((variable, path)) = &sources.file_by_variable {
        log::debug!(target: "launch", "the hosts are those of {variable}={}", path.display());
        return Ok((list::read_file(path).context(variable.clone())?, false));
    }
    match (sources.allocation.hosts()?, &sources.default_file) {
        (allocated, Some(path)) if allocated.is_empty() => {
            log::debug!(target: "launch", "the hosts are those of {}", path.display());
            Ok((list::read_default_file(path).context("the default host file")?, true))
        }
        (allocated, _) => Ok((allocated, false)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::options::tests::parsed;

    /// The host of each rank. Host `q` has three sockets, and any other has two.
    fn mapped(line: &str) -> String {
        let options = parsed(line).unwrap();
        let mut pool = Pool::new(&options).unwrap();
        if let Some(survey) = pool.to_survey().unwrap() {
            let sockets = survey.hosts.iter().map(|host| if host.name == "q" { 3 } else { 2 });
            let counts = sockets.map(|n| Counts { mapped: n, ranked: n, cpus: n });
            pool.learn(&survey, &counts.collect::<Vec<_>>());
        }
        let layout = match pool.lay_out() {
            Ok((layout, _)) => layout,
            Err(error) => return format!("{error:#}"),
        };
        let name = |&host: &usize| if host == HOME { "home" } else { &layout.hosts[host].name };
        layout.programs.iter().flatten().map(name).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn ranks_fill_slots_in_order_and_then_start_over() {
        assert_eq!(mapped("-H p:2,q x"), "p p q");
        assert_eq!(mapped("-H p,q,p -n 5 x"), "p q p p q");
        assert_eq!(mapped("-H p:3,q:0,r:1 --map-by node -n 5 x"), "p r p p p");
        assert_eq!(mapped("-H p,q:7,p -ppn 2 x"), "p p q q");
        assert_eq!(mapped("-H p,q --map-by ppr:2:node x"), "p p q q");
        assert_eq!(mapped("-H p,q -N 2 --map-by node x"), "p q p q");
    }

    #[test]
    fn policies_follow_each_hosts_own_topology() {
        assert_eq!(mapped("-H p,q -npersocket 1 x"), "p p q q q");
        assert_eq!(mapped("-H p:9,q:9 --map-by socket:span -n 7 x"), "p p q q q p p");
        assert_eq!(mapped("-H p:4,q:4 --rank-by socket:span x"), "p p q q q p p q");
    }

    #[test]
    fn ranking_keeps_the_counts_and_other_mappers_keep_their_order() {
        assert_eq!(mapped("-H p:4,q:4 --rank-by node -n 6 x"), "p q p q p p");
        assert_eq!(mapped("-H p:4,q:4 --map-by node --rank-by slot -n 3 x"), "p p q");
        assert_eq!(mapped("-H p:4,q,p --map-by seq x"), "p q p");
        assert_eq!(mapped("-H p,q -rankmap (vector,1,(0,2,2)) -n 5 x"), "q p p q q");
        assert_eq!(mapped("-H p,localhost,q:2 -nolocal -order-nodes descending x"), "q q p");
        assert_eq!(mapped("-H p,me -localhost me x"), "p home");
        assert!(mapped("-H p:2 -nooversubscribe -n 3 x").contains("p would get 3 ranks for 2"));
    }

    #[test]
    fn a_program_takes_its_own_hosts_or_the_next_slots() {
        assert_eq!(mapped("-H p,q,r x : -n 3 y"), "p q r p");
        assert_eq!(mapped("-n 2 -host p x : -host q y"), "p p q");
    }

    #[test]
    fn spellings_of_one_host_are_one_host() {
        assert_eq!(mapped("-H Pp,pp.one.org,PP.two.org,pp x"), "Pp Pp PP.two.org Pp");
        assert_eq!(mapped("-H LocalHost,127.0.0.1,127.0.0.2 x"), "home home 127.0.0.2");
    }

    #[test]
    fn max_slots_bounds_what_a_host_takes() {
        let mut room = [2, 1];
        assert_eq!(mapping::deal(&[1, 0], &mut 0, 3, &mut room).unwrap(), [1, 0, 0]);
        assert!(mapping::deal(&[1, 0], &mut 0, 1, &mut room).is_err());
    }
}
